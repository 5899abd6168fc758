"""How often the gate cries wolf, and how often it catches a slowdown, on a simulated server.

The real sampler decides how much to draw, and the real judge gives each verdict. An ERROR counts as an alarm.
"""

import random
import statistics
from collections import defaultdict

from msgspec import structs

from spanbench_collector.drivers.gate.meters import load, traces
from spanbench_collector.drivers.probe import sampler
from spanbench_collector.drivers.probe.sampler import SamplingConditions, take_samples
from spanbench_collector.drivers.rounds import in_turn
from spanbench_core.judge import Limit, judge, worst
from spanbench_core.metrics import HTTP_METRICS
from spanbench_core.settings.http import Rules

ROUTES, LOADED_ROUTES = 10, 3
ONE_SAMPLE = {"samples": 1, "noise_floor_ms": 0}
CHANGES = {
    "unchanged": lambda chance, ms: ms,
    "2× slower": lambda chance, ms: 2 * ms,
    "one in ten 600 ms slower": lambda chance, ms: ms + 600 * (chance.random() < 0.1),
    "one in 80 fails": lambda chance, ms: None if chance.random() < 1 / 80 else ms,
}


class Server:
    """Replies are a 20 ms lognormal with sigma 0.5, and one in ten is 5 times slower."""

    def __init__(self, chance, change, failure_share=0):
        self.chance, self.change, self.failure_share = chance, CHANGES[change], failure_share
        self.samples, self.elapsed_s = defaultdict(list), 0

    def sample(self, is_warmup):
        usual = 20 * self.chance.lognormvariate(0, 0.5) * (5 if self.chance.random() < 0.1 else 1)
        ms = None if self.chance.random() < self.failure_share else self.change(self.chance, usual)
        self.elapsed_s += (ms or usual) / 1000
        if not is_warmup:
            self.samples["error_pct"].append(ms is None)
            for metric in ("ttfb_ms", "total_ms") if ms else ():
                self.samples[metric].append(ms)
        return True


def sampled(servers, conditions):
    take_samples(servers, conditions, lambda: sum(server.elapsed_s for server in servers))
    return servers


def verdict(base, head, conditions, **more):
    rules = structs.asdict(conditions.rules) | {"chance": conditions.chance, **more}
    return worst(
        judge(m, *(side.samples[m.samples_of or name] for side in (base, head)), Limit.of(m, rules)).verdict
        for name, m in HTTP_METRICS.items()
    )


def page(chance, **rules):
    """A failure ends the check of a page, so only the slowdowns are tried."""
    (base,) = sampled([Server(chance, "unchanged")], SamplingConditions(Rules(**rules), is_baseline=True))
    conditions = SamplingConditions(Rules(**rules), stored=base.samples)
    heads = (sampled([Server(chance, change)], conditions)[0] for change in list(CHANGES)[:3])
    return [verdict(base, head, conditions, far_chance=10 * conditions.chance) for head in heads]


def route(chance, change, is_loaded=False):
    """One reply in 1,000 fails, one in five misses a cache and makes 5 more queries, and bursts vary by 15%."""
    conditions = SamplingConditions(Rules(), is_route=True, chance=sampler.SERVICE_CHANCE / ROUTES)
    sides = sampled([Server(chance, "unchanged", 0.001), Server(chance, change, 0.001)], conditions)

    def turns(looks, metric):
        return in_turn(sides, looks, lambda _: sides * conditions.is_in_doubt(sides, metric))

    for side in turns(traces.LOOKS, "db_queries"):
        side.samples["db_queries"].append(2 + 5 * (chance.random() < 0.2))
    for side in turns(load.LOOKS, "throughput_rps") if is_loaded else ():
        failures = [chance.random() < 0.001 for _ in range(round(150 * chance.lognormvariate(0, 0.15)))]
        side.samples["error_pct"] += failures
        side.samples["throughput_rps"].append(2 * failures.count(False))
    return verdict(*sides, conditions, suspicion=sampler.SUSPICION)


def service(chance):
    unchanged = worst(route(chance, "unchanged", number < LOADED_ROUTES) for number in range(ROUTES))
    return [unchanged, *(route(chance, change) for change in list(CHANGES)[1:])]


def shares(kind, count, seed=1, **rules):
    """By change, the share of trials that did not pass."""
    chance = random.Random(seed)
    trials = [{"page": page, "service": service}[kind](chance, **rules) for _ in range(count)]
    return [statistics.fmean(v in ("REGRESSION", "ERROR") for v in own) for own in zip(*trials, strict=True)]


if __name__ == "__main__":
    print(f"| gate | {' | '.join(CHANGES)} |\n|---|--:|--:|--:|--:|")
    for name, kind, rules in (
        ("a service of ten routes, with `--base`", "service", {}),
        ("a page, against its stored baseline", "page", {}),
        ("a page, by one sample", "page", ONE_SAMPLE),
    ):
        print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares(kind, 1000, **rules)) + " |")
