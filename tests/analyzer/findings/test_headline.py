"""What a comparison rests on, with figures that can be worked out by hand."""

import json

from support.product import pick, spanbench, summary


def add_modes(log, scenario="lookup", scale=1, **index):
    for _ in range(5):
        log.add_run(scenario, "manual", 1000 * scale, schema_chars=400)
        log.add_run(scenario, "index", **{"tokens": 200 * scale, "schema_chars": 8400} | index)


def test_short_results_do_not_hide_long_schemas(log):
    add_modes(log)
    report = summary()
    (comparison,) = report["comparisons"]
    # Two turns carry 100 or 2,100 tokens of schemas each, and the second carries the result.
    assert comparison["headline"] == "context_proxy"
    assert pick(comparison["context_proxy"], "baseline", "candidate") == (1200, 4400)
    assert pick(comparison["cached"], "baseline", "candidate") == (1110, 2510)
    assert comparison["token_proxy"]["savings_pct"] == 80
    assert comparison["break_even_calls"] == 5  # 100 + 500 n = 2,100 + 100 n
    assert [pick(mode, "mode", "value") for mode in report["ranking"]["modes"]] == [
        ("manual", 1200),
        ("index", 4400),
    ]


def test_a_loss_is_published_with_the_reading_that_disagrees_and_no_wider_than_its_scenario(log):
    add_modes(log)
    quote = summary()["comparisons"][0]["quote"]
    assert quote.startswith('In the one scenario "lookup",') and "3.7× more estimated context tokens" in quote
    assert "says nothing of other tasks" in quote and "80.0% fewer by tool results alone" in quote


def test_larger_schemas_and_larger_results_never_break_even(log):
    add_modes(log, tokens=1001)
    assert pick(summary()["comparisons"][0], "break_even_calls", "never_breaks_even") == (None, True)


def test_the_headline_is_the_best_figure_that_both_modes_know(log):
    add_modes(log, schema_chars=None, input_tokens=9000)
    assert summary()["comparisons"][0]["headline"] == "token_proxy"
    for mode in ("manual", "index"):
        log.add_run("lookup", mode, schema_chars=400, input_tokens=5000, label="later")
    assert summary()["comparisons"][0]["headline"] == "input_tokens"


def test_the_ranking_comes_before_any_pair(log):
    add_modes(log)
    brief, whole = (spanbench("analyze", "summarize", *more).stdout for more in ([], ["--verbose"]))
    assert brief.startswith("index reads 3.7× more than manual (") and "of that is its tool schemas" in brief
    assert whole.index("reads 3.7× more") < whole.index("index against manual")


def times_verdict(log, order):
    for label in order:
        log.add_run(proof_ms={"old": 900, "new": 100}[label], label=label)
    result = json.loads(spanbench("analyze", "compare", "old", "new", "--json").stdout)
    return pick(next(c for c in result["changes"] if c["metric"] == "wall_ms"), "verdict", "note")


def test_time_alone_is_a_gain_if_the_sides_took_turns(log):
    assert times_verdict(log, ["old", "new"] * 5)[0] == "IMPROVEMENT"


def test_time_alone_is_no_gain_if_one_side_ran_after_the_other(log):
    verdict, note = times_verdict(log, ["old"] * 5 + ["new"] * 5)
    assert verdict == "PASS" and "--base" in note
