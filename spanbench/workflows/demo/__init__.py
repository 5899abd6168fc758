"""The demo: each of the three jobs, done for real on scripted subjects."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.findings.summary import SummaryOptions, build_summary
from spanbench_analyzer.forge.brain import task_folder
from spanbench_analyzer.outputs.reports import publish
from spanbench_analyzer.render.formats.document import Block, Paragraph
from spanbench_core.store import check_writable, find_store
from .bill import trace_a_bill
from .pull_request import catch_a_pull_request
from .stage import TASK
from .tools import rank_tools


def run_demo(folder: Path, repeat: int) -> Iterator[list[Block]]:
    """Each part's report, as soon as it has run."""
    store = find_store(folder)
    check_writable(store.log / ".probe")
    # In an empty folder, so that no settings of the user's apply.
    with tempfile.TemporaryDirectory(prefix="spanbench-") as scratch, contextlib.chdir(scratch):
        yield catch_a_pull_request(store)
        yield rank_tools(store, repeat)
        yield trace_a_bill(store)
    history = replay(store)
    summary = build_summary(history, SummaryOptions())
    publish(history, summary, None, task_folder(store.root / "brain", TASK), html=True, all_records=False)
    yield [Paragraph(f"The whole report: {folder / 'reports' / 'summary.html'}")]
