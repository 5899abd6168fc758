"""One recorded run of a command: its setup, the command under capture, and what came of it."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spanbench_collector.children import processes
from spanbench_collector.children.pump import Pump
from spanbench_collector.children.signals import passing_signals
from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.probe.noise import without_noise
from spanbench_collector.log.spans import Attributes, derived_id
from spanbench_collector.privacy.given import mask_given
from spanbench_collector.privacy.masking import mask, mask_command
from spanbench_collector.recorders.gateway.script import Script
from spanbench_collector.recorders.wrapper.capture import capture
from spanbench_collector.runs.identity import Run
from spanbench_collector.runs.recording import RUN_VARIABLE, Recording
from spanbench_core import vocabulary as v
from spanbench_core.settings.modes import Mode
from spanbench_core.settings.variables import variables_in, with_variables
from spanbench_core.store import Store
from .placeholders import fill, fill_command
from .remarks import about_key

if TYPE_CHECKING:
    from spanbench_collector.drivers.calls.server import Answer

_MAX_ANSWER_BYTES = 2**24


@dataclass(frozen=True)
class Job:
    run: Run
    mode: Mode
    checkout: Checkout  # Whose files it runs.
    scenario_dir: Path
    timeout_s: float | None = None
    notes: str | None = None
    hidden: Sequence[Path] = ()  # The files that hold answer keys.
    may_fail: bool = False  # It follows the other side's plan, and the report says what came of that.
    starts_afresh: bool = False  # It reuses no server.
    is_compared: bool = False  # Its outcome keeps what its server offered and answered.
    home: Path = field(default_factory=Path.cwd)  # Where it runs, in the user's checkout.

    @property
    def folder(self) -> Path:
        return self.checkout.place(self.home)

    def new_scratch(self) -> tempfile.TemporaryDirectory[str]:
        home = self.checkout.owned.path if self.checkout.owned else None
        return tempfile.TemporaryDirectory("", "spanbench-", home, ignore_cleanup_errors=True)

    def values(self, scratch: str) -> dict[str, str]:
        """Each is a {placeholder} and a SPANBENCH_ variable. The answer key is never among them."""
        return {
            "question": self.run.scenario.question or "",
            "repo": self.run.repo or "",
            "mode": self.run.mode,
            "scenario_id": self.run.scenario.scenario_id,
            "scenario_dir": os.fspath(self.scenario_dir),
            "scratch": scratch,
            "python": self.checkout.own_text(sys.executable),
        }

    def masked(self, text: str, more: Sequence[tuple[str, str]] = ()) -> str:
        """Without the values that its programs were given."""
        given = [*variables_in(self.mode), *(self.mode.env or {}).items(), *self.checkout.env_values, *more]
        return mask_given(text, given)

    def filled(self, words: Sequence[str], values: Mapping[str, str]) -> list[str]:
        words = fill_command(words, values)
        return (
            words if self.checkout.root == self.checkout.origin else self.checkout.command(words, self.home)
        )

    def environment(self, values: Mapping[str, str], with_values: bool = True) -> dict[str, str]:
        given = (
            dict(os.environ)
            if self.checkout.root == self.checkout.origin
            else self.checkout.environment(self.home)
        )
        given |= {f"SPANBENCH_{name.upper()}": text for name, text in values.items() if with_values}
        given.pop(RUN_VARIABLE, None)  # What a setup command does is no call of the agent's.
        return given | {
            name: self.checkout.own_text(fill(text, values))
            for name, text in with_variables(self.mode.env or {}).items()
        }


@dataclass
class ServerSeen:
    """What one run saw of its MCP server. None of it is logged."""

    tools: dict[str, dict[str, Any]]
    answers: list[tuple[str, "Answer"]]  # Each call that the server answered, with its tool.
    has_stray_output: bool
    own_texts: list[str]  # Its folders, and what its plan captured.

    def plain(self, text: str) -> str:
        """Without what differs between any two runs."""
        for own in self.own_texts:
            text = text.replace(own, "*")
        return without_noise(text)


@dataclass
class Outcome:
    run: Run
    exit_code: int = 0
    problem: str | None = None  # Why it failed.
    last_stderr: str = ""
    lost: int = 0  # Records that never reached the log.
    likely_cause: str = ""  # Why there may be no tool events.
    captured: dict[str, Counter[str]] | None = None  # Of a command: by recorder, then "tool" or "llm".
    lacking_tools: set[str] = field(
        default_factory=set
    )  # Those that its plan calls, and that were not offered.
    remarks: list[str] = field(default_factory=list)  # What went wrong without ending it.
    server: ServerSeen | None = None
    is_scripts_problem: bool = False  # The agent left its script, which says all.
    needs_no_tools: bool = False  # Its script calls none.

    @property
    def saw_tools(self) -> bool:
        return (
            self.captured is None
            or self.needs_no_tools
            or any(counts["tool"] for counts in self.captured.values())
        )


def run_job(job: Job, store: Store, foreground: bool) -> Outcome:
    """In the foreground the command has our stdin, stdout, stderr and signals; else it has none."""
    recording, outcome = Recording(job.run, store), Outcome(job.run)
    answer, end_ns = None, 0
    script = Script(job.mode.replies) if job.mode.replies else None
    scripted: Attributes = {v.DRIVER: "script", v.PLAN_DIGEST: derived_id(job.mode.replies)} if script else {}
    with job.new_scratch() as scratch:
        values, setup, command = job.values(scratch), job.mode.setup, job.mode.command or []
        environment = job.environment(values)
        try:
            with capture(recording, environment, bool(job.mode.gateway), script) as session:
                recording.start(
                    {
                        v.COMMAND: mask_command(command, job.run.rules.keep_content),
                        v.NOTES: job.notes,
                        **scripted,
                    }
                )
                runner = Runner(outcome, foreground, job)
                if setup:
                    _, end_ns = runner.run(job.filled(setup, values), environment, is_setup=True)
                    recording.add([job.run.span("setup", recording.start_ns, end_ns, {v.KIND: "setup"})])
                if not outcome.problem:
                    answer, end_ns = runner.run(
                        job.filled(command, values), session.environment, is_setup=False
                    )
        except BaseException:
            recording.close()  # With no end in the log, it shows as incomplete.
            raise
    if script:
        if problem := script.problem(not outcome.problem):
            outcome.problem, outcome.exit_code = job.masked(problem), outcome.exit_code or 1
            outcome.is_scripts_problem = True
        outcome.needs_no_tools = not any(reply.all_calls for reply in job.mode.replies or ())
        scripted |= {v.WAS_PAUSED: script.was_paused or None, v.SAW_ALL_TOOLS: outcome.needs_no_tools or None}
    outcome.last_stderr = outcome.last_stderr and job.masked(outcome.last_stderr)
    outcome.likely_cause = session.likely_cause(job.filled(command, values))
    caveats = [*session.caveats, *filter(None, [outcome.problem])]
    attributes = {
        **scripted,
        v.EXIT_CODE: outcome.exit_code,
        v.PROBLEM: outcome.problem,
        v.CAVEATS: caveats or None,
        **job.run.answer_attributes(answer),
    }
    recording.finish("failed" if outcome.problem else "ok", attributes, end_ns)
    outcome.captured, outcome.lost = _captured(recording), recording.lost
    outcome.remarks += map(mask, about_key(store, job.run))
    return outcome


@dataclass(frozen=True)
class Runner:
    outcome: Outcome
    foreground: bool
    job: Job

    def run(
        self, command: list[str], environment: Mapping[str, str], is_setup: bool
    ) -> tuple[str | None, int]:
        """Its stdout, where that is the answer, and when it ended."""
        what = "the setup" if is_setup else "the command"
        try:
            if self.foreground:
                child, in_time, end_ns, output = self._in_foreground(command, environment, is_setup)
            else:
                child, in_time, end_ns, output = self._in_background(command, environment)
        except processes.CannotStart as error:
            self.outcome.exit_code, self.outcome.problem = error.exit_code, str(error)
            return None, time.time_ns()
        self.outcome.exit_code = processes.exit_code(child) if in_time else processes.TIMED_OUT
        if not in_time:
            self.outcome.problem = f"{what} timed out after {self.job.timeout_s:g} s"
        elif self.outcome.exit_code:
            self.outcome.problem = f"{what} exited with {self.outcome.exit_code}"
        return output.decode(errors="replace"), end_ns

    def _in_foreground(
        self, command: list[str], environment: Mapping[str, str], is_setup: bool
    ) -> tuple[processes.Child, bool, int, bytes]:
        output = bytearray()
        if is_setup:
            child = processes.start(command, environment, stdin=subprocess.DEVNULL, stdout=2)
        else:  # It keeps its terminal unless there is an answer to check.
            checked = bool(self.outcome.run.scenario.expect.answer)
            child = processes.start(
                command, environment, stdout=subprocess.PIPE if checked else None, bufsize=0
            )

        def keep(block: bytes) -> None:
            output.extend(block)
            del output[:-_MAX_ANSWER_BYTES]

        pump = Pump(child.stdout.fileno(), 1, keep, child.stdout.close) if child.stdout else None
        if pump and child.stdout:
            if os.name == "posix":
                os.set_blocking(child.stdout.fileno(), False)
            pump.start()
        with passing_signals(child):
            in_time, end_ns = processes.wait(child, self.job.timeout_s), time.time_ns()
        if pump:
            pump.finish()
            pump.hand_over()
        return child, in_time, end_ns, bytes(output)

    def _in_background(
        self, command: list[str], environment: Mapping[str, str]
    ) -> tuple[processes.Child, bool, int, bytes]:
        # Files, not pipes, which a process that the agent leaves behind could hold open for ever.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            child = processes.start(
                command, environment, cwd=self.job.folder, start_new_session=True, **streams
            )
            self.job.checkout.watch(child)
            in_time, end_ns = processes.wait(child, self.job.timeout_s), time.time_ns()
            self.outcome.last_stderr = processes.last_line(stderr)
            return child, in_time, end_ns, processes.tail(stdout, _MAX_ANSWER_BYTES)


def _captured(recording: Recording) -> dict[str, Counter[str]]:
    """How many calls each recorder's busiest observer saw. The analyzer merges them."""
    captured: dict[str, Counter[str]] = {}
    for (recorder, kind, _), count in sorted(recording.seen.items()):
        counts = captured.setdefault(recorder, Counter())
        counts[kind] = max(counts[kind], count)
    return captured
