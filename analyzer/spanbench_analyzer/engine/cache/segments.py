"""Parses byte ranges of the log into Parquet, and locates the lines that cannot be read."""

import codecs
import contextlib
import gzip
import itertools
import os
import threading
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path

import duckdb

from spanbench_analyzer.engine.database import PARQUET, exact_path, literal, parquet, task_database
from spanbench_analyzer.engine.prices import ModelUse
from spanbench_core.vocabulary import FORMAT, MAX_LINE_BYTES
from spanbench_sql import script
from .manifest import CacheFile, Piece, Segment, SkippedLine, checksum

HTTP_MARKER = b"spanbench.http."
SEGMENT_BYTES = 32 * 2**20
MAX_LOCATED = 20

_BLOCK_BYTES = 2**16
_thread = threading.local()
_FORMAT_PATTERN = rf'"{FORMAT}","value":\{{"\w+":"?(\d+)'
# What stands in for a line that DuckDB must not see. Neither is JSON, so each is counted in its place.
_STAND_INS = {
    b"!long\n": f"is over the limit of {MAX_LINE_BYTES // 2**20} MB",
    b"!gzip\n": "is where the gzip data is cut short or damaged",
}


def plan_segments(log: Path, unread: list[Piece]) -> list[list[Piece]]:
    """Pack small ranges together and cut large ones between lines."""
    planned: list[list[Piece]] = []
    # Two cores then finish together, unless the work is slight.
    room, most = (
        0,
        min(SEGMENT_BYTES, max(SEGMENT_BYTES // 4, sum(piece.size for piece in unread) * 51 // 100)),
    )
    for piece in itertools.chain.from_iterable(_cut(log, whole) for whole in unread):
        if piece.size > room or not planned:
            planned.append([])
            room = most
        planned[-1].append(piece)
        room -= piece.size
    return planned


def _cut(log: Path, whole: Piece) -> Iterator[Piece]:
    start = whole.start
    while whole.end - start > SEGMENT_BYTES and not whole.file.endswith(".gz"):
        with open(log / whole.file, "rb") as file:
            end = min(whole.end, file.seek(start + SEGMENT_BYTES) + _skip_line(file, whole.end - file.tell()))
        yield Piece(whole.file, start, end)
        start = end
    if start < whole.end:
        yield Piece(whole.file, start, whole.end)


def _skip_line(file: BufferedIOBase, limit: int) -> int:
    skipped = 0
    while skipped < limit and (rest := file.readline(min(limit - skipped, _BLOCK_BYTES))):
        skipped += len(rest)
        if rest.endswith(b"\n"):
            break
    return skipped


def parse_segment(pieces: list[Piece], log: Path, folder: Path, only_http: bool) -> Segment:
    """Runs on a thread, or on a worker of a cluster."""
    segment = Segment([Piece(piece.file, piece.start, piece.end) for piece in pieces])
    # One copy of just these bytes: the files may grow meanwhile, and DuckDB is slow on many small ones.
    # A thread writes over its last copy, which is twice as quick as making one. The update removes it at its end.
    staged = folder / f".{vars(_thread).setdefault('name', os.urandom(6).hex())}.tmp"
    with open(os.open(staged, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)), "wb") as copy:
        blocks = (block for piece in segment.pieces for block in _blocks(log, piece))
        longest = max(map(copy.write, map(_http_lines, blocks) if only_http else blocks), default=0)
        copy.truncate()
    if longest == 0:
        return segment
    target = folder / f"{os.urandom(8).hex()}.parquet"
    with task_database(is_light=staged.stat().st_size < 2**20) as database:
        _parse(database, staged, longest, target)
        counts = database.execute(f"""
            SELECT if(problem IS NULL, run_id, NULL), count(*), count(problem),
                bool_or(run_id IS NULL AND kind IS NOT NULL), count(call_key)
            FROM {parquet([target])} GROUP BY 1 ORDER BY 1
        """).fetchall()
        segment.run_spans = {row[0]: row[1] for row in counts if row[0] is not None}
        (segment.format_version,) = database.execute(f"""
            SELECT coalesce(max(try_cast(regexp_extract(resource, '{_FORMAT_PATTERN}', 1) AS INTEGER)), 0)
            FROM (SELECT DISTINCT resource FROM {parquet([target])})
        """).fetchall()[0]
        segment.skipped_count = sum(row[2] for row in counts)
        segment.has_http = any(row[3] for row in counts)
        segment.has_sessions = any(row[4] for row in counts)
        uses = database.execute(f"""
            SELECT DISTINCT
                model_name, coalesce(model_tier, ''), coalesce(model_provider, ''), coalesce(model_region, '')
            FROM {parquet([target])} WHERE model_name IS NOT NULL ORDER BY ALL
        """).fetchall()
        segment.uses = [ModelUse(*row) for row in uses]
        if segment.skipped_count:
            database.execute(f"""
                CREATE TEMP TABLE problems AS
                SELECT line_index, problem FROM {parquet([target])} WHERE problem IS NOT NULL
            """)
            segment.skipped = list(_locate(log, pieces, database, only_http))
    segment.parquet = CacheFile.of(target)
    return segment


def _parse(database: duckdb.DuckDBPyConnection, staged: Path, longest: int, target: Path) -> None:
    def read_with(reader: str) -> None:
        # DuckDB reads as much at once as the longest line allows, and a little stays in the CPU's cache.
        lines = reader.replace("$longest", str(longest + 2**17)).replace("$path", literal(exact_path(staged)))
        rows = script("parse_lines").replace("($lines", f"({lines}")
        database.execute(f"COPY ({rows}) TO {literal(target)} ({PARQUET}, ROW_GROUP_SIZE 16384)")

    with contextlib.suppress(duckdb.Error):  # Whatever is not about the lines, the other reader meets too.
        read_with(script("read_whole_lines"))
        if not database.execute(f"FROM {parquet([target])} WHERE problem IS NOT NULL LIMIT 1").fetchall():
            return
    read_with(script("read_any_lines"))


def _http_lines(block: bytes) -> bytes:
    if HTTP_MARKER not in block:
        return b""
    return b"".join(line + b"\n" for line in block.split(b"\n") if HTTP_MARKER in line)


def _blocks(log: Path, piece: Piece) -> Iterator[bytes]:
    """The piece's lines in blocks that end with a newline. Notes its checksum on the way."""
    path = log / piece.file
    if not piece.file.endswith(".gz"):
        with open(path, "rb") as file:
            file.seek(piece.start)
            yield from _whole_lines(file, piece, piece.end - piece.start)
        return
    before = checksum(path, 0, piece.end)
    try:
        with gzip.open(path, "rb") as unzipped:
            yield from _whole_lines(unzipped, piece, 2**62)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        yield b"!gzip\n"
    piece.checksum, piece.is_open = before, True


def _whole_lines(file: BufferedIOBase, piece: Piece, left: int) -> Iterator[bytes]:
    # read1 hands over what is there before damaged gzip data, which read would throw away.
    unfinished, is_first, piece.checksum = bytearray(), piece.start == 0, 0
    try:
        while left > 0 and (block := file.read1(min(left, _BLOCK_BYTES))):
            left -= len(block)
            piece.checksum = zlib.crc32(block, piece.checksum)
            if is_first:
                block, is_first = block.removeprefix(codecs.BOM_UTF8), False
            first_end, last_end = block.find(b"\n") + 1, block.rfind(b"\n") + 1
            if first_end:
                too_long = len(unfinished) + first_end > MAX_LINE_BYTES
                begun, start = (b"!long\n", first_end) if too_long else (unfinished, 0)
                yield b"".join((begun, block[start:last_end]))
                unfinished.clear()
            if len(unfinished) <= MAX_LINE_BYTES:
                unfinished += block[last_end:]
    finally:
        piece.is_open = bool(unfinished)
    if unfinished:
        yield b"!long\n" if len(unfinished) >= MAX_LINE_BYTES else bytes(unfinished) + b"\n"


def _locate(
    log: Path, pieces: list[Piece], database: duckdb.DuckDBPyConnection, only_http: bool
) -> Iterator[SkippedLine]:
    """Turn DuckDB's row numbers, which pass over blank lines, into files and line numbers."""

    def problems_after(row: int, limit: int) -> dict[int, str]:
        query = f"FROM problems WHERE line_index > {row} ORDER BY line_index LIMIT {limit}"
        return dict(database.execute(query).fetchall())

    wanted, row = problems_after(0, MAX_LOCATED), 0
    for piece in pieces:
        # Past the first few, each piece's first is enough to show which runs lost a line.
        if not (wanted := wanted or problems_after(row, 1)):
            return
        before = Piece(piece.file, 0, piece.start)
        number = sum(block.count(b"\n") for block in _blocks(log, before)) if piece.start else 0
        for block in _blocks(log, Piece(piece.file, piece.start, piece.end)):
            for line in block[:-1].split(b"\n"):
                number += 1
                if line.strip() and (HTTP_MARKER in line or not only_http):
                    row += 1
                    if problem := wanted.pop(row, None):
                        yield SkippedLine(piece.file, number, _STAND_INS.get(line + b"\n", problem))
