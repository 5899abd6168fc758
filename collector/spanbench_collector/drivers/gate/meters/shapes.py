"""A reply as it is compared: its types and values by JSON path, with what differs between any two servers left out."""

import hashlib
import html
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from spanbench_collector.drivers.captures import as_text
from spanbench_collector.drivers.gate.server import ServiceSide
from spanbench_collector.drivers.probe.fetch import Reply
from spanbench_collector.drivers.probe.noise import without_noise

BODY = "$"

_TYPES = {dict: "object", list: "list", str: "string", int: "number", float: "number", bool: "boolean"}
_TEXT = re.compile(r"text/|.*(?:json|xml|javascript|yaml|csv)")
_FIELD = re.compile(r"[$@]?[^\W\d][\w-]{0,59}")  # Any other key is data, such as an id or an address.
_ID_IN_A_KEY = re.compile(r"[-_]\d+$|\d{4}")
_WORD = re.compile(r"[^\s<>]+")
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1|\Z)[^>]*>?|<!--.*?(?:-->|\Z)|<[^<>]*>", re.I | re.S)
_DEEPEST = 40
_DECADE_S = 10 * 365 * 86_400
_SHORTEST_CAPTURE = 6


@dataclass
class ReplyShape:
    headers: Mapping[str, str]
    size: int  # Decoded.
    types: dict[str, set[str]] = field(default_factory=dict)  # A parent comes before what it holds.
    values: dict[str, list[Any]] = field(default_factory=dict)  # A list's is its length.
    words: list[str] = field(default_factory=list)  # Of a text, with its markup.
    prose: str = ""  # What a reader sees of it.


def shape_of(reply: Reply, side: ServiceSide) -> ReplyShape:
    places, database = side.commands.places, side.commands.database
    own = [
        str(side.checkout.root),
        places["scratch"],
        *([database.environment["PGDATABASE"]] if database else []),
    ]
    own += [text for text in map(as_text, side.values.values()) if len(text) >= _SHORTEST_CAPTURE]
    known = re.compile("|".join([*map(re.escape, own), rf"(?:\b|(?<=%3A)){places['port']}\b"]))
    return shape(reply.body, reply.text, reply.headers, lambda text: without_noise(known.sub("*", text)))


def shape(body: bytes, text: str, headers: Mapping[str, str], plain: Callable[[str], str]) -> ReplyShape:
    found = ReplyShape({name: text.lower() for name, text in headers.items()}, len(body))
    found.headers = {
        **found.headers,
        **({"location": plain(headers["location"])} if "location" in headers else {}),
    }
    kind = found.headers.get("content-type", "")
    try:
        document = (
            msgspec.json.decode(text) if "json" in kind or text.lstrip().startswith(("{", "[")) else ...
        )
    except (msgspec.DecodeError, ValueError, RecursionError):
        document = ...
    if document is not ...:
        _add(found, BODY, document, plain, 0)
    elif _TEXT.match(kind) or not body:
        text = plain(text)
        seen = html.unescape(_MARKUP.sub(" ", text)) if "html" in kind else text
        found.types[BODY], found.words, found.prose = {"text"}, _WORD.findall(text), " ".join(seen.split())
    else:
        found.types[BODY], found.values[BODY] = (
            {"text" if not body else "bytes"},
            [hashlib.sha256(body).digest()],
        )
    return found


def parent_of(path: str) -> str | None:
    return (
        None
        if path == BODY
        else path.removesuffix("[*]")
        if path.endswith("[*]")
        else path.rpartition(".")[0]
    )


def _add(found: ReplyShape, path: str, value: Any, plain: Callable[[str], str], depth: int) -> None:
    found.types.setdefault(path, set()).add(_TYPES.get(type(value), "null"))
    values = found.values.setdefault(path, [])
    if isinstance(value, dict):
        values.append(())
        for key in sorted(value) if depth < _DEEPEST else ():
            is_field = _FIELD.fullmatch(key) and not _ID_IN_A_KEY.search(key) and plain(key) == key
            _add(found, f"{path}.{key if is_field else '*'}", value[key], plain, depth + 1)
    elif isinstance(value, list):
        values.append(len(value))
        for item in value if depth < _DEEPEST else ():
            _add(found, f"{path}[*]", item, plain, depth + 1)
    elif isinstance(value, str):
        values.append(plain(value))
    else:
        is_time = value and any(
            abs(value - time.time() * unit) < _DECADE_S * unit
            for unit in (1, 1e3, 1e6, 1e9)
            if abs(value) < 1e20
        )
        values.append(... if is_time else value)
