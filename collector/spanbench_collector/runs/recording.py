"""A live run in this process: starting one, joining one, and logging to it as a guest."""

import os
import time
from collections import Counter
from collections.abc import Iterable

from spanbench_collector.log.files import LogWriter, files_by_subject, files_of_run, opening_files, read_spans
from spanbench_collector.log.spans import Attributes, Span, random_id
from spanbench_collector.measure.tools import ToolRules
from spanbench_collector.recorders.wrapper.boot.interruptions import is_from_signal_handler
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError, warn_once
from spanbench_core.fields import mode_name
from spanbench_core.git import commit_of
from spanbench_core.settings import load_settings
from spanbench_core.store import STORE_VARIABLE, Store
from spanbench_scenarios.scenario import Scenario
from .identity import Run
from .logged import logged_count
from .losses import leave_count, take_counts

RUN_VARIABLE = "SPANBENCH_RUN_ID"


class Recording:
    """Logs spans to one run. A fault of ours is one warning, and never reaches the agent."""

    def __init__(self, run: Run, store: Store) -> None:
        self.run = run
        self.store = store
        self.start_ns = 0
        self.is_open = True
        self._writer = LogWriter(store, run.run_id)
        self._attributes: Attributes = {}
        self.lost = 0  # Records that are missing. Final once it has finished.
        self.arrived: dict[str, set[int]] = {}  # The numbers of each hook's messages.
        # Once it has finished: how many calls were logged, by recorder, "tool" or "llm", and observer.
        self.seen: Counter[tuple[str, str, str]] = Counter()
        self._owner: int | None = None  # The process that started the run, if this one or its parent did.
        self._id, self._reasons = random_id(), dict[str, None]()

    def start(self, attributes: Attributes | None = None) -> None:
        self._attributes, self._writer.opens_the_run = attributes or {}, True
        self._owner = os.getpid()
        self.add([self.run.start_span(time.time_ns(), self._attributes)])
        self.start_ns = time.time_ns()  # Creating the log file is our time, not the agent's.

    def add(self, spans: Iterable[Span]) -> bool:
        """Say whether they were written. `spans` may be lazy, so that a fault in measuring is caught."""
        try:
            self._writer.append(spans)
        except Exception as error:  # A full disk must not end the agent's run.
            self.report(error)
            return False
        return True

    def lose(self, why: str | None, count: int = 1) -> None:
        """The run will be incomplete, also if another process ends it."""
        self.lost += count
        if why and count:
            self._reasons[why] = None
        if count and self._owner != os.getpid():
            leave_count(self.store, self.run.run_id, f"{self._id}{os.getpid()}", self.lost)

    def finish(self, status: v.Status, attributes: Attributes | None = None, end_ns: int = 0) -> None:
        attributes, end_ns = {**self._attributes, **(attributes or {})}, end_ns or time.time_ns()
        sent = take_counts(self.store, self.run.run_id)
        for writer in sent.keys() | self.arrived.keys():
            numbers = self.arrived.get(writer, set())
            missing = max([sent.get(writer, 0), *numbers]) - len(numbers)
            self.lose("a process could not hand in all that it saw", missing)
        try:
            files = files_of_run(self.store, self.run.run_id)
            attributes[v.LOGGED] = logged_count(map(self._tally, read_spans(files, v.KIND)), end_ns)
        except OSError as error:
            self.report(error)
        if self.lost:
            status = "incomplete" if status == "ok" else status
            lost = f"at least {self.lost:,} record(s) were lost"
            attributes[v.LOST] = self.lost
            attributes[v.CAVEATS] = [*(attributes.get(v.CAVEATS) or ()), lost, *self._reasons]
        self.add([self.run.end_span(self.start_ns, end_ns, status, attributes)])
        self.close()

    def _tally(self, span: Span) -> Span:
        given = span.attributes
        if given.get(v.KIND) == "tool" or (given.get(v.KIND) == "llm" and not span.is_error):
            self.seen[given.get(v.RECORDER, ""), given[v.KIND], given.get(v.OBSERVER, "")] += 1
        return span

    def close(self) -> None:
        self.is_open = False
        try:
            self._writer.close()
        except OSError as error:
            self.report(error)

    def environment(self) -> dict[str, str]:
        """What a child process needs to join. It finds the rest in the log, not the answer key here."""
        return {RUN_VARIABLE: self.run.run_id, STORE_VARIABLE: str(self.store.root)}

    def report(self, error: Exception) -> None:
        self.lose("some spans could not be written")
        warn_cannot_record(self.store, error)


def warn_cannot_record(store: Store, error: Exception) -> None:
    if is_from_signal_handler(error):  # The agent's own, such as a timeout's.
        raise error
    warn_once(
        f"cannot record to {store.root}: {error}. The agent runs on; "
        f"set {STORE_VARIABLE} to a writable folder with free space.",
        key=f"record {store.root}",
    )


def new_run(
    scenario: Scenario,
    mode: str,
    label: str | None = None,
    internal: str | None = None,
    keep_content: bool = False,
) -> Run:
    """A run made here and now: at this commit, under this folder's settings."""
    return Run(
        scenario,
        mode_name(mode),
        label=label,
        commit=commit_of(),
        repo=os.fspath(scenario.repo()),
        internal=internal,
        rules=ToolRules.of(load_settings(), keep_content),
    )


def join_run(store: Store, run_id: str) -> Recording:
    """Add to a run that another process started. The start of its id is enough."""
    for span in read_spans(opening_files(store, run_id), v.SCENARIO_ID):
        return Recording(Run.from_span(span), store)
    files = files_by_subject(store)
    named = [path for subject, paths in files.items() if subject.startswith(run_id) for path in paths]
    # A run's files are named after it, unless they were renamed or a receiver wrote them.
    for candidates in (named, [path for paths in files.values() for path in paths]):
        runs = {
            span.attributes[v.RUN_ID]: span
            for span in read_spans(candidates, v.SCENARIO_ID)
            if run_id and v.MODE in span.attributes and span.attributes.get(v.RUN_ID, "").startswith(run_id)
        }
        if len(runs) > 1 and run_id not in runs:
            raise InputError(f'{len(runs)} runs start with "{run_id}". Give more of the id.')
        if runs:
            return Recording(Run.from_span(runs.get(run_id) or runs.popitem()[1]), store)
    raise InputError(f'{store.root} has no run "{run_id}". `analyze runs` lists them.')
