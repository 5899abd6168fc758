"""A table of 20,000 rows, and 100 small ones."""

import sqlite3
import sys

with sqlite3.connect(sys.argv[1]) as database:
    database.execute("CREATE TABLE events (id INTEGER PRIMARY KEY, name TEXT, kind TEXT, size INTEGER)")
    rows = ((f"event {n}", f"kind {n % 10}", n * 7919 % 1000) for n in range(20_000))
    database.executemany("INSERT INTO events (name, kind, size) VALUES (?, ?, ?)", rows)
    for n in range(100):
        database.execute(f"CREATE TABLE lookup_{n} AS SELECT 1 AS id, 'one' AS name")
