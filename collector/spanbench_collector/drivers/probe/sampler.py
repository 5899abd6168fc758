"""How often a page or route is timed: within a count and a time, for as long as the judge is in doubt."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from msgspec import structs

from spanbench_collector.drivers.rounds import in_turn
from spanbench_core.judge import MIN_TAIL_SAMPLES, Limit, judge
from spanbench_core.metrics import HTTP_METRICS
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

    def is_in_doubt(self, sides: Sequence[SampleSource], *metrics: str) -> bool:
        """The side to be judged comes last."""
        base = sides[0].samples if sides[1:] else self.stored or {}
        rules = structs.asdict(self.rules) | {"chance": self.chance}
        rules |= {"precision_pct": None} if self.is_route else {}
        for metric in map(HTTP_METRICS.__getitem__, metrics):
            before, after = (
                side.get(metric.samples_of or metric.name, ()) for side in (base, sides[-1].samples)
            )
            if (limit := Limit.of(metric, rules)) and judge(metric, before, after, limit).is_in_doubt:
                return True
        return False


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
    looks = [look for look in sorted({_FIRST_LOOK, *later, most, last}) if look <= last]

    def in_doubt(count: int) -> Sequence[Sampler]:
        is_early = conditions.is_baseline or (is_route and count < MIN_TAIL_SAMPLES)
        is_open = any(
            is_early or own.is_in_doubt(sources, *_CLOCKED[-1 if count >= most else 0 :])
            for sources, own in steps
            if all(source.samples.get("total_ms") for source in sources)  # Else it always fails.
        )
        return turns if is_open else []

    if all(turn.sample(True) for _ in range(0 if rules.samples == 1 else rules.warmup) for turn in turns):
        seconds = rules.budget_s or (_ROUTE_SECONDS * len(steps) if is_route else _PAGE_SECONDS)
        counts, seconds = ([rules.samples], math.inf) if rules.samples else (looks, seconds)
        for turn in in_turn(turns, counts, in_doubt, seconds, clock):
            if not turn.sample(False):
                return
