"""How often a page or route is timed: within a count and a time, for as long as the judge is in doubt."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec import structs

from spanbench_collector.drivers.rounds import in_turn
from spanbench_core.judge import MIN_TAIL_SAMPLES, Judgement, Limit, judge
from spanbench_core.metrics import HTTP_METRICS, START_NUMBER
from spanbench_core.settings.http import Rules

PAGE_CHANCE = 0.002
SERVICE_CHANCE = 0.005  # Shared among its routes.
SUSPICION = 0.05  # Five failures against none are under it, and four are not.

_FIRST_LOOK = 20  # With fewer, a lucky run of like replies too often passes for a narrow interval.
_PAGE_SAMPLES, _PAGE_SECONDS = 100, 30
_ROUTE_SAMPLES, _ROUTE_SECONDS = 400, 60
_ROUTE_BASELINE_SAMPLES = 200
_PURSUIT_SAMPLES = 6400  # A rare failure takes many.
_CLOCKED = ("ttfb_ms", "total_ms", "total_p95_ms", "error_pct")

Readings = Mapping[str, Sequence[float]]  # One side's samples, by metric.


class Sampler(Protocol):
    def sample(self, is_warmup: bool) -> bool:
        """Make one request, or one pass through a journey. False ends the sampling."""


class SampleSource(Sampler, Protocol):
    samples: dict[str, list[float]]


@dataclass(frozen=True)
class SamplingConditions:
    rules: Rules
    is_route: bool = False
    is_baseline: bool = False  # It cannot be sampled again when a check has doubts, so it takes many at once.
    stored: Readings | None = None  # A baseline's samples.
    chance: float = PAGE_CHANCE
    screened: int = 0  # Untimed replies that showed no tail and no failure, and so stand in for samples.

    def judged(self, sides: Sequence[SampleSource], name: str) -> Judgement:
        """As replay will judge a metric. The side to be judged comes last."""
        base, own = sides[0].samples if sides[1:] else self.stored or {}, sides[-1].samples
        rules = structs.asdict(self.rules) | {"chance": self.chance, "screened": self.screened}
        rules |= {"precision_pct": None} if self.is_route else {}
        metric = HTTP_METRICS[name]
        before, after = (side.get(metric.samples_of or name, ()) for side in (base, own))
        limit = Limit.of(metric, rules)
        assert limit  # Settings have every threshold.
        return judge(metric, before, after, limit, own.get(START_NUMBER, ()))

    def is_in_doubt(self, sides: Sequence[SampleSource], *metrics: str) -> bool:
        return any(self.judged(sides, name).is_in_doubt for name in metrics)


def take_samples(
    sides: Sequence[SampleSource],
    conditions: SamplingConditions,
    clock: Callable[[], float] = time.monotonic,
    turns: Sequence[Sampler] = (),
    steps: Sequence[tuple[Sequence[SampleSource], SamplingConditions]] = (),
) -> None:
    """A journey's `turns` each sample all its `steps` on one side, for as long as any step is in doubt."""
    turns, steps = turns or sides, steps or [(sides, conditions)]
    rules, is_route = conditions.rules, conditions.is_route
    usual = _ROUTE_BASELINE_SAMPLES if conditions.is_baseline else _ROUTE_SAMPLES
    most = rules.max_samples or (usual if is_route else _PAGE_SAMPLES)
    # Each look at a route is a chance of a false alarm, and a service has many routes.
    later = [MIN_TAIL_SAMPLES * 2**n for n in range(8)] if is_route else range(_FIRST_LOOK + 10, most, 10)
    last = most if rules.max_samples or conditions.is_baseline or not is_route else _PURSUIT_SAMPLES
    first = max(_FIRST_LOOK, MIN_TAIL_SAMPLES - conditions.screened) if is_route else _FIRST_LOOK
    looks = [look for look in sorted({first, *later, most, last}) if look <= last]

    def in_doubt(count: int) -> Sequence[Sampler]:
        is_open = any(
            conditions.is_baseline or own.is_in_doubt(sources, *_CLOCKED[-1 if count >= most else 0 :])
            for sources, own in steps
            if all(source.samples.get("total_ms") for source in sources)  # Else it always fails.
        )
        return turns if is_open else []

    warmups = 0 if rules.samples == 1 else rules.warmup - conditions.screened
    if all(turn.sample(True) for _ in range(warmups) for turn in turns):
        seconds = rules.budget_s or (_ROUTE_SECONDS * len(steps) if is_route else _PAGE_SECONDS)
        counts, seconds = ([rules.samples], math.inf) if rules.samples else (looks, seconds)
        for turn in in_turn(turns, counts, in_doubt, seconds, clock):
            if not turn.sample(False):
                return
