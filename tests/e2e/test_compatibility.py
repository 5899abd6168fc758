"""What a release has promised: its public names, and that its stores keep opening."""

import json
import subprocess
import sys

import reference_pages
from support.product import rows, spanbench, summary


def test_every_promised_name_is_still_there_and_every_new_one_is_listed():
    promised, present = set(reference_pages.SURFACE.read_text().splitlines()), reference_pages.public_names()
    assert promised - present == set(), "a public name was removed"
    assert present - promised == set(), "run: python tests/reference_pages.py"


def holds(new, old):
    """A later release may add fields, and must keep the old ones."""
    if isinstance(old, dict):
        return {key: holds(new.get(key), value) for key, value in old.items()}
    if isinstance(old, list) and len(old) == len(new):
        return list(map(holds, new, old))
    return new


def test_a_store_of_version_1_gives_the_summary_that_it_gave_then(old_store):
    (kept,) = old_store.brain.rglob("*-summary.json")
    expected = json.loads(kept.read_text())
    assert (expected["run_count"], expected["skipped_lines"]) == (13, 0)
    assert holds(summary(), expected) == expected
    spanbench("analyze", "verify", kept)
    assert rows("SELECT verdict, regressed FROM verdicts") == [
        {"verdict": "REGRESSION", "regressed": ["size"]}
    ]
    assert spanbench("history").stdout.endswith("-check.md — REGRESSION\n")


def test_the_short_commands_and_the_api_load_no_query_engine(log):
    run_id = log.add_run()
    commands = [["mark", "full-proof", "--run", run_id], ["hook"], ["proxy", "--", "true"], ["--help"]]
    for words in [
        *(["-m", "spanbench", *words] for words in commands),
        ["-c", "import spanbench; spanbench.run"],
    ]:
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *words],
            input="{}",
            text=True,
            capture_output=True,
            check=True,
        )
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "spanbench" in loaded and not loaded & {"duckdb", "polars", "pydantic"}, words


def test_nothing_posix_only_is_needed_to_import_any_module():
    script = """
import importlib, os, pkgutil, signal, sys
import duckdb, filelock, httpx, polars, psutil, typer
for name in ("fcntl", "termios", "pwd", "grp", "resource", "pty", "tty"):
    sys.modules[name] = None
for name in ("killpg", "tcgetpgrp", "geteuid", "fork"):
    delattr(os, name)
for name in ("SIGHUP", "SIGKILL", "SIGUSR1"):
    delattr(signal, name)
count = 0
for package in ("spanbench", "spanbench_analyzer", "spanbench_collector", "spanbench_scenarios"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        if not module.name.endswith(("__main__", "sitecustomize")):
            count += bool(importlib.import_module(module.name))
print(count)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) > 150
