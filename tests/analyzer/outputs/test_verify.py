import gzip
import json
import re
import shutil
from pathlib import Path

import pytest

from spanbench_analyzer.render.formats.data import seal_of
from spanbench_core.store import Store
from spanbench_core.vocabulary import http as h
from support.gate import HttpLog, report_text
from support.product import T0, LogBuilder, move_into, spanbench

REPORTS = ["summary.json", "summary.md", "brain-summary.md", "compare.md", "compare.json"]


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("reported") / "store")
    log = LogBuilder(store)
    for label, tokens in (("base", 1000), ("head", 2000)):
        for mode, share in (("manual", 1), ("x", 0.5)):
            log.add_run(mode=mode, tokens=tokens * share, label=label)
    with pytest.MonkeyPatch.context() as monkeypatch:
        move_into(store.root.parent, monkeypatch)
        spanbench("analyze", "summarize", "--since", "2026-01-31")
        spanbench("analyze", "compare", "base", "head", code=1)
    return log


@pytest.fixture
def reports(reported, log, store):
    shutil.copytree(reported.store.root, store.root)
    log.count = reported.count
    return {
        "summary.json": store.reports / "summary.json",
        "summary.md": store.reports / "summary.md",
        "brain-summary.md": next(store.brain.rglob("*-summary.md")),
        "compare.md": next(store.brain.rglob("*-compare.md")),
        "compare.json": next(store.brain.rglob("*-compare.json")),
    }


@pytest.mark.thorough
def test_reports_hold_after_more_history_other_settings_and_gzip(reports, log, store, project):
    log.add_run(tokens=1, label="head")
    log.add_run("older", at=T0 - 10**12, label="base")
    for name in store.log_files():
        spanbench("mark", "good-answer", "--run", name[11:27], "--answer-quality", "low")
    (project / "spanbench.toml").write_text('baseline_mode = "x"\n[compare]\ntoken_increase_pct = 500')
    for path in list(store.log.rglob("*.jsonl")):
        path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()) + gzip.compress(b"{\n"))
        path.unlink()
    for path in reports.values():
        assert "verified" in spanbench("analyze", "verify", path).stdout


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.thorough_cases
def test_an_edited_figure_is_named(reports, name):
    path = reports[name]
    path.write_text(path.read_text().replace("2000,", "1900,", 1).replace(" 2,000 |", " 1,900 |", 1))
    said = spanbench("analyze", "verify", path, code=1).stdout.replace(",", "")
    assert "1900" in said and "2000" in said and len(said.splitlines()) == 2


def test_a_field_that_was_taken_out_is_named(reports):
    path = reports["summary.json"]
    stated = json.loads(path.read_text())
    del stated["comparisons"][0]["claim_reasons"]
    path.write_text(json.dumps(stated))
    assert "comparisons[0].claim_reasons" in spanbench("analyze", "verify", path, code=1).stdout


@pytest.mark.parametrize("edit", [(b'"8000"', b'"7000"'), (b'"a.py"', b'"b.py"'), (b'{"res', b'"res')])
@pytest.mark.thorough_cases
def test_edited_spans_fail_whether_or_not_a_figure_moves(reports, store, edit):
    path = next(path for path in store.log.rglob("*.jsonl") if b'"8000"' in path.read_bytes())
    path.write_bytes(path.read_bytes().replace(*edit, 1))
    for name in ("summary.json", "compare.md"):
        assert (
            f"the spans of {path.name[:16]} have changed"
            in spanbench("analyze", "verify", reports[name], code=1).stdout
        )


@pytest.mark.parametrize("kind", ["baseline", "check"])
def test_gate_files_hold_until_they_or_their_spans_are_edited(old_store, kind):
    path = min(old_store.brain.rglob(f"*-{kind}.md"))
    text = path.read_text()
    path.write_text(text.replace("\n", "\r\n"))
    spanbench("analyze", "verify", path)
    path.write_text(text.replace("ttfb_s: 0.", "ttfb_s: 1.", 1))
    assert "ttfb_s: 1." in spanbench("analyze", "verify", path, code=1).stdout
    path.write_text(text)
    for log in old_store.log.rglob("http-*.jsonl"):
        log.write_bytes(log.read_bytes().replace(b'"name":"GET"', b'"name":"PUT"', 2))
    assert "evidence" in spanbench("analyze", "verify", path, code=1).stdout


def test_other_files_cannot_be_judged(log, project):
    log.add_run()
    for text in ("# Notes", '{"a": 1}'):
        (project / "other").write_text(text)
        assert "cannot be verified" in spanbench("analyze", "verify", "other", code=2).stderr


def test_a_word_or_row_that_was_edited_is_named(reports):
    path = reports["compare.md"]
    text = path.read_text()
    for edited in (
        text.replace("regressed and", "improved and"),
        re.sub(r"\| REGRESSION.*\n", "", text, count=1),
    ):
        path.write_text(edited)
        assert "does NOT match" in spanbench("analyze", "verify", path, code=1).stdout


@pytest.mark.parametrize(("old", "new"), [("internal-only", "public-claim-worthy"), (": 13,", ": 14,")])
def test_an_edited_summary_of_the_first_release_fails(old_store, old, new):
    (path,) = old_store.brain.rglob("*-summary.json")
    path.write_text(path.read_text().replace(old, new, 1))
    assert new.strip(": ,") in spanbench("analyze", "verify", path, code=1).stdout


def test_words_that_cannot_be_checked_are_called_unchecked(old_store):
    (path,) = old_store.brain.rglob("*-summary.md")
    said = spanbench("analyze", "verify", path).stdout
    assert "verified in part" in said and "unchecked" in said and "Every figure" not in said


@pytest.mark.parametrize("is_resealed", [False, True])
def test_a_report_whose_words_were_turned_round_is_not_verified(store, is_resealed):
    log = HttpLog(store)
    sides = (
        log.measurement(purpose, size=size, facts={h.MACHINE: "a"})
        for purpose, size in (("baseline", 100), ("check", 1000))
    )
    check_id = log.check(*sides)
    text = re.sub("seal: .*\n", "", report_text(log.replay(), check_id))
    assert "heavier (100 → 1,000 bytes)" in text
    text = text.replace("heavier (100 → 1,000 bytes)", "lighter (1,000 → 100 bytes)")
    seal = f"seal: {seal_of(text.split())}\n" * is_resealed
    (path := Path("check.md")).write_text(text.replace("\n---\n", f"\n{seal}---\n"))
    said = spanbench("analyze", "verify", path, code=0 if is_resealed else 1).stdout
    assert ("unchecked" if is_resealed else "lighter") in said and "Every figure" not in said
