"""What a release has promised: its public names, and that its stores keep opening."""

import shutil
import subprocess
import sys

import pytest

import reference_pages
from support.product import ROOT, pick, rows, spanbench, summary

DATA = ROOT / "tests" / "data"


def test_every_promised_name_is_still_there_and_every_new_one_is_listed():
    promised, present = set(reference_pages.SURFACE.read_text().splitlines()), reference_pages.public_names()
    assert promised - present == set(), "a public name was removed"
    assert present - promised == set(), "run: python tests/reference_pages.py"


def reports_of(store):
    return sorted(path for path in store.rglob("benchmarks/*") if path.suffix in (".md", ".json"))


@pytest.mark.parametrize(
    "name", ["store-v1", "store-v1-compare", "store-service", "store-plans", "store-bill"]
)
def test_every_report_of_version_1_verifies_untouched(store, name):
    shutil.copytree(DATA / name, store.root)
    spanbench("analyze", "summarize")
    assert len(reports_of(DATA / name)) == 4
    for path in reports_of(DATA / name):
        assert (store.root / path.relative_to(DATA / name)).read_bytes() == path.read_bytes()
        assert "verified" in spanbench("analyze", "verify", path).stdout


def test_a_store_of_version_1_opens_whole(old_store):
    assert pick(summary(), "run_count", "skipped_lines") == (13, 0)
    assert rows("SELECT verdict, regressed FROM verdicts") == [
        {"verdict": "REGRESSION", "regressed": ["size"]}
    ]
    assert "-check.md — REGRESSION" in spanbench("history").stdout


def test_a_compacted_store_of_imports_gateway_runs_and_a_loss_opens_whole(store):
    shutil.copytree(DATA / "store-bill", store.root)
    found = rows("SELECT status, lost_records, known_input_tokens FROM runs ORDER BY known_input_tokens")
    assert [tuple(row.values()) for row in found] == [
        ("incomplete", 1, 100),
        ("ok", 0, 200),
        ("ok", 0, 124_000),
    ]
    assert rows("SELECT sum(carried_tokens)::INT AS n FROM context_items") == [{"n": 124_300}]
    assert rows("SELECT verdict FROM verdicts") == [{"verdict": "PASS"}]


def loaded_by(*words):
    command = [sys.executable, "-X", "importtime", *words]
    done = subprocess.run(command, input="{}", text=True, capture_output=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_polars_is_loaded_only_to_compare(log):
    log.add_run()
    assert "polars" not in loaded_by("-m", "spanbench", "analyze", "show", "last")
    assert "polars" in loaded_by("-m", "spanbench", "analyze", "trends")


def test_the_short_commands_and_the_api_load_no_query_engine(log):
    run_id = log.add_run()
    commands = [["mark", "full-proof", "--run", run_id], ["hook"], ["proxy", "--", "true"], ["--help"]]
    for words in [
        *(["-m", "spanbench", *words] for words in commands),
        ["-c", "import spanbench; spanbench.run"],
    ]:
        loaded = loaded_by(*words)
        assert "spanbench" in loaded and not loaded & {"duckdb", "polars", "pydantic"}, words


def test_nothing_posix_only_is_needed_to_import_any_module():
    script = """
import importlib, os, pkgutil, signal, sys
import duckdb, filelock, httpx, mcp, polars, psutil, typer
for name in ("fcntl", "termios", "pwd", "grp", "resource", "pty", "tty"):
    sys.modules[name] = None
for name in ("killpg", "tcgetpgrp", "geteuid", "fork"):
    delattr(os, name)
for name in ("SIGHUP", "SIGKILL", "SIGUSR1"):
    delattr(signal, name)
for name in sys.argv[1:]:
    importlib.import_module(name)
"""
    packages = [ROOT / "spanbench", *ROOT.glob("*/spanbench_*")]
    names = [
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        for package in packages
        for path in package.rglob("*.py")
        if path.stem not in ("__main__", "sitecustomize")
        and path.parent.name != "python"  # It runs in a service.
    ]
    assert {"spanbench.cli", "spanbench_collector.children.processes"} <= set(names)
    subprocess.run([sys.executable, "-c", script, *names], check=True)
