"""A command reads what is new or asked for, and answers as if it had read everything."""

import json
import shutil
import sys
from contextlib import contextmanager

import pytest

from spanbench_analyzer.engine import edges
from spanbench_analyzer.engine.cache import manifest, refresh, segments
from spanbench_analyzer.engine.replay import open_store
from support.gate import serve
from support.product import T0, rows, spanbench, summary
from support.transcripts import Claude, Codex, save

DAY = 86_400
WEEK = "--since", "2026-05-01", "--until", "2026-05-07"  # Days 90 to 96.
_watchers = []
sys.addaudithook(lambda event, given: event == "open" and [own.append(str(given[0])) for own in _watchers])


@contextmanager
def opened_files():
    _watchers.append(found := [])
    try:
        yield found
    finally:
        _watchers.clear()


@pytest.fixture
def parsed(monkeypatch):
    """The log files that have been parsed."""
    names, parse = [], segments.parse_segment
    monkeypatch.setattr(
        segments,
        "parse_segment",
        lambda pieces, **more: names.extend(p.file for p in pieces) or parse(pieces, **more),
    )
    return names


@pytest.fixture
def year(log, monkeypatch):
    monkeypatch.setattr(edges, "WORTH_BYTES", 1)
    for day in (0, 40, 85, 91, 92, 93, 200):
        for scenario in ("triage", "dropped")[: 1 + (day == 40)]:
            for mode, tokens in (("manual", 100 + day), ("index", 50)):
                log.add_run(scenario, mode, tokens, at=T0 + day * DAY * 10**9)
    resumed = Claude(model="claude-opus-4-5").prompt().reply("a")
    resumed.second = 92 * DAY
    spanbench("import", save("s.jsonl", resumed.prompt().reply("b", fresh=7000).lines))


def figures(report):
    about_the_rest = "seal", "evidence", "options", "runs_outside", "undated_runs", "newest_run_at"
    return {name: value for name, value in report.items() if name not in about_the_rest}


@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_period_reads_only_its_runs_and_gives_the_same_figures(year, store, parsed, is_compacted):
    if is_compacted:
        spanbench("analyze", "compact")
    summary()
    whole, records = summary(*WEEK), sorted((store.reports / "runs").glob("*.json"))
    usage = spanbench("analyze", "usage", *WEEK).stdout
    shutil.rmtree(store.cache)
    parsed.clear()
    own = summary(*WEEK)
    assert figures(own) == figures(whole) and (own["runs_outside"], whole["runs_outside"]) == (None, 11)
    assert len(parsed) == 9 and own["spending"]["total"]["input_tokens"] == 7000
    assert "filtered out: dropped" in own["comparisons"][0]["claim_reasons"]
    assert sorted((store.reports / "runs").glob("*.json")) == records
    assert spanbench("analyze", "usage", *WEEK).stdout == usage
    assert "verified" in spanbench("analyze", "verify", store.reports / "summary.json").stdout


def test_an_empty_period_does_not_call_the_store_empty(year):
    for command in ("summarize", "usage", "profile"):
        done = spanbench("analyze", command, "--since", "2026-12-01", "--until", "2026-12-02")
        assert "To get started" not in done.stderr and ("more runs" in done.stdout or "Widen" in done.stderr)


def test_a_file_that_does_not_say_what_it_holds_is_read(year, store):
    files = sorted(store.log.glob("*/*.jsonl"))
    late = [path for path in files if path.parent.name == "2026-05-02"]
    with files[0].open("ab") as joined:
        joined.writelines(path.read_bytes() for path in late)
    for path in late:
        path.unlink()
    assert summary(*WEEK)["run_count"] == 6


def test_a_fork_whose_calls_are_dated_anew_finds_its_original_in_a_merged_store(year, store, tmp_path):
    parent = Codex("parent").prompt().tokens(1000)
    fork = Codex("fork", second=92 * DAY, forked_from_id="parent")
    fork.replay(parent)
    fork.total = parent.total
    spanbench("import", save("parent.jsonl", parent.lines))
    spanbench("import", save("fork.jsonl", fork.prompt().tokens(5).lines), "--store", tmp_path / "other")
    shutil.copytree(tmp_path / "other" / "log", store.log, dirs_exist_ok=True)
    (row,) = json.loads(spanbench("analyze", "usage", *WEEK, "--json").stdout)
    assert row["input_tokens"] == 7005


def test_compacting_keeps_the_cache_even_of_files_that_were_read_in_pieces(year, store, parsed, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 9000)
    monkeypatch.setattr(refresh, "_MAX_SMALL", 1000)
    before = summary()
    spanbench("analyze", "compact")
    parsed.clear()
    assert summary() == before and parsed == []
    for path in sorted(store.log.glob("*/*.gz"))[::5]:
        path.unlink()
    kept = summary()
    shutil.rmtree(store.cache)
    assert summary() == kept != before


def test_an_upgrade_of_the_views_parses_nothing(year, store, parsed, monkeypatch):
    before = summary()
    tables = {path.name for path in store.cache.glob("all/*-runs.parquet")}
    parsed.clear()
    monkeypatch.setattr(refresh, "code_version", lambda: "the next one")
    assert summary() == before and parsed == []
    assert tables.isdisjoint(file.name for file in manifest.Manifest.load(store.cache / "all").cache_files())


def test_a_query_that_reads_no_view_derives_none(year, store):
    assert rows("SELECT 1 AS n") == [{"n": 1}]
    assert not any(part.tables for part in open_store(store)._parts)
    assert {"name": "runs"} in rows("SHOW TABLES")


def test_an_unchanged_transcript_is_not_opened_and_a_new_subagent_is_found():
    def agent(session, name):
        return save(f"projects/agent-{name}.jsonl", Claude(session, agent=name).prompt().reply("a").lines)

    agent("s1", "x"), agent("gone", "y"), agent("gone", "z")
    save("projects/s1.jsonl", Claude().prompt().reply("a").lines)
    (
        save("projects/idle.jsonl", Claude("s2").prompt().lines),
        save("projects/empty.jsonl", []),
        save("projects/a.json", {}),
    )
    spanbench("import", "projects")
    with opened_files() as opened:
        assert "2 unchanged" in spanbench("import", "projects").stdout
    assert [name for name in opened if "projects/" in name] == []
    agent("s1", "w")
    assert "1 updated, 1 unchanged" in spanbench("import", "projects").stdout


@pytest.mark.thorough
def test_a_history_reads_only_the_newest_checks_unless_those_do_not_fill_it(store, parsed, monkeypatch):
    monkeypatch.setattr("spanbench.workflows.gate.LENGTH", 1)
    monkeypatch.setattr("spanbench_analyzer.forge.history.LENGTH", 1)
    with serve() as site:
        for name, count in (("old", 1), ("new", 6)):
            spanbench("baseline", site.url, "--name", name, "--samples", 1)
            for _ in range(count):
                spanbench("check", site.url, "--name", name, "--samples", 1, code=None)
    for path in store.brain.rglob("*-check.md"):
        path.unlink()
    parsed.clear()
    monkeypatch.setattr(
        "spanbench.workflows.gate.report_name", lambda *_: ""
    )  # They were all made within a second.
    assert [check["name"] for check in json.loads(spanbench("history", "--json").stdout)] == ["new"]
    assert 0 < sum("check-" in name for name in parsed) <= 3
    assert [
        check["name"] for check in json.loads(spanbench("history", "--name", "old", "--json").stdout)
    ] == ["old"]
