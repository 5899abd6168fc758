"""Lets through what the settings accept, and works out the bound that would accept the rest."""

import math
from collections.abc import Sequence
from typing import Any

from spanbench_core.metrics import BY_KEY
from .result import Case, Change


def accept(case: Case, bounds: Sequence[dict[str, Any]]) -> None:
    """`bounds` are those of `up_to`, as the log holds them. None of them lifts a ceiling."""
    for change in case.metrics:
        if change.verdict in ("REGRESSION", "ERROR") and not change.has_note("over_ceiling", "scattered"):
            reasons = (bound["reason"] for bound in bounds if _covers(bound, change))
            change.accepted = case.allowed.get(change.loss or "") or next(reasons, None)
            change.verdict = "PASS" if change.accepted else change.verdict


def _covers(bound: dict[str, Any], change: Change) -> bool:
    if bound["metric"] != change.metric or change.current is None or change.loss:
        return False
    sign, limit = (1 if BY_KEY[change.metric].worse == "higher" else -1), bound.get("figure")
    if limit is None and change.baseline is not None and bound.get("ratio"):
        limit = round(change.baseline * bound["ratio"] ** sign, 8)
    return limit is not None and sign * change.current <= sign * limit


def bound_for(change: Change) -> str | None:
    """What `up_to` would accept it with. Times, rates and tokens vary, so theirs is a ratio with some room."""
    if change.current is None or change.loss:
        return None
    rooms = {
        "ms": 1.1 if change.interval_pct else 1.25,
        "requests/s": 1.25,
        "tokens": 1.1,
        "USD": 1.05,
        "MB": 1.2,
        "blocks": 1.5,
    }
    if change.times and (room := rooms.get(change.unit)):
        return f'"{math.ceil(change.times * room * 10) / 10:g}x"'
    return str(math.ceil(change.current * {"queries": 1, "calls": 1, "%": 1.5}.get(change.unit, 1.02)))
