"""Writes a recorded run's tool calls as a plan. It calls nothing."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from spanbench_analyzer.engine.database import literal
from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_analyzer.outputs.records import find_run
from spanbench_collector.formats.loose import parsed, text_at
from spanbench_collector.measure.evidence import echoes
from spanbench_collector.privacy.masking import MASK
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError, printable
from spanbench_core.settings.modes import MAX_CALLS
from .toml_text import WrittenEntries, inline, key_of

_SERVED = ("proxy", "mcp")
_OURS = ("plan", "agent")
_MAX_EXPECTED = 2


def write_plan(replay: Replay, given: str, folder: Path) -> WrittenEntries:
    run_id = find_run(replay, given)
    own = replay.narrowed(f"run_id = {literal(run_id)}")
    header, calls = own.sql("SELECT mode, attributes FROM _run_headers")[0], _calls_of(own)
    facts = header["attributes"]
    if not any(call["arguments"] for call in calls):
        problem = "holds no arguments of its calls. Record or import it again with --keep-content"
        raise InputError(f"run {run_id} {problem if calls else 'made no tool calls. Name another'}.")
    if len(calls) > MAX_CALLS:
        raise InputError(
            f"run {run_id} has {len(calls):,} calls, and a plan may have {MAX_CALLS:,}. Name a shorter one."
        )
    name = f"{facts.get(v.SCENARIO_ID, 'run')}_plan"
    file = folder / "scenarios" / (re.sub(r"[^\w-]", "_", name)[:100] + ".toml")
    if file.exists():
        raise InputError(f"{file} exists, and is left alone. Move it, or name another folder.")
    servers = own.sql(
        f"SELECT DISTINCT attributes['{v.SERVER}'] AS words FROM spans WHERE words IS NOT NULL ORDER BY 1"
    )
    server, repo = json.loads(servers[0]["words"]) if len(servers) == 1 else None, facts.get(v.REPO)
    steps = [_step(call, repo) for call in calls]
    lines = [
        f"# The calls of run {run_id}. Read them before you run this: a server's tool may change things.",
        f"scenario_id = {inline(name)}",
        *(f"question = {inline(text)}" for text in filter(None, [facts.get(v.QUESTION)])),
        f"repo_path = {inline(_relative(repo))}",
        "",
        f"[modes.{key_of(header['mode'])}]",
    ]
    needs_server = not server and any(step.is_served and not step.doubt for step in steps)
    if server:
        needs_server = any(MASK in word for word in server)
        gap = f"  # Fill in each {MASK}, which the log does not hold." * needs_server
        lines.append(f"server = {inline(_portable(server, repo))}{gap}")
    elif needs_server:
        lines.append('# server = ["my-server", "--stdio"]  # The run does not say how its one server starts.')
    lines.append("calls = [")
    for step in steps:
        lines.append(f"  # {step.text},  # Left out, as {step.doubt}." if step.doubt else f"  {step.text},")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join([*lines, "]", ""]), encoding="utf-8")
    commented = sum(bool(step.doubt) for step in steps)
    return WrittenEntries(file, len(steps) - commented, commented, not needs_server)


def _calls_of(replay: Replay) -> list[Row]:
    """Where several layers saw a call, any of them may hold its content, and a server's own name for it wins."""
    return replay.sql(f"""
        WITH contents AS (
            SELECT span_id, start_ns, end_ns, attributes['{v.TOOL_NAME}'] AS name,
                attributes['{v.TARGET}'] AS target,
                attributes['{v.ARGUMENTS}'] AS arguments, attributes['{v.RESULT}'] AS result,
                attributes['{v.RECORDER}'] IN {_SERVED} AS is_served
            FROM spans WHERE kind = 'tool'
        )
        SELECT
            events.*, arg_max(arguments, own.span_id = events.span_id) AS arguments,
            arg_max(result, own.span_id = events.span_id) AS result, min(name) FILTER (is_served) AS served_name
        FROM tool_events AS events JOIN contents AS own ON own.span_id = events.span_id OR (
            sightings > 1 AND ends_with(tool_name, name) AND coalesce(own.target = events.target, true)
            AND own.start_ns <= events.end_ns AND events.start_ns <= own.end_ns
        )
        GROUP BY ALL ORDER BY seq
    """)


class _Step(NamedTuple):
    text: str
    is_served: bool
    doubt: str | None


def _step(call: Row, repo: str | None) -> _Step:
    name, arguments = call["tool_name"], parsed(call["arguments"] or "")
    served = call["served_name"] or (name.split("__", 2)[2] if re.match(r"mcp__.+__.", name) else None)
    doubt, own = None, None
    if call["route"] in _OURS:
        own = name, arguments
    elif served:
        own = served, arguments
    elif isinstance(arguments, dict):
        own = _with_our_tools(call, arguments)
    tool, arguments = own or (name, arguments)
    if call["is_error"]:
        doubt = "it failed"
    elif call["kind"] == "edit":
        doubt = "it changes files"
    elif not isinstance(arguments, dict):
        doubt = "its arguments were not kept"
    elif own is None:
        doubt = "it is a tool of the agent's own"
    elif MASK in call["arguments"]:
        doubt = "a credential in it was masked"
    entry = {"tool": tool, "arguments": _portable(arguments, repo) if isinstance(arguments, dict) else None}
    is_same_tool = bool(served) or call["route"] in _OURS
    expect = None if doubt else _expected(call) if is_same_tool else None
    return _Step(printable(inline(entry | {"expect": expect or None})), bool(served), doubt)


def _with_our_tools(call: Row, given: dict[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """An agent's own read or search, as a call to ours."""
    path = text_at(given, "path")
    if call["kind"] == "read" and len(call["opened_files"] or ()) == 1 and not {"command", "cmd"} & {*given}:
        start, lines = (
            next((n for key in keys if type(n := given.get(key)) is int and n > 0), None)
            for keys in (("start", "offset"), ("lines", "limit"))
        )
        return "read_file", {"path": call["opened_files"][0], "start": start, "lines": lines}
    if call["kind"] != "search" or not isinstance(pattern := given.get("pattern"), str):
        return None
    if "glob" in call["tool_name"].lower():
        return "list_files", {"glob": pattern, "path": path}
    options = {"glob": given.get("glob"), "ignore_case": given.get("-i")}
    return "grep", {"pattern": pattern, "path": path, **options}


def _expected(call: Row) -> list[str]:
    """What the scenario expected and the call found; else the first files that it named; else its longest word."""
    result = call["result"] or ""
    named = [name for name in call["surfaced_files"] or () if name in result]
    words = [word for word in re.findall(r"\b[^\W\d][\w]{3,60}\b", result[:2000]) if MASK not in word]
    # A word with digits in it may be an id, which differs next time.
    steady = [word for word in words if not re.search(r"\d", word)]
    idle = set(echoes([*named, *steady], parsed(call["arguments"] or "")))
    named, steady = ([text for text in texts if text not in idle] for texts in (named, steady))
    return list(call["facts_found"] or named[:_MAX_EXPECTED] or sorted(steady, key=len, reverse=True)[:1])


def _portable(value: Any, repo: str | None) -> Any:
    """With {repo} for the folder that it was recorded in."""
    if isinstance(value, dict):
        return {key: _portable(item, repo) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item, repo) for item in value]
    is_inside = repo and isinstance(value, str) and (value == repo or value.startswith(f"{repo}/"))
    return "{repo}" + value[len(repo or "") :] if is_inside else value


def _relative(repo: str | None) -> str:
    path = Path(repo or ".").absolute()
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else str(path)
