"""What a server did for one request, by its spans: queries, outgoing calls and the rest, without their values."""

import functools
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from sqlparse import lexer, tokens

from spanbench_collector.drivers.probe.loopback import is_loopback
from spanbench_collector.log.spans import Span
from spanbench_collector.privacy.content import MAX_TEXT_CHARS, clean_name

_MAX_OPERATIONS = 40
_MAX_STATEMENT_CHARS = 4000
_MAX_LAYERS = 4  # Of spans between an ORM's and its driver's.
_CLIENT, _PRODUCER = 3, 4
# Each by its name in the stable semantic conventions, then in the older ones.
_SYSTEM = ("db.system.name", "db.system")
_STATEMENT = ("db.query.text", "db.statement")
_METHOD = ("http.request.method", "http.method")
_URL = ("url.full", "http.url")
_OTHER_CALL = ("rpc.system.name", "rpc.system", "messaging.system")
_CONNECTING = re.compile(
    r"(?:[\w-]+\.)?connect", re.I
)  # As SQLAlchemy's and node-postgres's instrumentors name it.
_SQL = re.compile(
    r"[\s(]*(?:select|insert|update|delete|with|merge|replace|call|exec|begin|commit|rollback|/\*|--)", re.I
)
_NOT_SQL = ("redis", "valkey", "memcached", "mongodb", "elasticsearch", "opensearch")
_BEFORE_NAME = re.compile(r"(?:\.|\b(?:from|join|into|update|set|where|as)\s+)$", re.I)
_ID = re.compile(r"(?<![^/\s:=])(?!v\d+\b)[^/\s:=]*[\d@][^/\s:=]*")
_LIST = re.compile(r"\(\s*\?(?:\s*,\s*\?)*+\s*\)(?:\s*,\s*\(\s*\?(?:\s*,\s*\?)*+\s*\))*+")


def work_of(spans: list[Span]) -> list[dict[str, Any]]:
    """One entry for each operation. A span's own time is what its children leave of it."""
    in_children: Counter[str | None] = Counter()
    for span in spans:
        in_children[span.parent_id] += span.end_ns - span.start_ns
    queries = _counted_once(spans)
    counts: Counter[tuple[str, str]] = Counter()
    own_ns: Counter[tuple[str, str]] = Counter()
    for span in spans:
        if _is_query(span):
            if span.span_id not in queries:
                continue
            key = "db", _query_name(span)
        elif span.otlp_kind in (_CLIENT, _PRODUCER) and _first(span, (*_METHOD, *_URL, *_OTHER_CALL)):
            key = "call", _call_name(span)
        else:
            key = "other", _without_ids(span.name)
        key = key if key in counts or len(counts) < _MAX_OPERATIONS else (key[0], "all others")
        counts[key] += 1
        own_ns[key] += max(0, span.end_ns - span.start_ns - in_children[span.span_id])
    return [
        {"kind": kind, "operation": name, "count": count, "self_ms": round(own_ns[kind, name] / 10**6, 3)}
        for (kind, name), count in counts.items()
    ]


def _first(span: Span, names: Iterable[str]) -> str:
    return next((str(value) for name in names if (value := span.attributes.get(name))), "")


def _is_query(span: Span) -> bool:
    return bool(_first(span, _STATEMENT) or (_first(span, _SYSTEM) and not _CONNECTING.fullmatch(span.name)))


def _counted_once(spans: list[Span]) -> set[str]:
    """An ORM and its driver may both record a query: one inside the other, or the same statement at the same time.

    Two drivers that each made their own queries are neither, so all of theirs count.
    """
    queries, parents = [span for span in spans if _is_query(span)], {span.span_id: span for span in spans}
    counted = {span.span_id for span in queries}
    for span in queries:
        above: Span | None = span
        for _ in range(_MAX_LAYERS):
            if (above := above and parents.get(above.parent_id or "")) and above.scope != span.scope:
                counted.discard(above.span_id)
    running: dict[str, list[tuple[Span, set[str]]]] = {}  # By statement, with the layers that saw each.
    for span in sorted((s for s in queries if s.span_id in counted), key=lambda s: (s.start_ns, -s.end_ns)):
        name = _query_name(span)
        running[name] = [entry for entry in running.get(name, []) if entry[0].end_ns > span.start_ns]
        if layers := next((seen for _, seen in running[name] if span.scope not in seen), None):
            layers.add(span.scope)
            counted.remove(span.span_id)
        else:
            running[name].append((span, {span.scope}))
    return counted


def _query_name(span: Span) -> str:
    text, system = _first(span, _STATEMENT) or span.name, _first(span, _SYSTEM)
    if system not in _NOT_SQL and _SQL.match(text):
        return without_values(text[:_MAX_STATEMENT_CHARS], system != "postgresql")
    # In another language there is no telling a value from a name, so only the command stays.
    command = re.match(r"\s*([\w.]*)", span.name)
    return clean_name(f"{system} {command[1] if command else ''}".strip())


@functools.lru_cache(maxsize=1024)
def without_values(statement: str, quotes_texts: bool = True) -> str:
    """SQLite and MySQL take double quotes for a text too, so there they stay only where no text could stand."""
    parts: list[str] = []
    position = 0
    for kind, text in lexer.tokenize(statement):  # type: ignore[no-untyped-call]
        start, position = position, position + len(text)
        if (kind in tokens.Error and text in "'\"") or text.startswith("$$") or kind is tokens.Literal:
            parts.append("?")  # A text that is cut off, or in dollar quotes, has no end that the lexer knows.
            break
        if kind in tokens.String.Symbol:
            is_name = _BEFORE_NAME.search(statement[max(0, start - 20) : start]) or statement.startswith(
                ".", position
            )
            parts.append(text if is_name or not quotes_texts else "?")
        elif kind in tokens.Literal or kind in tokens.Name.Placeholder:
            parts.append("?")
        else:
            parts.append(" " if kind in tokens.Comment else text)
    shape = _LIST.sub("(?)", " ".join("".join(parts).split()))
    if len(shape) > MAX_TEXT_CHARS:  # An ORM lists every column, and what tells queries apart comes after.
        shape = re.sub(r"(?i)^SELECT .*? FROM ", "SELECT … FROM ", shape, count=1)
    return clean_name(shape)


def _call_name(span: Span) -> str:
    try:
        url = urlsplit(_first(span, _URL))
        host = url.hostname or ""
    except ValueError:
        return _without_ids(span.name)
    if not host:
        return _without_ids(span.name)
    return clean_name(
        f"{_first(span, _METHOD)} {'localhost' if is_loopback(host) else host}{_without_ids(url.path)}"
    )


def _without_ids(name: str) -> str:
    return _ID.sub("?", clean_name(name).partition("?")[0])
