"""What a server did for one request, by its spans: queries, outgoing calls and the rest, without their values."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from sqlparse import lexer, tokens

from spanbench_collector.drivers.gate.instrumentation import ATTACHED
from spanbench_collector.drivers.probe.loopback import is_loopback
from spanbench_collector.log.spans import Span
from spanbench_collector.privacy.content import MAX_TEXT_CHARS, clean_name
from spanbench_core.statements import ALL_OTHERS
from .sqlite_plans import sqlite_facts

_MAX_OPERATIONS = 40
_MAX_STATEMENT_CHARS = 4000
_MAX_LAYERS = 4  # Of spans between an ORM's and its driver's.
_CLIENT, _PRODUCER = 3, 4
# Each by its name in the stable semantic conventions, then in the older ones.
_SYSTEM = ("db.system.name", "db.system")
_STATEMENT = ("db.query.text", "db.statement")
_METHOD = ("http.request.method", "http.method")
_URL = ("url.full", "http.url")
_FILE = ("code.file.path", "code.filepath")
_LINE = ("code.line.number", "code.lineno")
_OTHER_CALL = ("rpc.system.name", "rpc.system", "messaging.system")
_CONNECTING = re.compile(
    r"(?:[\w-]+\.)?connect", re.I
)  # As SQLAlchemy's and node-postgres's instrumentors name it.
_SQL = re.compile(
    r"[\s(]*(?:select|insert|update|delete|with|merge|replace|call|exec|begin|commit|rollback|/\*|--)", re.I
)
_HOUSEKEEPING = re.compile(
    r"""(?:begin|start\s+transaction)(?:[\s,]+(?:deferred|immediate|exclusive|tran|transaction|work|isolation
        |level|serializable|repeatable|read|committed|uncommitted|write|only|not|deferrable))*+\s*$
    |(?:commit|end|rollback|abort|savepoint|release|set|reset|show|use|pragma|discard|deallocate|close
        |listen|unlisten)\b
    |select\s+(?:pg_catalog\.)?(?:pg_advisory_unlock_all|set_config|current_setting
        |sqlite_compileoption_used|quote  # Django's, on connecting, and for each query that DEBUG logs.
    )\((?!.*\bfrom\b)
    |with\s+recursive\s+typeinfo_tree\b  # asyncpg asks once on each connection.
    |$""",
    re.I | re.S | re.X,
)
_TEXT_OR_COMMENT = re.compile(r"'[^']*'|--.*|/\*(?s:.*?)(?:\*/|$)")
_NOT_SQL = ("redis", "valkey", "memcached", "mongodb", "elasticsearch", "opensearch")
_BEFORE_NAME = re.compile(r"(?:\.|\b(?:from|join|into|update|set|where|as)\s+)$", re.I)
_COLUMNS = re.compile(r"""\s*SELECT\s(?:[\w\s.,]|"[^"'\\]*+")*?\sFROM\s""", re.I)  # With no value among them.
_ID = re.compile(r"(?<![^/\s:=])(?!v\d+\b)[^/\s:=]*[\d@][^/\s:=]*")
_LIST = re.compile(r"\(\s*\?(?:\s*,\s*\?)*+\s*\)(?:\s*,\s*\(\s*\?(?:\s*,\s*\?)*+\s*\))*+")

_Operations = dict[tuple[str, str, str], list[Span]]


def work_of(spans: list[Span]) -> list[dict[str, Any]]:
    """One entry for each operation. A span's own time is what its children leave of it.

    A query also has its `system`, and as its `caller` the line that ran it most often. Either may be None.
    """
    in_children: Counter[str | None] = Counter()
    for span in spans:
        in_children[span.parent_id] += span.end_ns - span.start_ns
    operations = _by_one_witness(
        _operations([span for span in spans if span.scope == ATTACHED]),
        _operations([span for span in spans if span.scope != ATTACHED]),
    )
    for kind, name, system in [*operations][_MAX_OPERATIONS:]:
        if kind != "db" or len(operations[kind, name, system]) == 1:
            folded = operations.pop((kind, name, system))
            operations.setdefault((kind, ALL_OTHERS, system), []).extend(folded)
    work = []
    for (kind, name, system), runs in operations.items():
        own_ns = sum(max(0, span.end_ns - span.start_ns - in_children[span.span_id]) for span in runs)
        work.append(
            {"kind": kind, "operation": name, "count": len(runs), "self_ms": round(own_ns / 10**6, 3)}
        )
        if kind == "db":
            caller = None if name == ALL_OTHERS else Counter(map(_caller, runs)).most_common(1)[0][0]
            work[-1] |= {"system": system or None, "caller": caller}
            work[-1] |= {} if name == ALL_OTHERS else sqlite_facts(_first(runs[0], _STATEMENT), runs)
    return work


def is_housekeeping(statement: str) -> bool:
    """Whether this SQL only manages a transaction or a connection. A script is, if all its statements are."""
    return all(_HOUSEKEEPING.match(part.strip()) for part in _TEXT_OR_COMMENT.sub(" ", statement).split(";"))


def _operations(spans: list[Span]) -> _Operations:
    queries = _counted_once(spans)
    operations: _Operations = {}
    for span in spans:
        is_export = _first(span, _URL).endswith("/v1/traces")  # An SDK may export from inside the request.
        if span.span_id in queries or not (_is_query(span) or is_export):
            operations.setdefault(_operation(span), []).append(span)
    return operations


def _by_one_witness(attached: _Operations, own: _Operations) -> _Operations:
    """A service that traces itself records what our hook does, in other words and by another clock.

    So for each database, and for HTTP, only the one that saw more counts. A tie goes to the hook, for its callers.
    """
    systems = {system for kind, _, system in attached if kind == "db"}

    def subject(key: tuple[str, str, str], runs: list[Span]) -> str:
        kind, _, system = key
        if kind != "db":
            return "rpc" if kind == "call" and not _first(runs[0], (*_METHOD, *_URL)) else kind
        # Tracers spell a system in their own ways, such as "postgres" and "sqlite3", or name none.
        start = "postgr" if system == "pg" else system[:6]
        return next((name for name in sorted(systems) if name.startswith(start)), system)

    lead: Counter[str] = Counter()
    for operations, sign in ((attached, 1), (own, -1)):
        for key, runs in operations.items():
            lead[subject(key, runs)] += sign * len(runs)
    lead["other"] = -1 if any(kind == "other" for kind, _, _ in own) else 0
    return {key: runs for key, runs in own.items() if lead[subject(key, runs)] < 0} | {
        key: runs for key, runs in attached.items() if lead[subject(key, runs)] >= 0
    }


def _operation(span: Span) -> tuple[str, str, str]:
    """Its kind, its name, and a query's system."""
    if _is_query(span):
        text, system = _first(span, _STATEMENT) or span.name, _first(span, _SYSTEM)
        if system in _NOT_SQL or not is_housekeeping(text):
            return "db", _query_name(span), clean_name(system)
        # It is no query, but a COMMIT can still be where the time goes.
        return (
            "other",
            "COMMIT" if text.lstrip().upper().startswith("COMMIT") else "database housekeeping",
            "",
        )
    if span.otlp_kind in (_CLIENT, _PRODUCER) and _first(span, (*_METHOD, *_URL, *_OTHER_CALL)):
        return "call", _call_name(span), ""
    return "other", _without_ids(span.name), ""


def _caller(span: Span) -> str | None:
    """An absolute path is of some other instrumentation, and may lead anywhere."""
    file, line = _first(span, _FILE), _first(span, _LINE)
    return clean_name(f"{file}:{line}") if file and line and not os.path.isabs(file) else None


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
        return without_values(text, system != "postgresql")
    # In another language there is no telling a value from a name, so only the command stays.
    command = re.match(r"\s*([\w.]*)", span.name)
    return clean_name(f"{system} {command[1] if command else ''}".strip())


@functools.lru_cache(maxsize=1024)
def without_values(statement: str, quotes_texts: bool = True) -> str:
    """SQLite and MySQL take double quotes for a text too, so there they stay only where no text could stand."""
    parts: list[str] = []
    if len(statement) > _MAX_STATEMENT_CHARS / 2 and (columns := _COLUMNS.match(statement)):
        statement = f"SELECT … FROM {statement[columns.end() :]}"
    position, statement = 0, statement[:_MAX_STATEMENT_CHARS]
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
