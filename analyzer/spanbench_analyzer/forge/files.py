"""Reads baseline and check files, the curl script's as well as ours.

Like the programs that share them, it reads `key: value` lines: the script quotes nothing, so its
front matter is not always YAML.
"""

import contextlib
import json
import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated, TypeVar

from msgspec import Meta, Struct

from spanbench_core.errors import InputError
from spanbench_core.fields import Amount, Count, Name, convert, fold, parse_time
from spanbench_core.judge import Verdict
from spanbench_core.reading import read_text
from spanbench_core.vocabulary import http as h

T = TypeVar("T")
_Seconds = Annotated[float, Meta(ge=0, le=10**6)]
_STAMP = re.compile(r"(\d{8})-(\d{6})-")
_STATED = (
    "slowest_ms content_type content_encoding final_path total_p95_ms throughput_rps reply_count error_count "
    "db_queries outgoing_calls assets_bytes"
)


class Subject(Struct, kw_only=True):
    """Which page a file is about. The URL may hold credentials."""

    url: Name
    name: str | None = None
    method: Name = "GET"
    url_key: str | None = None
    report_id: str | None = None
    service: str | None = None


class BaselineFields(Subject, kw_only=True):
    timestamp: Name
    ttfb_s: _Seconds | None = None  # Only a service's assets lack these three.
    total_s: _Seconds | None = None
    size_bytes: Count | None = None
    bundle_bytes: Count | None = None
    status: Count | None = None
    sample_count: Count = 1
    compressed: bool = False
    revision: str | None = None
    url_fingerprint: str | None = None
    machine: str | None = None
    machine_speed: Count | None = None
    concurrency: Count | None = None
    acceptances: str | None = None  # As JSON, like the next.
    slowest_ms: str | None = None
    content_type: str | None = None
    content_encoding: str | None = None
    final_path: str | None = None
    total_p95_ms: Amount | None = None
    throughput_rps: Amount | None = None
    reply_count: Count | None = None
    error_count: Count | None = None
    db_queries: Count | None = None
    outgoing_calls: Count | None = None
    assets_bytes: Count | None = None

    def __post_init__(self) -> None:
        for name in ("ttfb_s", "total_s", "size_bytes") if self.assets_bytes is None else ():
            if getattr(self, name) is None:
                raise ValueError(f"object missing required field `{name}`")

    def attributes(self) -> dict[str, object]:
        stated = {
            h.STATED_TTFB_MS: self.ttfb_s and float(Decimal(str(self.ttfb_s)) * 1000),
            h.STATED_TOTAL_MS: self.total_s and float(Decimal(str(self.total_s)) * 1000),
            h.STATED_SIZE_BYTES: self.size_bytes,
            h.STATED_BUNDLE_BYTES: self.bundle_bytes,
            h.STATED_STATUS: self.status,
            h.STATED_SAMPLES: self.sample_count,
            h.METHOD: self.method,
            h.COMPRESSED: self.compressed,
            h.REVISION: self.revision,
            h.URL_KEY: self.url_key,
            h.URL_FINGERPRINT: self.url_fingerprint,
            h.SERVICE: self.service,
            h.MACHINE: self.machine,
            h.MACHINE_SPEED: self.machine_speed,
            h.CONCURRENCY: self.concurrency,
            h.ACCEPTED: self.acceptances,
            **{h.STATED + name: getattr(self, name) for name in _STATED.split()},
        }
        return {name: value for name, value in stated.items() if value is not None}


class CheckFields(Subject, kw_only=True):
    verdict: Verdict
    timestamp: str | None = None
    revision: str | None = None


class BrainFile(Struct, frozen=True):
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
    def parts(self) -> list["BrainFile"]:
        """A service's baseline has a line for each route, which is like a page's whole file."""
        if not self.fields.get("service"):
            return [self]
        shared = {key: self.fields.get(key) for key in ("service", "timestamp", "revision")}
        parts = [BrainFile(self.path, {}, self.fault)] if self.fault else []
        for key, text in self.fields.items():
            if re.fullmatch(r"route\d+", key):
                try:
                    own = {fold(name): value for name, value in json.loads(text or "").items()}
                    parts.append(BrainFile(self.path, shared | own, self.fault))
                except (ValueError, AttributeError, RecursionError):
                    fault = f'{self.path}: "{key}" is damaged. Remove the file.'
                    parts.append(BrainFile(self.path, {}, fault))
        return parts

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
        return BrainFile(path, {}, f"{path}: does not start with front matter. Mend the file or remove it.")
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
