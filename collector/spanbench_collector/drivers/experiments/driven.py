"""One recorded run whose calls we make ourselves: its setup and server, then its plan or its model."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spanbench_collector.drivers.calls import agent
from spanbench_collector.drivers.calls.files import FileTools
from spanbench_collector.drivers.calls.server import Address, Answer, RunFailed, Server
from spanbench_collector.drivers.calls.toolbox import Toolbox, missed, no_such_tool
from spanbench_collector.drivers.captures import CaptureSource, as_text, filled, found_nothing
from spanbench_collector.log.spans import Attributes, compact, derived_id
from spanbench_collector.measure.evidence import echoes
from spanbench_collector.measure.results import structured_of
from spanbench_collector.privacy.masking import mask_command
from spanbench_collector.runs.recording import Recording
from spanbench_core import vocabulary as v
from spanbench_core.settings.modes import Call, is_warm
from spanbench_core.settings.variables import with_variables
from spanbench_core.store import Store
from .job import Job, Outcome, Runner, ServerSeen
from .placeholders import IN_ARGUMENTS, fill
from .remarks import ECHO, TEXT_ALONE, about_key

_START_SECONDS = 120
_MAX_PROBLEM_CHARS = 700
_SHORTEST_CAPTURE = 6


@dataclass
class _Ready:
    """A mode whose setup is done, and whose server is up."""

    stack: contextlib.ExitStack
    scratch: str
    server: Server | None
    setup_ms: float


class Driver(contextlib.ExitStack):
    """Keeps the servers that are to be reused until it is closed."""

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store
        self._kept: dict[str, _Ready] = {}

    def run(self, job: Job) -> Outcome:
        recording, outcome, mode = Recording(job.run, self._store), Outcome(job.run), job.mode
        facts: Attributes = {
            v.DRIVER: "model" if mode.model else "plan",
            v.PLAN_DIGEST: derived_id(mode.calls, job.run.scenario.expect),
            v.SERVER: mode.server and mask_command(mode.server, job.run.rules.keep_content),
            v.SAW_ALL_TOOLS: True,
            v.NOTES: job.notes,
        }
        recording.start(facts)
        answer, end_ns, fault = None, 0, None
        made: list[tuple[Call, Answer]] = []
        captured: list[tuple[str, str]] = []
        try:
            with self._ready(job, outcome) as (ready, is_reused):
                own = FileTools(Path(job.run.repo or "."), [*job.hidden, self._store.root])
                toolbox = Toolbox(recording, mode, own, ready.server)
                recording.add(toolbox.schema_spans())
                processes = ready.server.processes if ready.server else None
                memory_before = processes.memory_bytes() if processes else None
                if mode.setup or mode.server or is_warm(job.run.mode):
                    recording.add(
                        [job.run.span("setup", recording.start_ns, time.time_ns(), {v.KIND: "setup"})]
                    )
                else:
                    recording.start_ns = time.time_ns()
                facts = {v.STATED + "setup_ms": ready.setup_ms if is_reused else None}
                toolbox.deadline = time.monotonic() + (job.timeout_s or float("inf"))
                try:
                    if mode.model:
                        answer = agent.converse(mode, job.run.scenario.question or "", toolbox)
                    else:
                        _follow(job, toolbox, ready.scratch, made, captured)
                finally:
                    end_ns, fault = time.time_ns(), ready.server.fault if ready.server else None
                    outcome.lacking_tools = {call.tool for call in (mode.calls or [])[len(made) :]} - {
                        *toolbox.offered
                    }
                    toolbox.flush()
                    outcome.server = _seen(job, ready, toolbox, captured)
                if ready.server and processes:
                    facts[v.SERVER_START_MS] = ready.server.start_ms
                    facts[v.SERVER_MEMORY_BYTES] = processes.memory_bytes() or None
                    facts[v.SERVER_MEMORY_BEFORE_BYTES] = memory_before or None
        except RunFailed as error:
            outcome.problem, outcome.exit_code = _masked(str(error), job, captured), outcome.exit_code or 1
        except BaseException:
            recording.close()  # With no end in the log, it shows as incomplete.
            raise
        ending = {v.PROBLEM: outcome.problem, v.CAVEATS: [*filter(None, [outcome.problem, fault])] or None}
        recording.finish(
            "failed" if outcome.problem else "ok", facts | ending | job.run.answer_attributes(answer), end_ns
        )
        remarks = [
            *filter(None, [fault]),
            *_about_calls(made),
            *about_key(self._store, job.run, mode.calls or ()),
        ]
        outcome.remarks = [_masked(text, job, captured) for text in remarks]
        return outcome

    @contextlib.contextmanager
    def _ready(self, job: Job, outcome: Outcome) -> Iterator[tuple[_Ready, bool]]:
        """And whether an earlier run made it ready. A server that broke is started anew."""
        mode, values = job.mode, job.values("")
        key = repr(
            [
                job.folder,
                job.filled([*(mode.setup or ()), "", *(mode.server or ())], values),
                job.environment(values, False),
                mode.headers,
            ]
        )
        if job.starts_afresh and key in self._kept:
            self._kept.pop(key).stack.close()
        is_reused = key in self._kept and bool(mode.reuse)
        ready = self._kept.pop(key) if is_reused else _prepare(job, outcome)
        if mode.reuse and not is_reused:
            self.push(ready.stack)
        try:
            yield ready, is_reused
        except RunFailed:
            raise
        except BaseException as error:
            ready.stack.__exit__(type(error), error, None)
            raise
        finally:
            if mode.reuse and not (ready.server and ready.server.is_broken):
                self._kept[key] = ready
            else:
                ready.stack.close()


def _prepare(job: Job, outcome: Outcome) -> _Ready:
    mode, server, began = job.mode, None, time.perf_counter()
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(job.new_scratch())
        values = job.values(scratch)
        environment = job.environment(values, not mode.reuse)
        if mode.model and (variable := mode.api_key_env or agent.KEY_VARIABLE) not in (mode.env or {}):
            environment.pop(variable, None)
        if mode.setup:
            Runner(outcome, False, job).run(job.filled(mode.setup, values), environment, is_setup=True)
            if outcome.problem:
                said, outcome.last_stderr = outcome.last_stderr, ""
                raise RunFailed(outcome.problem + (f' (its last words: "{said}")' if said else ""))
        if mode.server:
            headers = with_variables(mode.headers or {}) if mode.url else None
            words = [with_variables(mode.url)] if mode.url else job.filled(mode.server, values)
            address = Address(words, headers, environment, job.folder)
            server = stack.enter_context(Server(address, mode.start_timeout_s or _START_SECONDS))
            if job.checkout.owned:
                job.checkout.owned.watch_children()
        return _Ready(stack.pop_all(), scratch, server, round((time.perf_counter() - began) * 1000, 3))


def _follow(
    job: Job, toolbox: Toolbox, scratch: str, made: list[tuple[Call, Answer]], captured: list[tuple[str, str]]
) -> None:
    def placed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: placed(item) for key, item in value.items()}
        if isinstance(value, list):
            return [placed(item) for item in value]
        return job.checkout.own_text(fill(value, known)) if isinstance(value, str) else value

    known = {name: text for name, text in job.values(scratch).items() if name in IN_ARGUMENTS}
    values: dict[str, Any] = {}
    for number, planned in enumerate(job.mode.calls or [], 1):
        template = placed(planned.arguments)
        call = Call(planned.tool, filled(template, values) if values else template, planned.expect)
        answer = toolbox.call(call.tool, call.arguments, call.expect, template)
        if call.tool not in toolbox.offered:
            raise RunFailed(f"call {number} names {no_such_tool(call.tool, toolbox.offered)}")
        made.append((call, answer))
        for name, expression in (planned.capture or {}).items():
            texts = () if answer.is_error else (compact(structured_of(answer.text)), str(answer.text or ""))
            # A pattern is written for the text, and in JSON its line ends and quotes are escaped.
            finds = (
                CaptureSource(text).find(expression) for text in texts[:: -1 if "regex:" in expression else 1]
            )
            if (found := next((value for value in finds if value is not None), None)) is None:
                raise RunFailed(f"call {number}, to {call.tool}: {found_nothing(name, expression)}")
            values[name] = found
            captured.append((name, as_text(found)))


def _seen(job: Job, ready: _Ready, toolbox: Toolbox, captured: list[tuple[str, str]]) -> ServerSeen | None:
    if not (ready.server and job.is_compared):
        return None
    own = [ready.scratch, str(job.checkout.root), *(t for _, t in captured if len(t) >= _SHORTEST_CAPTURE)]
    return ServerSeen(ready.server.tools, toolbox.answers, ready.server.has_stray_output, own)


def _about_calls(made: list[tuple[Call, Answer]]) -> Iterator[str]:
    for number, (call, answer) in enumerate(made, 1):
        place, text = f"call {number}, to {call.tool},", answer.text or ""
        began = " ".join(text[:200].split()) + "…" * (len(text) > 200)
        if answer.is_error:
            yield f"{place} failed: {began}"
        elif (lacking := missed(answer, call.expect)) and lacking[0] in text:
            yield f'{place} expects "{lacking[0]}", which {TEXT_ALONE}'
        elif lacking:
            result = f"It began: {began}" if began else "It was empty."
            yield f'the result of {place} lacks "{lacking[0]}". {result}'
        elif idle := echoes(call.expect, call.arguments):
            yield f'{place} expects "{idle[0]}", which {ECHO}'


def _masked(text: str, job: Job, captured: list[tuple[str, str]]) -> str:
    key = os.environ.get(job.mode.api_key_env or agent.KEY_VARIABLE, "").strip()
    return job.masked(text, [("api_key", key), *captured])[:_MAX_PROBLEM_CHARS]
