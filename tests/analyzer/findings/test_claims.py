"""The claim rule by itself, on tables of seeded runs."""

import random

import polars as pl

from spanbench_analyzer.findings.claims import judge_claim
from spanbench_analyzer.findings.runs.cells import LABELS, LISTS, READINGS, cells_of
from spanbench_analyzer.findings.savings import compare_modes, pairs_of
from spanbench_core.metrics import RUN_METRICS
from support.simulation import experiment


def claim_of(pairs):
    rows = [
        {"scenario_id": str(number), "mode": mode, **dict.fromkeys(RUN_METRICS, tokens)}
        for number, pair in enumerate(pairs)
        for mode, sample in zip(("manual", "x"), pair, strict=True)
        for tokens in sample
    ]
    runs = pl.DataFrame(rows).with_columns(
        **dict.fromkeys(("scenario_name", "revision", "internal", *LABELS), pl.lit(None, pl.String)),
        run_id=pl.int_range(pl.len()).cast(pl.String),
        **{name: pl.lit(None, pl.Float64) for name in READINGS if name not in RUN_METRICS},
        **dict.fromkeys(LISTS, pl.lit([], pl.List(pl.String))),
        reasons=pl.lit([], pl.List(pl.Struct({"text": pl.String, "code": pl.String}))),
        setup_ms=pl.lit(None, pl.Float64),
        start_ns=0,
        is_ok=True,
        quality=2,
    )
    cells = cells_of(runs)
    comparison = compare_modes(runs, cells, "manual", "x")
    judge_claim(comparison, pairs_of(cells, "manual", "x"), "manual", [], set(), None, {})
    return comparison.claim


def claimed(ratio, trials):
    rng = random.Random(f"claims {ratio}")
    return [claim_of(experiment(rng, ratio, "runs vary")) for _ in range(trials)].count("public-claim-worthy")


def test_equal_noisy_modes_rarely_earn_a_claim():
    assert claimed(1, 100) <= 5


def test_a_real_saving_mostly_does():
    assert claimed(0.3, 20) >= 16
