"""Figures as text, alike in every format."""

import re
from collections.abc import Sequence

UNKNOWN = "n/a"


def number(value: float | None) -> str:
    """With thousands marked, and as many decimals as a figure of its size needs."""
    if value is None:
        return UNKNOWN
    if value == round(value) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.{1 if abs(value) >= 100 else 2 if abs(value) >= 1 else 3}f}"


def percent(value: float | None, signed: bool = False) -> str:
    return UNKNOWN if value is None else f"{value:{'+' if signed else ''}z,.1f}%"


def interval(bounds: Sequence[float] | None) -> str:
    return UNKNOWN if bounds is None else f"{percent(bounds[0])} to {percent(bounds[1])}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_revision(revision: str | None) -> str:
    if revision is None:
        return UNKNOWN
    return re.sub(r"^([0-9a-f]{10})(?:[0-9a-f]{30}|[0-9a-f]{54})(?=$|\+dirty$)", r"\1", revision)


def period_text(since: str | None, until: str | None) -> str:
    return (f" from {since}" if since else "") + (f" until {until}" if until else "")


def at_least(whole: float | None, known: float | None) -> str:
    """A total, or the part of it that is known."""
    return number(whole) if whole is not None or known is None else f"≥ {number(known)}"


def dollars(value: float | None, is_whole: bool = True, signed: bool = False) -> str:
    if value is None:
        return UNKNOWN
    size = abs(value)
    text = f"${size:,.2f}" if size >= 0.1 or size == 0 else f"${size:.3f}" if size >= 0.001 else "<$0.001"
    return ("" if is_whole else "≥ ") + ("-" if value < 0 else "+" * (signed and value > 0)) + text


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    for unit, size, least in (("days", 864e5, 2), ("h", 36e5, 1.5), ("min", 6e4, 1.5), ("s", 1e3, 10)):
        if ms >= least * size:
            return f"{ms / size:,.1f} {unit}"
    return f"{number(ms)} ms"


def shortened(text: str | None, limit: int = 60) -> str:
    """A path keeps its end, and anything else its start."""
    text = text or ""
    if len(text) <= limit:
        return text
    is_path = "/" in text.replace("\\", "/") and text.count(" ") < 2
    return "…" + text[1 - limit :] if is_path else text[: limit - 1] + "…"
