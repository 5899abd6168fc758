"""Reads the routes out of an OpenAPI 3 or Swagger 2 description, with its examples filled in."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from spanbench_collector.formats.loose import Json, listed, mapping, mappings
from spanbench_core.errors import InputError
from .documents import Documents
from .examples import Examples

_METHODS = ("get", "head", "post", "put", "patch", "delete")
_SAFE = ("get", "head")


class Operation(NamedTuple):
    path: str
    method: str
    json: Any  # None for no body.
    doubt: str | None  # Why it must not be requested as it stands.
    needs_login: bool


def read_operations(text: str, where: str, file: Path | None = None) -> list[Operation]:
    """`file` is where the text came from, if that is on this machine."""
    documents = Documents(text, where, file)
    paths = mapping(documents.root).get("paths")
    if not isinstance(paths, dict):
        raise InputError(
            f'{where}: is no OpenAPI description, as it has no "paths". Give one such as /openapi.json.'
        )
    paths = documents.object(paths)
    if documents.unfollowed:
        raise InputError(
            f"{where}: its paths are in {documents.unfollowed[0]}, which is not here. Give a copy with all its files."
        )
    return list(_Description(documents).operations(paths))


class _Description:
    """Whatever is not of the shape that the specification gives it is passed over."""

    def __init__(self, documents: Documents) -> None:
        self._root: Json = documents.root
        self._object, self._unfollowed = documents.object, documents.unfollowed
        self._examples = Examples(documents)

    def operations(self, paths: Json) -> Iterator[Operation]:
        for path, entry in paths.items():
            if not str(path).startswith("/"):
                continue
            self._unfollowed.clear()
            item = self._object(entry)
            methods = [name for name in _METHODS if isinstance(item.get(name), dict)]
            shared = [*self._unfollowed]
            for method in methods or (["get"] if shared else []):
                self._unfollowed[:] = shared
                yield self._operation(path, method, self._object(item.get(method)), item)

    def _operation(self, path: str, method: str, operation: Json, item: Json) -> Operation:
        given = [self._object(p) for owner in (item, operation) for p in listed(owner.get("parameters"))]
        query, lacking = [], []
        body = self._object(self._object(operation.get("requestBody")).get("content"))
        media = next((self._object(own) for kind, own in body.items() if "json" in str(kind)), None)
        named = {(str(p.get("in")).strip().lower(), str(p.get("name") or "")): p for p in given}
        for (place, name), parameter in named.items():
            if place == "body":
                media = parameter
            elif not name and parameter.get("required") is True:
                lacking.append("a parameter that has no name")
            elif name and (place == "path" or parameter.get("required") is True):
                value = self._examples.in_url(parameter, place, name) if place in ("path", "query") else None
                if value is None:
                    lacking.append(name)
                if place == "query":
                    query.append(value or "{0}={{{0}}}".format(quote(name, safe="", errors="replace")))
                elif value is not None:
                    path = path.replace(f"{{{name}}}", value)
        lacking += [name for name in re.findall(r"\{([^{}]*)\}", path) if name not in lacking]
        json, is_stream = media and self._examples.body(media), self._is_stream(operation)
        prefix, other_host = self._server(operation, item)
        doubts = {
            "it may change data, and a gate sends it hundreds of times": method not in _SAFE,
            f"{', '.join(dict.fromkeys(self._unfollowed))} could not be followed": self._unfollowed,
            f"it needs a value for {', '.join(lacking)}": lacking,
            "it is deprecated": operation.get("deprecated") is True,
            "it may end the session": re.search(r"(?:log|sign)[_-]?out", path, re.I),
            "its reply is a stream, which may never end": is_stream,
            f"it is on another server, {other_host}": other_host,
        }
        address = prefix + path + (f"?{'&'.join(query)}" if query else "")
        doubt = "; ".join(text for text, applies in doubts.items() if applies) or None
        ways_in = listed(operation.get("security", self._root.get("security")))  # An empty one needs nothing.
        return Operation(address, method.upper(), json, doubt, bool(ways_in) and all(ways_in))

    def _is_stream(self, operation: Json) -> bool:
        responses = self._object(operation.get("responses"))
        replies = [own for code, own in responses.items() if str(code)[:1] == "2"]
        kinds = [kind for reply in replies for kind in self._object(self._object(reply).get("content"))]
        kinds = kinds or listed(operation.get("produces", self._root.get("produces")))
        return bool(kinds) and all(str(kind).startswith("text/event-stream") for kind in kinds)

    def _server(self, operation: Json, item: Json) -> tuple[str, str]:
        """The start of its path, and its host if that is not the service's. The innermost `servers` hold."""
        usual = _servers(self._root) or [_split(str(self._root.get("basePath") or ""))]
        hosts = {"", *(host for _, host in usual)}
        own = _servers(operation) or _servers(item) or usual
        return next(((prefix, "") for prefix, host in own if host in hosts), own[0])


def _servers(owner: Json) -> list[tuple[str, str]]:
    found = []
    for server in mappings(owner.get("servers")):
        url = str(server.get("url") or "")
        for name, variable in mapping(server.get("variables")).items():
            url = url.replace(f"{{{name}}}", str(mapping(variable).get("default")))
        found.append(_split(url))
    return found


def _split(url: str) -> tuple[str, str]:
    """A server's path and host."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "", ""
    path = parts.path.strip("./")
    return f"/{path}" if path else "", parts.netloc.rpartition("@")[2].lower()
