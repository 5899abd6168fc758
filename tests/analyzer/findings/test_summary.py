import json
import shutil
import subprocess
import time

import pytest
import yaml

from spanbench_scenarios.scenario import Scenario
from support.gate import HttpLog
from support.product import SPANBENCH, T0, pick, rows, spanbench, summary

DAY = 86400 * 10**9


def test_the_m1nd_runs_give_their_published_figures(shared_data, store):
    spanbench("import", shared_data / "m1nd" / "runs")
    report = summary()
    (comparison,) = report["comparisons"]
    figures = ("baseline", "candidate", "savings_pct")
    assert (report["run_count"], comparison["scenario_count"]) == (40, 20)
    assert pick(comparison["token_proxy"], *figures) == (9266, 5133, 44.6)
    assert pick(comparison["time_to_first_good_answer_ms"], *figures) == (315.415, 157.128, 50.18)
    assert pick(comparison["time_to_full_proof_ms"], *figures) == (729.413, 522.461, 28.37)
    assert comparison["best"][0] == {"scenario_id": "warm_continuity_boot_memory", "savings_pct": 85.81}
    assert comparison["worst"][0] == {
        "scenario_id": "warm_search_ambiguous_scope_recovery",
        "savings_pct": -14.39,
    }
    assert [
        pick(o, "scenario_id", "score") for o in report["outliers"] if o["metric"] != "time_to_full_proof_ms"
    ] == [
        ("warm_semantic_retrieval_dispatch", -6.39),
        ("warm_hypothesize_structural_claim_follow_up", -5.05),
    ]
    assert comparison["claim"] == "internal-only" and "typed in" in str(comparison["claim_reasons"])
    sums = "sum(COLUMNS('tool_calls|^files_|^repeat_|search_it'))"
    assert [tuple(row.values()) for row in rows(f"SELECT {sums} FROM runs GROUP BY mode ORDER BY mode")] == [
        (51, 20, 5, 24, 26, 8),
        (58, 26, 3, 34, 31, 17),
    ]
    assert len(list((store.reports / "runs").glob("*.json"))) == 40


def claimable(log, scenarios="abcde", runs=5, **warm):
    for number, scenario in enumerate(scenarios):
        for _ in range(runs):
            log.add_run(Scenario(scenario, tags=[f"tag-{scenario}"]), tokens=1000, proof_ms=120)
            log.add_run(
                Scenario(scenario, tags=[f"tag-{scenario}"]),
                "x_warm",
                **{"tokens": 400 + 50 * number, "setup_ms": 250, **warm},
            )


def only_comparison(*options):
    (comparison,) = summary(*options)["comparisons"]
    return comparison


def test_a_public_claim_comes_with_a_sentence_a_payback_and_money(log):
    claimable(log)
    comparison = only_comparison("--price-per-million-tokens", "3")
    assert pick(comparison, "claim", "claim_reasons") == ("public-claim-worthy", [])
    assert pick(comparison, "setup_ms", "payback_runs", "money_saved_per_1000_runs") == (250, 3, 1.5)
    # The jackknife's standard error of ln(0.5) is 0.0708 here, and Student's t at 4 degrees is 2.776.
    assert comparison["token_proxy"]["ci95"] == [39.15, 58.92]
    assert comparison["quote"] == (
        "Over 5 scenarios with at least 5 runs per mode, x_warm used 50.0% fewer estimated tool-result tokens "
        "(characters / 4) than manual (95% interval 39.1% to 58.9% fewer); it used more in none of them, "
        "and the figures leave out a setup of 250 ms. The calls were chosen by an agent whose model was not recorded."
    )


SPOILERS = {
    "x_warm failed": lambda log: log.add_run("a", "x_warm", status="failed"),
    "quality drops in a": lambda log: log.add_run("a", "x_warm", quality="low", setup_ms=1),
    "not run in both modes: f": lambda log: log.add_run("f"),
    "marked internal: a rehearsal": lambda log: log.add_run("a", internal="a rehearsal"),
    "could be chance": lambda log: claimable(log, "f", tokens=3000),
    "setup cost of x_warm is unknown": lambda log: claimable(log, "f", setup_ms=None),
    "typed in": lambda log: claimable(log, "f", origin="declared"),
    "half or more": lambda log: [log.add_run("a", tokens=2000, origin="declared") for _ in range(5)],
    "sizes are unknown": lambda log: claimable(log, "f", tokens=None),
    "fewer than 5": lambda log: log.add_run("a", label="newer"),
    "calls that were lost": lambda log: (log.store.log / log.store.log_files()[0]).open("a").write("{\n"),
}


@pytest.mark.parametrize("reason", SPOILERS)
def test_each_rule_keeps_a_claim_internal(log, reason):
    claimable(log)
    SPOILERS[reason](log)
    comparison = only_comparison()
    assert pick(comparison, "claim", "quote") == ("internal-only", None)
    assert reason in str(comparison["claim_reasons"])


def test_a_damaged_run_is_found_behind_many_other_bad_lines(log, store):
    claimable(log, "a")
    own = store.log / store.log_files()[0]
    own.with_name("0-other.jsonl").write_text("{\n" * 25)
    assert only_comparison()["claim"] == "public-claim-worthy"
    whole = own.read_text()
    own.write_text(whole + "{\n{\n")
    cached = summary()
    assert f"run {own.name[:16]} has calls that were lost" in str(cached["comparisons"][0]["claim_reasons"])
    assert (cached["skipped_lines"], len(cached["skipped"])) == (27, 21)
    assert cached["skipped"][-1]["line"] == whole.count("\n") + 1
    shutil.rmtree(store.cache)
    assert summary() == cached


def test_picking_scenarios_keeps_a_claim_internal_and_picking_modes_does_not(log):
    claimable(log)
    log.add_run("a", "other")
    assert only_comparison("--mode", "X_Warm")["claim"] == "public-claim-worthy"
    picked = only_comparison("--mode", "x_warm", "--scenario", "a", "--scenario", "b", "--tag", "tag-a")
    assert pick(picked, "scenario_count", "claim_reasons") == (1, ["filtered out: b, c, d and 1 more"])


def test_an_internal_result_says_what_would_make_it_claimable(log):
    claimable(log, "ab", runs=2)
    assert "3 more runs of a in manual" in only_comparison()["claim_steps"]


def test_medians_are_over_the_ok_runs_of_the_newest_revision(log):
    log.add_run(tokens=9000, label="old")
    for tokens in (100, 200, 900):
        log.add_run(tokens=tokens, label="new")
    failed = log.add_run(tokens=1, label="new", status="failed")
    log.add_run(mode="x", tokens=50, proof_ms=None)
    log.add_run("alone", "x")
    comparison = only_comparison()
    assert pick(comparison["token_proxy"], "baseline", "candidate", "savings_pct", "ci95") == (
        200,
        50,
        75,
        None,
    )
    assert pick(comparison["time_to_full_proof_ms"], "baseline", "savings_pct") == (None, None)
    assert [run["run_id"] for run in comparison["failed_runs"]] == [failed]
    assert comparison["unpaired"] == [{"scenario_id": "alone", "missing_mode": "manual"}]
    assert summary("--revision", "old")["run_count"] == 1


def test_outliers_need_both_a_score_and_a_distance(log):
    for ms in (0.5, 0.5, 0.5, 0.5, 0.6):
        log.add_run("times", answer_ms=ms)
    doubled = [log.add_run("tokens", tokens=tokens) for tokens in (100, 100, 100, 100, 200)][-1]
    for tokens in (100, 100, 100, 900):
        log.add_run("too_few", tokens=tokens)
    assert [pick(o, "run_id", "metric", "value", "score") for o in summary()["outliers"]] == [
        (doubled, "token_proxy", 200, 3.99)
    ]


def test_where_the_context_went(project):
    events = [
        {"tool_name": "read", "target": "a.py", "payload_chars": 100},
        {"tool_name": "grep", "query": "x", "payload_chars": 700},
        {"tool_name": "read", "target": "a.py", "payload_chars": 160},
        {"tool_name": "read", "target": "b.py", "payload_chars": 40, "is_error": True},
    ]
    (project / "events.json").write_text(json.dumps(events))
    spanbench("record", "s", "--mode", "agent", "--events", "events.json")
    (context,) = summary()["context"]
    assert [pick(tool, "tool_name", "chars") for tool in context["tools"]] == [("grep", 700), ("read", 300)]
    assert context["repeated_files"] == [{"file": "a.py", "repeat_reads": 1, "repeat_chars": 160}]
    assert pick(context["largest_results"][0], "seq", "chars") == (2, 700)
    for shown in (
        spanbench("analyze", "summarize", "--verbose").stdout,
        spanbench("analyze", "show", "last").stdout,
    ):
        assert "1 repeat read cost 160 chars (16.0%)" in shown and "1 failed call cost 40 chars" in shown


def files_below(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("[!.]*") if p.is_file()}


def test_the_same_log_gives_the_same_bytes(log, store, project):
    claimable(log, "abc", runs=2)
    spanbench("analyze", "summarize", "--out", "first")
    shutil.rmtree(store.cache)
    spanbench("analyze", "summarize", "--out", "second")
    assert len(files_below(project / "first")) == 14
    assert files_below(project / "first") == files_below(project / "second")
    (kept,) = store.brain.glob("prds/default/benchmarks/*-summary.md")
    assert pick(yaml.safe_load(kept.read_text().split("---\n")[1]), "type", "run_count") == ("summary", 12)


def test_an_empty_store_says_how_to_start_and_writes_nothing(store):
    assert "spanbench demo" in spanbench("analyze", "summarize").stderr
    assert pick(summary(), "run_count", "comparisons") == (0, [])
    assert not store.root.exists()


def test_a_period_leads_with_what_changed(log, store):
    now = time.time_ns()
    for age, tokens in ((20, 5), (10, 100), (9, 100), (2, 200), (1, 200)):
        log.add_run(tokens=tokens, at=now - age * DAY)
    shown = spanbench("analyze", "summarize", "--since", "7d", "--verbose")
    assert shown.stderr == ""
    assert "Worse than in the period before: " in spanbench("analyze", "summarize", "--since", "7d").stdout
    assert (
        shown.stdout.index("What changed")
        < shown.stdout.index("REGRESSION")
        < shown.stdout.index("Where the")
    )
    report = summary("--since", "7d")
    assert (report["run_count"], report["previous_period"]["run_count"]) == (2, 2)
    assert [pick(c, "metric", "delta_pct") for c in report["previous_period"]["changes"]] == [
        ("token_proxy", 100)
    ]
    assert spanbench("analyze", "summarize", "--since", "30d", "--quiet").stdout == ""
    assert len(list(store.brain.rglob("*-summary.md"))) >= 2


def test_until_a_date_takes_in_that_day(log):
    for day in range(3):
        log.add_run(at=T0 + day * DAY)
    assert summary("--until", "2026-02-01")["run_count"] == 2
    assert summary("--since", "1 Feb 2026", "--until", "2026-02-02T09:00:00Z")["run_count"] == 1
    for unclear in ("lately", "3M"):
        assert "7d" in spanbench("analyze", "summarize", "--since", unclear, code=2).stderr


@pytest.mark.thorough
def test_several_at_once_do_no_harm(log, store):
    claimable(log, "ab", runs=2)
    started = [
        subprocess.Popen([*SPANBENCH, "analyze", "summarize", "--json"], stdout=subprocess.PIPE)
        for _ in range(3)
    ]
    printed = {process.communicate()[0] for process in started}
    assert [process.returncode for process in started] == [0, 0, 0]
    assert printed == {(store.reports / "summary.json").read_bytes()}
    assert not list(store.root.rglob("*.tmp"))


@pytest.mark.parametrize(("real", "said", "money"), [(3000, "50.0% more", -3), (1500, "25.0% fewer", 1.5)])
def test_real_usage_sets_the_price_and_the_claim_whatever_the_proxy_says(log, real, said, money):
    for scenario in "abc":
        for _ in range(5):
            log.add_run(scenario, tokens=1000, input_tokens=2000)
            log.add_run(scenario, "x", tokens=100, input_tokens=real)
    comparison = only_comparison("--price-per-million-tokens", "3")
    assert pick(comparison, "claim", "headline") == ("public-claim-worthy", "input_tokens")
    assert pick(comparison, "money_saved_per_1000_runs", "money_metric") == (money, "input_tokens")
    assert f"{said} real input tokens" in comparison["quote"]
    assert ("disagree" in comparison["quote"]) == (real > 2000)


def test_runs_without_an_answer_key_are_told_to_get_one_first(log):
    for mode in ("manual", "x"):
        log.add_run(mode=mode, quality=None)
    assert "[expect]" in only_comparison()["claim_steps"][0]


def test_an_empty_period_says_where_the_runs_are(log):
    log.add_run()
    assert (
        "1 more run; the newest is from 2026-01-31. Widen"
        in spanbench("analyze", "summarize", "--since", "1d").stdout
    )


def test_unrelated_modes_get_one_line_and_totals_keep_their_caveats(log, store):
    log.add_run("a")
    log.add_run("b", "codex", caveat="output tokens are too low")
    shown = spanbench("analyze", "summarize", "--html").stdout
    for text in (shown, (store.reports / "summary.html").read_text()):
        assert "in common with manual: codex" in text and "0 scenarios" not in text
        assert "codex: output tokens are too low (1 run)" in text
    assert len(only_comparison()["unpaired"]) == 2


def test_caveats_of_runs_keep_their_counts(log):
    for mode in ("manual", "manual", "x"):
        log.add_run(mode=mode, tokens=None, caveat=f"{log.count + 2} traces were taken as one run")
    report = summary()
    assert report["context"][0]["caveats"] == [
        "2 traces were taken as one run, or the like (2 runs)",
        "result size unknown for 2 of 2 calls (2 runs)",
    ]
    assert "in runs of x, 4 traces were taken as one run (1 run)" in report["comparisons"][0]["caveats"]


def test_a_kept_report_is_never_written_again(log, store):
    log.add_run()
    spanbench("analyze", "summarize")
    (kept,) = store.brain.rglob("*.json")
    before = kept.read_bytes()
    spanbench("analyze", "summarize", "--price-per-million-tokens", 3)  # Only the JSON shows this here.
    assert kept.read_bytes() == before and len(list(store.brain.rglob("*.json"))) == 2


@pytest.mark.thorough
def test_a_period_says_which_pages_moved(store):
    pages = HttpLog(store)
    for size in (1000, 3000):
        pages.measurement("baseline", size=size)
        pages.measurement("baseline", url="http://site/steady")
    pages.replay()
    period = ["--since", "2026-01-31T09:00:04Z", "--until", "2026-01-31T09:00:08Z"]
    (moved,) = summary(*period)["previous_period"]["http"]
    assert (moved["url"], moved["verdict"], moved["regressed"]) == ("http://site/", "REGRESSION", ["size"])
    assert "3.0× heavier" in spanbench("analyze", "summarize", "--verbose", *period).stdout
