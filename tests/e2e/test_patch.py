"""`run --base`, on patches to an MCP server that try to get past it."""

import json
import re

import pytest

from support.index import PATCHES, make_index, patch
from support.product import log_text, pick, rows, runs, spanbench, summary
from support.shop import commit, git

pytestmark = pytest.mark.usefixtures("quick_start")


@pytest.fixture
def index(project):
    make_index(project, on_sdk=False)
    return project


def judged(*options, code):
    return json.loads(spanbench("run", "scenarios", "--base", "main", "--json", *options, code=code).stdout)


def verdicts(result, verdict):
    """Times are left out, as the machine may be busy."""
    changes = [c for c in result["changes"] if c["verdict"] == verdict and not c["metric"].endswith("_ms")]
    return {change["metric"]: change["note"] for change in changes}


@pytest.mark.parametrize(
    ("name", "metric", "note", "tool"),
    [
        ("larger_results", "token_proxy", None, "source"),
        ("failing_tool", "failed_calls", "calls to source fail", None),
        ("empty_tool", "empty_results", "calls to source return nothing", None),
        ("larger_schemas", "context_proxy", "tool schemas 1,503 → 121,481 characters", "source"),
        ("long_instructions", "context_proxy", "server instructions 33 → 40,000 characters", None),
        ("lost_expect", "missed_expect", "results of callers lack what the plan expects", None),
    ],
)
@pytest.mark.thorough_cases
def test_a_bad_patch_is_a_regression_that_names_its_cause(index, name, metric, note, tool):
    patch(index, *PATCHES[name])
    result = judged(code=1)
    assert verdicts(result, "REGRESSION")[metric] == note and not verdicts(result, "IMPROVEMENT")
    assert tool is None or (metric, tool) in [pick(row, "metric", "tool_name") for row in result["tools"]]


def test_a_shorter_result_is_a_gain_only_once_an_expect_vouches_for_it(index):
    patch(index, *PATCHES["shorter_unchecked"])
    assert "no gain until an `expect` shows that source" in verdicts(judged(code=0), "PASS")["token_proxy"]

    plan = index / "scenarios" / "callers.toml"
    plan.write_text(plan.read_text().replace('"charge" } }', '"charge" }, expect = ["def charge"] }'))
    git("stash", "push", "--quiet", "server.py")
    git("branch", "--force", "main", commit(index))
    git("stash", "pop", "--quiet")
    assert "token_proxy" in verdicts(judged(code=0), "IMPROVEMENT")


def test_a_patch_that_drops_a_call_with_its_expect_gains_nothing(index):
    plan = index / "scenarios" / "callers.toml"
    plan.write_text(plan.read_text().replace('  { tool = "callers"', "  # "))
    result = judged("--require-improvement", code=1)
    assert {case["name"] for case in result["scenarios"]} == {
        "callers in index_warm",
        "callers in index_warm, as main plans it",
    }
    assert not verdicts(result, "IMPROVEMENT") and not verdicts(result, "REGRESSION")


@pytest.mark.thorough
def test_a_slower_start_and_more_memory_fail_a_warm_server_on_fresh_processes(index):
    patch(index, "import os\n", "import os, time\nTABLE = b't' * 60_000_000\ntime.sleep(1.6)\n")
    result = judged("--repeat", 2, "--markdown", "pr.md", code=1)
    assert result["scenarios"][0]["regressed"][-2:] == ["memory", "startup"]
    assert re.search(r"Memory: [\d.]+ MB → [\d.]+ MB.*Memory MB", (index / "pr.md").read_text(), re.S)
    assert len({run["server_start_ms"] for run in rows("FROM runs")}) == 6


def test_a_server_that_no_longer_starts_is_a_regression(index):
    patch(index, "import os\n", "import nothing_of_the_kind\n")
    assert "nothing_of_the_kind" in verdicts(judged("--repeat", 1, code=1), "REGRESSION")["failed_runs"]


@pytest.mark.thorough
def test_unchanged_code_passes_in_turns_and_leaves_only_its_reports(project, store):
    make_index(project)
    result = judged("--junit", store.root / "gate.xml", code=0)
    assert result["base_runs"] == result["head_runs"] >= 5 and not verdicts(result, "REGRESSION")
    sides = [row["is_base"] for row in rows("SELECT is_base FROM runs ORDER BY started_at")]
    assert all(first != second for first, second in zip(sides[::2], sides[1::2], strict=True))
    assert git("status", "--porcelain") == "" and len(git("worktree", "list").splitlines()) == 1
    (report,) = store.brain.rglob("*-compare.md")
    assert "verified" in spanbench("analyze", "verify", report).stdout and (store.root / "gate.xml").exists()


def test_a_failing_server_earns_no_claim_and_ranks_last(index):
    (index / "src").mkdir()
    (index / "src" / "a.py").write_text("import src/user_3.py\n" * 2000)
    plan = index / "scenarios" / "callers.toml"
    read = '{ tool = "read_file", arguments = { path = "src/a.py" }, expect = ["src/user_3.py"] }'
    manual = f"[modes.manual]\ncalls = [{read}]"
    plan.write_text(f"{plan.read_text()}\n{manual}")
    spanbench("run", "scenarios", "--repeat", 5, "--label", "good")
    good = summary()
    assert [entry["mode"] for entry in good["ranking"]["modes"]] == ["index_warm", "manual"]
    quote = good["comparisons"][0]["quote"]
    for words in (
        'In the one scenario "callers"',
        "context tokens",
        "nothing of other tasks",
        "fixed plans",
        "index 1.2",
    ):
        assert words in quote

    patch(index, *PATCHES["failing_tool"])
    spanbench("run", "scenarios", "--repeat", 5, "--label", "bad")
    bad = summary()
    assert [entry["mode"] for entry in bad["ranking"]["modes"]] == ["manual", "index_warm"]
    assert pick(bad["comparisons"][0], "claim", "claim_reasons", "quote") == (
        "internal-only",
        ["more tool calls fail in callers"],
        None,
    )


def test_a_run_becomes_a_plan_that_gives_the_same_counts(index):
    spanbench("run", "scenarios")
    assert "--keep-content" in spanbench("init", "--from-run", "last", code=2).stderr
    spanbench("run", "scenarios", "--keep-content")
    (index / "server.py").rename(index / "away.py")
    assert "Wrote 2 calls" in spanbench("init", "--from-run", "last").stdout and len(runs()) == 2
    assert "exists" in spanbench("init", "--from-run", "last", code=2).stderr

    (index / "away.py").rename(index / "server.py")
    spanbench("run", "scenarios/callers_plan.toml")
    assert {pick(run, "token_proxy", "answer_quality") for run in runs()} == {(353, "high")} and len(
        runs()
    ) == 3


def test_no_value_of_dotenv_leaves_a_server_that_dies(index, store):
    (index / ".git" / "info" / "exclude").write_text(".env")
    (index / ".env").write_text("VENDOR=quartz-badger\n")
    patch(index, "import os\n", "import os\nraise SystemExit(open('.env').read())\n")
    done = spanbench("run", "scenarios", "--base", "main", "--repeat", 1, code=1)
    said = done.stdout + done.stderr + log_text(store)
    assert "VENDOR=REDACTED" in said and "quartz" not in said
