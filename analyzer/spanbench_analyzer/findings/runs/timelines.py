"""Some runs' tool calls and marks, each on its run's own clock."""

from collections import defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

from spanbench_analyzer.engine.replay import Replay, Row
from spanbench_core.settings.modes import is_warm
from .spread import Modes

_MODES = 6
_IDLE_MS = 60_000
_LIMITS = 48, 240, 12_000, 400  # Scenarios, runs, calls, and calls of one run.


class Course(NamedTuple):
    run: Row
    calls: list[Row]  # The first few of `tool_events`, with `from_ms` and `to_ms` on the run's clock.
    logged_calls: int
    setup: list[tuple[float, float]]  # What of it is on the clock.
    plan_changes: list[float]


def courses_of(replay: Replay, scenarios: dict[str, Modes], share: float) -> list[list[Course]]:
    """For each scenario and mode: its middle run, then failed and recent ones. `share` scales every limit."""
    most_scenarios, most_runs, most_calls, per_run = (max(1, int(limit * share)) for limit in _LIMITS)
    shown = list(scenarios.values())[:most_scenarios]
    groups = [_middle_first(runs) for modes in shown for runs in list(modes.values())[:_MODES]]
    # A run from each group in turn, so that every mode has one before any has two.
    turns = ((turn, run) for runs in groups for turn, run in enumerate(runs))
    in_turn = [run for _, run in sorted(turns, key=lambda entry: entry[0])][:most_runs]
    totals = accumulate(min(run["tool_calls"] or 0, per_run) for run in in_turn)
    chosen = [run["run_id"] for run, total in zip(in_turn, totals, strict=True) if total <= most_calls]
    own, calls = replay.of_runs(chosen), defaultdict(list)
    for call in own.sql(f"""
        SELECT *, count(*) OVER (PARTITION BY run_id) AS logged FROM tool_events QUALIFY seq <= {per_run} ORDER BY seq
    """):
        calls[call["run_id"]].append(call)
    rows = own.sql("""
        SELECT run_id, start_ns, coalesce(blocks, []) AS blocks, coalesce(changes, []) AS plan_changes
        FROM _run_headers LEFT JOIN _setup_blocks USING (run_id) LEFT JOIN (
            SELECT run_id, list(time_ns ORDER BY time_ns) AS changes FROM marks WHERE mark = 'plan-changed' GROUP BY 1
        ) USING (run_id)
    """)
    headers = {row["run_id"]: row for row in rows}
    courses = (
        [_course(r, headers[r["run_id"]], calls[r["run_id"]]) for r in runs if r["run_id"] in headers]
        for runs in groups
    )
    return list(filter(None, courses))


class Folding(NamedTuple):
    """A run's clock with its long waits cut short."""

    waits: list[tuple[float, float]]
    kept_ms: float  # Of each.

    @classmethod
    def of(cls, moments: list[float]) -> "Folding":
        """A wait is over a minute in which nothing began or ended. It stays as long as the longest other step."""
        gaps = list(pairwise(sorted({0.0, *moments})))
        steps = [end - start for start, end in gaps if end - start <= _IDLE_MS]
        return cls([gap for gap in gaps if gap[1] - gap[0] > _IDLE_MS], max([1.0, *steps]) if steps else 1000)

    def at(self, ms: float) -> float:
        return ms - sum(end - start - self.kept_ms for start, end in self.waits if end <= ms)

    @property
    def hidden_ms(self) -> float:
        return sum(end - start - self.kept_ms for start, end in self.waits)


def _middle_first(runs: list[Row]) -> list[Row]:
    ok = [run for run in runs if run["status"] == "ok"] or runs
    ok = sorted(ok, key=lambda run: run["time_to_full_proof_ms"] or run["wall_ms"] or 0)
    middle = ok[(len(ok) - 1) // 2]
    rest = (run for run in reversed(runs) if run is not middle)
    return [middle, *sorted(rest, key=lambda run: run["status"] == "ok")]


def _course(run: Row, header: Row, calls: list[Row]) -> Course:
    pieces = [*header["blocks"], *(call for call in calls if call["is_setup"])]
    setup = _merged([(piece["start_ns"], piece["end_ns"]) for piece in pieces])
    paused = setup if is_warm(run["mode"]) else []

    def clock(time_ns: int) -> float:
        """As in the view `runs`, a warm run's clock stands still during setup."""
        stood = sum(max(0, min(end, time_ns) - start) for start, end in paused)
        return max(0.0, float(time_ns - header["start_ns"] - stood) / 1e6)

    return Course(
        run,
        [{**call, "from_ms": clock(call["start_ns"]), "to_ms": clock(call["end_ns"])} for call in calls],
        calls[0]["logged"] if calls else 0,
        [(clock(start), clock(end)) for start, end in setup if not paused],
        # A mark after the end has no time.
        [ms for ms in map(clock, header["plan_changes"]) if run["wall_ms"] is None or ms <= run["wall_ms"]],
    )


def _merged(stretches: list[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged
