"""Forgotten means gone from all that we wrote, wherever a command was cut short."""

import contextlib
import gzip
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import duckdb
import pytest

import spanbench as api
from spanbench_collector.log.files import LogWriter, read_spans
from spanbench_collector.measure.tools import ToolRules
from spanbench_collector.recorders.otlp.sorter import RunSorter
from spanbench_core import vocabulary as v
from support.otlp import root, tool
from support.product import only_run, pick, runs, spanbench
from support.transcripts import Claude, save

NAME = "moonshot"


def holders(folder, *texts):
    """The files that hold any of the texts, also once they are unpacked."""

    def content(path):
        data = path.read_bytes()
        if path.suffix == ".parquet":
            return str(duckdb.sql(f"SELECT own::TEXT FROM '{path}' AS own").fetchall()).encode()
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data

    paths = [path for path in folder.rglob("*") if path.is_file()]
    return [
        path for path in paths if any(text.encode() in os.fsencode(path) + content(path) for text in texts)
    ]


def imported_in_steps():
    """A session whose first two log files alone read as a whole run of 6 calls."""
    claude = Claude("one").prompt()
    for n in range(9):
        claude.call(n).result(n, f"{NAME}/plan.py:1:x")
        if n % 3 == 2:
            save(f"{NAME}/one.jsonl", [{**line, "cwd": f"/src/{NAME}"} for line in claude.lines])
            spanbench("import", NAME)
    return runs("--project", NAME)[0]["run_id"]


def test_a_forgotten_run_is_in_no_file_and_other_reports_stay(log, store):
    others = [log.add_run(label=label) for label in ("old", "new", "new")]
    spanbench("analyze", "summarize")
    earlier = sorted(store.brain.rglob("*-summary.*"))
    gone = [imported_in_steps(), log.add_run(label="old", target=f"{NAME}.py")]
    spanbench("analyze", "summarize", "--html")
    spanbench("analyze", "compare", "old", "new", code=None)
    shutil.copy(store.reports / "runs" / f"{gone[1]}.json", store.reports / "runs" / ".draft")
    shutil.copy(store.reports / "summary.md", earlier[0].with_name(".0123456789ab.tmp"))
    assert "2 runs and 2 reports" in spanbench("analyze", "forget", *gone, "--yes").stdout
    assert holders(store.root, NAME, *gone) == []
    assert [run["run_id"] for run in runs()] == others and sorted(store.brain.rglob("*.*")) == earlier
    spanbench("analyze", "verify", earlier[0])
    assert "1 new" in spanbench("import", NAME).stdout


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(step):
    """No file is removed or renamed from the nth attempt on, so no cleaning up helps."""
    count = itertools.count()

    def guarded(real):
        def call(path, *more, **options):
            if "cache" not in Path(path).parts and os.path.lexists(path) and next(count) >= step:
                raise Killed
            return real(path, *more, **options)

        return call

    with mock.patch("os.unlink", guarded(os.unlink)), mock.patch("os.replace", guarded(os.replace)):
        yield


@pytest.mark.thorough
def test_forgetting_may_be_killed_at_any_step(store, tmp_path):
    run_id = imported_in_steps()
    spanbench("analyze", "summarize")
    shutil.copytree(store.root, tmp_path / "whole")
    for step in itertools.count():
        try:
            with killed_at(step):
                spanbench("analyze", "forget", run_id[:6], "--yes")
            break
        except Killed:
            assert [run["tool_calls"] for run in runs()] in ([9], [])
            spanbench("analyze", "forget", run_id[:6], "--yes")
        assert holders(store.root, NAME, run_id) == []
        shutil.rmtree(store.root)
        shutil.copytree(tmp_path / "whole", store.root)
    assert step > 8 and store.log_files() == []


def test_the_drafts_of_a_killed_compact_are_forgotten_too(log, store):
    gone, other = log.add_run(target=f"{NAME}.py"), log.add_run()
    with pytest.raises(Killed), killed_at(0):
        spanbench("analyze", "compact")
    assert len(holders(store.log, NAME)) == 2
    spanbench("analyze", "forget", gone, "--yes")
    assert holders(store.root, NAME) == [] and pick(only_run(), "run_id", "status") == (other, "ok")


def test_ctrl_c_in_compact_leaves_no_draft(log, store):
    log.add_run()
    with mock.patch("os.fsync", side_effect=KeyboardInterrupt):
        assert spanbench("analyze", "compact", code=None).returncode != 0
    assert list(store.log.rglob(".*")) == []


def test_a_killed_run_is_forgotten_by_name_at_once_with_what_its_process_left(store, tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    script = """import os, spanbench, spanbench_core.scratch as scratch
with spanbench.run("killed"):
    scratch.scratch_path().touch()
    os._exit(9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    time.sleep(1)  # A date has whole seconds.
    by_age = [
        "analyze",
        "forget",
        "--older-than",
        time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "--yes",
    ]
    assert "name it" in spanbench(*by_age, code=2).stderr
    spanbench("analyze", "forget", only_run()["run_id"], "--yes")
    assert store.log_files() == [] and list((tmp_path / "temp").iterdir()) == []


def test_a_shared_file_loses_damaged_lines_too_and_must_be_closed_first(log, store):
    gone, other = log.add_run(target=f"{NAME}.py"), log.add_run()
    paths = sorted(store.log.glob("*/*"))
    writer = LogWriter(store, "spans")
    writer.append(read_spans(paths))
    with writer.paths[0].open("ab") as file:
        file.write(next(store.log.glob(f"*/{gone}-*")).read_bytes().splitlines()[0][:-20])
    for path in paths:
        path.unlink()
    assert "is being written" in spanbench("analyze", "forget", gone, "--yes", code=2).stderr
    writer.close()
    assert "an earlier forget" in spanbench("analyze", "forget", "--yes").stdout
    assert holders(store.root, NAME, gone) == [] and pick(only_run(), "run_id", "status") == (other, "ok")


def test_a_trace_is_forgotten_where_it_was_logged_before_its_labels_came(store):
    sorter = RunSorter(store, ToolRules())
    sorter.add([tool(path=f"{NAME}.py")])
    sorter.add([root({v.SCENARIO_ID: "late"})])
    sorter.close()
    assert len(holders(store.log, NAME)) == 2
    spanbench("analyze", "forget", only_run()["run_id"], "--yes")
    assert holders(store.root, NAME) == []


def test_what_cannot_be_deleted_is_named_with_the_reason(log, store):
    log.add_run()
    spanbench("analyze", "summarize")
    (untold,) = store.brain.rglob("*.md")
    untold.with_suffix(".json").unlink()
    with api.run("committed") as run:
        pass
    spanbench("analyze", "summarize")
    (report,) = set(store.brain.rglob("*.md")) - {untold}
    for words in ("init -q", "add .", "-c user.name=a -c user.email=a@b.test commit -qm all"):
        subprocess.run(["git", *words.split()], cwd=store.root, check=True)
    (file,) = store.log.glob(f"*/{run.run_id}-*")
    said = spanbench("analyze", "forget", run.run_id, "--yes").stdout
    assert f"{report} stays in git" in said and f"{file} stays in git" in said and not report.exists()
    assert f"{untold} stays: without its JSON" in said and untold.exists()
