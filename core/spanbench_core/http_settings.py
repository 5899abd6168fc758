"""The HTTP gate's settings: [http] for every URL, and [http.urls."PATTERN"] for some."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

from msgspec import Meta, Struct, defstruct, structs

from spanbench_core.fields import Name

_Ratio = Annotated[float, Meta(ge=1, le=10**6)]
_Milliseconds = Annotated[float, Meta(ge=0, le=10**8)]
_Seconds = Annotated[float, Meta(gt=0, le=86_400)]
_Percent = Annotated[float, Meta(gt=0, le=100)]
_Samples = Annotated[int, Meta(ge=1, le=10_000)]
_Warmups = Annotated[int, Meta(ge=0, le=10_000)]


class Rules(Struct):
    """How one URL is sampled and judged."""

    ttfb_ratio: _Ratio = 1.5
    total_ratio: _Ratio = 1.5
    size_ratio: _Ratio = 1.25
    bundle_ratio: _Ratio = 1.25
    ttfb_ms: _Milliseconds = 500.0
    total_ms: _Milliseconds = 2000.0
    noise_floor_ms: _Milliseconds = 2.0
    timeout_s: _Seconds = 30.0
    warmup: _Warmups = 2
    samples: _Samples | None = None  # Exactly this many, in place of the three settings below.
    max_samples: _Samples = 100
    budget_s: _Seconds = 30.0
    precision_pct: _Percent = 10.0
    asset_hosts: list[Name] = []


# The rules that one pattern changes: the same fields, each optional.
_UrlRules = defstruct("_UrlRules", [(field.name, field.type | None, None) for field in structs.fields(Rules)])


class HttpSettings(Rules):
    urls: dict[str, _UrlRules] = {}  # type: ignore[valid-type]

    def values_for(self, spellings: Iterable[str]) -> dict[str, Any]:
        """The fields of `Rules` for a URL known by these spellings. Later patterns override earlier ones."""
        known = list(spellings)
        values = {name: getattr(self, name) for name in Rules.__struct_fields__}
        for pattern, changes in self.urls.items():
            # Only * is special: ? and [ ] are ordinary in a URL.
            expression = ".*".join(map(re.escape, pattern.split("*")))
            if any(re.fullmatch(expression, spelling) for spelling in known):
                values |= {key: value for key, value in structs.asdict(changes).items() if value is not None}
        return values
