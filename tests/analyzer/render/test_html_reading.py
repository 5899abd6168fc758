"""What a reader must be able to find on the page: on a desktop, on a phone, and by keyboard alone."""

import re
import shutil
from itertools import pairwise

import pytest
from selenium.webdriver import ActionChains, Keys

from spanbench_collector.log.files import write_whole
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import Run
from spanbench_core import vocabulary as v
from spanbench_core.vocabulary import http as h
from spanbench_scenarios.scenario import Scenario
from support.browser import assert_sound, boxes, browser, firefox, texts, unfold, visit, write_page  # noqa: F401
from support.gate import HttpLog
from support.product import MS, ROOT, T0, spanbench
from support.transcripts import Claude, save

# ruff: noqa: F811

DEEP = "/repo/" + "a_rather_long_folder/" * 9 + "the_file.py"


def session(name, calls, second=0, idle_after=None):
    claude = Claude(name, second=second, model="claude-sonnet-4-5").prompt()
    for n in range(calls):
        claude.call(n, arguments={"file_path": DEEP}, fresh=5000 + 1000 * n).result(n, "x" * 3000)
        claude.second += 5 * 3600 * (n == idle_after)
    save(f"s/{name}.jsonl", claude.reply("last", fresh=5000 + 1000 * calls).lines)


def tab_to(browser, text):
    for _ in range(60):
        ActionChains(browser).send_keys(Keys.TAB).perform()
        if browser.switch_to.active_element.text.startswith(text):
            return ActionChains(browser).send_keys(Keys.ENTER).perform()
    pytest.fail(f"the keyboard never reached {text}")


def test_the_bill_leads_and_the_costliest_of_30_sessions_comes_first(browser, store):
    for n in range(30):
        session(f"s{n}", 20 if n == 17 else 1 + n % 3, second=n * 86_400)
    spanbench("import", "s")
    assert_sound(browser, write_page(store))
    assert browser.execute_script("return [...document.querySelectorAll('section')].map(e => e.id)")[:3] == [
        "headline",
        "bill",
        "sessions",
    ]
    titles = texts(browser, ".session h3")
    assert titles[0] == "1. $0.95 · /repo · 2026-02-17" and len(titles) == 24
    assert "Sessions: 24 of 30 are shown, the costliest." in texts(browser, "#left-out li")
    assert len(boxes(browser, "#bill .history rect")) == 30 and texts(browser, "#bill .amount-row span") == [
        "/repo"
    ]
    start, results = (boxes(browser, f".session path.from-{name}")[0]["height"] for name in ("start", "tool"))
    assert results == pytest.approx(5 * start, rel=0.01)  # From 5,000 tokens to 25,000.
    assert "the start 33.3%" in texts(browser, ".filling .legend")[0]


@pytest.mark.parametrize("width", [360, 1200])
@pytest.mark.thorough_cases
def test_every_call_can_be_read_by_keyboard_and_idle_hours_are_folded(browser, store, width):
    session("long", 30, idle_after=14)
    spanbench("import", "s")
    visit(browser, write_page(store), width)
    lefts = sorted(box["left"] for box in boxes(browser, ".lane rect.read"))
    assert len(lefts) == 30 and min(b - a for a, b in pairwise(lefts)) > 3
    assert "5.0 h of waiting folded" in texts(browser, ".lane small")[0]
    tab_to(browser, "List 30 calls")
    calls = texts(browser, ".calls li")
    assert len(calls) == 30 and all("/the_file.py" in call and "3,000 chars" in call for call in calls)


def test_size_shows_a_row_leads_to_its_timelines_and_unfolded_runs_share_their_scale(browser, log, store):
    for mode, lengths in (("manual", (10, 10, 80)), ("tool", (10,))):
        for number, ms in enumerate(lengths):
            run = Run(Scenario("triage"), mode, f"{number}{mode}".ljust(16, "0"))
            slow, large = ToolCall("grep", payload_chars=10), ToolCall("read_file", payload_chars=9000)
            spans = [
                run.tool_span(slow, T0, T0 + 9 * MS, {v.RECORDER: "api"}),
                run.tool_span(large, T0 + 9 * MS, T0 + 10 * MS, {v.RECORDER: "api"}),
            ]
            write_whole(store, run.run_id, [*spans, run.end_span(T0, T0 + ms * MS, "ok", {})])
    visit(browser, write_page(store), height=400)
    tab_to(browser, "triage")
    assert 0 <= boxes(browser, "#timeline-1")[0]["top"] < 400
    unfold(browser)
    searches, reads = (boxes(browser, f"#timeline-1 .chart .{kind}") for kind in ("search", "read"))
    assert len(searches) == 4 and len({round(box["width"]) for box in searches}) == 1
    assert reads[0]["height"] > 4 * searches[0]["height"]


def test_a_check_is_shown_against_its_own_baseline_and_not_as_drift(browser, store):
    http = HttpLog(store)
    http.measurement("baseline", 485)
    http.check(http.measurement("baseline", 100), http.measurement("check", 259))
    http.replay()
    assert_sound(browser, write_page(store))
    newest, drift = texts(browser, ".history small")[:2]
    assert newest == "Check 1: 100 ms → 259 ms, 2.6× slower; limit 150 ms."
    assert drift == "Drift since 2026-01-31, when it was 485 ms: 46.6% faster."
    assert texts(browser, ".check .pair")[0].split("\n")[0] == "Total 2.6× slower · limit 150 ms"
    assert "against the baseline of 2026-01-31" in texts(browser, ".check h3")[0]
    size_tips = browser.execute_script(
        "return [...document.querySelectorAll('.history')[2].querySelectorAll('title')].map(e => e.textContent)"
    )
    assert size_tips[-1].endswith("within its limit") and "REGRESSION" not in "".join(size_tips)
    assert "0 runs" not in texts(browser, "body")[0] and texts(browser, "section > h2") == [
        "Checks",
        "History",
    ]


@pytest.fixture
def three_checks(store):
    """Against main: an N+1 query and more CPU time, then nothing, then a lost index, a lost field and failures."""
    shutil.copytree(ROOT / "tests" / "data" / "store-checks", store.root)
    return write_page(store)


def assert_tells_of_three_checks(browser):
    titles = texts(browser, ".check h3")
    assert [re.sub(r" \(.*?\)", "", title) for title in titles] == [
        "Check 3: new-schema against main REGRESSION",
        "Check 2: tidy against main PASS",
        "Check 1: show-authors against main REGRESSION",
    ]
    newest, _, oldest = texts(browser, ".check")  # No fold is open.
    for evidence in (
        "55 of 440 replies failed",
        "SEARCH notes USING COVERING INDEX",
        "SCAN notes",
        "field $.page is gone",
    ):
        assert evidence in newest
    assert "25 × SELECT name FROM users" in oldest and "95% interval +" in oldest
    assert texts(browser, ".flames .new")[0] == "audit"
    before, after = (boxes(browser, f"#check-1 .pair .{side}")[0]["width"] for side in ("even", "loss"))
    assert after == pytest.approx(26 * before, rel=0.1)
    # The line of a check runs from its base's square to its own triangle.
    chart = "#page-1 > .panels > :first-child "
    line, base, own = (
        boxes(browser, chart + part)[-1]
        for part in (".measured path", "use[href='#baseline']", "use[href='#regression']")
    )
    assert base["top"] < line["bottom"] < base["bottom"] and own["top"] < line["top"] < own["bottom"]
    assert texts(browser, "header p") == ["3 routes."] and "no baseline" not in texts(browser, "body")[0]
    tab_to(browser, "Check 1")
    assert -1 <= boxes(browser, "#check-1")[0]["top"] < 100


def test_each_check_says_what_got_worse_against_what_and_why(browser, three_checks):
    assert_sound(browser, three_checks)
    visit(browser, three_checks)
    assert_tells_of_three_checks(browser)
    assert "Check 1: 1 → 26, 26× more; limit 3." in texts(browser, ".history small")
    assert "12.5%" in texts(browser, "#http tbody tr")[2]


def test_firefox_shows_the_same(firefox, three_checks, store):
    firefox.set_window_size(1200, 900)
    firefox.get(three_checks.as_uri())
    assert_tells_of_three_checks(firefox)
    session("long", 30)
    spanbench("import", "s")
    firefox.set_window_size(500, 900)
    firefox.get(write_page(store).as_uri())
    unfold(firefox)
    assert firefox.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")
    assert len({box["left"] for box in boxes(firefox, ".lane rect.read")}) == 30
    assert boxes(firefox, ".session path.from-tool")[0]["height"] > 50


def test_sessions_lead_with_a_saving_and_a_resumed_one_shows_the_days_on_which_it_spent(browser, store):
    session("resumed", 30, second=14 * 3600 - 40, idle_after=14)  # It goes on past midnight.
    session("short", 2, second=86_400)
    spanbench("import", "s")
    visit(browser, write_page(store, "--since", "2026-02-01"))
    assert texts(browser, "header p")[0].startswith("2 runs spent in this period. Begun in it: 1 run")
    assert "saves" in texts(browser, "#headline .advice h3")[0] and "Timelines" not in texts(browser, "nav a")
    assert texts(browser, ".session h3")[0].endswith(" · 2026-02-01")
    assert re.search(r"Its costliest results\s+#\d+ Read .*\s+\d+ tokens · \$", texts(browser, ".filling")[0])


@pytest.mark.parametrize("error", ["timeout", "connection"])
def test_a_page_that_is_down_is_said_at_the_top_and_drawn_clear_of_the_threshold(browser, log, store, error):
    log.add_run()
    http = HttpLog(store)
    baseline = http.measurement("baseline", 100)
    http.check(baseline, http.measurement("check", 100))
    failed = http.measurement("check")
    http.spans[-2].attributes |= {h.ERROR_TYPE: error, h.PROBLEM: "no reply"}
    http.check(baseline, failed)
    http.replay()
    visit(browser, write_page(store), 360, height=640)
    assert (
        "http://site/ failed" in texts(browser, ".notice")[0] and boxes(browser, ".notice")[0]["bottom"] < 640
    )
    assert (
        boxes(browser, ".history use[href='#error']")[0]["bottom"]
        < boxes(browser, ".history .limit path")[0]["top"]
    )
    assert "Spread of runs" not in texts(browser, "h2")


def test_on_a_phone_internal_only_comes_with_the_figure(browser, log, store):
    log.add_run(tokens=1000)
    log.add_run(mode="index", tokens=585)
    visit(browser, write_page(store), 360, height=640)
    assert (
        "41.5% less" in texts(browser, ".answer")[0] and texts(browser, ".badge")[0] == "Claim: internal-only"
    )
    assert boxes(browser, ".badge")[0]["bottom"] < boxes(browser, ".answer")[0]["bottom"] < 640


@pytest.mark.thorough
def test_the_chart_of_days_says_when_it_leaves_some_out(browser, store):
    for day in (0, 1, 400):
        session(f"s{day}", 1, second=day * 86_400)
    spanbench("import", "s")
    visit(browser, write_page(store), 390)
    assert "Not drawn: 2 earlier days with spending." in texts(browser, "#bill .history small")
