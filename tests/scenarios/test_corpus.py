import ast
import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import httpx

import spanbench_scenarios
from spanbench_scenarios.scenario import find_scenarios
from support.product import ROOT, pick, runs, spanbench, spanbench_process

PACKAGE = Path(spanbench_scenarios.__file__).parent


def test_the_demo_runs_the_corpus_and_the_gate_in_a_store_of_its_own(project, store, monkeypatch):
    monkeypatch.setenv("FORGE_BRAIN", str(project / "brain"))
    done = spanbench_process("demo", "--repeat", 1)
    assert not store.root.exists() and not (project / "brain").exists()
    assert done.stderr.splitlines()[-1].endswith("REGRESSION")
    for line in done.stdout.partition("Reports:\n")[2].splitlines()[:3]:
        assert (project / line.strip()).stat().st_size > 0

    made = runs("--store", "spanbench-demo")
    assert len(made) == 15 and {pick(run, "status", "answer_quality", "claim") for run in made} == {
        ("ok", "high", "internal-only")
    }
    assert all(run["time_to_full_proof_ms"] for run in made)
    report = json.loads((project / "spanbench-demo/reports/summary.json").read_text())
    assert [comparison["mode"] for comparison in report["comparisons"]] == ["index_cold", "index_warm"]
    warm = report["comparisons"][1]
    assert warm["worst"][0]["savings_pct"] < 0 < warm["best"][0]["savings_pct"]
    assert len(report["http"]) == 1
    assert warm["caveats"] == [
        "in runs of index_warm, the times include starting the MCP server and its proxy"
    ]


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
    spanbench("run", ROOT / "scenarios/studies/mcp_servers/scenarios", "--mode", "manual")
    assert [pick(run, "status", "evidence_pct", "tool_errors") for run in runs()] == [("ok", 100, 0)] * 15
