"""A cell is one scenario in one mode: its runs, gathered for comparing."""

from dataclasses import dataclass
from typing import get_args

import polars as pl

from spanbench_analyzer.engine.replay import Replay
from spanbench_core.vocabulary import Quality

TIMES = ("time_to_first_good_answer_ms", "time_to_full_proof_ms")
FIGURES = ("token_proxy", *TIMES, "wall_ms", "setup_ms", "input_tokens")
QUALITIES: tuple[str, ...] = get_args(Quality)


@dataclass(frozen=True)
class Cell:
    scenario_id: str
    mode: str
    scenario_name: str | None
    revision: str | None
    ok_run_ids: list[str]
    failed_run_ids: list[str]  # Incomplete ones too.
    worthy_count: int  # Runs fit for a claim, if the user had not marked them internal.
    reasons: list[str]  # Why some ok runs are not fit for a claim.
    internal: list[str]
    caveats: list[str]  # Of the ok runs, with their counts left out so that like ones fall together.
    qualities: list[int]  # Of the ok runs that have one, as sorted places in QUALITIES.
    samples: dict[str, list[float]]  # Each figure over the ok runs that know it, sorted.
    medians: dict[str, float | None]

    @property
    def run_count(self) -> int:
        return len(self.ok_run_ids) + len(self.failed_run_ids)

    @property
    def quality(self) -> str | None:
        """The median, or the lower of the two middle ones."""
        return QUALITIES[self.qualities[(len(self.qualities) - 1) // 2]] if self.qualities else None


def cells_of(replay: Replay, runs: str) -> dict[tuple[str, str], Cell]:
    """Gather the runs of a view or subquery by (scenario, mode), in that order."""
    query = f"""
        SELECT run_id, scenario_id, mode, scenario_name, revision, status, internal,
            list_filter(claim_reasons, lambda reason: NOT starts_with(reason, 'marked internal')) AS claim_reasons,
            without_counts(caveats) AS caveats,
            list_position({list(QUALITIES)}, answer_quality) - 1 AS quality, {", ".join(FIGURES)}
        FROM {runs} ORDER BY started_at NULLS FIRST, run_id
    """
    frame = pl.DataFrame(replay.prepared(query).sql(query))
    ok = pl.col("status") == "ok"
    gathered = frame.group_by("scenario_id", "mode").agg(
        pl.col("scenario_name", "revision").drop_nulls().last(),
        pl.col("internal").drop_nulls().unique().sort(),
        *(pl.col(name).filter(ok).drop_nulls().sort() for name in FIGURES),
        *(pl.col(name).filter(ok).median().alias(f"median {name}") for name in FIGURES),
        ok_run_ids=pl.col("run_id").filter(ok),
        failed_run_ids=pl.col("run_id").filter(~ok),
        worthy_count=(pl.col("claim_reasons").list.len() == 0).sum(),
        reasons=pl.col("claim_reasons").filter(ok).explode().drop_nulls().unique().sort(),
        caveats=pl.col("caveats").filter(ok).explode().drop_nulls().unique().sort(),
        qualities=pl.col("quality").filter(ok).drop_nulls().sort(),
    )
    cells = {}
    for row in gathered.sort("scenario_id", "mode").iter_rows(named=True):
        samples = {name: row.pop(name) for name in FIGURES}
        medians = {name: row.pop(f"median {name}") for name in FIGURES}
        cells[row["scenario_id"], row["mode"]] = Cell(**row, samples=samples, medians=medians)
    return cells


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
