"""Compacting, forgetting, and what a cron job or a killed command leaves behind."""

import gzip
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest

import spanbench as api
from spanbench_analyzer.outputs import reports
from spanbench_collector.recorders.importing import ahead, batch
from spanbench_core.scratch import scratch_path
from support.product import only_run, pick, rows, runs, spanbench, summary
from support.transcripts import Claude, save

DAY_NS = 86_400 * 10**9


def session(name, calls=3):
    claude = Claude(name).prompt()
    for n in range(calls):
        claude.call(n).result(n, "four")
    return claude


def plain_files(store):
    return [name for name in store.log_files() if not name.endswith(".gz")]


@pytest.mark.thorough
def test_compacting_changes_no_figure_and_old_reports_still_verify(old_store):
    before, size = summary(), sum(path.stat().st_size for path in old_store.log.rglob("*.jsonl"))
    assert "Compressed" in spanbench("analyze", "compact").stdout
    assert sum(path.stat().st_size for path in old_store.log.rglob("*.gz")) < size / 5
    assert (summary(), plain_files(old_store)) == (before, [])
    spanbench("analyze", "verify", min(old_store.brain.rglob("*-summary.md")))
    assert spanbench("analyze", "compact").stdout == "Nothing to compress.\n"


@pytest.mark.parametrize("step", ["os.fsync", "os.replace", "pathlib.Path.unlink"])
@pytest.mark.thorough_cases
def test_compacting_may_be_killed_at_any_step(log, store, step):
    for _ in range(3):
        log.add_run()
    before = summary()
    script = f"import os, pathlib, spanbench.cli as cli; {step} = lambda *_, **__: os._exit(9); cli.main()"
    assert subprocess.run([sys.executable, "-c", script, "analyze", "compact"]).returncode == 9
    assert summary() == before
    for draft in store.log.glob("*/.*"):
        os.utime(draft, (0, 0))
    spanbench("analyze", "compact")
    assert summary() == before and [path.suffix for path in store.log.glob("*/*")] == [".gz"] * 3


def test_a_run_that_is_going_on_and_a_damaged_file_are_left(log, store):
    with next(store.log.glob(f"*/{log.add_run()}-*")).open("a") as file:
        file.write('{"cut')
    with api.run("live"):
        assert "Left 2 files" in spanbench("analyze", "compact").stdout
        assert "may still be going" in spanbench("analyze", "forget", "last", "--yes", code=2).stderr
        with api.tool("read") as call:
            call.result("four")
    assert "Compressed 1 file" in spanbench("analyze", "compact").stdout
    spanbench("mark", "plan-changed", "--run", runs()[-1]["run_id"])
    assert pick(runs()[-1], "status", "tool_calls", "plan_changed") == ("ok", 1, True)


def test_a_longer_copy_from_another_store_survives(log, store):
    log.add_run()
    (path,) = store.log.glob("*/*")
    Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])
    spanbench("analyze", "compact")
    assert (plain_files(store), only_run()["status"]) == ([], "ok")


def test_an_import_after_compacting_reads_nothing_again():
    save("s/a.jsonl", session("a").lines)
    spanbench("import", "s")
    spanbench("analyze", "compact")
    with mock.patch.object(batch, "merge_file") as merge:
        assert "1 unchanged" in spanbench("import", "s").stdout and not merge.called
    save("s/a.jsonl", session("a", 5).lines)
    spanbench("import", "s")
    assert pick(only_run(), "status", "tool_calls") == ("ok", 5)


@pytest.mark.thorough
def test_forgetting_says_what_it_would_delete_and_then_leaves_no_trace(log, store):
    old, shared = (log.add_run("old", target="private.py") for _ in range(2))
    new = log.add_run("new", at=time.time_ns() - DAY_NS)
    both = [next(store.log.glob(f"*/{run_id}-*")) for run_id in (shared, new)]
    (store.log / "joined.jsonl.gz").write_bytes(gzip.compress(b"".join(path.read_bytes() for path in both)))
    for path in both:
        path.unlink()
    spanbench("analyze", "summarize")
    said = spanbench("analyze", "forget", "--older-than", "30d").stdout
    assert "would delete 2 runs" in said and old[:8] in said and new[:8] not in said and len(runs()) == 3
    spanbench("analyze", "forget", "--older-than", "30d", "--yes")
    assert pick(only_run(), "run_id", "status") == (new, "ok")
    assert [path.stem for path in store.reports.glob("runs/*.json")] == [new]
    cached = f"read_parquet('{store.cache}/all/*.parquet', union_by_name = true)"
    assert api.connect().sql(f"FROM {cached} WHERE run_id = '{old}'").fetchall() == []
    spanbench("analyze", "forget", new[:6], "--yes")
    assert store.log_files() == []


@pytest.mark.parametrize("words", [[], [""], ["--older-than", "soon"], ["ffff"]])
def test_forgetting_needs_to_be_told_what(log, words):
    log.add_run()
    assert "--since" not in spanbench("analyze", "forget", *words, "--yes", code=2).stderr
    assert len(runs()) == 1


@pytest.mark.thorough
def test_cron_jobs_on_an_unchanged_log_add_nothing_to_the_brain(log, store):
    log.add_run(at=time.time_ns() - DAY_NS)

    def files_after_the_jobs():
        for period in (["--since", "7d"], ["--since", "36h"], []):
            spanbench("analyze", "summarize", "--quiet", *period)
        return sorted(store.brain.rglob("*.*"))

    kept = files_after_the_jobs()
    time.sleep(1)
    assert files_after_the_jobs() == kept
    log.add_run()
    spanbench("analyze", "summarize", "--quiet")
    assert len(list(store.brain.rglob("*.*"))) == len(kept) + 2


def test_what_a_killed_summary_left_is_removed_by_a_later_one(log, store):
    log.add_run()
    spanbench("analyze", "summarize")
    (data,) = store.brain.rglob("*.json")
    data.unlink()
    left = [folder / ".0123456789ab.tmp" for folder in (store.cache / "all", store.reports, data.parent)]
    for path in [*left, store.cache / "all" / "orphan.parquet", scratch_path()]:
        path.touch()
        os.utime(path, (0, 0))
        left.append(path)
    spanbench("analyze", "summarize")
    assert [path for path in left if path.exists()] == [] and list(store.brain.rglob("*.json")) == [data]


def test_only_the_newest_runs_get_a_file_unless_all_are_asked_for(log, store, monkeypatch):
    monkeypatch.setattr(reports, "MAX_RECORDS", 2)
    ids = [log.add_run() for _ in range(3)]
    spanbench("analyze", "summarize")
    assert {path.stem for path in store.reports.glob("runs/*.json")} == set(ids[1:])
    spanbench("analyze", "summarize", "--records")
    spanbench("mark", "plan-changed", "--run", ids[0])
    spanbench("analyze", "summarize")
    assert json.loads((store.reports / "runs" / f"{ids[0]}.json").read_text())["plan_changed"]


def test_importing_on_several_cores_writes_the_same_log(store, project, monkeypatch):
    parent = session("parent")
    fork = [{**line, "sessionId": "fork"} for line in parent.lines] + session("fork").lines[1:]
    for name, lines in {
        "parent": parent.lines,
        "fork": fork,
        "again": parent.lines,
        "b": session("b").lines,
    }.items():
        save(f"s/{name}.jsonl", lines)
    save("s/b/subagents/agent-1.jsonl", Claude("b", agent="1").call(1).result(1, "x").lines)
    save("s/bad.jsonl", [{**parent.lines[1], "message": {"usage": {"input_tokens": -1}}}])
    alone = spanbench("import", "s", "--store", "alone", code=2)
    monkeypatch.setattr(ahead, "WORTH_BYTES", 0)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    with mock.patch.object(batch, "merge_file", wraps=batch.merge_file) as merge:
        assert spanbench("import", "s", code=2) == alone
    assert merge.call_count == 3  # The copy, the fork and the bad file.
    logs = [
        {path.name: path.read_bytes() for path in root.glob("log/*/*")}
        for root in (store.root, project / "alone")
    ]
    assert logs[0] == logs[1] and rows("SELECT sum(tool_calls)::INT AS n FROM runs") == [{"n": 10}]
