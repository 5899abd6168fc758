"""Puts a summary's files in place, for `analyze summarize` and the demo."""

import errno
from pathlib import Path

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.findings.summary import Summary
from spanbench_analyzer.forge.brain import task_folder
from spanbench_analyzer.outputs.reports import file_in_brain, write_summary
from spanbench_analyzer.render.summary import summary_markdown
from spanbench_core.errors import remark


def publish(
    replay: Replay, summary: Summary, out: Path | None, brain: Path, task: str | None, html: bool
) -> list[Path]:
    """The files written. A read-only store costs only its default files, with a remark."""
    folder, place = out or replay.store.reports, task_folder(brain, task)
    markdown, page = summary_markdown(summary), None
    if html:
        from spanbench_analyzer.render.html import summary_page

        page = summary_page(replay, summary)
    written = []
    try:
        write_summary(replay, summary, markdown, folder, page)
        written += [folder / "summary.json", *([folder / "summary.html"] if html else [])]
        written.append(file_in_brain(place, "summary", markdown, summary))
    except OSError as error:
        if not _is_read_only(error) or (not written and (out or html)):
            raise
        remark(
            f"{error.filename}: {error.strerror}, so that report was not written. --out DIR writes elsewhere."
        )
    return written


def _is_read_only(error: OSError) -> bool:
    return isinstance(error, PermissionError) or error.errno == errno.EROFS
