"""Which run holds which call and session, and which files are imported already.

It lives in the cache and is rebuilt from the log. Its open transaction also lets one import write at a time.
"""

import json
import sqlite3
from pathlib import Path

import msgspec

from spanbench_collector.formats.transcripts.heads import Remembered
from spanbench_core.errors import InputError
from spanbench_core.store import Store

_MAX_OWNED_IN_MEMORY = 200_000
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS logs (name TEXT PRIMARY KEY, size INTEGER) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS calls (id TEXT PRIMARY KEY, run TEXT) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY, run TEXT, time_ns INTEGER) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS sources (path TEXT PRIMARY KEY, signature TEXT, runs TEXT) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS starts (reader INTEGER, remembered BLOB)",
)


class ImportIndex:
    def __init__(self, store: Store, patience_s: float) -> None:
        self._owned: dict[str, str] = {}  # Not yet in the table, which takes them far quicker in order.
        path = store.make_cache() / "imports-1.sqlite"
        try:
            self._db = _connect(path, patience_s)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(f"{store.root}: another import is running. Try again after it.") from None
            try:
                path.unlink(missing_ok=True)
                self._db = _connect(path, patience_s)
            except (OSError, sqlite3.DatabaseError):
                self._db = _connect(":memory:", patience_s)

    def close(self, keep: bool) -> None:
        try:
            if keep:
                self._flush()
                self._db.commit()
        except sqlite3.DatabaseError:
            pass  # The next import finds the log files that this one could not note.
        finally:
            self._db.close()

    def clear(self) -> None:
        for table in ("logs", "calls", "sessions", "sources"):
            self._db.execute(f"DELETE FROM {table}")

    def logs(self) -> dict[str, int | None]:
        """The log files that were looked at. Only those that an import or the hook wrote have a size."""
        return dict(self._db.execute("SELECT name, size FROM logs"))

    def note_log(self, name: str, size: int | None) -> None:
        self._db.execute("REPLACE INTO logs VALUES (?, ?)", (name, size))

    def other_owners(self, calls: list[str], run_id: str) -> dict[str, str]:
        query = "SELECT calls.id, run FROM json_each(?) AS asked JOIN calls ON calls.id = value"
        owners = dict(self._db.execute(query, (json.dumps(calls),)))
        owners.update((call, self._owned[call]) for call in self._owned.keys() & calls)
        return {call: owner for call, owner in owners.items() if owner != run_id}

    def own(self, calls: list[str], run_id: str) -> None:
        self._owned.update(dict.fromkeys(calls, run_id))
        if len(self._owned) > _MAX_OWNED_IN_MEMORY:
            self._flush()

    def _flush(self) -> None:
        owned, self._owned = msgspec.json.encode(self._owned, order="sorted").decode(), {}
        self._db.execute("REPLACE INTO calls SELECT key, value FROM json_each(?)", (owned,))

    def disown(self, calls: list[str], run_id: str) -> None:
        if calls:
            self._flush()
        self._db.executemany("DELETE FROM calls WHERE id = ? AND run = ?", ((c, run_id) for c in calls))

    def run_of(self, session: str) -> str | None:
        row = self._db.execute("SELECT run FROM sessions WHERE id = ?", (ascii(session),)).fetchone()
        return str(row[0]) if row else None

    def note_session(self, session: str, run_id: str, time_ns: int) -> None:
        """A session that was continued under several runs belongs to the latest."""
        self._db.execute(
            "INSERT INTO sessions VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE"
            " SET run = excluded.run, time_ns = excluded.time_ns WHERE excluded.time_ns > time_ns",
            (ascii(session), run_id, time_ns),
        )

    def sources(self) -> dict[str, tuple[str, str]]:
        """By each imported file: its signature, and as JSON its runs, each with a digest of its log files then."""
        return {row[0]: row[1:] for row in self._db.execute("SELECT * FROM sources")}

    def note_source(self, key: str, signature: str, runs: dict[str, str]) -> None:
        self._db.execute("REPLACE INTO sources VALUES (?, ?, ?)", (key, signature, json.dumps(runs)))

    def heads(self, reader: int) -> Remembered:
        """What this version of the readers has seen at the start of each file."""
        row = self._db.execute("SELECT remembered FROM starts WHERE reader = ?", (reader,)).fetchone()
        return msgspec.msgpack.decode(row[0], type=Remembered) if row else {}

    def note_heads(self, reader: int, remembered: Remembered) -> None:
        self._db.execute("DELETE FROM starts")
        self._db.execute("INSERT INTO starts VALUES (?, ?)", (reader, msgspec.msgpack.encode(remembered)))


def _connect(path: Path | str, patience_s: float) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=patience_s, isolation_level=None)
    try:
        db.execute("BEGIN IMMEDIATE")
        if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            damaged = sqlite3.DatabaseError("damaged")
            damaged.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
            raise damaged
        for statement in _SCHEMA:
            db.execute(statement)
    except sqlite3.DatabaseError:
        db.close()
        raise
    return db
