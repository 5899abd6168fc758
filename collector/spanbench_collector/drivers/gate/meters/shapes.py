"""A reply as it is compared: its types and values by JSON path, with what differs between any two servers left out."""

import contextlib
import hashlib
import html
import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from spanbench_collector.drivers.captures import Values, as_text
from spanbench_collector.drivers.gate.server import ServiceSide
from spanbench_collector.drivers.probe.fetch import Reply
from spanbench_collector.drivers.probe.noise import is_about_now, without_noise

BODY = "$"

_TYPES = {dict: "object", list: "list", str: "string", int: "number", float: "number", bool: "boolean"}
_TEXT = re.compile(r"text/|.*(?:json|xml|javascript|yaml|csv)")
# A key that is no field's name, but an id, a date, an address or a path.
_DATA = re.compile(r"^[\W\d]*$|\d{4}|.@.+\.|^/|://|\d[A-Za-z]+\d|.{61}", re.S)
_WORD = re.compile(r"[^\s<>]+")
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1|\Z)[^>]*>?|<!--.*?(?:-->|\Z)|<[^<>]*>", re.I | re.S)
_DEEPEST = 40
_SHORTEST_CAPTURE = 6


@dataclass
class ReplyShape:
    headers: Mapping[str, str]
    size: int  # Decoded.
    types: dict[str, set[str]] = field(default_factory=dict)  # A parent comes before what it holds.
    values: dict[str, list[Any]] = field(default_factory=dict)  # A list's is its length.
    objects: Counter[str] = field(default_factory=Counter)
    parents: dict[str, str] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)  # Of a text, with its markup.
    prose: str = ""  # What a reader sees of it.


def shape_of(reply: Reply, side: ServiceSide, values: Values) -> ReplyShape:
    """What this pass sent or captured becomes its name, so that a reply for an earlier pass differs."""
    places, database = side.commands.places, side.commands.database
    own = [str(side.checkout.root), places["scratch"], database.environment["PGDATABASE"] if database else ""]
    names = dict.fromkeys(filter(None, own), "*")
    for name, text in ((name, as_text(value)) for name, value in values.items()):
        if len(text) >= _SHORTEST_CAPTURE:  # A signed token is the same again only within its second.
            names[text] = f"{{{name}}}" if re.fullmatch(r"[\w-]+", text) else "*"
    known = re.compile("|".join([*map(re.escape, names), rf"(?:\b|(?<=%3A)){places['port']}\b"]))

    def plain(text: str) -> str:
        return without_noise(known.sub(lambda match: names.get(match[0], "*"), text))

    return shape(reply.body, reply.text, reply.headers, plain)


def shape(body: bytes, text: str, headers: Mapping[str, str], plain: Callable[[str], str]) -> ReplyShape:
    own = {name: plain(value) if name == "location" else value.lower() for name, value in headers.items()}
    found, kind = ReplyShape(own, len(body)), own.get("content-type", "")
    if "json" in kind or text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
            _add(found, BODY, msgspec.json.decode(text), plain, 0)
            return found
    if _TEXT.match(kind) or not body:
        text = plain(text)
        seen = html.unescape(_MARKUP.sub(" ", text)) if "html" in kind else text
        found.types[BODY], found.words, found.prose = {"text"}, _WORD.findall(text), " ".join(seen.split())
    else:
        found.types[BODY], found.values[BODY] = {"bytes"}, [hashlib.sha256(body).digest()]
    return found


def _add(found: ReplyShape, path: str, value: Any, plain: Callable[[str], str], depth: int) -> None:
    found.types.setdefault(path, set()).add(_TYPES.get(type(value), "null"))
    values, inner = found.values.setdefault(path, []), []
    if isinstance(value, dict):
        values.append(())
        found.objects[path] += 1
        inner = [(".*" if _DATA.search(k) or plain(k) != k else f".{k}", value[k]) for k in sorted(value)]
    elif isinstance(value, list):
        values.append(len(value))
        inner = [("[*]", item) for item in value]
    elif isinstance(value, str):
        values.append(plain(value))
    else:
        values.append(... if value and is_about_now(value) else value)
    for step, item in inner if depth < _DEEPEST else ():
        found.parents[path + step] = path
        _add(found, path + step, item, plain, depth + 1)
