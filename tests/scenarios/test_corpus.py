import ast
import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import httpx
import pytest

import spanbench_scenarios
from spanbench_scenarios.scenario import find_scenarios
from support.product import ROOT, pick, runs, spanbench, spanbench_process

pytestmark = pytest.mark.usefixtures("quick_start")

PACKAGE = Path(spanbench_scenarios.__file__).parent


@pytest.mark.long
def test_the_demo_shows_the_three_jobs_on_one_screen_in_a_store_of_its_own(project, store, monkeypatch):
    monkeypatch.setenv("FORGE_BRAIN", str(project / "brain"))
    (project / "spanbench.toml").write_text("not_a_key = 1")
    shown = spanbench_process("demo", "--repeat", 1).stdout
    assert not store.root.exists() and not (project / "brain").exists()
    assert sum(len(line) // 110 + 1 for line in shown.splitlines()) < 40 and "are scripted" in shown
    assert "GET /orders: 1 → 26 queries a request: 25 × SELECT name FROM customers" in shown
    assert (
        "more CPU time" in shown
        and "audit (shop.py:38) is new" in shown
        and "the cache is never read" in shown
    )
    assert (
        "Cap tool results at 2,500 tokens: saves $" in shown
        and (project / shown.split()[-1]).stat().st_size > 0
    )

    report = json.loads((project / "spanbench-demo/reports/summary.json").read_text())
    assert [entry["mode"] for entry in report["ranking"]["modes"]] == [
        "index_warm",
        "manual",
        "big_index_warm",
    ]
    assert all(f"{entry['value']:,}" in shown for entry in report["ranking"]["modes"])
    assert f"cost ${report['spending']['total']['cost_usd']:.2f}" in shown
    assert {comparison["claim"] for comparison in report["comparisons"]} == {"internal-only"}


def test_the_corpus_agent_answers_in_every_mode():
    spanbench("run", PACKAGE / "corpus" / "edit_prep.toml")
    assert [pick(run, "status", "answer_quality", "claim") for run in runs()] == [
        ("ok", "high", "internal-only")
    ] * 3


@pytest.mark.thorough
def test_no_key_of_the_corpus_rests_on_an_echo():
    """In these, the agent searches for the very words of the claim that it is to check."""
    names = ("httpcore_boundary", "idna_boundary", "redirect_steps")
    spanbench(
        "run",
        *(PACKAGE / "corpus" / f"{name}.toml" for name in names),
        "--mode",
        "manual",
        "--mode",
        "index_warm",
    )
    assert [run["evidence_pct"] for run in runs()] == [100] * 6


def test_an_index_that_returns_40_percent_more_is_a_regression_that_names_the_tool(project):
    for name in ("corpus", "reference"):
        shutil.copytree(PACKAGE / name, project / name)
    experiment = ("run", "corpus/resume_trace.toml", "--mode", "index_warm")
    spanbench(*experiment, "--label", "base")
    index = project / "reference" / "index.py"
    index.write_text(index.read_text().replace('"text": text}', '"text": text + " " * (len(text) * 2 // 5)}'))
    spanbench(*experiment, "--label", "head")

    result = json.loads(spanbench("analyze", "compare", "base", "head", "--json", code=1).stdout)
    (tokens,) = [change for change in result["changes"] if change["metric"] == "token_proxy"]
    assert (tokens["verdict"], round(tokens["delta_pct"])) == ("REGRESSION", 40)
    assert pick(result["tools"][0], "metric", "tool_name") == ("token_proxy", "view")


def test_the_answer_keys_are_true_of_the_source_and_unknown_to_the_agent():
    agent = "".join(path.read_text() for path in (PACKAGE / "reference").glob("*.py"))
    for scenario, _ in find_scenarios([str(PACKAGE / "corpus")]):
        source = "".join((scenario.repo() / file).read_text() for file in scenario.expect.files)
        assert all(fact in source and fact not in agent for fact in scenario.expect.facts)
        assert not any(file in agent for file in scenario.expect.files)
    imports = [node for node in ast.walk(ast.parse(agent)) if isinstance(node, ast.Import | ast.ImportFrom)]
    names = {(getattr(node, "module", None) or node.names[0].name).partition(".")[0] for node in imports}
    assert names - sys.stdlib_module_names == {"opentelemetry"}


def test_the_corpus_has_three_scenarios_of_each_kind_of_work():
    kinds = Counter(scenario.tags[0] for scenario, _ in find_scenarios([str(PACKAGE / "corpus")]))
    assert list(kinds.values()) == [3] * 5


def test_the_studys_baseline_finds_each_answer_key_in_the_source(project):
    shutil.copytree(httpx.__path__[0], project / "repo" / "httpx")
    spanbench("run", ROOT / "scenarios/studies/mcp_servers/httpx", "--mode", "manual")
    assert [pick(run, "status", "evidence_pct", "tool_errors") for run in runs()] == [("ok", 100, 0)] * 15
