"""Writes a recorded run's tool calls as a plan, and its model's replies as a script. It calls nothing."""

import bisect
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
from .carried_values import with_captures
from .toml_text import WrittenEntries, inline, key_of

_SERVED = ("proxy", "mcp")
_OURS = ("plan", "agent")
_MAX_EXPECTED = 2
_FILL_IN = f"  # Fill in each {MASK}, which the log does not hold."


class WrittenRun(NamedTuple):
    plan: WrittenEntries | None  # None where a script is all that can be made of the run.
    script: WrittenEntries | None


def write_run(replay: Replay, given: str, folder: Path) -> WrittenRun:
    run_id = find_run(replay, given)
    own = replay.narrowed(f"run_id = {literal(run_id)}")
    header, calls = own.sql("SELECT run_id, mode, attributes FROM _run_headers")[0], _calls_of(own)
    facts = header["attributes"]
    starts = own.values("SELECT start_ns FROM llm_calls ORDER BY seq") if facts.get(v.COMMAND) else []
    if not any(call["arguments"] for call in calls) and (calls or not starts):
        problem = "holds no arguments of its calls. Record or import it again with --keep-content"
        raise InputError(f"run {run_id} {problem if calls else 'made no tool calls. Name another'}.")
    if len(calls) > MAX_CALLS:
        raise InputError(
            f"run {run_id} has {len(calls):,} calls, and a plan may have {MAX_CALLS:,}. Name a shorter one."
        )
    servers = own.sql(
        f"SELECT DISTINCT attributes['{v.SERVER}'] AS words FROM spans WHERE words IS NOT NULL ORDER BY 1"
    )
    server, repo = json.loads(servers[0]["words"]) if len(servers) == 1 else None, facts.get(v.REPO)
    carried = with_captures([(parsed(call["arguments"] or ""), call["result"] or "") for call in calls])
    steps = [_step(call, repo, *more) for call, more in zip(calls, carried, strict=True)]
    has_plan = not starts or not all(step.doubt for step in steps)
    files = {
        kind: _free_file(facts, kind, folder) for kind in ["plan"] * has_plan + ["script"] * bool(starts)
    }
    return WrittenRun(
        _write_plan(files["plan"], header, steps, server) if has_plan else None,
        _write_script(files["script"], header, calls, starts) if starts else None,
    )


def _free_file(facts: Row, kind: str, folder: Path) -> Path:
    file = (
        folder
        / "scenarios"
        / (re.sub(r"[^\w-]", "_", f"{facts.get(v.SCENARIO_ID, 'run')}_{kind}")[:100] + ".toml")
    )
    if file.exists():
        raise InputError(f"{file} exists, and is left alone. Move it, or name another folder.")
    return file


def _write(file: Path, header: Row, kind: str, lines: list[str]) -> None:
    facts = header["attributes"]
    opening = [
        f"# The calls of run {header['run_id']}. Read them before you run this: a tool may change things.",
        f"scenario_id = {inline(facts.get(v.SCENARIO_ID, 'run') + '_' + kind)}",
        *(f"question = {inline(text)}" for text in filter(None, [facts.get(v.QUESTION)])),
        f"repo_path = {inline(_relative(facts.get(v.REPO)))}",
        "",
        f"[modes.{key_of(header['mode'])}]",
    ]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("\n".join([*opening, *lines, "]", ""]), encoding="utf-8")


def _write_script(file: Path, header: Row, calls: list[Row], starts_ns: list[int]) -> WrittenEntries:
    """A tool call belongs to the last reply that began before it. The log has none of the model's words."""
    facts = header["attributes"]
    replies: list[list[Row]] = [[] for _ in starts_ns]
    for call in calls:
        asked = {"tool": call["tool_name"], "arguments": parsed(call["arguments"] or "{}")}
        replies[max(bisect.bisect(starts_ns, call["start_ns"]) - 1, 0)].append(asked)
    command = _portable(json.loads(facts[v.COMMAND]), facts.get(v.REPO))
    is_masked = any(MASK in word for word in command)
    answer = {"text": " ".join(json.loads(facts.get(v.EXPECT_ANSWER, "[]"))) or "Done."}
    lines = [f"command = {inline(command)}" + _FILL_IN * is_masked, "replies = ["]
    lines += [
        f"  {printable(inline({'calls': own} if own[1:] else own[0] if own else answer))}," for own in replies
    ]
    _write(file, header, "script", lines)
    return WrittenEntries(file, len(replies), 0, not is_masked)


def _write_plan(file: Path, header: Row, steps: list["_Step"], server: list[str] | None) -> WrittenEntries:
    lines, repo = [], header["attributes"].get(v.REPO)
    needs_server = not server and any(step.is_served and not step.doubt for step in steps)
    if server:
        needs_server = any(MASK in word for word in server)
        lines.append(f"server = {inline(_portable(server, repo))}" + _FILL_IN * needs_server)
    elif needs_server:
        lines.append('# server = ["my-server", "--stdio"]  # The run does not say how its one server starts.')
    lines.append("calls = [")
    for step in steps:
        lines.append(f"  # {step.text},  # Left out, as {step.doubt}." if step.doubt else f"  {step.text},")
    _write(file, header, "plan", lines)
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


def _step(call: Row, repo: str | None, arguments: Any, captures: dict[str, str]) -> _Step:
    name = call["tool_name"]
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
    return _Step(
        printable(inline(entry | {"expect": expect or None, "capture": captures or None})),
        bool(served),
        doubt,
    )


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
