"""Writes reports where people and programs look for them."""

from pathlib import Path

from filelock import FileLock

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.findings.summary import Summary, selected_runs
from spanbench_analyzer.forge.brain import write_report
from spanbench_analyzer.outputs.records import sync_record_files
from spanbench_analyzer.render.formats.data import to_json
from spanbench_core.store import replace_file


def write_summary(
    replay: Replay, summary: Summary, markdown: str, folder: Path, page: str | None = None
) -> None:
    """summary.json, summary.md and a JSON per run. Two at once take turns, so the files agree."""
    folder.mkdir(parents=True, exist_ok=True)
    run_ids = [row["run_id"] for row in selected_runs(replay, summary.options).sql("SELECT run_id FROM runs")]
    with FileLock(folder / ".lock"):
        sync_record_files(replay, folder / "runs", {run: summary.evidence.spans[run] for run in run_ids})
        replace_file(folder / "summary.json", to_json(summary))
        replace_file(folder / "summary.md", markdown.encode())
        if page is not None:
            replace_file(folder / "summary.html", page.encode())


def file_in_brain(task: Path, kind: str, markdown: str, data: object) -> Path:
    """Keep a report, with its JSON beside it for `analyze verify`. The same report is kept once."""
    newest = max((task / "benchmarks").glob(f"*-{kind}.md"), default=None)
    is_kept = newest is not None and newest.read_bytes() == markdown.encode()
    path = newest if newest and is_kept else write_report(task, kind, markdown)
    replace_file(path.with_suffix(".json"), to_json(data))
    return path
