"""What the gates on a page and on a service share: baselines, the log and the brain."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from spanbench_analyzer.engine.database import text_rows
from spanbench_analyzer.engine.edges import checks_by_age
from spanbench_analyzer.engine.replay import Replay, replay
from spanbench_analyzer.findings.gate.checks import evidence_for, load_report
from spanbench_analyzer.findings.gate.measurements import load_measurements
from spanbench_analyzer.findings.gate.result import Check, Report, RouteCase
from spanbench_analyzer.forge import conductor
from spanbench_analyzer.forge.baselines import FileBaseline, choose_baselines, url_key_of
from spanbench_analyzer.forge.brain import report_name, task_folder, write_report
from spanbench_analyzer.forge.commit import commit_files
from spanbench_analyzer.forge.files import Subject
from spanbench_analyzer.forge.history import LENGTH, PastCheck, past_checks
from spanbench_analyzer.render.gate.files import report_markdown
from spanbench_collector.drivers.probe.probe import stated_span
from spanbench_collector.drivers.probe.sampler import Readings
from spanbench_collector.drivers.probe.urls import shown_url, url_key
from spanbench_collector.log.files import write_whole
from spanbench_collector.log.spans import Span
from spanbench_core.store import CHECKS, Store
from spanbench_core.vocabulary import http as h


class StoredBaseline(NamedTuple):
    measurement_id: str
    file: str | None
    samples: Readings


@dataclass
class Gate:
    store: Store
    brain: Path
    task_name: str | None = None
    label: str | None = None
    commit: bool = True

    def __post_init__(self) -> None:
        self.task = task_folder(self.brain, self.task_name)
        self._written: list[Path] = []
        self._checks: list[str] = []

    def require_passed_eval(self) -> None:
        conductor.require_passed_eval(self.task / conductor.FILE_NAME)

    def baselines(self, pages: Sequence[Subject]) -> list[StoredBaseline | None]:
        """One that is only a file enters the log."""
        history, stated = self.replay(), []
        found: list[tuple[str, str | None] | None] = []
        for chosen in choose_baselines(history, self.task, pages, url_key):
            if isinstance(chosen, FileBaseline):
                fields, figures = chosen.fields, {**chosen.fields.attributes(), h.SOURCE_FILE: chosen.file}
                stated.append(stated_span(self.task.name, fields.url, fields.name, chosen.time_ns, figures))
            found.append((stated[-1].span_id, chosen.file) if isinstance(chosen, FileBaseline) else chosen)
        if stated:
            self.log(stated)
            history = self.replay()
        ids = [entry[0] for entry in found if entry]
        stored = {
            m.measurement_id: m.samples
            for m in load_measurements(history, f"measurement_id IN {text_rows(ids)}")
        }
        return [entry and StoredBaseline(*entry, stored[entry[0]]) for entry in found]

    def newest_baselines_routes(self, service: str) -> list[str]:
        rows = self.replay().sql(
            """SELECT name FROM measurements WHERE service_report_id = (
                SELECT arg_max(report_id, start_ns) FROM _checks WHERE purpose = 'baseline' AND task = ? AND service = ?
            ) AND name IS NOT NULL ORDER BY start_ns""",
            [self.task.name, service],
        )
        return [row["name"] for row in rows]

    def log(self, spans: list[Span]) -> None:
        is_check = all(span.attributes.get(h.PURPOSE) != "baseline" for span in spans)
        self._written.append(path := write_whole(self.store, CHECKS if is_check else "http", spans))
        self._checks += [path.relative_to(self.store.log).as_posix()] * is_check

    def load(self, report_id: str) -> tuple[Report, str]:
        """A baseline or check as the log now gives it, and its brain file's text."""
        report = load_report(history := self.replay(), report_id)
        assert report is not None
        return report, report_markdown(report, evidence_for(history, report))

    def file(self, report: Report, text: str) -> Path:
        if not isinstance(report, RouteCase | Check):
            self._written.append(path := write_report(self.task, "baseline", text, report.start_ns))
            self.commit_files(f"Add a baseline for {self.task.name}")
            return path
        start_ns = report.current.start_ns if isinstance(report, RouteCase) else report.start_ns
        self._written.append(path := write_report(self.task, "check", text, start_ns))
        for part in [report] if isinstance(report, RouteCase) else report.cases:
            moved = {
                c.metric: c.delta_pct for c in part.metrics if c.metric in part.regressed + part.improved
            }
            # A conductor must not read of an improvement in a check that failed.
            if moved and part.verdict == report.verdict:
                self._written.append(log := self.task / conductor.FILE_NAME)
                conductor.append_findings(
                    log, report.timestamp, part.verdict, moved, None if part is report else part.name
                )
        self.commit_files(f"Add a check for {self.task.name}: {report.verdict}")
        return path

    def commit_files(self, message: str) -> None:
        if self.commit:
            commit_files(self.brain, self._written, message)
        self._written.clear()

    def history(self, url: str | None = None, name: str | None = None) -> tuple[list[PastCheck], list[str]]:
        """The newest checks, and a message for each damaged file."""
        key, files = url and url_key(url), checks_by_age(self.store)

        def is_wanted(page: Subject) -> bool:
            return page.name == name if name is not None else key in (None, url_key_of(page, url_key))

        # The newest few files usually hold all that is listed.
        for count in (3 * LENGTH, None):
            unread = files[count:] if count else []
            newest = [file for _, file in files[:count]]
            history = replay(self.store, "baselines", files=newest) if unread else replay(self.store, "http")
            checks, faults = past_checks(history, self._last_task(history), is_wanted)
            if not unread or (
                len(checks) == LENGTH and checks[-1].file > report_name("check", unread[0][0] // 10**9 + 1)
            ):
                break
        return [structs.replace(check, url=shown_url(check.url)) for check in checks], faults

    def _last_task(self, history: Replay) -> Path:
        """Where the brain is gone, the log says which it was."""
        if self.task_name is not None or self.task.exists():
            return self.task
        newest = history.sql(
            "SELECT task FROM verdicts WHERE task IS NOT NULL ORDER BY start_ns DESC LIMIT 1"
        )
        return task_folder(self.brain, newest[0]["task"]) if newest else self.task

    def replay(self) -> Replay:
        """Every baseline and our own checks. Earlier checks have no say in a new one."""
        return replay(self.store, "baselines", files=self._checks)
