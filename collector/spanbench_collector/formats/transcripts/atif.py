"""The Agent Trajectory Interchange Format: one JSON object, which may refer to further files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from spanbench_collector.formats.loose import count, dig, mapping
from spanbench_collector.log.spans import derived_id
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError
from spanbench_core.fields import Count, Name
from spanbench_core.reading import parse_json, read_text
from .contract import ImportOptions
from .records import moment, reply_chars, text_of, typed_file
from .transcript import RunPart, Transcript

NAME = "ATIF"

_SIGN = re.compile(r'"schema_version"\s*:\s*"ATIF', re.I)
_REFERENCE = re.compile(r'"(?:trajectory_path|continued_trajectory_ref)"\s*:\s*("(?:[^"\\]|\\.)+")')


class _Reference(Struct):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class _Result(Struct):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: list[_Reference] | None = None
    extra: Any = None


class _Observation(Struct):
    results: list[_Result] = []


class _Call(Struct):
    function_name: Name
    tool_call_id: str | None = None
    arguments: Any = None


class _Metrics(Struct):
    prompt_tokens: Count | None = None  # Includes the cache.
    completion_tokens: Count | None = None
    cached_tokens: Count | None = None
    extra: Any = None

    def __repr__(self) -> str:
        """Runs' ids were made from just this text."""
        return (
            f"_Metrics(prompt_tokens={self.prompt_tokens}, completion_tokens={self.completion_tokens}, "
            f"cached_tokens={self.cached_tokens})"
        )


class _Totals(Struct):
    total_prompt_tokens: Count | None = None
    total_completion_tokens: Count | None = None
    total_cached_tokens: Count | None = None


class _Step(Struct):
    source: str
    timestamp: Any = None
    model_name: str | None = None
    message: Any = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    llm_call_count: Count | None = None
    is_copied_context: bool | None = None
    extra: Any = None


class _Agent(Struct):
    name: Name = "atif"
    model_name: str | None = None


class _Trajectory(Struct):
    steps: list[_Step]
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: _Agent = field(default_factory=_Agent)
    final_metrics: _Totals | None = None
    continued_trajectory_ref: str | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None


def detect(head: str) -> bool:
    return _SIGN.search(head) is not None


def members(path: Path) -> list[Path]:
    """Every file of the run but this one, whether it is there or not."""
    return [file for file in _closure(_first_file(path)) if file != _beside(path, path.name)]


def _first_file(path: Path) -> Path:
    """Nothing in "trajectory.cont-1.json" points back, but its name does."""
    first = _beside(path, path.name.partition(".")[0] + path.suffix)
    own = _beside(path, path.name)
    return first if first != own and first.is_file() and own in _closure(first) else path


def _closure(path: Path) -> list[Path]:
    files = [_beside(path, path.name)]
    for file in files:
        for quoted in _REFERENCE.findall(read_text(file)) if file.is_file() else ():
            if (target := _beside(file, parse_json(quoted, file))) not in files:
                files.append(target)
    return files


def _beside(path: Path, name: str) -> Path:
    return Path(os.path.abspath(path.parent / name.replace("\\", "/").replace("\0", "")))


def read(path: Path, options: ImportOptions) -> Iterator[Transcript]:
    path = _first_file(path)
    first = typed_file(path, _Trajectory)
    # Session ids are often a constant, so a run is also known by what happened in it.
    steps = [
        derived_id(step.timestamp, step.message, step.metrics, digits=8)
        for step in first.steps
        if not step.is_copied_context
    ]
    opening = next((n for n, step in enumerate(first.steps, 1) if step.source == "agent"), len(steps))
    session_id = f"{first.session_id}-{derived_id(*steps[:opening], digits=8)}"
    agent, part = first.agent.name.strip().lower(), RunPart("main", steps=steps)
    reader = _Reader(Transcript(options, NAME, agent, session_id, part), path)
    reader.add_chain(first, path, is_main=True)
    yield reader.finish()


class _Reader:
    def __init__(self, transcript: Transcript, path: Path) -> None:
        self._transcript = transcript
        self._visited: set[object] = {_beside(path, path.name)}
        self._replies: list[tuple[str, LlmCall, int | None, int]] = []
        self._totals = _Totals()
        self._chains = 0

    def add_chain(self, first: _Trajectory, path: Path, is_main: bool) -> None:
        """A trajectory, its continuations and its subagents."""
        following: tuple[_Trajectory, Path] | None = (first, path)
        self._chains += 1
        thread = None if is_main else f"subagent {self._chains - 1}"
        while following:
            trajectory, path = following
            for step in trajectory.steps:
                if not step.is_copied_context:
                    aside = "sidechain" if dig(step.extra, "is_sidechain") else None
                    self._add_step(step, trajectory, path, thread or aside)
            for embedded in trajectory.subagent_trajectories or ():
                self.add_chain(embedded, path, is_main=False)
            name = trajectory.continued_trajectory_ref
            following = self._open(path, name, "continuation") if name else None
            if following:  # A continuation starts from a summary, in a new context.
                self._transcript.compacted(0, thread)
            if is_main:
                self._totals = trajectory.final_metrics or _Totals()
                if name and not following:
                    self._transcript.part.status = "incomplete"

    def finish(self) -> Transcript:
        transcript, totals = self._transcript, self._totals
        counted = [call for _, call, _, _ in self._replies if call.input_tokens is not None]
        summed = sum(call.input_tokens or 0 for call in counted)
        stated = totals.total_prompt_tokens
        all_counted = bool(counted) and stated == summed
        if stated is not None and not counted:
            transcript.part.attributes |= {
                v.STATED + "input_tokens": stated,
                v.STATED + "cached_tokens": totals.total_cached_tokens,
                v.STATED + "output_tokens": totals.total_completion_tokens,
            }
        elif stated is not None and not all_counted:
            transcript.caveat(f"its steps add up to {summed} input tokens, while its own total is {stated}")
        cache_is_known = totals.total_cached_tokens == sum(call.cached_tokens or 0 for call in counted)
        for key, call, time_ns, position in self._replies:
            if call.input_tokens is None and all_counted:
                continue  # One reply that was written as several steps.
            if call.input_tokens is not None and cache_is_known:
                call.cached_tokens = call.cached_tokens or 0
            transcript.llm(key, call, time_ns, position)
        return transcript.finish()

    def _open(self, referrer: Path, name: str, role: str) -> tuple[_Trajectory, Path] | None:
        path = _beside(referrer, name)
        if path in self._visited:
            return None
        self._visited.add(path)
        if not path.is_file():
            self._transcript.lacks(f"a {role} file is absent, so its calls and tokens are left out")
            return None
        return typed_file(path, _Trajectory), path

    def _add_step(self, step: _Step, trajectory: _Trajectory, path: Path, thread: str | None) -> None:
        is_main = thread is None
        transcript, time_ns = self._transcript, moment(step.timestamp, path)
        transcript.saw(time_ns)
        key = f"{transcript.run.run_id} {transcript.part.records}"
        results = step.observation.results if step.observation else []
        source = step.source.strip().lower()
        if source not in ("system", "user", "agent"):
            raise InputError(f"{path}: a step's source is {step.source!r:.40}. Write system, user or agent.")
        if dig(step.extra, "context_management", "boundary") == "replace":
            transcript.compacted(sum(len(text_of(result.content)) for result in results), thread)
        elif source != "agent":
            transcript.heard(len(text_of(step.message)), thread)
        if source == "user" and is_main:
            transcript.prompt(text_of(step.message), time_ns)
        elif source == "agent":
            transcript.answer = (is_main and text_of(step.message)) or transcript.answer
            used, model = step.metrics or _Metrics(), step.model_name or trajectory.agent.model_name
            if step.llm_call_count != 0:
                call = LlmCall(model, None, used.prompt_tokens, used.cached_tokens, used.completion_tokens)
                extra = mapping(used.extra)
                written = extra.get("cache_creation_input_tokens", extra.get("cache_write_input_tokens"))
                call.cache_write_tokens = count(written)
                call.hour_write_tokens = count(dig(extra, "cache_creation", "ephemeral_1h_input_tokens"))
                asked = (own.arguments for own in step.tool_calls or ())
                call.reply_chars = reply_chars(text_of(step.message), asked)
                call.thread = thread
                self._replies.append((key, transcript.turn(call), time_ns, transcript.part.records))
            if (step.llm_call_count or 0) > 1:
                transcript.caveat("some steps stand for several model calls, and count as one")
            self._add_calls(key, step.tool_calls or [], results, time_ns, thread)
        embedded = {subagent.trajectory_id for subagent in trajectory.subagent_trajectories or ()} - {None}
        for reference in (each for result in results for each in result.subagent_trajectory_ref or ()):
            name = reference.trajectory_path or "."
            if reference.trajectory_id not in embedded and (found := self._open(path, name, "subagent's")):
                self.add_chain(*found, is_main=False)

    def _add_calls(
        self, key: str, given: list[_Call], results: list[_Result], time_ns: int | None, thread: str | None
    ) -> None:
        transcript = self._transcript
        calls = [ToolCall(call.function_name, call.arguments, call_id=call.tool_call_id) for call in given]
        loose = []
        for result in results:
            named = [call for call in calls if call.call_id and call.call_id == result.source_call_id]
            if named and result.content is not None:
                call = next((call for call in named if call.result is None), named[-1])
                # Harbor adds the program's own notes to a result, and keeps what the model saw beside it.
                notes, key_of_raw = mapping(result.extra), "raw_tool_result"
                seen = mapping(dig(notes, "tool_result_metadata", key_of_raw) or notes.get(key_of_raw))
                call.result = (call.result or "") + text_of(seen.get("content", result.content))
                call.is_error |= bool(seen.get("is_error") or notes.get("tool_result_is_error"))
            elif result.content is not None:
                loose.append(text_of(result.content))
        unanswered = [call for call in calls if call.result is None]
        if loose and unanswered:
            if len(loose) != len(unanswered):
                transcript.caveat("where calls share one observation, its size counts under the last of them")
                loose = [""] * (len(unanswered) - 1) + ["".join(loose)]
            for call, text in zip(unanswered, loose, strict=True):
                call.result = text
        elif loose:
            transcript.caveat('some results name no call: each counts as one "observation" of unknown kind')
            calls += [ToolCall("observation", result=text) for text in loose]
        for number, call in enumerate(calls):
            transcript.saw(None)
            transcript.caveat("the format marks no failures, so errors may be too few")
            span = transcript.tool(f"{key} {number}", call, time_ns, thread=thread)
            if number >= len(given):
                span.attributes[v.FILES_UNKNOWN] = True
