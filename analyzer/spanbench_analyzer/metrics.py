"""Every figure that is compared, judged and drawn. docs/architecture.md shows how to add one."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    name: str  # Its column, in the view `runs` or `measurements`.
    label: str
    unit: str  # A change in "ms" must also pass the noise floor.
    threshold: str  # The setting that says how much worse it may get.
    worse: Literal["higher", "lower"] = "higher"
    is_milestone: bool = False  # A run that lacks it never got there, which is worse than any figure.
    has_saving: bool = True  # Whether modes are compared by it.
    has_outliers: bool = True
    per_tool: str | None = None  # SQL over `tool_usage` for one tool's part in it.

    @property
    def title(self) -> str:
        return (
            self.label if self.unit in self.label or self.unit == "tokens" else f"{self.label} ({self.unit})"
        )

    @property
    def key(self) -> str:
        """Its name in an HTTP verdict."""
        return self.name.removesuffix(f"_{self.unit}")


def _table(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


_TOKENS, _TIME, _BUSY = "token_increase_pct", "time_increase_pct", "total(round(busy_ms * 1e6)) / 1e6"

# fmt: off
RUN_METRICS = _table(
    Metric("token_proxy", "token proxy", "tokens", _TOKENS, per_tool="total(chars) / 4"),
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
)

METRICS = RUN_METRICS | HTTP_METRICS
SAVING_METRICS = [name for name, metric in RUN_METRICS.items() if metric.has_saving]
OUTLIER_METRICS = [name for name, metric in RUN_METRICS.items() if metric.has_outliers]
