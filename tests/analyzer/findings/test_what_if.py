"""What a change would save, against what it really saves; the advice that rests on that; and whether it helped."""

import json
import random
import re

import pytest

from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.engine.selection import period, zone_of
from spanbench_analyzer.findings.bill.changes import Changes, parse_changes
from spanbench_analyzer.findings.bill.what_if import replay_under
from spanbench_analyzer.stats.intervals import ratio_interval
from support.product import pick, rows, runs, spanbench, spanbench_process, summary
from support.provider import session
from support.transcripts import Claude, Codex, save

SEEDS = range(4)
SONNET = "claude-sonnet-4-5"
# By branch: the agent as it was, and the change.
CASES = {
    "cap": ({}, {"cap_results": 1000}),
    "start": ({}, {"start_minus": 5000}),
    "compact": ({}, {"compact_at": 60_000}),
    "sooner": ({"calls": 90}, {"compact_at": 40_000}),
    "sliding": ({}, {"mask_after": 10}),
    "batches": ({}, {"mask_after": 5, "mask_every": 15}),
    "hour": ({}, {"cache": "1h"}),
    "minutes": ({"cache": "1h"}, {"cache": "5m"}),
    "model": ({}, {"model": "claude-haiku-4-5"}),
    "past_a_price_step": ({"model": SONNET, "calls": 130}, {"cap_results": 700}),
    "all": (
        {},
        {"cap_results": 2000, "start_minus": 3000, "compact_at": 45_000, "cache": "1h", "model": SONNET},
    ),
    "masked_and_compacted": ({"calls": 90}, {"mask_after": 20, "mask_every": 20, "compact_at": 70_000}),
}


def imported(*sessions):
    for own in sessions:
        save(f"sessions/{own.session}.jsonl", own.lines)
    spanbench("import", "sessions")


def printed(*words):
    return json.loads(spanbench("analyze", *words, "--json").stdout)


@pytest.mark.long
def test_each_predicted_saving_is_within_a_twentieth_of_the_real_one(store):
    imported(
        *(
            session(seed, f"{name}{side}", **was | own)
            for name, (was, change) in CASES.items()
            for side, own in (("", {}), ("-changed", change))
            for seed in SEEDS
        ),
        # The size of a summary is learnt from a session that was compacted.
        *(session(9, branch, calls=12, compact_at=30_000) for branch in ("compact", "compact-changed")),
    )
    cost = {row["branch"]: row["cost_usd"] for row in printed("usage", "--by", "branch")}
    whole = replay(store)
    same = replay_under(whole, Changes())
    assert same.replayed_usd == pytest.approx(sum(cost.values()), abs=1e-6) and not same.sessions_better
    errors = {}
    for name, (_, change) in CASES.items():
        own = whole.during((None, None), branch=name)
        predicted, real = replay_under(own, Changes(**change)), cost[name] - cost[f"{name}-changed"]
        assert predicted.billed_usd == pytest.approx(cost[name]) and abs(real) > 0.02 * cost[name]
        errors[name] = round(predicted.saving_usd / real - 1, 4)
    print(errors)
    assert {name: error for name, error in errors.items() if abs(error) > 0.05} == {}


def test_with_no_change_every_recorded_bill_is_replayed_to_the_cent(shared_data):
    spanbench("import", shared_data)
    result = printed("profile", "--what-if", "none")
    assert result["what_if"]["replayed_usd"] == pytest.approx(result["total"]["cost_usd"], abs=1e-6)


def test_changes_are_taken_as_people_type_them():
    both = Changes(cap_results=1000, compact_at=50_000)
    for given in (["cap-results=1k", "Compact_At = 50,000"], ["cap-results=1,000,compact-at=50K"]):
        assert parse_changes(given) == both
    imported(session(1, "main"))
    result = printed("profile", "last", "--what-if", "cap-results=1000", "compact-at=50000")["what_if"]
    assert result["changes"] == both.words and pick(result, "sessions_better", "sessions_worse") == (1, 0)
    assert (
        result["least_saving_usd"]
        < result["saving_usd"]
        == round(result["billed_usd"] - result["replayed_usd"], 8)
    )
    text = spanbench("analyze", "profile", "--what-if", "mask-after=10").stdout
    assert "That costs $" in text and f"dearer in 1 ({runs()[0]['run_id'][:8]})" in text


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("cap=5", "takes cap-results=N"),
        ("compact=5", "Did you mean compact-at=…?"),
        ("cap-results=-5", "a whole number of tokens"),
        ("mask-after=0", "a whole number of model calls"),
        ("cache=2h", "lasts 5m or 1h"),
        ("cache=1h cache=5m", "has cache twice"),
        ("model=nobodys", "no price is known for it"),
    ],
)
def test_a_bad_change_is_refused_with_its_remedy(change, said):
    imported(Claude().reply("a"))
    assert said in spanbench("analyze", "profile", "--what-if", change, code=2).stderr


def test_findings_rank_by_saving_and_name_a_setting_that_the_agent_has():
    imported(*(session(seed, "main", calls=70) for seed in SEEDS))
    profile = printed("profile")
    findings = {finding["kind"]: finding for finding in profile["findings"]}
    savings = [finding["saving_usd"] for finding in findings.values()]
    assert savings == sorted(savings, reverse=True) and {"compact_earlier", "hour_cache"} <= findings.keys()
    assert not findings.keys() & {"heavy_start", "old_results", "cache_miss"}  # No setting removes these.
    for finding in (own for own in findings.values() if own["changes"]):
        replayed = printed("profile", "--what-if", *finding["changes"])["what_if"]
        fields = "saving_usd", "least_saving_usd", "sessions_better", "sessions_worse"
        assert pick(finding, *fields) == pytest.approx(pick(replayed, *fields))
    for finding in (own for own in findings.values() if own["changes"]):
        assert json.loads(re.search(r"\{.*}", finding["remedy"])[0])
    assert '"autoCompactWindow": 100000' in findings["compact_earlier"]["remedy"]
    assert [loss["changes"] for loss in profile["losses"]] == [["mask-after=10"]]
    text = spanbench("analyze", "profile").stdout
    assert (
        text.split("\n")[4].startswith("- In Claude Code, ")
        and "It would have cost more to blank out" in text
    )


def test_the_low_end_follows_how_often_files_were_read_again():
    own = Claude(model=SONNET).prompt()
    for number, name in enumerate("abcd|ax"):
        if name == "|":
            own.line("user", {"content": "s"}, isCompactSummary=True).reply("after", fresh=1000)
        else:
            own.call(number, "Read", {"file_path": name}, fresh=1000 + 3000 * number).result(
                number, "x" * 12_000
            )
            if name in "dx":
                own.reply(f"seen{name}", fresh=4000 + 3000 * number)
    imported(own)
    assert printed("profile")["rereading"] == {"files": 4, "again": 1}
    assert "reads 33% of" in spanbench("analyze", "profile", "--what-if", "cap-results=100").stdout


def test_each_cache_miss_has_its_own_cause():
    own = Claude(model=SONNET).prompt()
    own.call("a", "ToolSearch", {"query": "x"}, fresh=0, written=30_000).result("a")
    own.call("b", fresh=0, written=30_100).result("b").call("c", fresh=0, written=30_200).result("c")
    own.model = "claude-opus-4-5"
    own.call("d", fresh=0, written=30_300).result("d")
    own.model, own.second = SONNET, 9000  # The cache is gone anyway, so the model is not to blame.
    imported(own.reply("e", fresh=0, written=30_400))
    profile = printed("profile")
    assert {miss["cause"]: miss["tokens"] for miss in profile["cache_misses"]} == {
        "tool_search": 30_000,
        "broke": 30_100,
        "model_changed": 30_200,
        "expired": 30_300,
    }
    assert [own["cause"] for own in profile["findings"] if own["cause"]] == ["model_changed", "tool_search"]


def test_only_the_lists_in_a_start_count_as_a_saving():
    own = Claude(model=SONNET)
    hook = {"type": "hook_success", "hookEvent": "SessionStart", "content": "h" * 2000}
    own.line("attachment", {}, attachment=hook).prompt()
    own.line("attachment", {}, attachment={"type": "skill_listing", "content": "s" * 7963})
    codex = Codex()
    blocks = [
        {"type": "input_text", "text": text.ljust(400)}
        for text in ("<skills_instructions>", "# AGENTS.md instructions")
    ]
    codex.line("response_item", type="message", role="developer", content=blocks).prompt().tokens(9000)
    imported(
        own.reply("a", fresh=0, written=20_000).prompt().reply("b", fresh=0, read=20_000, written=20), codex
    )
    profile = printed("profile")
    assert {pick(part, "agent", "name", "tokens") for part in profile["start"]["parts"]} == {
        ("claude-code", "skills", 2000),
        ("claude-code", "hooks", 500),
        ("codex", "skills", 100),
        ("codex", "instructions", 100),
    }
    (finding,) = profile["findings"]
    assert pick(finding, "kind", "saving_usd", "least_saving_usd") == ("heavy_start", 0.0081, None)


def test_a_change_is_judged_by_rates_so_that_a_quiet_week_is_no_saving():
    def week(day, count, **change):
        for seed in range(count):
            own = session(day + seed, f"day{day}", calls=12, **change)
            for line in own.lines:
                line["timestamp"] = line["timestamp"].replace("01-31", f"02-{day:02}")
            yield own

    def compared(*period):
        result = printed("profile", "--change-at", "2026-02-08", *period)["change_at"]
        return {own["name"]: own for own in result["figures"]}

    imported(*week(1, 20), *week(10, 6), *week(20, 20, start_minus=15_000))
    low, high = compared("--until", "2026-02-14")["cost_per_call_usd"]["interval_pct"]
    assert low < 0 < high and compared()["start_tokens"]["interval_pct"][1] < 0
    text = spanbench("analyze", "profile", "--change-at", "2026-02-15").stdout
    assert text.startswith("The cost of a model call fell by")
    assert "nothing to compare" in spanbench("analyze", "profile", "--change-at", "2026-03-01").stdout
    quiet = spanbench("analyze", "summarize", "--since", "2026-02-11", "--until", "2026-02-17").stdout
    assert "for 72 model calls → no model call" in quiet


def test_the_interval_of_a_rate_holds_no_change_19_times_in_20():
    rng = random.Random(1)

    def sessions(count):
        calls = [round(rng.lognormvariate(2.5, 1.2)) + 1 for _ in range(count)]
        return [(n * (1 + n / 60) * rng.lognormvariate(0, 0.5), n) for n in calls]

    intervals = [ratio_interval(sessions(count), sessions(count)) for count in (5, 15, 40) * 200]
    assert 0.94 <= sum(low < 0 < high for low, high in intervals) / len(intervals) < 0.998
    assert ratio_interval([(1, 1)], [(1, 1), (2, 1)]) is None


def test_each_call_has_its_branch_and_importing_again_fills_it_in():
    own = Claude(model=SONNET).prompt().reply("a", fresh=1000).prompt().reply("b", fresh=3000)
    imported(own)
    assert "fills them in" in spanbench("analyze", "usage", "--branch", "fix").stderr
    for line, branch in zip(own.lines, ("main", "main", "fix", "fix"), strict=True):
        line["gitBranch"] = branch
    imported(
        own,
        Codex(git={"branch": "fix"}).prompt().tokens(500),
        Claude("s2").reply("a", gitBranch="HEAD", cwd="/b"),
    )
    by_branch = {row["branch"]: row["input_tokens"] for row in printed("usage", "--by", "branch")}
    assert by_branch == {"main": 1000, "fix": 3500, None: 100}
    profile = printed("profile", "--branch", "fix", "--project", "REPO")
    assert (
        sum(share["carried_tokens"] for share in profile["sources"])
        == profile["total"]["input_tokens"]
        == 3500
    )
    assert [row["input_tokens"] for row in printed("usage", "--project", "/b")] == [100]


def test_days_are_the_users_own_and_a_report_verifies_in_any_zone(monkeypatch):
    imported(Claude(second=14 * 3600).reply("a"))  # 23:00 UTC.

    def run(zone, *words):
        monkeypatch.setenv("TZ", zone)
        return spanbench_process("analyze", *words).stdout

    assert json.loads(run("Asia/Tokyo", "usage", "--json"))[0]["day"] == "2026-02-01"
    profile = json.loads(run("Asia/Tokyo", "profile", "--since", "2026-02-01", "--json"))
    assert pick(profile, "zone", "since") == ("Asia/Tokyo", "2026-01-31T15:00:00Z")
    report = json.loads(run("JST-9", "summarize", "--tz", "local", "--out", "report", "--json"))
    assert report["spending"]["days"][0]["keys"]["day"] == "2026-02-01"
    assert "verified" in run("America/Lima", "verify", "report/summary.md")
    assert summary()["spending"]["days"][0]["keys"]["day"] == "2026-01-31"


def test_warm_up_requests_alone_are_no_incomplete_session():
    for name, prompt in (("s1", "Warmup"), ("s2", None), ("s3", "Find the login code.")):
        own = Claude(name, agent=f"a{name}")
        save(f"sessions/agent-a{name}.jsonl", (own.prompt(prompt) if prompt else own).reply("a").lines)
    spanbench("import", "sessions")
    assert sorted(row["status"] for row in rows("FROM runs")) == ["incomplete", "ok", "ok"]


def test_a_model_that_the_log_gains_later_moves_no_other_models_price():
    imported(session(1, "main", calls=5, model=SONNET))
    before = printed("profile", "--what-if", "cap-results=100")["what_if"]
    imported(session(2, "other", calls=5, model="claude-haiku-4-5"))
    assert printed("profile", "--branch", "main", "--what-if", "cap-results=100")["what_if"] == before


def test_the_cache_lasts_as_its_last_write_said():
    own = session(1, "a")
    imported(own)
    before = printed("profile", "--what-if", "cache=1h")["what_if"]["saving_usd"]
    usage = own.lines[-2]["message"]["usage"]
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": usage["cache_creation_input_tokens"]}
    imported(own)
    assert printed("profile", "--what-if", "cache=1h")["what_if"]["saving_usd"] == pytest.approx(
        before, rel=0.01
    )


@pytest.mark.parametrize("every", [1, 10])
def test_an_agent_that_already_masks_gains_nothing_by_it(every):
    imported(session(1, "a", mask_after=10, mask_every=every))
    result = printed("profile", "--what-if", "mask-after=10", f"mask-every={every}")["what_if"]
    assert abs(result["saving_usd"]) < 0.02 * result["billed_usd"]


def test_sessions_that_span_a_change_show_none():
    imported(*(session(seed, "a") for seed in SEEDS))
    result = printed("profile", "--change-at", "2026-01-31T09:01Z")["change_at"]
    assert (result["spanning_sessions"], result["before"]["calls"], result["after"]["calls"]) == (4, 0, 0)


@pytest.mark.parametrize(
    "text", ["2026-01-31 08:00:00+00", "20260131T080000Z", "2026-01-31T10+02", "2026-01-31 17:00"]
)
def test_a_time_that_names_its_zone_is_not_moved_to_another(text):
    assert period(text, None, zone_of("Asia/Tokyo"))[0] == "2026-01-31T08:00:00Z"


def test_a_free_model_saves_tokens():
    imported(session(1, "a", model="qwen3:free"))
    assert (
        "input tokens."
        in spanbench("analyze", "profile", "--what-if", "cap-results=500").stdout.split("\n")[0]
    )
