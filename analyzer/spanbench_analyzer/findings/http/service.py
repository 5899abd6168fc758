"""A baseline or check of a whole service, as the views give it."""

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.engine.selection import iso_seconds
from spanbench_analyzer.stats.judge import Verdict
from .checks import Check, Measurement, evidence, load_baseline, load_check, load_checks, load_measurements

_ORDER = ("REGRESSION", "ERROR", "IMPROVEMENT", "PASS")


class ServiceBaseline(Struct):
    report_id: str
    service: str
    timestamp: str
    start_ns: int
    revision: str | None
    routes: list[Measurement] = []
    assets: Measurement | None = None

    @property
    def parts(self) -> list[Measurement]:
        return [*self.routes, *filter(None, [self.assets])]


class ServiceCheck(Struct):
    """A row of the view `service_verdicts`, with the check of each route."""

    verdict: Verdict
    problem: str | None
    output: str | None
    caveats: list[str]
    report_id: str
    service: str
    timestamp: str
    start_ns: int
    revision: str | None
    base_name: str | None
    base_revision: str | None
    routes: list[Check] = []  # The worst first.
    assets: Check | None = None

    @property
    def parts(self) -> list[Check]:
        return worst_first([*self.routes, *filter(None, [self.assets])])


Report = Measurement | Check | ServiceBaseline | ServiceCheck


def worst_first(checks: list[Check]) -> list[Check]:
    def rank(check: Check) -> tuple[int, float]:
        # A timeout, or a rise from nothing, is worse than any ratio.
        changes = check.reasons + check.accepted
        return _ORDER.index(check.verdict), -max(
            (change.times or float("inf") for change in changes), default=0
        )

    return sorted(checks, key=rank)


def load_service_baseline(replay: Replay, report_id: str) -> ServiceBaseline | None:
    for row in replay.sql("FROM _service_reports WHERE report_id = ? AND purpose = 'baseline'", [report_id]):
        baseline = msgspec.convert(row | {"timestamp": iso_seconds(row["start_ns"])}, ServiceBaseline)
        parts = load_measurements(replay, "service_report_id = ?", [report_id])
        baseline.routes = [part for part in parts if part.assets_bytes is None]
        baseline.assets = next((part for part in parts if part.assets_bytes is not None), None)
        return baseline
    return None


def load_service_check(replay: Replay, report_id: str) -> ServiceCheck | None:
    for row in replay.sql("FROM service_verdicts WHERE report_id = ?", [report_id]):
        check = msgspec.convert(row | {"timestamp": iso_seconds(row["start_ns"])}, ServiceCheck)
        parts = load_checks(replay, "service_report_id = ?", [report_id])
        check.routes = worst_first([part for part in parts if part.current.assets_bytes is None])
        check.assets = next((part for part in parts if part.current.assets_bytes is not None), None)
        return check
    return None


def load_report(replay: Replay, report_id: str) -> Report | None:
    loaders = (load_check, load_baseline, load_service_check, load_service_baseline)
    return next(filter(None, (load(replay, report_id) for load in loaders)), None)


def evidence_for(replay: Replay, report: Report) -> str:
    return evidence(replay, _ids(report))


def _ids(report: Report) -> list[str]:
    if isinstance(report, Measurement):
        return [report.measurement_id]
    if isinstance(report, Check):
        return [side.measurement_id for side in (report.current, report.baseline) if side]
    return [report.report_id, *(own for part in report.parts for own in _ids(part))]
