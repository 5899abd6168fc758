"""How often the gate cries wolf, and how often it catches a doubling, beside the one-sample rule.

The real sampler draws from a simulated server, and the view `verdicts` judges its medians.
"""

import random
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from spanbench_collector.drivers.probe.sampler import take_samples
from spanbench_core.http_settings import Rules
from spanbench_core.store import Store
from support.gate import HttpLog

TRIALS = 1000
ONE_SAMPLE = {"samples": 1, "noise_floor_ms": 0}


class NoisyServer:
    """A 20 ms lognormal with sigma 0.5, and one reply in ten 5 times slower."""

    def __init__(self, chance, slowdown):
        self.chance, self.slowdown, self.elapsed_s = chance, slowdown, 0

    def reply(self, is_warmup):
        ms = (
            self.slowdown * 20 * self.chance.lognormvariate(0, 0.5) * (5 if self.chance.random() < 0.1 else 1)
        )
        self.elapsed_s += ms / 1000
        return (round(ms, 3),)


def trials(store, seed=1, **rules):
    """Of TRIALS each: the regressions found with no change, and with a server twice as slow."""
    chance, log, slowdowns = random.Random(seed), HttpLog(store), {}

    def measure(purpose, slowdown):
        server = NoisyServer(chance, slowdown)
        (samples,) = take_samples([server.reply], Rules(**rules), lambda: server.elapsed_s)
        return log.measurement(purpose, statistics.median(ms for (ms,) in samples), **rules)

    for _ in range(TRIALS):
        baseline = measure("baseline", 1)
        for slowdown in (1, 2):
            slowdowns[log.check(baseline, measure("check", slowdown))] = slowdown
    verdicts = log.replay().sql("SELECT check_id, verdict FROM verdicts")
    assert len(verdicts) == 2 * TRIALS and all(row["verdict"] != "ERROR" for row in verdicts)
    found = Counter(slowdowns[row["check_id"]] for row in verdicts if row["verdict"] == "REGRESSION")
    return found[1], found[2]


def table_row(name, counts):
    return f"| {name} | " + " | ".join(f"{count / TRIALS:.1%}" for count in counts) + " |"


if __name__ == "__main__":
    print("| rule | false alarms | 2× slowdowns caught |\n|---|--:|--:|")
    for name, rules in (("default", {}), ("one sample", ONE_SAMPLE)):
        with tempfile.TemporaryDirectory() as folder:
            print(table_row(name, trials(Store(Path(folder)), **rules)))
