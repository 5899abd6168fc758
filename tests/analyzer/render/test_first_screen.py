"""The terminal's default: the answer first, in words, on one screen."""

import pytest

from spanbench_analyzer.render.figures import dollars, interval, moved, shortened
from support.product import spanbench, spanbench_process


@pytest.mark.parametrize(
    ("before", "after", "unit", "words"),
    [
        (5572, 132_187, "", "24× more"),
        (1000, 585, "", "41.5% less"),
        (31, 68, "ms", "2.2× slower"),
        (100, 112, "ms", "12.0% slower"),
        (90, 30, "ms", "3.0× faster"),
        (5, 0, "ms", "100.0% faster"),
        (10_000, 9999, "ms", "the same"),
        (0, 5, "", "up from 0"),
        (None, 5, "", "n/a"),
    ],
)
def test_a_change_is_said_in_words(before, after, unit, words):
    assert moved(before, after, unit) == words


def test_an_interval_has_no_negative_saving():
    said = [interval(bounds) for bounds in ((-336.3, 92.2), (20, 30), (-300, -100))]
    assert said == ["92.2% less to 4.4× more", "20.0% to 30.0% less", "2.0× to 4.0× more"]
    assert interval((32.5, 85.5), "ms") == "1.5× to 6.9× faster"


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("/home/me/work/project/src/app/models.py", "…/project/src/app/models.py"),
        ("sed -n 1,9p /home/me/work/project/models.py | wc", "sed -n 1,9p …/models.py | wc"),
        (r"C:\Users\me\work\project\src\models.py", r"…/work\project\src\models.py"),
        ("/a/" + "x" * 40 + ".py", "…" + "x" * 26 + ".py"),
        ("word " * 9, "word word word word word word…"),
    ],
)
def test_a_long_path_keeps_its_files_name(text, short):
    assert shortened(text, 30) == short


def test_three_servers_fit_a_screen_and_a_caveat_stands_once(log, store):
    for scenario in "abcde":
        for mode, tokens in (("manual", 100), ("one", 60), ("two", 300), ("three", 2400)):
            log.add_run(
                scenario, mode, tokens, caveat="the times include starting the proxy", internal="a trial"
            )
    brief = spanbench("analyze", "summarize", "--html").stdout
    assert brief.startswith("one comes first, and reads 40.0% less than manual") and "24× more" in brief
    assert len(brief.splitlines()) <= 24
    for text in (brief, *((store.reports / f"summary.{kind}").read_text() for kind in ("md", "html"))):
        assert text.count("starting the proxy") == text.count("starting the proxy (20 runs)") == 1
        assert text.count("marked internal: a trial") == 1 and "% saved" not in text


@pytest.mark.parametrize(
    "words",
    [
        "analyze summarize --price-per-million-tokens 3",
        "analyze summarize --json --verbose",
        "analyze usage --by model --tz Asia/Tokyo",
        "run --seed 3 -- true",
    ],
)
def test_an_option_that_has_no_effect_says_so(log, words):
    log.add_run(input_tokens=5)
    flag = [word for word in words.split() if word.startswith("--") and word != "--"][-1]
    assert f"{flag} has no effect here: " in spanbench(*words.split()).stderr


def test_a_time_that_may_be_chance_is_not_called_faster_alone(log):
    for scenario, proof_ms in zip("abcde", (20, 30, 190, 25, 180), strict=True):
        log.add_run(scenario, "manual", 100, proof_ms=100)
        log.add_run(scenario, "index", 50, proof_ms=proof_ms)
    assert "11.0% faster, or chance" in spanbench("analyze", "summarize").stdout


def test_a_lower_bound_is_never_also_an_upper_one():
    assert [dollars(0.0004), dollars(0.0004, is_whole=False)] == ["<$0.001", "≥ $0.000"]


def test_a_mode_that_does_less_does_not_lead_with_its_saving(log):
    log.add_run("a", "manual", 100)
    log.add_run("a", "index", 10, quality="low")
    first = spanbench("analyze", "summarize").stdout.splitlines()[0]
    assert first.startswith("No mode is shown to beat manual. index does less") and "90" not in first


def test_a_summary_names_the_revision_that_replaced_older_ones(log):
    for label in ("good", "rejected"):
        for mode in ("manual", "index"):
            log.add_run("a", mode, label=label)
    assert "Comparisons are of rejected, and leave out 2 runs" in spanbench("analyze", "summarize").stdout


def test_a_command_of_the_other_program_is_pointed_to():
    assert "Run: analyze summarize" in spanbench_process("summarize", code=2).stderr
