"""Reads the routes out of an OpenAPI 3 or Swagger 2 description, with its examples filled in."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode, urlsplit

import yaml

from spanbench_core.errors import InputError
from spanbench_core.reading import parse_json, remedy_for

MAX_CHARS = 32 * 2**20
_METHODS = ("get", "head", "post", "put", "patch", "delete")
_SAFE = ("get", "head")
_MAX_DEPTH = 4
_MAX_VALUES = 200  # In one body.
_BLANKS = {"string": "text", "integer": 1, "number": 1, "boolean": True}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Operation(NamedTuple):
    path: str
    method: str
    json: Any  # None for no body.
    doubt: str | None  # Why it must not be requested as it stands.


def read_operations(text: str, where: str) -> list[Operation]:
    if len(text) > MAX_CHARS:
        raise InputError(f"{where}: is over the limit of {MAX_CHARS // 2**20} MiB. Give a part of it.")
    document = parse_json(text, where) if text.lstrip().startswith("{") else _parse_yaml(text, where)
    if not isinstance(document, dict) or not isinstance(document.get("paths"), dict):
        raise InputError(
            f'{where}: is no OpenAPI description, as it has no "paths". Give one such as /openapi.json.'
        )
    return list(_Description(document).operations())


def _parse_yaml(text: str, where: str) -> Any:
    try:
        return yaml.load(text, _LOADER)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or error
        line = "".join(text.split("\n")[mark.line : mark.line + 1]) if mark else ""
        remedy = remedy_for(line, r"\A\s*\t", "Indent with spaces, not tabs.")
        raise InputError(
            f"{where}{f':{mark.line + 1}' if mark else ''}: not valid YAML ({problem}). {remedy}"
        ) from None


class _Description:
    """Whatever is not of the shape that the specification gives it is passed over."""

    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self._room = _MAX_VALUES

    def operations(self) -> Iterator[Operation]:
        for path, entry in self._document["paths"].items():
            item = self._object(entry)
            for method in _METHODS if str(path).startswith("/") else ():
                if isinstance(operation := item.get(method), dict):
                    yield self._operation(path, method, operation, item)

    def _operation(
        self, path: str, method: str, operation: dict[str, Any], item: dict[str, Any]
    ) -> Operation:
        listed = [self._object(p) for owner in (item, operation) for p in _list(owner.get("parameters"))]
        query: dict[str, str] = {}
        lacking, body = [], self._object(self._object(operation.get("requestBody")).get("content"))
        media = next((self._object(own) for kind, own in body.items() if "json" in str(kind)), None)
        named = {(str(p.get("in")).strip().lower(), str(p.get("name") or "")): p for p in listed}
        for (place, name), parameter in named.items():
            if place == "body":
                media = parameter
            elif not name and parameter.get("required") is True:
                lacking.append("a parameter that has no name")
            elif name and (place == "path" or parameter.get("required") is True):
                example = self._example(parameter)
                value = (
                    str(example).lower()
                    if isinstance(example, bool)
                    else str(example)
                    if isinstance(example, str | int | float)
                    else None
                )
                if value is None or place not in ("path", "query"):
                    lacking.append(name)
                    query |= {name: f"{{{name}}}"} if place == "query" else {}
                elif place == "path":
                    path = path.replace(f"{{{name}}}", quote(value, safe="", errors="replace"))
                else:
                    query[name] = value
        lacking += [name for name in re.findall(r"\{([^{}]*)\}", path) if name not in lacking]
        doubts = {
            "it may change data, and a gate sends it hundreds of times": method not in _SAFE,
            f"it needs a value for {', '.join(lacking)}": lacking,
            "it is deprecated": operation.get("deprecated") is True,
            "it may end the session": re.search(r"(?:log|sign)[_-]?out", path, re.I),
        }
        self._room = _MAX_VALUES
        address = (
            self._prefix() + path + (f"?{urlencode(query, safe='{}', errors='replace')}" if query else "")
        )
        doubt = "; ".join(text for text, applies in doubts.items() if applies) or None
        return Operation(address, method.upper(), media and self._body(media, 0), doubt)

    def _prefix(self) -> str:
        server = self._object(next(iter(_list(self._document.get("servers"))), None))
        url = str(server.get("url") or self._document.get("basePath") or "")
        for name, variable in self._object(server.get("variables")).items():
            url = url.replace(f"{{{name}}}", str(self._object(variable).get("default")))
        try:
            path = urlsplit(url).path.strip("./")
        except ValueError:
            return ""
        return f"/{path}" if path else ""

    def _example(self, owner: dict[str, Any]) -> Any:
        for holder in (owner, self._object(owner.get("schema"))):
            examples = holder.get("examples")
            named = (
                [self._object(entry).get("value") for entry in examples.values()]
                if isinstance(examples, dict)
                else _list(examples)
            )
            given = [holder.get(key) for key in ("example", "x-example", "const", "default")]
            for value in (*given[:2], *named, *given[2:], *_list(holder.get("enum"))):
                if value is not None:
                    return value
        return None

    def _body(self, owner: dict[str, Any], depth: int) -> Any:
        """An example, else the least that the schema asks for."""
        schema = self._object(owner.get("schema")) or owner
        self._room -= 1
        if (example := self._example(owner)) is not None:
            return self._plain(example)
        if depth > _MAX_DEPTH or self._room < 0:
            return None
        if choices := _list(schema.get("allOf") or schema.get("anyOf") or schema.get("oneOf")):
            return self._body(self._object(choices[0]), depth + 1)
        if schema.get("type") == "array":
            return (
                [item]
                if (item := self._body(self._object(schema.get("items")), depth + 1)) is not None
                else []
            )
        properties = self._object(schema.get("properties"))
        wanted = [name for name in properties if name in _list(schema.get("required"))]
        values = {str(name): self._body(self._object(properties[name]), depth + 1) for name in wanted}
        return _BLANKS.get(
            str(schema.get("type")), {name: value for name, value in values.items() if value is not None}
        )

    def _plain(self, value: Any) -> Any:
        """As TOML can hold it, which has no null. A YAML alias may repeat a part without end."""
        self._room -= 1
        if self._room < 0:
            return None
        if isinstance(value, dict):
            return {str(key): own for key, item in value.items() if (own := self._plain(item)) is not None}
        if isinstance(value, list):
            return [own for item in value if (own := self._plain(item)) is not None]
        return value if value is None or isinstance(value, str | int | float) else str(value)

    def _object(self, value: Any) -> dict[str, Any]:
        """With references inside the document followed."""
        for _ in range(_MAX_DEPTH):
            if not isinstance(value, dict) or not isinstance(reference := value.get("$ref"), str):
                break
            value = self._document if reference.startswith("#/") else None
            for key in reference[2:].split("/"):
                value = (
                    value.get(unquote(key).replace("~1", "/").replace("~0", "~"))
                    if isinstance(value, dict)
                    else None
                )
        return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
