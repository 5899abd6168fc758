"""What a gate found. Every report formats these and nothing else."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct

from spanbench_core.judge import VERDICTS, Verdict, worst
from spanbench_core.notes import Note
from .measurements import Measurement, ReplyDifference

C = TypeVar("C", bound="Case")


class Part(Struct):
    """One key of a breakdown, such as a statement or a function, on both sides. None where the base lacks it."""

    key: str
    before: int | float | None
    after: int | float
    caller: str | None = None  # The file and line of a statement or a function.
    plans: tuple[str | None, str | None] | None = None  # A statement's, on each side.

    @property
    def rise(self) -> float:
        return self.after - (self.before or 0)


class Change(Struct):
    """One figure of a case, on both sides."""

    metric: str
    unit: str
    baseline: int | float | None
    current: int | float | None
    delta_pct: float | None = None
    limit: float | None = None
    hits: int | None = None  # The replies that were slow, or failed.
    accepted: str | None = None  # The reason.
    verdict: Verdict = "PASS"
    notes: list[Note] = []
    causes: list[Part] = []  # What moved most comes first.
    loss: str | None = None  # The key by which `allow` accepts it, where `up_to` cannot.
    out_of: tuple[int, int] | None = None  # Each side's runs or calls, where it counts some of them.
    tool_name: str | None = None  # Whose calls.
    is_in_doubt: bool = False
    interval_pct: tuple[float, float] | None = None  # Of `delta_pct`, at 95%.
    least_seen_pct: float | None = None  # The smallest rise that the samples could show, or rule out.

    @property
    def times(self) -> float | None:
        """The larger figure as a multiple of the smaller."""
        low, high = sorted((self.baseline or 0, self.current or 0))
        return high / low if low else None

    def has_note(self, *codes: str) -> bool:
        return any(note.code in codes for note in self.notes)


class Asset(Struct):
    asset: str
    baseline_bytes: int | float | None  # None for a new one.
    current_bytes: int | float


class Work(Struct):
    """One thing that the server does for a request. A side's figures are None where it sent no spans."""

    kind: str
    operation: str
    baseline_count: float | None
    current_count: float
    baseline_ms: float | None
    current_ms: float


class Flame(Struct):
    """One function in one stack of the change's profile, in ms for a request."""

    name: str
    place: str
    depth: int
    start_ms: float
    baseline_ms: float
    current_ms: float


class ToolMove(Struct):
    """A tool's tokens in a mean run of each side. None where that side lacks the tool, or never calls it."""

    tool_name: str
    baseline_schema: int | None
    current_schema: int | None
    baseline_results: int | None
    current_results: int | None
    baseline_structured: int | None  # With structuredContent in the place of the text.
    current_structured: int | None


class Case(Struct, kw_only=True):
    """One thing that is gated: a page, a route, the assets, or a scenario in a mode."""

    report_id: str
    name: str | None
    verdict: Verdict = "PASS"
    problem: Note | str | None = None  # Why it is an ERROR, or that a request timed out.
    regressed: list[str] = []
    improved: list[str] = []
    metrics: list[Change] = []
    reasons: list[Change] = []  # Those of `metrics` that regressed.
    accepted: list[Change] = []  # Those that did so as the settings accept.
    losses: list[str] = []  # The keys that `allow` would need.
    allowed: dict[str, str] = {}  # The reason for each that it has.
    caveats: list[Note | str] = []
    is_compared: bool = True  # False where only one side has it.
    check_id: str | None = None  # The check that it is a part of.

    def conclude(self) -> None:
        """Give it the worst verdict of its figures. What was bought with an acceptance is no gain."""
        self.verdict = worst([self.verdict, *(change.verdict for change in self.metrics)])
        self.reasons = [change for change in self.metrics if change.verdict == "REGRESSION"]
        self.accepted = [change for change in self.metrics if change.accepted and self.verdict != "ERROR"]
        if self.verdict == "IMPROVEMENT" and (self.accepted or self.allowed):
            self.verdict = "PASS"
        self.regressed = list(dict.fromkeys(change.metric for change in self.reasons))
        self.improved = [c.metric for c in self.metrics if c.verdict == self.verdict == "IMPROVEMENT"]
        lost = [c.loss for c in self.metrics if c.loss and c.verdict in ("REGRESSION", "ERROR")]
        self.losses = list(dict.fromkeys(self.losses + lost))


class RouteCase(Case, kw_only=True):
    url: str
    method: str | None
    service: str | None
    timestamp: str
    baseline_id: str | None
    baseline_file: str | None = None
    baseline: Measurement | None
    current: Measurement
    reply_differences: list[ReplyDifference] | None = None
    grown_assets: list[Asset] = []
    server_work: list[Work] = []  # What grew most comes first.
    functions: list[Part] = []  # Those that grew most, in ms for a request.
    slower_statement: Part | None = None  # In ms, where slower statements explain a rise in time or CPU time.
    flames: list[Flame] = []


class ScenarioCase(Case, kw_only=True):
    scenario_id: str
    mode: str
    base_runs: list[str]
    head_runs: list[str]
    tools: list[ToolMove] = []  # Those whose schema or results moved.


class GateResult(Struct, kw_only=True):
    """The verdict on a change: a check's, or that of two revisions in the log."""

    verdict: Verdict = "PASS"
    problem: Note | str | None = None  # Why a part of it could not be judged at all.
    output: str | None = None  # The last lines of a build or server that failed.
    caveats: list[Note | str] = []
    scenarios: list[ScenarioCase] = []  # The worst first, like the routes.

    @property
    def cases(self) -> list[Case]:
        return [*self.scenarios]


class Check(GateResult, kw_only=True):
    report_id: str
    service: str
    task: str
    purpose: str
    timestamp: str
    start_ns: int
    revision: str | None = None
    branch: str | None = None
    base_name: str | None = None
    base_revision: str | None = None
    routes: list[RouteCase] = []
    assets: RouteCase | None = None
    server: RouteCase | None = None  # Its start and its memory.

    @property
    def cases(self) -> list[Case]:
        return worst_first([*self.routes, *filter(None, [self.assets, self.server]), *self.scenarios])


class Baseline(Struct):
    """Of a whole service."""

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


Report = Measurement | RouteCase | Baseline | Check


def verdict_of(cases: Iterable[Case], problem: object = None) -> Verdict:
    return worst(["ERROR" if problem else "PASS", *(case.verdict for case in cases)])


def worst_first(cases: Iterable[C]) -> list[C]:
    def rank(case: Case) -> tuple[int, float]:
        # A timeout, or a rise from nothing, is worse than any ratio.
        ratios = (change.times or float("inf") for change in case.reasons + case.accepted)
        return VERDICTS.index(case.verdict), -max(ratios, default=0)

    return sorted(cases, key=rank)
