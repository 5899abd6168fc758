"""The settings under [check] and [compare]: which scenarios are gated, how strictly, and what is accepted."""

import re
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct

from spanbench_core.fields import Amount, Name
from spanbench_core.metrics import RUN_METRICS
from .http import ratio_settings

_AMOUNT = re.compile(r"\s*(\d{1,12}(?:\.\d+)?)\s*([x×]?)\s*", re.I)

if TYPE_CHECKING:
    _Ratios = Struct
else:
    _Ratios = ratio_settings(RUN_METRICS.values())


class CompareSettings(_Ratios):
    """The thresholds for runs. "Over" is strict."""

    token_increase_pct: Amount = 25
    time_increase_pct: Amount = 50
    noise_floor_ms: Amount = 10
    result_cap_tokens: Annotated[int, Meta(ge=1)] = 25_000  # Past which a client refuses an MCP result.


class Acceptance(Struct):
    """A regression or a loss that is meant. With neither a route nor a scenario, it is for all that is gated."""

    reason: Name
    route: Name | None = None  # Its name, or "assets".
    scenario: Name | None = None
    up_to: dict[str, str] = {}  # By metric: a figure, or a ratio such as "2x".
    allow: list[Name] = []  # Losses that are no figure, as the report names them.

    def __post_init__(self) -> None:
        if not self.terms():
            raise ValueError('it accepts nothing without "up_to" or "allow"')
        if self.route and self.scenario:
            raise ValueError('it takes a "route" or a "scenario", so make two entries')

    def is_for(self, route: str | None = None, scenario: str | None = None) -> bool:
        return (self.route, self.scenario) in ((None, None), (route, scenario))

    def terms(self) -> list[dict[str, Any]]:
        """As the log holds them."""
        found: list[dict[str, Any]] = [{"loss": loss.strip()} for loss in self.allow]
        for metric, text in self.up_to.items():
            if not (match := _AMOUNT.fullmatch(text)):
                raise ValueError(f'up_to.{metric} must be a figure, or a ratio to the baseline such as "2x"')
            found.append(
                {"metric": metric.strip().lower(), "ratio" if match[2] else "figure": float(match[1])}
            )
        return [term | {"reason": self.reason} for term in found]


class CheckSettings(Struct):
    scenarios: list[Name] = []  # Files and folders.
    copy: list[Name] = []  # What git ignores and each side needs all the same.
    accept: list[Acceptance] = []
