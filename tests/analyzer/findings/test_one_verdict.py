"""Every row of the table of metrics can fail a gate, and every command gives one verdict for one log."""

import json
import os
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from spanbench_analyzer.findings.gate.checks import load_report
from spanbench_core import vocabulary as v
from spanbench_core.judge import worst
from spanbench_core.metrics import METRICS, RUN_METRICS
from spanbench_core.store import Store
from spanbench_core.vocabulary import http as h
from support.gate import HttpLog
from support.product import T0, LogBuilder, rows, spanbench, summary


def working(kind, count, **more):
    work = [{"kind": kind, "operation": "x", "count": count, "self_ms": 1, **more}]
    return {"reply": {h.SERVER_WORK: json.dumps(work)}}


def metered(metric, samples):
    return {"facts": {h.SAMPLES + metric: samples}}


def loaded(replies):
    return {
        "facts": {
            h.CONCURRENCY: 8,
            h.BURSTS: json.dumps([{"replies": replies, "failures": 0, "seconds": 1}] * 3),
        }
    }


def weighing(size):
    return {"ttfb": [], "facts": {h.NAME: "assets", h.ASSET_SIZES: json.dumps({"/a.js": size})}}


# For each metric, two sides of a route or of a scenario that differ in it.
WORSE = {
    "ttfb_ms": ({"ttfb": 10, "total": 99}, {"ttfb": 30, "total": 99}),
    "total_ms": ({"total": 30}, {"total": 90}),
    "size_bytes": ({}, {"size": 2000}),
    "bundle_bytes": ({"bundle": 100}, {"bundle": 200}),
    "total_p95_ms": ({"ttfb": [20] * 60}, {"ttfb": [20] * 45 + [45] * 15}),
    "error_pct": ({"ttfb": [20] * 30}, {"ttfb": [20] * 15 + [None] * 15}),
    "throughput_rps": (loaded(300), loaded(100)),
    "db_queries": (working("db", 1), working("db", 9)),
    "outgoing_calls": (working("call", 1), working("call", 9)),
    "assets_bytes": (weighing(100), weighing(200)),
    "cpu_ms": (metered("cpu_ms", [10, 10.1] * 4), metered("cpu_ms", [12] * 8)),
    "db_work": (working("db", 1, rows=5), working("db", 1, rows=50)),
    "leak_bytes": (metered("leak_bytes", [0]), metered("leak_bytes", [50_000])),
    "memory_mb": (metered("memory_mb", [100] * 3), metered("memory_mb", [130] * 3)),
    "startup_ms": (metered("startup_ms", [900] * 3), metered("startup_ms", [2000] * 3)),
    "token_proxy": ({}, {"tokens": 300}),
    "structured_proxy": ({"structured_chars": 400}, {"structured_chars": 4000}),
    "context_proxy": ({"schema_chars": 100}, {"schema_chars": 9000}),
    "input_tokens": ({"input_tokens": 100}, {"input_tokens": 200}),
    "time_to_first_good_answer_ms": ({"proof_ms": 500}, {"answer_ms": 400, "proof_ms": 500}),
    "time_to_full_proof_ms": ({"answer_ms": 500}, {"answer_ms": 500, "proof_ms": 400}),
    "server_memory_mb": (
        {"facts": {v.SERVER_MEMORY_BYTES: 10**8}},
        {"facts": {v.SERVER_MEMORY_BYTES: 13 * 10**7}},
    ),
    "cost_usd": tuple({"input_tokens": 10_000, "model": model} for model in ("gpt-5-mini", "gpt-5")),
    "server_growth_mb": tuple(
        {"facts": {v.SERVER_MEMORY_BEFORE_BYTES: 10**8, v.SERVER_MEMORY_BYTES: size * 10**6}}
        for size in (101, 116)
    ),
    "server_start_ms": ({"facts": {v.SERVER_START_MS: 500}}, {"facts": {v.SERVER_START_MS: 1600}}),
    "wall_ms": ({}, {"setup_ms": 900, "answer_ms": None, "proof_ms": None}),
}


def logged_check(store, routes, scenarios, **facts):
    runs, log = LogBuilder(store), HttpLog(store)
    ids = [
        [
            [runs.add_run(str(n), label=label, at=T0, **side)]
            for label, side in zip(("old", "new"), pair, strict=True)
        ]
        for n, pair in enumerate(scenarios)
    ]
    return log, log.whole_check(routes, scenarios=ids, **facts)


@pytest.fixture(scope="module")
def worse_in_each(tmp_path_factory):
    routes, scenarios = (
        [WORSE[name] for name in METRICS if (name in RUN_METRICS) is side] for side in (False, True)
    )
    log, report_id = logged_check(Store(tmp_path_factory.mktemp("store")), routes, scenarios)
    check = load_report(log.replay(), report_id)
    cases = {case.name: case for case in check.cases}
    names = (
        [route[0].get("facts", {}).get(h.NAME, f"GET /{n}") for n, route in enumerate(routes)],
        [f"{n} in manual" for n in range(len(scenarios))],
    )
    return dict(zip(METRICS, (cases[name] for name in names[1] + names[0]), strict=True))


@pytest.mark.parametrize("name", METRICS)
def test_each_row_of_the_table_fails_a_gate(worse_in_each, name):
    assert worse_in_each[name].verdict == "REGRESSION" and METRICS[name].key in worse_in_each[name].regressed


BROKEN, BETTER = ({"ttfb": [None] * 3},) * 2, ({"size": 2000}, {})
route_pairs = st.sampled_from(
    [({}, {}), BROKEN, BETTER, ({}, {"size": 2}), WORSE["size_bytes"], WORSE["db_queries"], WORSE["cpu_ms"]]
)
run_pairs = st.sampled_from(
    [
        ({}, {}),
        ({"tokens": 300}, {}),
        ({}, {"tokens": None}),
        ({}, {"status": "failed"}),
        WORSE["token_proxy"],
    ]
)


@settings(max_examples=2)
@given(st.lists(route_pairs, min_size=1, max_size=3), st.lists(run_pairs, max_size=2))
@example([WORSE["size_bytes"], BROKEN], [])
@example([({}, {}), BROKEN], [({"tokens": 300}, {})])
def test_every_command_gives_one_verdict_for_one_log(routes, scenarios):
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, SPANBENCH_STORE=folder):
        log, report_id = logged_check(Store(Path(folder)), routes, scenarios)
        check = load_report(log.replay(), report_id)
        compared = json.loads(spanbench("analyze", "compare", "old", "new", "--json", code=None).stdout)
        (past,) = json.loads(spanbench("history", "--json").stdout)
        summed, trends = summary(), json.loads(spanbench("analyze", "trends", "--json").stdout)
        in_views = rows(
            "SELECT name, verdict FROM verdicts UNION ALL SELECT NULL, verdict FROM service_verdicts"
        )
    cases = {case.name: case.verdict for case in check.cases}
    wholes = [compared, past, *summed["checks"], *trends["checks"]]
    assert [whole["verdict"] for whole in wholes] == [check.verdict] * 4 and check.verdict == worst(
        cases.values()
    )
    assert {row["name"]: row["verdict"] for row in in_views} == cases | {None: check.verdict}
    assert {case["name"]: case["verdict"] for case in compared["http"] + compared["scenarios"]} == cases
    for report in (summed, trends):
        assert {c["name"]: c["verdict"] for c in report["http"] + report["checks"][0]["scenarios"]} == cases
