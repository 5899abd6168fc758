"""A small symbol index of Python source, served over MCP. It stands in for a real one.

index.py build REPO FILE
index.py serve FILE [COUNT]    COUNT more tools are listed, as a large server lists many that a task never calls.
"""

import ast
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Symbol = tuple[str, int, int]  # Its dotted name, first line and last line.


def build(repo: Path) -> dict[str, Any]:
    index = {}
    for path in sorted(repo.rglob("*.py")):
        source = path.read_text(encoding="utf-8")
        symbols = list(_symbols(ast.parse(source).body, ""))
        index[path.relative_to(repo).as_posix()] = {"lines": source.split("\n"), "symbols": symbols}
    return index


def _symbols(body: list[ast.stmt], prefix: str) -> Iterator[Symbol]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield prefix + node.name, node.lineno, node.end_lineno or node.lineno
            yield from _symbols(node.body, f"{prefix}{node.name}.")


class SourceIndex:
    def __init__(self, files: dict[str, Any]) -> None:
        self._files = files

    def seek(self, query: str, definitions_only: bool = False) -> str:
        """Find the lines that mention a name, each with the symbol that it is in."""
        found, mentions = [], re.compile(rf"\b{re.escape(query)}\b").search
        for file, entry in self._files.items():
            if definitions_only:
                numbers = [first for name, first, _ in entry["symbols"] if f".{name}".endswith(f".{query}")]
            else:
                numbers = [number for number, line in enumerate(entry["lines"], 1) if mentions(line)]
            for number in numbers:
                inside = ["", *(name for name, first, last in entry["symbols"] if first <= number <= last)]
                found.append(f"{file}:{number}: [{inside[-1]}] {entry['lines'][number - 1].strip()}")
        return "\n".join(found)

    def view(self, file_path: str, line: int) -> str:
        """Give the source of the symbol that starts at a line."""
        entry = self._files[file_path]
        last = next(last for _, first, last in entry["symbols"] if first == line)
        return "\n".join(entry["lines"][line - 1 : last])

    def outline(self, path: str) -> str:
        """List the imports and symbols of every file in or below a path."""
        found = []
        for file, entry in self._files.items():
            starts = {first for _, first, _ in entry["symbols"]}
            for number, line in enumerate(entry["lines"], 1) if file.startswith(path) else ():
                if number in starts or re.match(r"\s*(from \S+ )?import ", line):
                    found.append(f"{file}:{number}: {line.strip()}")
        return "\n".join(found)


_ARGUMENTS = {
    "seek": {"query": "string", "definitions_only": "boolean"},
    "view": {"file_path": "string", "line": "integer"},
    "outline": {"path": "string"},
}
_NOT_FOUND = {"code": -32601, "message": "Not found"}


def _result(
    index: SourceIndex, idle_tools: int, method: str, params: dict[str, Any]
) -> dict[str, Any] | None:
    if method == "initialize":
        about = {"name": "reference-index", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        return {"tools": [*map(_description, _ARGUMENTS), *map(_idle_description, range(idle_tools))]}
    if method != "tools/call" or params.get("name") not in _ARGUMENTS:
        return {} if method == "ping" else None
    try:
        text, failed = getattr(index, params["name"])(**params.get("arguments", {})), False
    except (KeyError, StopIteration, TypeError) as error:
        text, failed = f"No such file, symbol or argument: {error}", True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def _description(name: str) -> dict[str, Any]:
    properties = {argument: {"type": kind} for argument, kind in _ARGUMENTS[name].items()}
    return _tool(name, getattr(SourceIndex, name).__doc__, properties)


def _idle_description(number: int) -> dict[str, Any]:
    """Of the size that real servers' tools have, which is some 1,300 characters."""
    about = "An argument that stands for a real one, with a description as long. " * 3
    properties = {f"argument_{place}": {"type": "string", "description": about} for place in range(5)}
    return _tool(f"other_{number}", "A tool that is never called. " * 9, properties)


def _tool(name: str, description: str | None, properties: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties}
    return {"name": name, "description": description, "inputSchema": schema}


def serve(index: SourceIndex, idle_tools: int) -> None:
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            result = _result(index, idle_tools, request["method"], request.get("params") or {})
            reply = {"error": _NOT_FOUND} if result is None else {"result": result}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "build":
        Path(sys.argv[3]).write_text(json.dumps(build(Path(sys.argv[2]))))
    else:
        serve(SourceIndex(json.loads(Path(sys.argv[2]).read_text())), int([*sys.argv, "0"][3]))
