"""How often the gate cries wolf, and how often it catches a slowdown, on a simulated server.

The real samplers decide how much to draw, and the real views judge every sample. An ERROR counts as an alarm.
"""

import json
import random
import statistics
import sys
import tempfile
from pathlib import Path

import msgspec
import polars as pl

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from spanbench_analyzer.engine.database import parquet
from spanbench_collector.drivers.probe import sampler
from spanbench_collector.drivers.probe.sampler import Plan, interval_rank, take_samples
from spanbench_collector.drivers.service import load
from spanbench_collector.drivers.service.survey import TRACED_IN_DOUBT, TRACED_REQUESTS
from spanbench_core.settings.http import Rules
from spanbench_core.store import Store
from spanbench_core.vocabulary import http as h
from support.gate import HttpLog

ROUTES, LOADED_ROUTES = 10, 3
ONE_SAMPLE = {"samples": 1, "noise_floor_ms": 0}
CHANGES = {
    "unchanged": lambda chance, ms: ms,
    "2× slower": lambda chance, ms: 2 * ms,
    "one in ten 600 ms slower": lambda chance, ms: ms + 600 * (chance.random() < 0.1),
}
# The samples are handed to the views as a table, since millions of spans would take minutes to log.
SAMPLES = """SELECT *, total_ms AS ttfb_ms, 0 AS start_ns, 'sample' AS role, 200 AS status, 1000 AS size_bytes,
    if(total_ms IS NULL, 'status', NULL) AS error_type, error_type AS problem,
    NULL::TEXT AS url, NULL::TEXT AS content_type, NULL::TEXT AS content_encoding FROM {}"""


class Trials:
    """Replies are a 20 ms lognormal with sigma 0.5, and one in ten is 5 times slower."""

    def __init__(self, folder, seed=1):
        self.folder, self.chance, self.log = folder, random.Random(seed), HttpLog(Store(folder))
        self.samples, self.traced, self.elapsed_s, self.gates = [], [], 0, {}

    def server(self, change, failure_share=0):
        def reply(is_warmup):
            usual = 20 * self.chance.lognormvariate(0, 0.5) * (5 if self.chance.random() < 0.1 else 1)
            ms = round(CHANGES[change](self.chance, usual), 3)
            self.elapsed_s += ms / 1000
            return () if self.chance.random() < failure_share else (ms, ms)

        return reply

    def sampled(self, servers, plan, **rules):
        return take_samples(servers, Rules(**rules), plan, lambda: self.elapsed_s)

    def logged(self, purpose, taken, facts=(), **rules):
        counts = {h.REQUEST_COUNT: len(taken), h.INTERVAL_RANK: interval_rank(sum(map(bool, taken)))}
        own = self.log.measurement(purpose, [], facts={**counts, **dict(facts)}, **rules)
        self.samples.append((own, [times[0] if times else None for times in taken]))
        return own

    def page(self, trial, **rules):
        (before,) = self.sampled([self.server("unchanged")], Plan(is_baseline=True), **rules)
        baseline, plan = self.logged("baseline", before, **rules), Plan(stored=sampler._reference(before))
        for change in CHANGES:
            (after,) = self.sampled([self.server(change)], plan, **rules)
            self.gates[self.log.check(baseline, self.logged("check", after, **rules))] = change, trial

    def route(self, trial, change, is_loaded):
        """One reply in 1,000 fails, one in five misses a cache and makes 5 more queries, and bursts vary by 15%."""
        plan = Plan(is_route=True, chance=sampler.SERVICE_CHANCE / ROUTES)
        sides = self.sampled([self.server("unchanged", 0.001), self.server(change, 0.001)], plan)
        bursts, ids = [[], []], []
        while is_loaded and (not bursts[0] or not load.is_enough(bursts, None, Rules().throughput_ratio)):
            for side in bursts:
                replies = round(150 * self.chance.lognormvariate(0, 0.15))
                side.append(
                    load.Burst(replies, sum(self.chance.random() < 0.001 for _ in range(replies)), None, 0.5)
                )
        for purpose, taken, own in zip(("against", "check"), sides, bursts, strict=True):
            facts = {h.SERVICE: "shop", h.CHANCE: plan.chance, h.BURSTS: json.dumps(msgspec.to_builtins(own))}
            ids.append(self.logged(purpose, taken, facts | {h.CONCURRENCY: 8}))
        counts = self.queries(ids, TRACED_REQUESTS)
        self.traced += counts + (self.queries(ids, TRACED_IN_DOUBT) if len(set(counts)) > len(ids) else [])
        self.gates[self.log.check(*ids)] = change, trial

    def queries(self, ids, count):
        return [(own, 2 + 5 * (self.chance.random() < 0.2)) for own in ids for _ in range(count)]

    def service(self, trial):
        for number in range(ROUTES):
            self.route(trial, "unchanged", number < LOADED_ROUTES)
        for change in list(CHANGES)[1:]:
            self.route(trial, change, False)

    def alarms(self, count):
        """By change, the share of trials with an alarm. A slowdown counts as caught only by a REGRESSION."""
        samples = pl.DataFrame(
            self.samples, {"measurement_id": pl.String, "total_ms": pl.List(pl.Float64)}, orient="row"
        )
        samples.explode("total_ms").write_parquet(self.folder / "samples")
        traced = pl.DataFrame(
            self.traced, {"measurement_id": pl.String, "db_queries": pl.Int64}, orient="row"
        )
        traced.with_columns(outgoing_calls=0).write_parquet(self.folder / "traced")
        tables = {
            "http_samples": SAMPLES.format(parquet([self.folder / "samples"])),
            "_traced_requests": f"FROM {parquet([self.folder / 'traced'])}",
        }
        self.verdicts = (
            self.log.replay()
            .replacing(tables)
            .sql("SELECT check_id, verdict, regressed, problem FROM verdicts")
        )
        assert len(self.verdicts) == len(self.gates)
        found = {
            gate
            for row in self.verdicts
            for gate in [self.gates[row["check_id"]]]
            if row["verdict"] == "REGRESSION" or (row["verdict"], gate[0]) == ("ERROR", "unchanged")
        }
        return [statistics.fmean((change, trial) in found for trial in range(count)) for change in CHANGES]


def shares(kind, count, seed=1, **rules):
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(Path(folder), seed)
        for trial in range(count):
            getattr(trials, kind)(trial, **rules)
        return trials.alarms(count)


if __name__ == "__main__":
    print("| gate | false alarms | 2× slower, caught | one in ten 600 ms slower, caught |\n|---|--:|--:|--:|")
    for name, kind, rules in (
        ("a service of ten routes, with `--base`", "service", {}),
        ("a page, against its stored baseline", "page", {}),
        ("a page, by one sample", "page", ONE_SAMPLE),
    ):
        print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares(kind, 1000, **rules)) + " |")
