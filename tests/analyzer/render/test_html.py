"""The HTML report, read as text and opened in real Chromium."""

import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbench_analyzer.outputs import reports
from spanbench_analyzer.render.html.charts import Chart, Scale
from spanbench_collector.log.files import write_whole
from spanbench_collector.log.spans import derived_id
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import Run
from spanbench_core import vocabulary as v
from spanbench_core.vocabulary import http as h
from spanbench_scenarios.scenario import Scenario
from support.browser import assert_sound, boxes, browser, page_of, visit, words, write_page  # noqa: F401
from support.gate import HttpLog
from support.product import MS, T0, spanbench, spanbench_process, summary

# ruff: noqa: F811

HOSTILE = "<b>x</b> | y </script></title></svg><img src=x onerror=\"alert('!')\">"


def add_study(log):
    """A win with one slow run, a loss, and a page that regressed."""
    for scenario, tokens in (("win", 600), ("loss", 1400)):
        for repeat in range(5):
            log.add_run(scenario, "manual", tokens=1000 + repeat, answer_ms=10, proof_ms=20)
            slow = 400 * (scenario == "win" and repeat == 0)
            log.add_run(scenario, "warm", tokens + repeat, answer_ms=5, proof_ms=10 + slow, setup_ms=900)
    http = HttpLog(log.store)
    baseline = http.measurement("baseline", 100)
    for ttfb in (110, 50, 200):
        http.check(baseline, http.measurement("check", ttfb))
    http.replay()


def add_calls(calls, mode="manual", scenario="triage", number=0):
    """A run of 100 ms with these (start in ms, end in ms, ToolCall, attributes)."""
    run = Run(Scenario(scenario), mode, derived_id(scenario, mode, number))
    spans = [
        run.tool_span(call, T0 + start * MS, T0 + end * MS, {v.RECORDER: "api", **more}, key=key)
        for key, (start, end, call, more) in enumerate(calls)
    ]
    return run, [*spans, run.end_span(T0, T0 + 100 * MS, "ok", {})]


def test_the_browser_check_notices_errors_and_requests(browser, project):
    (project / "bad.html").write_text('<img src="missing.png"><script>nothing()</script>')
    messages, requests = visit(browser, project / "bad.html")
    assert any("nothing is not defined" in entry["message"] for entry in messages)
    assert requests == [(project / "missing.png").as_uri()]


def test_the_page_opens_with_no_errors_no_requests_and_every_part(browser, log, store):
    add_study(log)
    assert_sound(browser, write_page(store, "--since", "2026-01-31"))
    sections = browser.execute_script("return [...document.querySelectorAll('section')].map(e => e.id)")
    assert sections == ["headline", "checks", "http", "savings", "spread", "timelines", "context"]
    assert len(boxes(browser, "#spread circle.runs")) == 2 * 2 * 5 * 3 - 1
    assert len(boxes(browser, "#spread .chart use[href='#outlier']")) == 1

    # The same distance either side of zero, and told apart by stripes and words as well as colour.
    loss, win = (boxes(browser, f".bars td:nth-child(2) rect.{tone}")[0] for tone in ("loss", "win"))
    assert loss["width"] == pytest.approx(win["width"], abs=0.1) and win["width"] > 30
    assert loss["right"] == pytest.approx(win["left"], abs=0.1) and loss["top"] < win["top"]
    fill = browser.execute_script("return getComputedStyle(document.querySelector('.bars rect.loss')).fill")
    assert "loss-stripes" in fill


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.thorough_cases
def test_all_text_has_the_contrast_that_wcag_aa_asks_for(browser, log, store, scheme):
    add_study(log)
    visit(browser, write_page(store), scheme=scheme)
    pairs = browser.execute_script("""
        const own = e => getComputedStyle(e).backgroundColor;
        const behind = e => own(e).startsWith('rgba') ? behind(e.parentElement) : own(e);
        return [...document.querySelectorAll('h1, h2, h3, h4, p, b, a, small, td, th, li, summary')]
            .map(e => [getComputedStyle(e).color, behind(e)]);
    """)

    def luminance(colour):
        parts = (int(part) / 255 for part in re.findall(r"\d+", colour))
        linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts)
        return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True)) + 0.05

    for ink, ground in set(map(tuple, pairs)):
        ratio = luminance(ink) / luminance(ground)
        assert (ratio if scheme == "dark" else 1 / ratio) >= 4.5, (ink, ground)


def test_hostile_text_stays_text(browser, log, store):
    for mode in ("manual", "<i>m</i>") * 2:
        scenario = Scenario("<b>x</b> | y", scenario_name=HOSTILE)
        log.add_run(scenario, mode, tool=HOSTILE, target="\x1b[31mred" + "w" * 300, notes="one\n---\n</ul>")
    http = HttpLog(store)
    http.measurement("baseline", url=f"http://site/{HOSTILE}")
    http.spans[-1].attributes[h.REVISION] = HOSTILE
    http.replay()
    path = write_page(store, "--internal", HOSTILE)
    assert_sound(browser, path)
    assert browser.execute_script("return document.querySelectorAll('script, img, i').length") == 0
    shown = browser.execute_script("return document.body.innerText")
    for text in ("<b>x</b> | y", f"marked internal: {HOSTILE}", r"one\n---\n</ul>", r"\x1b[31mred"):
        assert text in shown
    assert "\x1b" not in path.read_text(encoding="utf-8")


def test_a_single_run(browser, log, store):
    log.add_run(tokens=1234)
    path = write_page(store)
    assert_sound(browser, path)
    shown = words(path.read_text(encoding="utf-8"))
    assert "Record the same scenarios in a second mode" in shown and "token proxy1,234" in shown
    assert len(boxes(browser, "#timelines .chart .read")) == 1


def test_recorded_third_party_runs(browser, shared_data, store):
    spanbench("import", shared_data / "m1nd" / "runs")
    path = write_page(store)
    assert_sound(browser, path)
    shown = words(path.read_text(encoding="utf-8"))
    assert "44.6% less 9,266 → 5,133" in shown and "laid end to end" in shown


def test_the_headline_says_what_the_summary_says(log, store):
    add_study(log)
    shown = words(write_page(store).read_text(encoding="utf-8"))
    (comparison,) = summary()["comparisons"]
    low, high = comparison["time_to_first_good_answer_ms"]["ci95"]
    assert (
        re.search(r"2.0× faster 20 ms → 10 ms [^→]+ 95% interval: 2.0× faster", shown) and low == high == 50
    )
    assert "the same 2,004 → 2,004 · could be chance" in shown
    assert "By token proxy, less in 1 scenario, more in 1." in shown
    assert "Claim: internal-only" in shown and comparison["claim_reasons"][0] in shown
    assert "http://site/ got worse in the newest check: REGRESSION" in shown


def test_unknown_zero_and_huge_figures(log, store):
    for scenario, before, after in (("unknown", 100, None), ("zero", 0, 50), ("huge", 1, 10**6)):
        log.add_run(scenario, "manual", tokens=before)
        log.add_run(scenario, "tool", tokens=after)
    log.add_run("broken", "other", status="failed", answer_ms=None, proof_ms=None)
    page = page_of(store)
    shown = words(page)
    assert "up from 00 → 50" in shown and "n/a100 → n/a" in shown and "1,000,000× more" in shown
    assert "more in 2, unknown in 1" in shown and "in common with manual: other" in shown
    assert page.count("The bar is cut off") == 2


def test_a_warm_timeline_leaves_setup_out_and_a_cold_one_shows_it(store):
    calls = [
        (0, 50, ToolCall("ingest", payload_chars=1), {}),
        (50, 75, ToolCall("grep", target="needle", payload_chars=8, is_error=True), {}),
    ]
    for mode in ("cold", "warm"):
        run, spans = add_calls(calls, mode)
        marks = [run.mark_span(name, T0 + 75 * MS, None, None) for name in ("good-answer", "plan-changed")]
        write_whole(store, run.run_id, spans + marks)
    page = page_of(store)
    assert re.findall(r'class="search" x="(\S+)" width="(\S+)"', page) == [("50%", "25%"), ("0%", "25%")]
    for symbol, places in (("good-answer", [75, 25]), ("plan-changed", [75, 25]), ("failed", [75, 25])):
        assert list(map(float, re.findall(rf'href="#{symbol}" x="([\d.]+)%"', page))) == places
    assert page.count("<title>Setup</title>") == 1 and "50 ms setup left out" in page
    assert "2. grep needle: 25 ms, 8 chars, failed" in page


def test_calls_without_times_are_shown_in_order_only(store):
    run, spans = add_calls([(0, 0, ToolCall("read_file"), {v.TIMING: "none"})] * 3)
    write_whole(store, run.run_id, spans)
    page = page_of(store)
    assert len(set(re.findall(r'class="read" x="(\S+%)"', page))) == 3
    assert "no times: in order only" in page and "0 ms" not in words(page)


def test_http_thresholds_are_those_that_gave_the_verdicts(store):
    http = HttpLog(store)
    for was, now in ((100, 151), (1, 2.9), (400, 501), (100, 60)):
        http.check(http.measurement("baseline", was), http.measurement("check", now))
    failed = http.measurement("check")
    http.spans[-2].attributes[h.ERROR_TYPE] = "connection"
    http.check(None, failed)
    http.replay()
    ttfb, _, size = page_of(store).split('class="history"')[1:]
    assert re.findall(r'<use href="#(?!baseline)(\w+)"[^>]*><title>.*?: (.*?);', ttfb) == [
        ("regression", "151, threshold 150"),
        ("pass", "2.90, threshold 3"),
        ("regression", "501, threshold 500"),
        ("improvement", "60, threshold 150"),
        ("error", "n/a"),
    ]
    assert "#regression" not in size and "threshold 1,250" in size


@pytest.mark.thorough
def test_the_same_log_gives_the_same_bytes(log, store):
    add_study(log)
    first = write_page(store).read_bytes()
    shutil.rmtree(store.root / "cache")
    spanbench_process("analyze", "summarize", "--html", env={"PYTHONHASHSEED": "1", "TZ": "Asia/Tokyo"})
    assert (store.reports / "summary.html").read_bytes() == first


def test_a_period_without_runs_and_a_cut_line_are_said(log, store):
    log.add_run()
    (store.log / "cut.jsonl").write_text('{"resourceSpans": [{"res\n')
    shown = words(write_page(store, "--since", "2027-01-01").read_text(encoding="utf-8"))
    assert "Nothing to report" in shown and "1 log line could not be read" in shown and "cut.jsonl:1" in shown


@pytest.mark.thorough
def test_ten_thousand_runs_stay_under_5_mb_and_the_page_says_what_it_left_out(store):
    spans = []
    for number in range(10_000):
        call = ToolCall("read_file", target=f"src/{number}.py", payload_chars=1000 + number % 97)
        calls = [(0, 1, call, {})] * (60 if number < 240 else 1)
        scenario = f"scenario_{number // 2 % 110:03}"
        spans += add_calls(calls, ("manual", "tool")[number % 2], scenario, number)[1]
    write_whole(store, "spans", spans)
    page = page_of(store)
    assert len(page.encode()) < 5_000_000
    lanes = page.count('class="lane"')
    left_out = words(page.partition("<h2>Left out of this page")[2])
    assert "Savings by scenario in tool: 100 of 110 are shown" in left_out
    assert "Scenarios in the spread of runs: 24 of 110 are shown" in left_out
    assert f"Runs in the timelines: {lanes} of 10,000" in left_out


def test_a_page_that_comes_out_too_large_shows_less(store, monkeypatch):
    run, spans = add_calls([(0, 1, ToolCall("<" * 60, target="&" * 60), {})] * 500)
    write_whole(store, run.run_id, spans)
    assert "Tool calls of those runs: 400 of 500" in page_of(store)
    monkeypatch.setattr(reports, "MAX_PAGE_BYTES", 100_000)
    page = page_of(store)
    assert len(page.encode()) < 100_000 and "Tool calls of those runs: 50 of 500" in page


@given(st.lists(st.floats(-1e15, 1e15).map(lambda value: round(value, 6)), max_size=3))
def test_any_figures_fit_on_a_scale(values):
    for value in values:
        drawn = Chart.lane(Scale(values), 10, labelled=True).dots([(value, 0, "")], "runs").svg()
        assert 0 <= float(re.search(r'cx="(\S+)%"', drawn)[1]) <= 100
