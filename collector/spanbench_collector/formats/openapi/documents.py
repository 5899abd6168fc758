"""A description's own text and the local files that it refers to, as values. Nothing is ever fetched."""

import os
import re
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote, urldefrag, urljoin

import yaml

from spanbench_collector.formats.loose import Json, mapping
from spanbench_collector.privacy.masking import mask
from spanbench_core.errors import InputError
from spanbench_core.reading import parse_json, read_text, remedy_for

MAX_CHARS = 32 * 2**20
_MAX_HOPS = 32
_TAG = "tag:yaml.org,2002:"
# YAML 1.2 with JSON's numbers, as OpenAPI asks. Any other plain scalar is text: NO, 14:30, 02134, 2026-05-04.
_SCALARS = {
    "null": "null|Null|NULL|~|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(?:0|[1-9][0-9]*)",
    "float": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?",
    "merge": "<<",
}


class _Decimal(float):
    """Prints as it was written, since version 1.10 in a path is not version 1.1."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    yaml_implicit_resolvers: ClassVar[Json] = {}

    def construct_decimal(self, node: yaml.ScalarNode) -> float:
        number = _Decimal(node.value)
        number.spelling = node.value if re.fullmatch(_SCALARS["float"], node.value) else repr(number)
        return number


_Loader.add_constructor(f"{_TAG}float", _Loader.construct_decimal)
for _name, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


class Documents:
    def __init__(self, text: str, where: str, file: Path | None) -> None:
        """A description that came from no `file` can refer only to itself."""
        self.unfollowed: list[str] = []  # Since the caller last cleared it.
        self._room, self._hops = MAX_CHARS, _MAX_HOPS
        self._address = Path(os.path.abspath(file)).as_uri() if file else ""
        self._origins: dict[int, str] = {}  # By the id of each $ref's object in another file: that file.
        self.root = self._parse(text, where)
        self._loaded = {self._address: self.root}

    def object(self, value: Any) -> Json:
        """With its `$ref` followed. Keys beside that override the target's."""
        self._hops = _MAX_HOPS
        return self._followed(value)

    def _followed(self, value: Any) -> Json:
        if not isinstance(reference := mapping(value).get("$ref"), str):
            return mapping(value)
        self._hops -= 1
        origin = self._origins.get(id(value), self._address)
        target = self._target(reference, origin) if self._hops > 0 else None
        if target is None:
            self.unfollowed.append(mask(reference[:200]))
        return self._followed(target) | {key: own for key, own in value.items() if key != "$ref"}

    def _target(self, reference: str, origin: str) -> Any:
        try:
            address, pointer = urldefrag(urljoin(origin, reference))
        except ValueError:
            return None
        if address not in self._loaded:
            self._loaded[address] = self._load(address)
        value = self._loaded[address]
        anchor, *keys = unquote(pointer).split("/")
        for key in keys:
            entries: dict[Any, Any] = dict(enumerate(value)) if isinstance(value, list) else mapping(value)
            name = key.replace("~1", "/").replace("~0", "~")
            entries = entries if name in entries or "$ref" not in entries else self._followed(value)
            place: Any = int(name) if name not in entries and re.fullmatch("[0-9]{1,9}", name) else name
            value = entries.get(place)
        return None if anchor else value

    def _load(self, address: str) -> Any:
        path = unquote(address.removeprefix("file://"))
        if not (self._address and re.match("file:///(?!/)", address) and os.path.isfile(path)):
            return None
        document = self._parse(read_text(Path(path)), os.path.relpath(path))
        waiting, seen = [document], set()
        while waiting:
            value = waiting.pop()
            if isinstance(value, dict | list) and id(value) not in seen:  # An alias repeats one.
                seen.add(id(value))
                waiting += value.values() if isinstance(value, dict) else value
                if "$ref" in mapping(value):
                    self._origins[id(value)] = address
        return document

    def _parse(self, text: str, where: str) -> Any:
        self._room -= len(text)
        if self._room < 0:
            raise InputError(
                f"{where}: the description is over the limit of {MAX_CHARS // 2**20} MiB. Give a part of it."
            )
        if text.lstrip().startswith("{"):
            return parse_json(text, where)
        try:
            return yaml.load(text, _Loader)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
            line = "".join(text.split("\n")[mark.line : mark.line + 1]) if mark else ""
            remedy = remedy_for(line, r"\A\s*\t", "Indent with spaces, not tabs.")
            place = f"{where}:{mark.line + 1}" if mark else where
            raise InputError(f"{place}: not valid YAML ({problem}). {remedy}") from None
