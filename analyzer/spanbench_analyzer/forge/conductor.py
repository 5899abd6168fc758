"""The task's conductor.log: reads whether the eval passed, and appends what a check found."""

import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

from spanbench_core.errors import InputError
from spanbench_core.reading import append_lines, decode, open_text
from spanbench_core.store import replace_file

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


def append_findings(
    path: Path, timestamp: str, verdict: str, deltas: dict[str, float | None], route: str | None = None
) -> None:
    """Add a line for each metric that regressed or improved, with its change in percent."""
    task, place = _word(path.parent.name), "" if route is None else f" route={_word(route)}"
    start = f"{timestamp} [BENCHMARK-{verdict}] task_id={task}"
    shown = {metric: "n/a" if delta is None else f"{delta:.1f}%" for metric, delta in deltas.items()}
    append_lines(path, (f"{start} metric={metric} delta={delta}{place}" for metric, delta in shown.items()))


def findings_of(path: Path, timestamp: str, routes: Iterable[str]) -> list[str]:
    """The lines that `append_findings` added for one check."""
    lines = decode(path.read_bytes()).splitlines(keepends=True) if path.is_file() else []
    start, ends = f"{timestamp} [BENCHMARK-", tuple(f" route={_word(route)}" for route in routes)
    return [line for line in lines if line.startswith(start) and line.rstrip().endswith(ends)]


def remove_lines(path: Path, lines: list[str]) -> None:
    """Every other byte stays. A log that held nothing else goes, since an empty one is a conductor's."""
    data = path.read_bytes()
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        for line in lines:
            data = data.replace(line.encode(encoding), b"")
    if data:
        replace_file(path, data)
    else:
        path.unlink()


def _word(text: str) -> str:
    return re.sub(r"[\s%\x00-\x1f\x7f-\x9f]", lambda match: quote(match[0]), text)
