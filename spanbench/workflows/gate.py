"""The gate on one page: measure it, log that, and file what the views make of it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from spanbench_analyzer.engine.replay import Replay, replay
from spanbench_analyzer.findings.http.checks import Check, Measurement, evidence, load_baseline, load_check
from spanbench_analyzer.forge import conductor
from spanbench_analyzer.forge.baselines import FileBaseline, choose_baseline, url_key_of
from spanbench_analyzer.forge.brain import task_folder, write_report
from spanbench_analyzer.forge.commit import commit_files
from spanbench_analyzer.forge.files import Subject
from spanbench_analyzer.forge.history import PastCheck, past_checks
from spanbench_analyzer.render.checks import report_markdown
from spanbench_collector.drivers.probe import measurement as probe
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.urls import shown_url, spellings, url_key
from spanbench_collector.log.files import write_whole
from spanbench_collector.log.spans import Span, random_id
from spanbench_core.errors import InputError
from spanbench_core.fields import convert
from spanbench_core.git import commit_of
from spanbench_core.http_settings import HttpSettings, Rules
from spanbench_core.store import Store
from spanbench_core.vocabulary import http as h

__all__ = ["Gate", "Request"]


@dataclass(frozen=True)
class Gate:
    store: Store
    brain: Path
    settings: HttpSettings
    task: str | None = None
    label: str | None = None
    commit: bool = True

    def baseline(self, request: Request, **overrides: Any) -> tuple[Measurement, Path]:
        """Measure a page and write its baseline file. `overrides` are fields of `Rules`."""
        task = task_folder(self.brain, self.task)
        occasion = self._occasion(task, request, overrides)
        measurement = probe.Measurement(Prepared(request), "baseline", occasion)
        probe.measure([measurement], occasion.rules)
        logs = [write_whole(self.store, "http", measurement.spans())]
        history = self._replay()
        result = load_baseline(history, measurement.id)
        assert result is not None
        if result.problem:
            self._commit(logs, f"Refuse a baseline for {task.name}")
            raise InputError(
                f"{result.url}: {result.problem}, so no baseline was taken. Mend that, then try again."
            )
        path = write_report(
            task, "baseline", report_markdown(result, evidence(history, result)), result.start_ns
        )
        self._commit([*logs, path], f"Add a baseline for {task.name}")
        return result, path

    def check(
        self, request: Request, against: str | None = None, eval_gate: bool = True, **overrides: Any
    ) -> tuple[Check, Path]:
        """Judge a page against its baseline, or against another URL, and write the check file."""
        task = task_folder(self.brain, self.task)
        conductor_log = task / conductor.FILE_NAME
        if eval_gate:
            conductor.require_passed_eval(conductor_log)
        occasion = self._occasion(task, request, overrides)
        current = probe.Measurement(prepared := Prepared(request), "check", occasion)
        if against is None:
            baseline_id, baseline_file, stated = self._baseline_for(task, prepared)
            measurements = [current]
        else:
            other = probe.Measurement(Prepared(replace(request, url=against, name=None)), "against", occasion)
            baseline_id, baseline_file, stated = other.id, None, []
            measurements = [other, current]
        if baseline_id is not None:
            probe.measure(measurements, occasion.rules)
        check = current.check_span(baseline_id, baseline_file)
        spans = [span for measurement in measurements for span in measurement.spans()]
        written = [write_whole(self.store, "http", [*spans, *stated, check])]
        history = self._replay()
        result = load_check(history, check.span_id)
        assert result is not None
        path = write_report(
            task, "check", report_markdown(result, evidence(history, result)), result.current.start_ns
        )
        if moved := {
            c.metric: c.delta_pct for c in result.metrics if c.metric in result.regressed + result.improved
        }:
            conductor.append_findings(conductor_log, result.timestamp, result.verdict, moved)
            written.append(conductor_log)
        self._commit([*written, path], f"Add a check for {task.name}: {result.verdict}")
        return result, path

    def history(self, url: str | None = None, name: str | None = None) -> tuple[list[PastCheck], list[str]]:
        """The newest checks, and a message for each damaged file."""
        key, history, task = url and url_key(url), self._replay(), task_folder(self.brain, self.task)
        if self.task is None and not task.exists():  # The brain is gone, so the log says which task was last.
            newest = history.sql(
                "SELECT task FROM verdicts WHERE task IS NOT NULL ORDER BY start_ns DESC LIMIT 1"
            )
            task = task_folder(self.brain, newest[0]["task"]) if newest else task

        def is_wanted(page: Subject) -> bool:
            return page.name == name if name is not None else key in (None, url_key_of(page, url_key))

        checks, faults = past_checks(history, task, is_wanted)
        return [structs.replace(check, url=shown_url(check.url)) for check in checks], faults

    def _baseline_for(self, task: Path, prepared: Prepared) -> tuple[str | None, str | None, list[Span]]:
        """Its measurement and file, and the span that brings it into the log when it is only a file."""
        page = Subject(url=prepared.request.url, name=prepared.request.name, method=prepared.method)
        chosen = choose_baseline(self._replay(), task, page, url_key)
        if chosen is None:
            return None, None, []
        if not isinstance(chosen, FileBaseline):
            return chosen.measurement_id, chosen.file, []
        figures = {**chosen.fields.attributes(), h.SOURCE_FILE: chosen.file}
        span = probe.stated_span(task.name, chosen.fields.url, chosen.fields.name, chosen.time_ns, figures)
        return span.span_id, chosen.file, [span]

    def _occasion(self, task: Path, request: Request, overrides: dict[str, Any]) -> probe.Occasion:
        values = self.settings.values_for([*spellings(request.url), *filter(None, [request.name])])
        values |= {name: value for name, value in overrides.items() if value is not None}
        rules = convert(values, Rules, "the options")
        return probe.Occasion(task.name, self.label or commit_of(), rules, random_id(32))

    def _replay(self) -> Replay:
        return replay(self.store, "http")

    def _commit(self, written: list[Path], message: str) -> None:
        if self.commit:
            commit_files(self.brain, written, message)
