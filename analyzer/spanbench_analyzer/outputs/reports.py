"""Writes reports where people and programs look for them, and removes those of forgotten runs."""

import contextlib
import errno
import re
import sys
from pathlib import Path

import msgspec
from filelock import FileLock

from spanbench_analyzer.engine.evidence import Evidence
from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.findings.page import details_of
from spanbench_analyzer.findings.runs.timelines import courses_of
from spanbench_analyzer.findings.summary import Summary, selected_runs
from spanbench_analyzer.forge.brain import write_report
from spanbench_analyzer.render.formats.data import sealed_json
from spanbench_analyzer.render.summary import summary_markdown
from spanbench_core.errors import remark
from spanbench_core.scratch import DRAFTS, sweep
from spanbench_core.store import Store, replace_file
from .records import remove_record_files, sync_record_files

MAX_PAGE_BYTES = 4_000_000
MAX_RECORDS = 1000
_BOUNDS = re.compile(rb'\n *"(?:since|until|seal)": "[^"]*"')
_COMPARED = 20  # Several cron jobs may take turns.
_OF_RUNS = re.compile(rb"\A\{|^type: (?:summary|compare)$", re.M)


class _Sealed(msgspec.Struct):
    evidence: Evidence


def summary_page(replay: Replay, summary: Summary) -> str:
    """The same log and options give the same text. Every limit is halved until the page fits."""
    from spanbench_analyzer.render.html.page import to_html

    details = details_of(replay, summary)
    for share in (0.5**halvings for halvings in range(11)):
        page = to_html(summary, details, courses_of(replay, details.scenarios, share), share)
        if len(page.encode()) <= MAX_PAGE_BYTES:
            break
    return page


def publish(
    replay: Replay, summary: Summary, out: Path | None, task: Path, html: bool, all_records: bool
) -> list[Path]:
    """Write a summary's files, and name the main ones. A read-only store costs only its default files."""
    folder, markdown, written = out or replay.store.reports, summary_markdown(summary), []
    newest_first = "SELECT run_id FROM runs ORDER BY started_at DESC NULLS LAST, run_id"
    run_ids = selected_runs(replay, summary.options).values(newest_first)
    digests = {run_id: summary.evidence.spans[run_id] for run_id in run_ids}
    files = {"summary.json": sealed_json(summary), "summary.md": markdown.encode()}
    files |= {"summary.html": summary_page(replay, summary).encode()} if html else {}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):  # Two at once take turns, so the files agree.
            for own in (folder, folder / "runs"):
                sweep(own)
            most = None if out or all_records else MAX_RECORDS
            unwritten = sync_record_files(replay, folder / "runs", digests, most)
            for name, content in files.items():
                replace_file(folder / name, content)
        if unwritten and sys.stderr.isatty():  # Cron mails whatever a job says.
            remark(f"{folder / 'runs'} has no file for the {unwritten:,} oldest runs. --records writes them.")
        written += [folder / name for name in files if name != "summary.md"]
        written.append(file_in_brain(task, "summary", markdown, files["summary.json"]))
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS) or (not written and (out or html)):
            raise
        remark(f"{error.filename}: {error.strerror}, so it was not written. --out DIR writes elsewhere.")
    return written


def file_in_brain(task: Path, kind: str, markdown: str, data: bytes) -> Path:
    """Keep a report, with its JSON beside it for `analyze verify`. No kept file is ever written again."""
    sweep(task / "benchmarks")
    for earlier in sorted((task / "benchmarks").glob(f"*-{kind}.md"), reverse=True)[:_COMPARED]:
        if not (beside := earlier.with_suffix(".json")).exists():
            if earlier.read_bytes() == markdown.encode():  # Its writer was killed between the two.
                replace_file(beside, data)
                return earlier
        elif abs(beside.stat().st_size - len(data)) < 100 and _are_alike(beside.read_bytes(), data):
            return earlier
    path = write_report(task, kind, markdown)
    replace_file(path.with_suffix(".json"), data)
    return path


def _are_alike(one: bytes, other: bytes) -> bool:
    """Apart from their periods' bounds, which move with the clock when they are given as an age."""
    return _BOUNDS.sub(b"", one) == _BOUNDS.sub(b"", other)


def reports_on(store: Store, run_ids: set[str]) -> tuple[list[Path], list[Path]]:
    """The reports in the brain that rest on any of these runs, and those that do not say what they rest on.

    A report's markdown comes before its JSON, without which it could not be told.
    """
    theirs, untold = [], []
    short_ids = {run_id[:8].encode() for run_id in run_ids}
    for folder in brain_folders(store):
        named = (path for kind in ("summary", "compare") for path in folder.glob(f"*-{kind}.*"))
        for data in sorted({path.with_suffix(".json") for path in named}):
            files = [path for path in (data.with_suffix(".md"), data) if path.is_file()]
            try:
                rests_on = msgspec.json.decode(data.read_bytes(), type=_Sealed).evidence.spans
                theirs += [] if run_ids.isdisjoint(rests_on) else files
            except (FileNotFoundError, ValueError, msgspec.DecodeError):
                text = b"\n".join(path.read_bytes() for path in files)
                if not short_ids.isdisjoint(re.findall(rb"\b\w{8}", text)):
                    theirs += files
                elif _OF_RUNS.search(text):
                    untold += files[:1]
    return theirs, untold


def summary_files(store: Store) -> list[Path]:
    return [store.reports / f"summary.{ending}" for ending in ("html", "md", "json")]


def remove_reports(store: Store, run_ids: set[str]) -> None:
    """The latest summary goes whatever it rests on, as its page may be older than its JSON."""
    if store.reports.is_dir():
        with FileLock(store.reports / ".lock"):
            for path in summary_files(store):
                path.unlink(missing_ok=True)
            sweep(store.reports, age_s=0)
            remove_record_files(store.reports / "runs", run_ids)
    for path in reports_on(store, run_ids)[0]:
        path.unlink(missing_ok=True)
    for draft in (path for folder in brain_folders(store) for path in folder.glob(DRAFTS)):
        with contextlib.suppress(FileNotFoundError):
            if _OF_RUNS.search(draft.read_bytes()):  # The gate may be writing one of its own.
                draft.unlink()


def brain_folders(store: Store) -> list[Path]:
    """Also in the store's own brain, from before Forge had one."""
    brains = store.brain, store.root / "brain"
    return sorted({path for brain in brains for path in brain.glob("prds/*/benchmarks")})
