"""Living beside the curl script's files, conductor.log and a brain under git."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.forge.conductor import require_passed_eval
from spanbench_analyzer.forge.files import BaselineFields, read_file
from spanbench_core.errors import InputError
from support.gate import Page, gate, redirect, script_baseline, site, task
from support.product import log_text, spanbench

__all__ = ["site", "task"]
PASSED = "2026-01-31T09:00:00Z [P4.4-EVAL-PASS] task_id=t1\n"
FAILED = "2026-01-31T09:00:00Z [P4.4-EVAL-FAIL] task_id=t1\n"
OURS = "2026-01-31T09:01:00Z [BENCHMARK-REGRESSION] task_id=t1 metric=ttfb delta=83.2%\n"


@pytest.mark.thorough
def test_the_scripts_baseline_works_and_enters_the_log_once(site, store, task):
    url = site.url + "?token=hunter2"
    script_baseline(task / "benchmarks", url, "20260130-090000", size=10)
    path = script_baseline(task / "benchmarks", url)
    script_baseline(task / "benchmarks", site.url + "other", "20260201-090000", size=-1)
    gate("check", url)
    gate("check", url)
    path.unlink()
    check = gate("check", url)
    assert (check["verdict"], check["baseline_file"]) == ("PASS", path.name)
    assert replay(store).sql(
        "SELECT ttfb_ms, total_ms, size_bytes FROM measurements WHERE purpose = 'baseline'"
    ) == [{"ttfb_ms": 20, "total_ms": 30, "size_bytes": 1000}]
    assert "hunter2" not in log_text(store)


def test_the_scripts_blind_spots_are_errors(site, task):
    script_baseline(task / "benchmarks", site.url, ttfb="0.000000", total="0.000112", size=0)
    assert "nothing answered" in gate("check", site.url, code=2)["problem"]
    script_baseline(task / "benchmarks", site.url, "20260201-090000")
    site.pages["/"] = redirect("/login")
    assert "status 302" in gate("check", site.url, code=2)["problem"]


def test_our_baseline_file_works_without_its_log(site, store):
    url = site.url + "?code=DE"
    baseline = gate("baseline", url)
    shutil.rmtree(store.log)
    again = gate("check", url)["baseline"]
    assert all(again[key] == baseline[key] for key in ("ttfb_ms", "total_ms", "size_bytes", "status"))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
        lambda text: text.replace("ttfb_s: 0.020000", 'TTFB_S: "0.02"  # fast').encode(),
        lambda text: text.replace("0.0", "0,0").encode(),
        lambda text: text.replace("2026-01-31T09:00:00Z", "31 Jan 2026 10:00 +0100").encode(),
    ],
)
def test_a_baseline_as_people_save_it(project, save):
    path = script_baseline(project, "http://site/")
    clean = read_file(path)
    path.write_bytes(save(path.read_text()))
    saved = read_file(path)
    assert saved.read(BaselineFields).attributes() == clean.read(BaselineFields).attributes()
    assert saved.time_ns == clean.time_ns


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: text.index("1000\n") + 2],
        lambda text: text[:25],
        lambda text: "",
        lambda text: text.replace("size_bytes: 1000", "size_bytes: -5"),
        lambda text: text.replace("0.020000", "nan"),
        lambda text: text.replace("0.020000", ""),
        lambda text: text.replace("total_s", "ttfb_s"),
    ],
)
def test_a_damaged_newest_baseline_is_named_and_no_older_one_used(site, store, task, damage):
    script_baseline(task / "benchmarks", site.url, "20260130-090000")
    path = script_baseline(task / "benchmarks", site.url)
    path.write_text(damage(path.read_text()))
    assert path.name in spanbench("check", site.url, code=2).stderr
    assert not store.log_files() and not list(task.rglob("*-check.md"))


def test_history_lists_the_newest_ten_of_the_scripts_checks(task):
    assert "No benchmark history. Run `spanbench baseline" in spanbench("history").stdout
    assert json.loads(spanbench("history", "--json").stdout) == []
    (task / "benchmarks").mkdir(parents=True)
    for day in range(10, 22):
        text = f"---\ntype: check\nurl: http://site/{day % 2}?token=hunter2\nverdict: PASS\n---\n"
        (task / "benchmarks" / f"202601{day}-090000-check.md").write_text(text)
    assert spanbench("history").stdout.splitlines() == [
        f"202601{day}-090000-check.md — PASS  http://site/{day % 2}?token=REDACTED"
        for day in range(21, 11, -1)
    ]
    listed = json.loads(spanbench("history", "site/1?token=new", "--json").stdout)
    assert [entry["url"] for entry in listed] == ["http://site/1?token=REDACTED"] * 6
    (task / "benchmarks" / "20260122-090000-check.md").write_text("---\nverdict: PA")
    assert "20260122-090000-check.md: the front matter is cut short" in spanbench("history", code=2).stderr


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        (FAILED + PASSED + OURS + "2026-01-31T09:02:00Z [P5-START]\n", None),
        (PASSED.lower().replace("\n", "\r\n\r\n"), None),
        (OURS, None),
        (PASSED + FAILED + OURS, ":2: the last eval marker is .P4.4-EVAL-FAIL"),
        (PASSED + FAILED[:30], ":2: the last eval marker"),
        (FAILED + "2026-01-31T09:02:00Z [NOTE] wants=[P4.4-EVAL-PASS]\n", ":1: the last eval marker"),
        ("2026-01-31T09:00:00Z [P4.1-BUILD] task_id=t1\n", "has no"),
        ("", "has no"),
    ],
)
def test_the_last_eval_marker_decides(project, text, refusal):
    (path := project / "conductor.log").write_text(text, newline="")
    if refusal is None:
        assert require_passed_eval(path) is None
    else:
        with pytest.raises(InputError, match=refusal):
            require_passed_eval(path)


def test_the_eval_gate_can_be_overridden_and_lines_join_the_log_in_its_encoding(site, store):
    folder = store.brain / "prds" / "my task"
    script_baseline(folder / "benchmarks", site.url, size=500)
    (folder / "conductor.log").write_text(FAILED.strip(), encoding="utf-16")
    assert "--no-eval-gate" in spanbench("check", site.url, code=2).stderr
    assert not site.seen
    gate("check", site.url, "--no-eval-gate", code=1)
    first, second = (folder / "conductor.log").read_text(encoding="utf-16").splitlines()
    assert first == FAILED.strip()
    assert second.split()[1:] == [
        "[BENCHMARK-REGRESSION]",
        "task_id=my%20task",
        "metric=size",
        "delta=100.0%",
    ]


@pytest.mark.thorough
def test_a_forge_brain_under_git_gets_just_the_files_written(site, tmp_path, monkeypatch):
    def git(*arguments):
        return subprocess.run(
            ["git", *arguments], cwd=brain, capture_output=True, text=True, check=True
        ).stdout

    (brain := tmp_path / "my brain").mkdir()
    monkeypatch.setenv("FORGE_BRAIN", str(brain))
    monkeypatch.delenv("SPANBENCH_STORE")
    git("init")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.invalid")
    (brain / "notes.md").write_text("staged, and not ours")
    git("add", "notes.md")
    gate("baseline", site.url)
    site.pages["/"] = Page(b"x" * 2000)
    check = gate("check", site.url, code=1)
    names = [Path(name).name for name in git("show", "--name-only", "--format=").splitlines()]
    assert names[:2] == [Path(check["file"]).name, "conductor.log"] and len(names) == 3
    assert git("status", "--porcelain") == "A  notes.md\n"
    gate("check", site.url, "--no-commit", code=1)
    (brain / ".git" / "index.lock").touch()
    assert "not committed" in spanbench("check", site.url, "--samples", 1, code=1).stderr
    assert git("rev-list", "--count", "HEAD") == "2\n"
