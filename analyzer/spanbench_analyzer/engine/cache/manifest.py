"""What the cache holds, and how to tell whether that is still true."""

import contextlib
import functools
import os
import zlib
from importlib.metadata import version
from pathlib import Path

import duckdb
import msgspec
from msgspec import Struct

import spanbench_sql
from spanbench_analyzer.engine.prices import ModelUse, Rate
from spanbench_core.settings import Prices, ToolKinds
from spanbench_core.store import replace_file
from .copies import Copy

Stamp = tuple[int, int, int]  # Size, and the times of the last write and the last change of any kind.

_FILE_NAME = "manifest"
_BLOCK_BYTES = 2**22
_GZIP_RATIO = 20
_SQL = Path(spanbench_sql.__file__).parent


def stamp_of(path: str | Path) -> Stamp:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def checksum(path: Path, start: int = 0, end: int | None = None) -> int:
    value = 0
    with open(path, "rb") as file:
        left = (os.fstat(file.fileno()).st_size if end is None else end) - file.seek(start)
        while left > 0 and (block := file.read(min(left, _BLOCK_BYTES))):
            value, left = zlib.crc32(block, value), left - len(block)
    return value


class CacheFile(Struct, array_like=True):
    name: str
    stamp: Stamp
    checksum: int

    @classmethod
    def of(cls, path: Path) -> "CacheFile":
        return cls(path.name, stamp_of(path), checksum(path))


class Piece(Struct, array_like=True):
    """Whole lines of a log file, or all of a gzipped one."""

    file: str
    start: int
    end: int
    checksum: int = 0
    is_open: bool = False  # More bytes would change how it reads: it is gzipped, or ends mid-line.

    @property
    def size(self) -> int:
        """About as many bytes as its lines have."""
        return (self.end - self.start) * (_GZIP_RATIO if self.file.endswith(".gz") else 1)


class SkippedLine(Struct, order=True):
    file: str
    line: int
    problem: str


class Segment(Struct):
    pieces: list[Piece]
    parquet: CacheFile | None = None  # None when no line of the pieces was wanted.
    run_spans: dict[str, int] = {}  # How many spans of each run.
    has_http: bool = False
    has_sessions: bool = False  # Calls from transcripts.
    uses: list[ModelUse] = []
    format_version: int = 0  # The newest that it holds.
    skipped_count: int = 0
    skipped: list[SkippedLine] = []  # The first few, and the first of every piece.

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


class CachePart(Struct):
    name: str
    run_ids: list[str]
    span_count: int
    tables: dict[str, CacheFile] = {}  # Each is derived when it is first needed.
    left: list[str] = []  # Runs that have changed since. Their rows here no longer count.


class Manifest(Struct):
    version: str
    files: dict[str, Stamp] = {}
    segments: list[Segment] = []
    parts: list[CachePart] = []
    tool_kinds: ToolKinds = []  # The rules that the parts were derived by.
    copies: list[Copy] = []
    prices: Prices = {}
    rates: list[Rate] = []
    derived_by: str = ""  # The code that made the parts, copies and rates. `version` is that of the segments.

    @property
    def uses(self) -> set[ModelUse]:
        return {use for segment in self.segments for use in segment.uses}

    def cache_files(self) -> list[CacheFile]:
        parsed = [segment.parquet for segment in self.segments if segment.parquet]
        return parsed + [file for part in self.parts for file in part.tables.values()]

    def follow(self, log: Path, compressed: dict[str, os.stat_result]) -> None:
        """These files, each as it then was, now lie gzipped. What was read from them still holds."""
        whole = {}
        for name, was in compressed.items():
            if (
                self.files.get(name, ())[:2] == (was.st_size, was.st_mtime_ns)
                and f"{name}.gz" not in self.files
            ):
                del self.files[name]
                self.files[f"{name}.gz"] = stamp = stamp_of(path := log / f"{name}.gz")
                whole[name] = Piece(f"{name}.gz", 0, stamp[0], checksum(path), is_open=True)
        for segment in self.segments:
            segment.pieces = [whole.get(piece.file, piece) for piece in segment.pieces]

    @staticmethod
    def load(folder: Path) -> "Manifest":
        """An empty one if it is missing, damaged or another version's."""
        with contextlib.suppress(OSError, ValueError, msgspec.DecodeError):
            check, _, body = (folder / _FILE_NAME).read_bytes().partition(b"\n")
            manifest = msgspec.json.decode(body, type=Manifest)
            if int(check) == zlib.crc32(body) and manifest.version == parser_version():
                return manifest
        return Manifest(parser_version())

    def save(self, folder: Path) -> None:
        body = msgspec.json.encode(self)
        replace_file(folder / _FILE_NAME, b"%d\n%s" % (zlib.crc32(body), body))


@functools.cache
def parser_version() -> str:
    """Changes with the code that decides what a segment holds."""
    sources = [
        *_SQL.glob("parse_*.sql"),
        *_SQL.glob("read_*.sql"),
        Path(__file__),
        Path(__file__).with_name("segments.py"),
    ]
    return f"{duckdb.__version__} {_checksum_of(sources)}"


@functools.cache
def code_version() -> str:
    """Changes with any code that decides what the cache holds."""
    sources = [*_SQL.glob("*.sql"), *_SQL.glob("views/*/*.sql"), *Path(__file__).parents[1].rglob("*.py")]
    return f"{duckdb.__version__} {version('genai-prices')} {_checksum_of(sources)}"


def _checksum_of(sources: list[Path]) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(sources)))
