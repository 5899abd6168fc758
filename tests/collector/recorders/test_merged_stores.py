"""Stores that imported parts of the same sessions, merged by copying; and stores that an earlier release filled."""

import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanbench_analyzer.engine.replay import replay
from spanbench_collector.formats.transcripts.contract import ImportOptions
from spanbench_collector.recorders.importing.batch import import_paths
from spanbench_core.store import Store
from support.product import ROOT, only_run, pick, runs, spanbench
from support.transcripts import Claude, Codex, copilot, save

TOTALS = """
    SELECT sum(tool_calls), sum(llm_calls), sum(known_input_tokens), sum(known_output_tokens), sum(known_chars_surfaced)
    FROM runs
"""


def sessions():
    """Each file's name and lines, whole."""
    claude = Claude().prompt().call("a", fresh=1000).result("a").reply("b", fresh=1)
    forks = {
        style: claude.fork(f"s{style}", style).prompt().call("c", fresh=50).result("c")
        for style in ("rewritten", "noted")
    }
    codex = Codex().prompt().shell("a").tokens(7000)
    fork = Codex("c2", 60, forked_from_id="c1").replay(codex).prompt().shell("f").tokens(30)
    child = Codex("c3", 2, parent_thread_id="c1").prompt().shell("s").tokens(400)
    claude.prompt().call("d", fresh=3).result("d", "x" * 900)
    built = {"claude": claude, **forks, "codex": codex, "fork": fork, "child": child}
    return {name: own.lines for name, own in built.items()} | {"copilot": copilot(100, 300)}


SESSIONS = sessions()


def imported(store, *paths):
    assert not import_paths(paths, store, ImportOptions()).errors
    return store


def merged(target, *stores):
    for store in stores:
        if store.log.exists():
            shutil.copytree(store.log, target.log, dirs_exist_ok=True)
    return target


@settings(max_examples=12)
@given(st.data())
@pytest.mark.thorough
def test_any_split_over_two_stores_gives_the_totals_of_one_import(data):
    folder = Path(tempfile.mkdtemp(dir="."))
    one, both, *two = (Store((folder / name).absolute()) for name in "1mab")
    names = data.draw(st.lists(st.sampled_from(list(SESSIONS)), min_size=2, unique=True))
    whole = [save(folder / "whole" / f"{name}.jsonl", SESSIONS[name]) for name in names]
    # Each is imported whole somewhere, and perhaps again, as it was at some earlier time.
    cuts = data.draw(st.lists(st.tuples(st.sampled_from(names), st.integers(2, 9)), max_size=4))
    earlier = [save(folder / f"{n}.jsonl", SESSIONS[name][:end]) for n, (name, end) in enumerate(cuts)]
    for path in data.draw(st.permutations(whole + earlier)):
        imported(data.draw(st.sampled_from(two)), path)
    expected = replay(imported(one, folder / "whole")).sql(TOTALS)
    assert replay(merged(both, *two)).sql(TOTALS) == expected
    assert replay(imported(both, folder / "whole")).sql(TOTALS) == expected


@pytest.mark.thorough
def test_a_fork_from_another_store_gives_its_copies_to_the_parent_and_its_report_verifies(store, project):
    parent = Claude().prompt().reply("a", fresh=1000)
    fork = parent.fork("s2").prompt().reply("b", fresh=50)
    spanbench("import", save("fork.jsonl", fork.lines), "--scenario", "fork")
    spanbench("analyze", "summarize", "--out", "before")
    merged(store, imported(Store(project / "other"), save("parent.jsonl", parent.lines)))
    assert {run["scenario_id"] == "fork": run["input_tokens"] for run in runs()} == {True: 50, False: 1000}
    spanbench("analyze", "summarize", "--scenario", "fork", "--out", "after")
    for name in ("before", "after"):
        spanbench("analyze", "verify", f"{name}/summary.json")


def test_a_stale_import_loses_however_often_it_was_corrected(store, project):
    lines = Claude().prompt().call("a").result("a").reply("b").lines
    for label in "abc":
        spanbench("import", save("s.jsonl", lines[:2]), "--label", label)
    merged(store, imported(Store(project / "other"), save("s.jsonl", lines)))
    assert pick(only_run(), "chars_surfaced", "wall_ms", "caveats") == (40, 3000, [])


def test_one_more_import_corrects_a_store_of_version_1(store):
    old = ROOT / "tests/data/store-v1-imports"
    shutil.copytree(old / "log", store.log)

    def figures():
        return sorted(pick(run, "mode", "tool_calls", "input_tokens") for run in runs())

    before = {run["run_id"] for run in runs()}
    gone = ("swe-agent", 1, 700)
    assert figures() == [
        ("claude-code", 0, 300),
        ("codex", 0, 400),
        ("codex", 1, 300),
        ("gemini-cli", 0, None),
        gone,
        ("terminus", 1, 9),
    ]
    assert "0 new" in spanbench("import", old / "transcripts").stdout
    assert figures() == [
        ("claude-code", 0, 400),
        ("codex", 2, 700),
        ("gemini-cli", 0, 100),
        gone,
        ("terminus", 1, 9),
    ]
    assert {run["run_id"] for run in runs()} < before
    assert "0 new, 0 updated" in spanbench("import", old / "transcripts").stdout
