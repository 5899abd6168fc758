"""A scripted agent for the corpus. It has no model: each kind of task is a fixed plan.

The plans know nothing of httpx. They start from the names in backticks in the question, and all that
they answer comes from what their tools returned. It imports nothing of spanbench's, and is captured
as any agent is.

    agent.py TASK REPO QUESTION                  with grep and read
    agent.py TASK REPO QUESTION -- SERVER...     with the symbol index, over MCP
"""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, Protocol

_PAGE_LINES = 80
_HEADER = re.compile(r"( *)(?:async )?(?:def|class) (\w+)")


class SourceLine(NamedTuple):
    file: str
    line: int
    text: str


class Tools(Protocol):
    def uses(self, name: str) -> list[SourceLine]:
        """Every line that mentions a name."""

    def imports(self, place: str) -> list[SourceLine]:
        """The import lines in or below a path."""

    def owner(self, use: SourceLine) -> str:
        """The function that a line is in."""

    def source(self, name: str, around: SourceLine | None = None) -> str:
        """The first definition of a function or of Class.method, or the one that holds a line."""

    def close(self) -> None: ...


def _lines(text: str) -> list[SourceLine]:
    found = re.findall(r"^(.+?):(\d+):(.*)$", text, re.M)
    return [SourceLine(file, int(line), rest) for file, line, rest in found]


def _nearest(definitions: list[SourceLine], around: SourceLine | None) -> list[SourceLine]:
    if around is None:
        return definitions
    return [use for use in definitions if use.file == around.file and use < around][-1:]


class GrepAndRead:
    """Reads a page at a time, and never a line that it has seen. Its spans follow the GenAI conventions."""

    def __init__(self, repo: Path) -> None:
        from opentelemetry import trace

        self._repo = repo
        self._tracer = trace.get_tracer("reference-agent")
        self._seen: dict[tuple[str, int], str] = {}

    def uses(self, name: str) -> list[SourceLine]:
        return self._grep(rf"\b{name}\b", "")

    def imports(self, place: str) -> list[SourceLine]:
        return self._grep(r"^\s*(from \S+ )?import ", place)

    def owner(self, use: SourceLine) -> str:
        depth = len(use.text) - len(use.text.lstrip())
        for number in range(use.line - 1, 0, -1) if depth else ():
            header = _HEADER.match(self._line(use.file, number, max(1, number - _PAGE_LINES // 2)) or "")
            if header and len(header[1]) < depth:
                return header[2]
        return ""

    def source(self, name: str, around: SourceLine | None = None) -> str:
        *outer, own = name.split(".")
        headers = "|".join([f"def {own}", *(f"class {part}" for part in outer)])
        found = _nearest(self._grep(rf"\b({headers})\b", around.file if around else ""), around)
        after = next((use for use in found if outer and "class " in use.text), None)
        start = next(
            u for u in found if "def " in u.text and (not after or (u.file == after.file and u > after))
        )
        depth, body = len(start.text) - len(start.text.lstrip()), [start.text]
        while (text := self._line(start.file, start.line + len(body), start.line + len(body))) is not None:
            if text.strip() and text[: depth + 1].strip() not in ("", ")"):
                break
            body.append(text)
        return "\n".join(body)

    def close(self) -> None:
        """There is nothing to end."""

    def _line(self, file: str, number: int, page_start: int) -> str | None:
        if (file, number) not in self._seen:
            text = self._call(self._read_file, path=file, offset=page_start, limit=_PAGE_LINES)
            self._seen |= {(file, at): line for at, line in enumerate(text.split("\n"), page_start)}
        return self._seen.get((file, number))

    def _grep(self, pattern: str, path: str) -> list[SourceLine]:
        return _lines(self._call(self._grep_files, pattern=pattern, path=path))

    def _call(self, tool: Callable[..., str], **arguments: object) -> str:
        name = tool.__name__.strip("_")
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.arguments": json.dumps(arguments),
        }
        with self._tracer.start_as_current_span(f"execute_tool {name}", attributes=attributes) as span:
            result = tool(**arguments)
            span.set_attribute("gen_ai.tool.call.result", result)
        return result

    def _grep_files(self, pattern: str, path: str) -> str:
        search = re.compile(pattern).search
        names = [file.relative_to(self._repo).as_posix() for file in sorted(self._repo.rglob("*.py"))]
        return "\n".join(
            f"{name}:{number}:{line}"
            for name in names
            if name.startswith(path)
            for number, line in enumerate((self._repo / name).read_text(encoding="utf-8").split("\n"), 1)
            if search(line)
        )

    def _read_file(self, path: str, offset: int, limit: int) -> str:
        lines = (self._repo / path).read_text(encoding="utf-8").split("\n")
        return "\n".join(lines[offset - 1 : offset - 1 + limit])


class SymbolIndex:
    """A minimal MCP client for the index's three tools."""

    def __init__(self, command: list[str]) -> None:
        self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._last_id = 0
        self._owners: dict[SourceLine, str] = {}
        client = {"name": "reference-agent", "version": "1"}
        self._ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._send(method="notifications/initialized")
        self._ask("tools/list")

    def uses(self, name: str) -> list[SourceLine]:
        found = []
        for use in _lines(self._call("seek", query=name)):
            owner, _, text = use.text.partition("] ")
            found.append(use._replace(text=text))
            self._owners[found[-1]] = owner.strip(" [").rpartition(".")[2]
        return found

    def imports(self, place: str) -> list[SourceLine]:
        return [use for use in _lines(self._call("outline", path=place)) if re.search(r"\bimport ", use.text)]

    def owner(self, use: SourceLine) -> str:
        return self._owners[use]

    def source(self, name: str, around: SourceLine | None = None) -> str:
        place = _nearest(_lines(self._call("seek", query=name, definitions_only=True)), around)[0]
        return self._call("view", file_path=place.file, line=place.line)

    def close(self) -> None:
        self._server.communicate()

    def _call(self, name: str, **arguments: object) -> str:
        return str(self._ask("tools/call", name=name, arguments=arguments)["content"][0]["text"])

    def _ask(self, method: str, **params: object) -> Any:
        assert self._server.stdout is not None
        self._last_id += 1
        self._send(id=self._last_id, method=method, params=params)
        return json.loads(self._server.stdout.readline())["result"]

    def _send(self, **message: object) -> None:
        assert self._server.stdin is not None
        self._server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._server.stdin.flush()


def triage(tools: Tools, error: str) -> str:
    """Find where an error is raised, the condition for it, and the default behind that."""
    site = next(use for use in tools.uses(error) if f"raise {error}" in use.text)
    function = tools.owner(site)
    condition = re.findall(r"if (.+):\s*$", tools.source(function).partition(f"raise {error}")[0])[-1]
    setting = re.findall(r"self\.(\w+)", condition)[0]
    default = re.findall(rf"{setting}: \w+ = (\w+)", "\n".join(use.text for use in tools.uses(setting)))[0]
    value = next(use for use in tools.uses(default) if use.text.startswith(f"{default} ="))
    return f"{function} raises {error} when {condition}. The default is {value.text}, in {value.file}."


def grounds(tools: Tools, error: str) -> str:
    """Read every function that raises an error."""
    sites = {tools.owner(use): use for use in tools.uses(error) if f"raise {error}" in use.text}
    counts = {name: tools.source(name, use).count(f"raise {error}") for name, use in sites.items()}
    return f"{error} is raised by {', '.join(f'{name} ({count} times)' for name, count in counts.items())}."


def prove(tools: Tools, module: str, layer: str) -> str:
    """Prove or refute that only one layer imports a module."""
    files = sorted({use.file for use in tools.uses(f"import {module}")})
    outside = [file for file in files if not file.startswith(layer)]
    verdict = f"No: it is also imported in {', '.join(outside)}" if outside else "Yes"
    return f"{verdict}. {module} is imported in {', '.join(files)}."


def once(tools: Tools, *functions: str) -> str:
    """Prove or refute that each function is called from one place."""
    calls = {name: _calls(tools, name) for name in functions}
    places = "; ".join(f"{name} by {_callers(tools, own)}" for name, own in calls.items())
    others = [name for name, own in calls.items() if len(own) != 1]
    verdict = f"No: not {', '.join(others)}" if others else "Yes"
    return f"{verdict}. They are called as follows: {places}."


def users(tools: Tools, layer: str, *classes: str) -> str:
    """List the functions outside a module that make its objects."""
    outside = {name: [use for use in _calls(tools, name) if use.file != layer] for name in classes}
    return " ".join(f"{name} is used by {_callers(tools, own)}." for name, own in outside.items())


def inspect(tools: Tools, layer: str) -> str:
    """List the other modules that a folder or a file depends on."""
    up = r"\." if layer.endswith(".py") else r"\.\."
    names = {name for use in tools.imports(layer) for name in re.findall(rf"from {up}(\w+)", use.text)}
    return f"{layer} depends on {', '.join(sorted(names))}."


def prepare(tools: Tools, *functions: str) -> str:
    """Read each function, and list the callers that a change to it would reach."""
    signatures = {name: tools.source(name).strip().partition("\n")[0] for name in functions}
    return " ".join(
        f"{line} is called by {_callers(tools, _calls(tools, name))}." for name, line in signatures.items()
    )


def _calls(tools: Tools, name: str) -> list[SourceLine]:
    return [use for use in tools.uses(name) if f"{name}(" in use.text and not _HEADER.match(use.text)]


def _callers(tools: Tools, calls: list[SourceLine]) -> str:
    return ", ".join(dict.fromkeys(f"{tools.owner(use)} in {use.file}" for use in calls))


def resume(tools: Tools, goal: str, *trail: str) -> str:
    """Check that an earlier trail of calls still holds, then follow it on until it calls the goal."""
    owner, chain = trail[0].partition(".")[0], [trail[0]]
    while f".{goal}(" not in (source := tools.source(chain[-1])):
        called = re.findall(r"(?:response =|return) (?:await )?self\.(\w+)\(", source)[0]
        chain.append(f"{owner}.{called}")
    state = "still holds" if chain[: len(trail)] == list(trail) else "has changed"
    return f"The trail {state}: {' -> '.join([*chain, goal])}."


_PLANS: dict[str, Callable[..., str]] = {
    plan.__name__: plan for plan in (triage, grounds, prove, once, inspect, users, prepare, resume)
}


def main(task: str, repo: str, question: str, *server: str) -> None:
    tools: Tools = SymbolIndex(list(server[1:])) if server else GrepAndRead(Path(repo))
    with closing(tools):
        print(_PLANS[task](tools, *re.findall(r"`([^`]+)`", question)))


if __name__ == "__main__":
    main(*sys.argv[1:])
