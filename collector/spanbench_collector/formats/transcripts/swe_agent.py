"""SWE-agent's .traj files: one JSON object of actions, with no timestamps and only the run's token totals."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from spanbench_collector.formats.loose import parsed, text_at
from spanbench_collector.log.spans import derived_id
from spanbench_collector.measure.tools import ToolCall
from spanbench_core import vocabulary as v
from spanbench_core.fields import Amount, Count
from .contract import ImportOptions
from .records import text_of, typed_file
from .transcript import RunPart, Transcript

NAME = "SWE-agent"

_SIGN = re.compile(
    r'"trajectory"\s*:\s*\[\s*(?:\]\s*,\s*"history"|\{\s*"(?:action|observation|state|thought|response)"\s*:)'
    r'|"history"\s*:\s*\[\s*\{[^{]*?"message_type"\s*:|"model_stats"\s*:\s*\{[^{]*?"tokens_sent"'
)
# The agent's own commands, by what their first argument is. Any other action goes to the shell.
_TAKE_A_PATH = {"open", "create", "filemap"}
_TAKE_A_QUERY = {"find_file", "search_dir", "search_file"}
_EDIT_THE_OPEN_FILE = {"edit", "insert"}
_SHOW_THE_OPEN_FILE = {"goto", "scroll_up", "scroll_down"}
_FAILURE = re.compile(
    r"\s*(?:Your proposed edit has introduced new syntax error|Your edit was not applied|No file open"
    r"|(?:File|Directory) \S+ not found|Error: |Usage: |No replacement was performed"
    r"|The path \S+ does not exist)"
)


class _Step(Struct):
    action: str = ""
    observation: str | None = None
    response: Any = None
    execution_time: Amount | None = None  # Seconds.
    state: Any = None


class _Stats(Struct):
    tokens_sent: Count | None = None
    tokens_received: Count | None = None
    api_calls: Count | None = None


class _Info(Struct):
    exit_status: str | int | None = None
    submission: str | None = None
    model_stats: _Stats = field(default_factory=_Stats)


class _Message(Struct):
    role: str = ""
    content: Any = None
    is_demo: bool | None = None


class _File(Struct):
    trajectory: list[_Step]
    history: list[_Message] = []
    info: _Info = field(default_factory=_Info)
    replay_config: Any = None


def detect(head: str) -> bool:
    return _SIGN.search(head) is not None


def read(path: Path, options: ImportOptions) -> Iterator[Transcript]:
    file = typed_file(path, _File)
    steps = [step for step in file.trajectory if step.action.strip()]
    if not steps:
        return
    task = next((text_of(m.content) for m in file.history if m.role == "user" and not m.is_demo), "")
    # The file has no id, so a run is known by what happened in it.
    digests = [derived_id(step.action, step.response, step.execution_time, digits=8) for step in steps]
    exit_status, stats = file.info.exit_status, file.info.model_stats
    commit = _field(file.replay_config, "env", "repo", "base_commit") or ""
    part = RunPart(
        "main",
        status="ok" if exit_status == "submitted" else "incomplete" if exit_status is None else "failed",
        repo=_field(steps[0].state, "working_dir"),
        commit=commit if re.fullmatch(r"[0-9a-f]{7,64}", commit) else None,
        steps=digests,
        attributes={v.STATED + "llm_calls": stats.api_calls or None},
    )
    if stats.tokens_sent:  # A replayed run states zeros, which are no measurement.
        part.attributes[v.STATED + "input_tokens"] = stats.tokens_sent
        part.attributes[v.STATED + "output_tokens"] = stats.tokens_received
    transcript = Transcript(options, NAME, "swe-agent", derived_id(task, digests[0]), part)
    transcript.prompt(task, None)
    transcript.answer = file.info.submission
    transcript.caveat("the format has no exit codes, so a shell command that failed is not among the errors")
    if part.status == "failed":
        transcript.caveat(f"the agent ended with: {str(exit_status)[:100]}")
    for number, step in enumerate(steps):
        transcript.saw(None)
        elapsed_ns = round(step.execution_time * 1e9) if step.execution_time else None
        transcript.tool(f"{transcript.run.run_id} {number}", _call(step), None, elapsed_ns)
    part.records += exit_status is not None
    yield transcript.finish()


def _call(step: _Step) -> ToolCall:
    name, *words = _first_words(step.action)
    call = ToolCall(name, {}, step.observation, cwd=_field(step.state, "working_dir"))
    call.is_error = _FAILURE.match(step.observation or "") is not None
    open_file = _field(step.state, "open_file")
    if name in _TAKE_A_PATH | _TAKE_A_QUERY:
        call.target = words[0] if words else None
        call.kind = "read" if name == "filemap" else None
    elif name in _EDIT_THE_OPEN_FILE | _SHOW_THE_OPEN_FILE:
        call.target = None if open_file == "n/a" else open_file
        call.kind = "read" if name in _SHOW_THE_OPEN_FILE else "edit"
    elif name == "str_replace_editor":
        call.arguments = dict(zip(("command", "path"), words, strict=False))
    elif name != "submit":
        call.name, call.arguments, call.is_error = "bash", {"command": step.action}, False
    return call


def _first_words(action: str) -> list[str]:
    lexer = shlex.shlex(action, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    try:
        while len(words) < 3 and (word := lexer.get_token()) is not None:
            words.append(word)
    except ValueError:
        pass  # An unclosed quote, in the text of an edit.
    return words or [""]


def _field(value: Any, *keys: str) -> str | None:
    """Some versions write a nested object as JSON text."""
    return text_at(parsed(value), *keys)
