"""Three ways to look up five functions, ranked by all that a model would be sent."""

from pathlib import Path
from typing import Any

import httpx

from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.engine.selection import Selection
from spanbench_analyzer.findings.summary import SummaryOptions, build_summary
from spanbench_analyzer.render.answer import answer_text
from spanbench_analyzer.render.formats.document import Block, Heading, Paragraph
from spanbench_analyzer.render.ranking import ranking_table
from spanbench_core.store import Store
from spanbench_scenarios.reference.index import build
from .stage import REFERENCE, run_scenarios

_FUNCTIONS = ("_redirect_method", "_redirect_url", "raise_for_status", "encode_request", "normalize_port")
_PAGE_LINES = 200
_IDLE_TOOLS = 30


def rank_tools(store: Store, repeat: int) -> list[Block]:
    index = build(Path(httpx.__path__[0]))
    places = {
        name.rpartition(".")[2]: (file, line)
        for file, entry in index.items()
        for name, line, _ in entry["symbols"]
    }
    scenarios = [_scenario(name, *places[name]) for name in _FUNCTIONS if name in places]
    run_scenarios(store, scenarios, repeat)
    summary = build_summary(
        replay(store), SummaryOptions(Selection(scenarios=[own["scenario_id"] for own in scenarios]))
    )
    assert summary.ranking
    large = next(entry for entry in summary.ranking.modes if entry.mode == "big_index_warm")
    return [
        Heading("2. Which tool really saves context?  (spanbench run scenarios/; analyze summarize)", 3),
        Paragraph(answer_text(summary)),
        ranking_table(summary.ranking, [], in_full=False),
        Paragraph(
            f"{large.mode} gives the same results, but lists {_IDLE_TOOLS} more tools: "
            f"{large.schema_pct:.0f}% of its cost is schemas."
        ),
    ]


def _scenario(name: str, file: str, line: int) -> dict[str, Any]:
    expect, program = [f"def {name}("], ["{python}", str(REFERENCE / "index.py")]
    page = {"path": file, "start": line, "lines": _PAGE_LINES}
    by_hand = [
        {"tool": "grep", "arguments": {"pattern": name}, "expect": [file]},
        {"tool": "read_file", "arguments": page, "expect": expect},
    ]
    indexed = {
        "setup": [*program, "build", "{repo}", "{scratch}/index.json"],
        "reuse": True,
        "calls": [
            {"tool": "seek", "arguments": {"query": name}, "expect": [file]},
            {"tool": "view", "arguments": {"file_path": file, "line": line}, "expect": expect},
        ],
    }
    server = [*program, "serve", "{scratch}/index.json"]
    modes = {
        "manual": {"calls": by_hand},
        "index_warm": {**indexed, "server": server},
        "big_index_warm": {**indexed, "server": [*server, str(_IDLE_TOOLS)]},
    }
    return {"scenario_id": name.strip("_"), "question": f"What does {name} do?", "modes": modes}
