"""Finds the calls that several runs hold. It is the one step that looks across runs, so it comes before the parts."""

from pathlib import Path
from typing import NamedTuple

from spanbench_analyzer.engine.database import copies_macro, log_spans, shared_database, text_rows
from spanbench_sql import LOG, script, views


class Copy(NamedTuple):
    run_id: str
    span_id: str
    owner: str  # The run that it counts in.


def find_copies(segments: list[Path], condition: str = "true") -> list[Copy]:
    if not segments:
        return []
    with shared_database() as database:
        calls = log_spans(segments, f"call_key IS NOT NULL AND ({condition})")
        sharing = database.execute(f"""
            SELECT DISTINCT run_id FROM ({calls})
            WHERE call_key IN (SELECT call_key FROM ({calls}) GROUP BY 1 HAVING min(run_id) <> max(run_id))
        """).fetchall()
        if not sharing:
            return []
        own = log_spans(segments, f"run_id IN {text_rows(row[0] for row in sharing)} AND ({condition})")
        database.execute(f"""
            {copies_macro([], "TEMP")}; CREATE TEMP VIEW {LOG} AS {own};
            CREATE TEMP TABLE _spans AS {views()["_spans"].select}
        """)
        return [Copy(*row) for row in database.execute(script("copies")).fetchall()]
