"""Reads baseline and check files, the curl script's as well as ours.

Like the programs that share them, it reads `key: value` lines: the script quotes nothing, so its
front matter is not always YAML.
"""

import contextlib
import json
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from spanbench_analyzer.stats.judge import Verdict
from spanbench_core.errors import InputError
from spanbench_core.fields import Count, Name, convert, fold, parse_time
from spanbench_core.reading import read_text
from spanbench_core.vocabulary import http as h

T = TypeVar("T")
_Seconds = Annotated[float, Meta(ge=0, le=10**6)]
_STAMP = re.compile(r"(\d{8})-(\d{6})-")


class Subject(Struct, kw_only=True):
    """Which page a file is about. The URL may hold credentials."""

    url: Name
    name: str | None = None
    method: Name = "GET"
    url_key: str | None = None
    report_id: str | None = None


class BaselineFields(Subject, kw_only=True):
    timestamp: Name
    ttfb_s: _Seconds
    total_s: _Seconds
    size_bytes: Count
    bundle_bytes: Count | None = None
    status: Count | None = None
    sample_count: Count = 1
    compressed: bool = False
    revision: str | None = None
    url_fingerprint: str | None = None

    def attributes(self) -> dict[str, object]:
        stated = {
            h.STATED_TTFB_MS: float(Decimal(str(self.ttfb_s)) * 1000),
            h.STATED_TOTAL_MS: float(Decimal(str(self.total_s)) * 1000),
            h.STATED_SIZE_BYTES: self.size_bytes,
            h.STATED_BUNDLE_BYTES: self.bundle_bytes,
            h.STATED_STATUS: self.status,
            h.STATED_SAMPLES: self.sample_count,
            h.METHOD: self.method,
            h.COMPRESSED: self.compressed,
            h.REVISION: self.revision,
            h.URL_KEY: self.url_key,
            h.URL_FINGERPRINT: self.url_fingerprint,
        }
        return {name: value for name, value in stated.items() if value is not None}


class CheckFields(Subject, kw_only=True):
    verdict: Verdict
    timestamp: str | None = None


@dataclass(frozen=True)
class BrainFile:
    path: Path
    fields: dict[str, str | None]
    fault: str | None  # Why only some fields, or none, could be read.

    def read(self, kind: type[T]) -> T:
        if self.fault:
            raise InputError(self.fault)
        return convert(self.fields, kind, str(self.path))

    @property
    def subject(self) -> Subject | None:
        """Known even of a damaged file, so that it stands in the way of its own page alone."""
        try:
            return convert(self.fields, Subject, str(self.path))
        except InputError:
            return None

    @property
    def time_ns(self) -> int:
        """By its timestamp, else by its name, else 0."""
        stamp = _STAMP.match(self.path.name)
        for text in (self.fields.get("timestamp"), stamp and "T".join(stamp.groups())):
            with contextlib.suppress(InputError):
                return parse_time(text, str(self.path))
        return 0


def file_paths(task: Path, kind: str) -> list[Path]:
    """Newest first, by name."""
    return sorted((task / "benchmarks").glob(f"[!.]*-{kind}.md"), reverse=True)


def read_file(path: Path) -> BrainFile:
    try:
        text = read_text(path)
    except InputError as error:
        return BrainFile(path, {}, str(error))
    fields: dict[str, str | None] = {}
    first, *lines = text.lstrip().split("\n")
    if not first:
        return BrainFile(path, fields, f"{path}: the file is empty. Remove it.")
    if first.strip() != "---":
        return BrainFile(
            path, fields, f"{path}: does not start with front matter. Mend the file or remove it."
        )
    for number, line in enumerate(lines, 1):
        if line.strip() in ("---", "..."):
            return BrainFile(path, fields, None)
        key, colon, rest = line.partition(":")
        if colon and number < len(lines):  # The last line has no end, so its value may be cut.
            key, value = fold(key), _value(key, rest.strip())
            if fields.setdefault(key, value) != value:
                return BrainFile(path, fields, f'{path}: "{key}" is given twice. Keep one.')
    return BrainFile(path, fields, f"{path}: the front matter is cut short. Mend the file or remove it.")


def _value(key: str, text: str) -> str | None:
    if quoted := re.fullmatch(r"""("(?:[^"\\]|\\.)*"|'(?:[^']|'')*')(?:\s+#.*)?""", text):
        with contextlib.suppress(ValueError):
            return str(json.loads(quoted[1]))
        return quoted[1][1:-1].replace("''", "'")
    text = re.split(r"\s#", text, maxsplit=1)[0].rstrip()
    if key.strip().lower().endswith("_s") and re.fullmatch(r"\d+,\d+", text):
        return text.replace(",", ".")  # Older versions of curl print seconds in the user's locale.
    return None if text in ("", "null", "~") else text
