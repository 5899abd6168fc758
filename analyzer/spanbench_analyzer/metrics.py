"""Every figure that is compared, judged and drawn. docs/architecture.md shows how to add one."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    name: str  # Its column, in the view `runs` or `measurements`.
    label: str
    unit: str  # A change in some must also pass a floor: see FLOORS.
    threshold: str  # The setting that says how much worse it may get.
    worse: Literal["higher", "lower"] = "higher"
    is_milestone: bool = False  # A run that lacks it never got there, which is worse than any figure.
    has_saving: bool = True  # Whether modes are compared by it.
    has_outliers: bool = True
    per_tool: str | None = None  # SQL over `tool_usage` for one tool's part in it.
    alias: str | None = None  # Its name in an HTTP verdict, where that is not its column's less the unit.
    has_trend: bool = True  # Whether two single figures tell a drift, with no test of chance.

    @property
    def title(self) -> str:
        return (
            self.label if self.unit in self.label or self.unit == "tokens" else f"{self.label} ({self.unit})"
        )

    @property
    def key(self) -> str:
        """Its name in an HTTP verdict."""
        return self.alias or self.name.removesuffix(f"_{self.unit}")


def _table(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


_TOKENS, _TIME, _BUSY = "token_increase_pct", "time_increase_pct", "total(round(busy_ms * 1e6)) / 1e6"

# fmt: off
RUN_METRICS = _table(
    Metric("token_proxy", "token proxy", "tokens", _TOKENS, per_tool="total(chars) / 4"),
    Metric("structured_proxy", "structured proxy", "tokens", _TOKENS, has_saving=False, has_outliers=False,
           per_tool="total(structured_chars) / 4"),
    Metric("context_proxy", "context proxy", "tokens", _TOKENS, has_outliers=False),
    Metric("input_tokens", "real input tokens", "tokens", _TOKENS, has_outliers=False),
    Metric("time_to_first_good_answer_ms", "first good answer", "ms", _TIME, is_milestone=True, per_tool=_BUSY),
    Metric("time_to_full_proof_ms", "full proof", "ms", _TIME, is_milestone=True, per_tool=_BUSY),
    Metric("wall_ms", "wall time", "ms", _TIME, has_saving=False, has_outliers=False, per_tool=_BUSY),
)
# fmt: on
HTTP_METRICS = _table(
    Metric("ttfb_ms", "TTFB", "ms", "ttfb_ratio"),
    Metric("total_ms", "total", "ms", "total_ratio"),
    Metric("size_bytes", "size", "bytes", "size_ratio"),
    Metric("bundle_bytes", "bundle", "bytes", "bundle_ratio"),
    Metric("total_p95_ms", "p95", "ms", "tail_ratio", alias="tail", has_trend=False),
    Metric("error_pct", "errors", "%", "", alias="errors", has_trend=False),
    Metric("throughput_rps", "throughput", "requests/s", "throughput_ratio", "lower", alias="throughput"),
    Metric("db_queries", "queries", "queries", "count_ratio", alias="db_queries"),
    Metric("outgoing_calls", "outgoing calls", "calls", "count_ratio", alias="outgoing_calls"),
    Metric("assets_bytes", "assets", "bytes", "assets_ratio"),
)

# What a comparison rests on: the first of these that both sides know.
HEADLINES = ("input_tokens", "context_proxy", "token_proxy")
# A report states the edition of the rules that it was made by, so that it can be made again. The first had no
# headline but the token proxy, judged no tool's faults, and compared no pages between periods.
EDITION = 2

METRICS = RUN_METRICS | HTTP_METRICS
HTTP_KEYS = {metric.key: metric for metric in HTTP_METRICS.values()}
# By unit, the setting that holds the difference up to which a ratio does not count.
FLOORS = {"ms": "noise_floor_ms", "queries": "count_floor", "calls": "count_floor"}
SAVING_METRICS = [name for name, metric in RUN_METRICS.items() if metric.has_saving]
OUTLIER_METRICS = [name for name, metric in RUN_METRICS.items() if metric.has_outliers]
