"""A cell is one scenario in one mode: its runs, gathered for comparing."""

from collections.abc import Iterable
from statistics import fmean, median
from typing import TYPE_CHECKING, get_args

from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay
from spanbench_core.metrics import RUN_METRICS
from spanbench_core.vocabulary import Quality

if TYPE_CHECKING:  # Polars takes a while to load, so it is imported where a table is made.
    from polars import DataFrame

QUALITIES: tuple[str, ...] = get_args(Quality)
CACHED_PRICE = 0.1  # Of a token from a provider's cache, against one that is sent for the first time.

_FIRST_SENT = "(tool_schema_chars + instruction_chars + chars_surfaced) / 4"
_STRUCTURED_EXTRA = "coalesce(structured_extra_chars, 0) / 4"
CONTEXT_PARTS = ("tool_schema_chars", "instruction_chars", "tool_calls", "chars_surfaced")
# What else is read of each ok run.
READINGS = {
    name: name for name in (*RUN_METRICS, "tool_errors", "empty_results", "evidence_pct", *CONTEXT_PARTS)
} | {
    "fixed_chars": "tool_schema_chars + coalesce(instruction_chars, 0)",
    "cached_context_proxy": f"{_FIRST_SENT} + (context_proxy - {_FIRST_SENT}) * {CACHED_PRICE}",
    "cached_input_tokens": f"input_tokens - cached_tokens * {1 - CACHED_PRICE}",
    # For a client that hands the model structuredContent in place of the text.
    "structured_token_proxy": "coalesce(structured_proxy, token_proxy)",
    "structured_context_proxy": f"context_proxy + {_STRUCTURED_EXTRA}",
    "structured_input_tokens": f"input_tokens + {_STRUCTURED_EXTRA}",
    # Beside newer runs of its cell, a run that counted all that a server listed would show a fall that is none.
    "context_proxy": """if(
        schema_basis = 'listed' AND bool_or(schema_basis = 'sent') OVER (PARTITION BY scenario_id, mode),
        NULL, context_proxy
    )""",
}
LABELS = ("driver", "plan_digest", "problem", "schema_basis")
LISTS = ("servers", "models")


class Cell(Struct, frozen=True):
    scenario_id: str
    mode: str
    scenario_name: str | None
    revision: str | None
    ok_run_ids: list[str]
    failed_run_ids: list[str]  # Incomplete ones too.
    worthy_count: int  # Runs fit for a claim, if the user had not marked them internal.
    reasons: list[dict[str, str]]  # Why some ok runs are not fit for a claim: each reason's code and text.
    internal: list[str]
    setup_ms: float | None  # The median.
    qualities: list[int]  # Of the ok runs that have one, as sorted places in QUALITIES.
    readings: dict[str, list[float | None]]  # Each of READINGS in each ok run.
    labels: dict[str, list[str]]  # The distinct values of each of LABELS and LISTS.
    starts_ns: list[int]

    @property
    def is_plan(self) -> bool:
        return self.labels["driver"] == ["plan"]

    @property
    def is_scripted(self) -> bool:
        return "script" in self.labels["driver"]

    @property
    def has_structured(self) -> bool:
        """Whether some run's results have another size as structuredContent."""
        return self.readings["structured_token_proxy"] != self.readings["token_proxy"]

    def known(self, name: str) -> list[float]:
        return [value for value in self.readings[name] if value is not None]

    def mostly_knows(self, name: str) -> bool:
        """Else its other ok runs could put the median anywhere."""
        return 2 * len(self.known(name)) > len(self.ok_run_ids)

    def median(self, name: str) -> float | None:
        return median(known) if (known := self.known(name)) else None

    def mean(self, name: str) -> float | None:
        return fmean(known) if (known := self.known(name)) else None

    @property
    def run_ids(self) -> list[str]:
        return self.ok_run_ids + self.failed_run_ids

    @property
    def quality(self) -> str | None:
        """The median, or the lower of the two middle ones."""
        return QUALITIES[self.qualities[(len(self.qualities) - 1) // 2]] if self.qualities else None


Cells = dict[tuple[str, str], Cell]


def run_table(replay: Replay, view: str = "runs") -> "DataFrame":
    """A row for each run, oldest first, with all that comparisons and trends need."""
    import polars as pl

    query = f"""
        SELECT run_id, scenario_id, mode, scenario_name, revision, internal, setup_ms, status = 'ok' AS is_ok,
            epoch_ns(started_at) AS start_ns, coalesce(reasons, []) AS reasons,
            list_position({list(QUALITIES)}, answer_quality) - 1 AS quality,
            {", ".join((*LABELS, *LISTS))}, {", ".join(f"({sql})::DOUBLE AS {name}" for name, sql in READINGS.items())}
        FROM {view} LEFT JOIN (
            SELECT run_id, list({{'text': text, 'code': code}}) AS reasons
            FROM _run_notes WHERE is_reason AND code <> 'internal' GROUP BY run_id
        ) USING (run_id)
        LEFT JOIN (SELECT run_id, schema_basis, structured_extra_chars FROM _run_offers) USING (run_id)
        ORDER BY started_at NULLS FIRST, run_id
    """
    return pl.DataFrame(replay.prepared(query).sql(query))


def cells_of(runs: "DataFrame") -> Cells:
    """By (scenario, mode), in that order."""
    import polars as pl

    ok = pl.col("is_ok")
    gathered = runs.group_by("scenario_id", "mode").agg(
        pl.col("scenario_name", "revision").drop_nulls().last(),
        pl.col("internal").drop_nulls().unique().sort(),
        pl.col("setup_ms").filter(ok).median(),
        pl.col(*READINGS).filter(ok),
        pl.col(*LABELS).drop_nulls().unique().sort(),
        pl.col(*LISTS).explode().drop_nulls().unique().sort(),
        pl.col("reasons").filter(ok).explode().drop_nulls().unique(),
        starts_ns=pl.col("start_ns").drop_nulls(),
        ok_run_ids=pl.col("run_id").filter(ok),
        failed_run_ids=pl.col("run_id").filter(~ok),
        worthy_count=(pl.col("reasons").list.len() == 0).sum(),
        qualities=pl.col("quality").filter(ok).drop_nulls().sort(),
    )
    cells = {}
    for row in gathered.sort("scenario_id", "mode").iter_rows(named=True):
        readings = {name: row.pop(name) for name in READINGS}
        labels = {name: row.pop(name) for name in (*LABELS, *LISTS)}
        cells[row["scenario_id"], row["mode"]] = Cell(**row, readings=readings, labels=labels)
    return cells


def mixes_schema_bases(cells: Iterable[Cell]) -> bool:
    """Whether some runs counted all that a server listed, and others only what a model is sent."""
    return len({basis for cell in cells for basis in cell.labels["schema_basis"]}) > 1


def quality_drops(before: Cell, after: Cell) -> bool:
    """Whether the median answer, or the worst one, is worse. Unknown quality says nothing."""
    if before.quality is None or after.quality is None:
        return False
    lower_median = QUALITIES.index(after.quality) < QUALITIES.index(before.quality)
    return lower_median or after.qualities[0] < before.qualities[0]


def tidy(value: float | None, digits: int = 6) -> float | None:
    """Rounded for reports, and whole where it is whole."""
    if value is None:
        return None
    rounded = round(value, digits)
    return int(rounded) if rounded == int(rounded) else rounded
