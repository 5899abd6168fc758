"""The HTTP gate's settings: [http] for every URL, and [http.urls."PATTERN"] for some."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct, defstruct, structs

from spanbench_core.fields import Count, Name
from spanbench_core.metrics import HTTP_METRICS, Metric

_Ratio = Annotated[float, Meta(ge=1, le=10**6)]
_Milliseconds = Annotated[float, Meta(ge=0, le=10**8)]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
_Percent = Annotated[float, Meta(gt=0, le=100)]
_Samples = Annotated[int, Meta(ge=1, le=10_000)]
_Warmups = Annotated[int, Meta(ge=0, le=10_000)]
# Which differences between two sides' replies fail: all, those that lose something, or none.
ReplyRule = Literal["same", "kept", "any"]
_Share = Annotated[float, Meta(ge=0, le=100)]


def ratio_settings(metrics: Iterable[Metric]) -> type[Struct]:
    """A setting for each metric's ratio, so that a new row of the table needs no more."""
    defaults = {m.threshold: float(m.ratio) for m in metrics if m.threshold.endswith("_ratio")}
    return defstruct("Ratios", [(name, _Ratio, ratio) for name, ratio in defaults.items()])


if TYPE_CHECKING:
    _Ratios = Struct
else:
    _Ratios = ratio_settings(HTTP_METRICS.values())


class Rules(_Ratios):
    """How one URL is sampled and judged."""

    count_floor: Count = 2  # The rise in queries or outgoing calls up to which the ratio does not count.
    assets_bytes: Count | None = None
    least_size_pct: _Share = 10.0  # A body under this much of the baseline's is likely another page.
    ttfb_ms: _Milliseconds = 500.0
    total_ms: _Milliseconds = 2000.0
    noise_floor_ms: _Milliseconds = 2.0
    timeout_s: Seconds = 30.0
    warmup: _Warmups = 2
    samples: _Samples | None = None  # Exactly this many, in place of the three settings below.
    max_samples: _Samples | None = None  # By default 100 of a page, and 400 of a service's route.
    budget_s: Seconds | None = None  # By default 30 for a page, and 60 for a route.
    precision_pct: _Percent = 10.0
    asset_hosts: list[Name] = []
    replies: ReplyRule = "kept"


# The rules that judge, and so are logged. The others only steer the sampling.
THRESHOLDS = Rules.__struct_fields__[: Rules.__struct_fields__.index("timeout_s")]

if TYPE_CHECKING:
    RuleChanges = Struct
else:  # The rules that a pattern, a service or a route changes: the same fields, each optional.
    _OPTIONAL = [(field.name, field.type | None, None) for field in structs.fields(Rules)]
    RuleChanges = defstruct("RuleChanges", _OPTIONAL, kw_only=True)


def changed_rules(changes: RuleChanges) -> dict[str, Any]:
    return {name: value for name in Rules.__struct_fields__ if (value := getattr(changes, name)) is not None}


class HttpSettings(Rules):
    urls: dict[str, RuleChanges] = {}

    def values_for(self, spellings: Iterable[str]) -> dict[str, Any]:
        """The fields of `Rules` for a URL known by these spellings. Later patterns override earlier ones."""
        known = list(spellings)
        values = {name: getattr(self, name) for name in Rules.__struct_fields__}
        for pattern, changes in self.urls.items():
            # Only * is special: ? and [ ] are ordinary in a URL.
            expression = ".*".join(map(re.escape, pattern.split("*")))
            if any(re.fullmatch(expression, spelling) for spelling in known):
                values |= changed_rules(changes)
        return values
