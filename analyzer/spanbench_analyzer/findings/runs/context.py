"""Where the context went: by tool, by result and by file read again, for each mode's runs."""

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay
from spanbench_core.notes import Note


class ToolShare(Struct):
    tool_name: str
    calls: int
    errors: int
    chars: int | None
    chars_per_run: float | None
    share_pct: float | None  # Of all that the mode's tools returned.
    known_chars: int | None
    known_chars_per_run: float | None
    known_share_pct: float | None  # Of what is known.


class LargeResult(Struct):
    run_id: str
    seq: int
    tool_name: str
    target: str | None
    chars: int


class RepeatedFile(Struct):
    file: str
    repeat_reads: int
    repeat_chars: int | None


class Context(Struct):
    """Sums over all of a mode's runs, whatever their status or revision."""

    mode: str
    run_count: int
    tool_calls: int | None
    failed_calls: int | None
    failed_chars: int | None
    chars_surfaced: int | None
    token_proxy: int | None
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    repeat_reads: int | None
    repeat_chars: int | None
    runs_without_sizes: int  # Why a total is null: one such run is enough.
    runs_without_usage: int
    failed_pct: float | None  # Of chars_surfaced.
    repeat_pct: float | None
    known_chars_surfaced: int | None  # Sums of the parts that are known.
    known_token_proxy: int | None
    known_input_tokens: int | None
    known_output_tokens: int | None
    unsized_calls: int  # What those leave out.
    unmetered_calls: int
    lost_records: int
    caveats: list[Note]
    tools: list[ToolShare] = []
    largest_results: list[LargeResult] = []
    repeated_files: list[RepeatedFile] = []


def context_by_mode(replay: Replay) -> list[Context]:
    tools = replay.sql("""
        SELECT mode, tool_name, total(call_count) AS calls, total(error_count) AS errors, total(chars) AS chars,
            round(total(chars) / run_count) AS chars_per_run, share_pct(total(chars), all_chars) AS share_pct,
            known(known_chars) AS known_chars, share_pct(known(known_chars), all_known) AS known_share_pct,
            round(known(known_chars) / run_count) AS known_chars_per_run
        FROM tool_usage JOIN runs USING (run_id) JOIN (
            SELECT mode, count(*) AS run_count, total(chars_surfaced) AS all_chars,
                known(known_chars_surfaced) AS all_known
            FROM runs GROUP BY 1
        ) USING (mode)
        GROUP BY mode, tool_name, run_count, all_chars, all_known
        ORDER BY sum(tool_usage.known_chars) DESC NULLS LAST, tool_name
    """)
    largest = replay.sql("""
        SELECT mode, run_id, seq, tool_name, target, payload_chars AS chars
        FROM _largest_results JOIN runs USING (run_id)
        QUALIFY row_number() OVER (PARTITION BY mode ORDER BY chars DESC, run_id, seq) <= 5
        ORDER BY chars DESC, run_id, seq
    """)
    repeated = replay.sql("""
        FROM (
            SELECT mode, file, total(read_count - 1) AS repeat_reads, total(repeat_chars) AS repeat_chars
            FROM file_reads JOIN runs USING (run_id) WHERE read_count > 1 GROUP BY mode, file
        )
        QUALIFY row_number() OVER (PARTITION BY mode ORDER BY repeat_chars DESC, repeat_reads DESC, file) <= 5
        ORDER BY repeat_chars DESC, repeat_reads DESC, file
    """)
    totals = replay.sql("""
        WITH failed AS (SELECT run_id, total(error_chars) AS chars FROM tool_usage GROUP BY run_id),
        again AS (SELECT run_id, total(repeat_chars) AS chars FROM file_reads WHERE read_count > 1 GROUP BY run_id)
        SELECT
            mode, count(*) AS run_count, total(tool_calls) AS tool_calls, total(tool_errors) AS failed_calls,
            total(if(tool_errors = 0, 0, failed.chars)) AS failed_chars,
            total(chars_surfaced) AS chars_surfaced, total(token_proxy) AS token_proxy,
            total(input_tokens) AS input_tokens, total(cached_tokens) AS cached_tokens,
            total(output_tokens) AS output_tokens, total(repeat_reads) AS repeat_reads,
            total(CASE WHEN repeat_reads = 0 THEN 0 WHEN repeat_reads > 0 THEN again.chars END) AS repeat_chars,
            known(known_chars_surfaced) AS known_chars_surfaced,
            known(known_token_proxy) AS known_token_proxy,
            known(known_input_tokens) AS known_input_tokens, known(known_output_tokens) AS known_output_tokens,
            coalesce(known(unsized_calls), 0) AS unsized_calls, coalesce(known(unmetered_calls), 0) AS unmetered_calls,
            known(lost_records) AS lost_records,
            count(*) - count(chars_surfaced) AS runs_without_sizes,
            count(*) - count(input_tokens) AS runs_without_usage,
            share_pct(failed_chars, total(chars_surfaced)) AS failed_pct,
            share_pct(repeat_chars, total(chars_surfaced)) AS repeat_pct
        FROM runs LEFT JOIN failed USING (run_id) LEFT JOIN again USING (run_id)
        GROUP BY mode ORDER BY mode
    """)
    caveats = run_caveats(replay)
    for total in totals:
        total["caveats"] = [note for note in caveats if note.values["mode"] == total["mode"]]
        for name, rows in (("tools", tools), ("largest_results", largest), ("repeated_files", repeated)):
            total[name] = [row for row in rows if row["mode"] == total["mode"]]
    return msgspec.convert(totals, list[Context])


def run_caveats(replay: Replay, condition: str = "true") -> list[Note]:
    """Each kind of caveat once for each mode, with its counts added up. The commonest comes first."""
    rows = replay.sql(f"""
        SELECT mode, code AS kind, min(text) AS text, total(part) AS part, total(whole) AS whole,
            count(DISTINCT run_id) AS runs, min(text) <> max(text) AS varies
        FROM _run_notes JOIN runs USING (run_id) WHERE NOT is_reason AND {condition}
        GROUP BY mode, code ORDER BY runs DESC, mode, min(text)
    """)
    return [Note("run_caveat", **row) for row in rows]
