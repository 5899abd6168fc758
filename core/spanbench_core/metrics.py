"""Every figure that is judged, compared and drawn. docs/architecture.md shows how to add one."""

from functools import partial
from typing import Literal, NamedTuple

# How two sides' samples are told apart. The judge has a function for each.
Test = Literal["median", "tail", "share", "count", "runs", "paired", "starts"]


class Metric(NamedTuple):
    name: str  # Its column in `runs` or `measurements`, or the name under which its meter records it.
    label: str
    unit: str
    test: Test
    ratio: float  # How many times worse is a regression, unless the settings say otherwise.
    floor: float | str = (
        0  # The difference up to which the ratio does not count, or the setting that holds it.
    )
    worse: Literal["higher", "lower"] = "higher"
    cause: str | None = None  # The kind of breakdown whose difference explains it.
    has_ceiling: bool = False  # The setting of its name is a limit, whatever the base is.
    setting: str | None = None  # The one for its ratio, where that is not KEY_ratio. "" if there is none.
    alias: str | None = None  # Its key, where that is not its name less the unit.
    heading: str | None = None  # Of its column in a check's table, where that is not its title. "" for none.
    samples_of: str | None = None  # Another metric, whose samples it is worked out from.
    needs_both: bool = False  # Only two sides that ran together compare, so it has no drift.
    is_milestone: bool = False  # A run that lacks it never got there, which is worse than any figure.
    has_saving: bool = False  # Whether modes are compared by it.
    has_outliers: bool = False

    @property
    def title(self) -> str:
        return (
            self.label if self.unit in self.label or self.unit == "tokens" else f"{self.label} ({self.unit})"
        )

    @property
    def key(self) -> str:
        """Its name in a verdict, and in `accept`."""
        return self.alias or (self.name if self.test == "runs" else self.name.removesuffix(f"_{self.unit}"))

    @property
    def threshold(self) -> str:
        return f"{self.key}_ratio" if self.setting is None else self.setting


def _table(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


_tokens = partial(Metric, unit="tokens", test="runs", ratio=1.25, setting="token_increase_pct")
_time = partial(Metric, unit="ms", ratio=1.5, floor="noise_floor_ms")
_run_time = partial(_time, test="runs", cause="tool_time", setting="time_increase_pct")
_milestone = partial(_run_time, is_milestone=True, has_saving=True, has_outliers=True)
_size = partial(Metric, unit="bytes", test="median", ratio=1.25)
_count = partial(Metric, test="count", ratio=1.5, floor="count_floor", setting="count_ratio")
_together = partial(Metric, needs_both=True)

# fmt: off
RUN_METRICS = _table(
    _tokens("token_proxy", "token proxy", cause="results", has_saving=True, has_outliers=True),
    _tokens("structured_proxy", "structured proxy", cause="structured_results"),
    _tokens("context_proxy", "context proxy", cause="schemas", has_saving=True),
    _tokens("input_tokens", "real input tokens", has_saving=True),
    Metric("cost_usd", "cost", "USD", "runs", 1.1, alias="cost", heading="Cost"),
    _milestone("time_to_first_good_answer_ms", "first good answer"),
    _milestone("time_to_full_proof_ms", "full proof"),
    _run_time("wall_ms", "wall time"),
    Metric("server_memory_mb", "memory", "MB", "runs", 1.25, floor=20, alias="memory", heading="Memory MB"),
    Metric("server_growth_mb", "memory that the calls add", "MB", "runs", 2, floor=10, alias="memory_growth",
           heading=""),
    Metric("server_start_ms", "start", "ms", "runs", 1.5, floor=1000, alias="startup", heading="Start ms"),
)
HTTP_METRICS = _table(
    _time("ttfb_ms", "TTFB", test="median", cause="time", has_ceiling=True, heading=""),
    _time("total_ms", "total", test="median", cause="time", has_ceiling=True, heading="Median ms"),
    _size("size_bytes", "size", heading="Bytes"),
    _size("bundle_bytes", "bundle", cause="assets", heading="Bundle"),
    _time("total_p95_ms", "p95", test="tail", samples_of="total_ms", alias="tail", heading="p95 ms"),
    Metric("error_pct", "errors", "%", "share", 2, setting="", alias="errors", heading="Errors %"),
    Metric("throughput_rps", "throughput", "requests/s", "median", 1.5, worse="lower", alias="throughput",
           heading="Requests/s"),
    _count("db_queries", "queries", "queries", cause="db", alias="db_queries"),
    _count("outgoing_calls", "outgoing calls", "calls", cause="call", alias="outgoing_calls", heading="Calls"),
    _size("assets_bytes", "assets", cause="assets", has_ceiling=True, heading="Bytes"),
    _together("cpu_ms", "CPU time", "ms", "paired", 1.1, floor=0.3, heading="CPU ms"),
    _together("db_work", "rows read", "rows", "count", 3, floor=10, heading=""),
    _together("leak_bytes", "growth of memory", "bytes", "median", 4, floor=1000, setting="", alias="memory",
              heading=""),
    _together("memory_mb", "memory", "MB", "starts", 1.25, floor=20, cause="memory", alias="memory",
              heading="Memory MB"),
    _together("startup_ms", "start", "ms", "starts", 1.5, floor=1000, heading="Start ms"),
)
# fmt: on

# What a comparison of modes rests on: the first of these that both sides know.
HEADLINES = ("input_tokens", "context_proxy", "token_proxy")

# Beside a side's samples of a paired metric: the number of the start of the server that each is from.
START_NUMBER = "start_number"

METRICS = RUN_METRICS | HTTP_METRICS
BY_KEY = {metric.key: metric for metric in METRICS.values()}
RUN_NAMES = {metric.key: name for name, metric in RUN_METRICS.items()}  # By key.
SAVING_METRICS = [name for name, metric in RUN_METRICS.items() if metric.has_saving]
OUTLIER_METRICS = [name for name, metric in RUN_METRICS.items() if metric.has_outliers]
