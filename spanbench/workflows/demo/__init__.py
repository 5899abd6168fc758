"""The demo: each of the three jobs, done for real on scripted subjects."""

import contextlib
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.findings.summary import SummaryOptions, build_summary
from spanbench_analyzer.forge.brain import task_folder
from spanbench_analyzer.outputs.reports import publish
from spanbench_analyzer.render.formats.document import Block, Paragraph
from spanbench_core.store import Store, check_writable, find_store
from .bill import trace_a_bill
from .pull_request import catch_a_pull_request
from .stage import TASK
from .tools import rank_tools


def run_demo(folder: Path, repeat: int) -> Iterator[list[Block]]:
    """Each part's report, as soon as it has run."""
    store = find_store(folder)
    check_writable(store.log / ".probe")
    with ProcessPoolExecutor(1) as aside:  # The check mostly waits, or uses one core.
        later = aside.submit(_tools_and_bill, store, repeat)
        with _empty_folder():
            yield catch_a_pull_request(store)
        yield from later.result()
    history = replay(store)
    summary = build_summary(history, SummaryOptions())
    publish(history, summary, None, task_folder(store.root / "brain", TASK), html=True, all_records=False)
    yield [Paragraph(f"The whole report: {folder / 'reports' / 'summary.html'}")]


def _tools_and_bill(store: Store, repeat: int) -> list[list[Block]]:
    with _empty_folder():
        return [rank_tools(store, repeat), trace_a_bill(store)]


@contextlib.contextmanager
def _empty_folder() -> Iterator[None]:
    """So that no settings of the user's apply."""
    with tempfile.TemporaryDirectory(prefix="spanbench-") as scratch, contextlib.chdir(scratch):
        yield
