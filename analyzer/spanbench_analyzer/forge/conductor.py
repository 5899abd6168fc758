"""The task's conductor.log: reads whether the eval passed, and appends what a check found."""

import codecs
import re
from pathlib import Path
from urllib.parse import quote

from spanbench_analyzer.findings.http.checks import Check
from spanbench_core.errors import InputError
from spanbench_core.reading import encoding_of, open_text

FILE_NAME = "conductor.log"
_PASSED = "P4.4-EVAL-PASS"
# Only a line's first brackets are its marker; later ones are part of a value.
_MARKER = re.compile(r"[^\[=]*\[([^\]]*)(\]?)")


def require_passed_eval(path: Path) -> None:
    """Refuse unless the last P4.4 marker is a pass. A log that holds only our own lines is no conductor's."""
    if not path.exists():
        return
    last, authors = None, set()
    with open_text(path, errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            match = _MARKER.match(line)
            marker = match[1].strip().upper() if match else ""
            if match and (marker.startswith("P4.4-") or (not match[2] and "P4.4-".startswith(marker))):
                last = (number, marker if match[2] else f"{marker}...")
            if line.strip():
                authors.add("us" if marker.startswith("BENCHMARK-") else "conductor")
    remedy = "Run the eval first, or pass --no-eval-gate."
    if last is None and authors != {"us"}:
        raise InputError(f"{path}: has no [{_PASSED}] line. {remedy}")
    if last is not None and last[1] != _PASSED:
        raise InputError(f"{path}:{last[0]}: the last eval marker is [{last[1]}], not [{_PASSED}]. {remedy}")


def append_findings(path: Path, check: Check) -> bool:
    """Add a line for each metric that regressed or improved. Says whether there was any."""
    task = re.sub(r"[\s%]", lambda match: quote(match[0]), check.current.task)
    deltas = {change.metric: change.delta_pct for change in check.metrics}
    text = "".join(
        f"{check.timestamp} [BENCHMARK-{check.verdict}] task_id={task} metric={metric} "
        f"delta={'n/a' if deltas[metric] is None else f'{deltas[metric]:.1f}%'}\n"
        for metric in check.regressed or check.improved
    )
    if not text:
        return False
    with open(path, "a+b") as file:
        size = file.tell()
        file.seek(0)
        encoding = _without_mark(file.read(4))
        newline = "\n".encode(encoding)
        file.seek(max(0, size - len(newline)))
        cut = size > 0 and file.read() != newline
        file.write((newline if cut else b"") + text.encode(encoding, errors="replace"))
    return True


def _without_mark(head: bytes) -> str:
    """The file's own encoding, in the form that adds no second byte-order mark."""
    encoding = encoding_of(head).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return encoding + ("-le" if head.startswith(codecs.BOM_UTF16_LE) else "-be")
    return encoding
