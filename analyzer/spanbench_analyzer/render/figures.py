"""Figures as text, alike in every format."""

import re
from collections.abc import Sequence

UNKNOWN = "n/a"
_FOLDERS = re.compile(r"(?<![^\s\"'=])(?:…/)?+[/\\]?(?:[^\s/\\\"']++[/\\]++)+")


def number(value: float | None) -> str:
    """With thousands marked, and as many decimals as a figure of its size needs."""
    if value is None:
        return UNKNOWN
    if value == round(value) or abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.{1 if abs(value) >= 100 else 2 if abs(value) >= 1 else 3}f}"


def percent(value: float | None, signed: bool = False) -> str:
    return UNKNOWN if value is None else f"{value:{'+' if signed else ''}z,.1f}%"


def measured(value: float | None, unit: str) -> str:
    """A time has its unit. A count has none, since its column or sentence names it."""
    return duration(value) if unit == "ms" else number(value)


def times_text(ratio: float) -> str:
    """The larger figure as a multiple of the smaller."""
    times = max(ratio, 1 / ratio)
    return f"{times:,.{0 if times >= 9.95 else 1}f}×"


def ratio_text(ratio: float, unit: str = "") -> str:
    """Such as "24× more", "41.5% less" or "2.2× slower"."""
    less, more = ("faster", "slower") if unit == "ms" else ("less", "more")
    if ratio >= 2 or (unit == "ms" and 0 < ratio <= 0.5):
        return f"{times_text(ratio)} {more if ratio > 1 else less}"
    share = percent(100 * abs(ratio - 1))
    return "the same" if share == percent(0) else f"{share} {more if ratio > 1 else less}"


def moved(before: float | None, after: float | None, unit: str = "") -> str:
    if before is None or after is None:
        return UNKNOWN
    return ratio_text(after / before, unit) if before else "up from 0" if after else "the same"


def saved(savings_pct: float | None, unit: str = "") -> str:
    return UNKNOWN if savings_pct is None else ratio_text(1 - savings_pct / 100, unit)


def interval(bounds: Sequence[float] | None, unit: str = "") -> str:
    """Of a saving, from its better end to its worse, or outward from no change."""
    if bounds is None:
        return UNKNOWN
    ends = bounds if bounds[0] > 0 else bounds[::-1]
    first, last = (saved(bound, unit) for bound in ends)
    figure, _, word = first.rpartition(" ")
    if "×" in last and last.endswith(word):  # Both ends in one unit.
        figure = times_text(1 - ends[0] / 100)
    return first if first == last else f"{figure if last.endswith(word) else first} to {last}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def short_revision(revision: str | None) -> str:
    if revision is None:
        return UNKNOWN
    return re.sub(r"^([0-9a-f]{10})(?:[0-9a-f]{30}|[0-9a-f]{54})(?=$|\+dirty$)", r"\1", revision)


def minute_text(timestamp: str) -> str:
    return timestamp[:16].replace("T", " ")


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
    if text[0] == "<" and not is_whole:
        text = "$0.000"
    return ("" if is_whole else "≥ ") + ("-" if value < 0 else "+" * (signed and value > 0)) + text


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    for unit, size, least in (("days", 864e5, 2), ("h", 36e5, 1.5), ("min", 6e4, 1.5), ("s", 1e3, 10)):
        if ms >= least * size:
            return f"{ms / size:,.1f} {unit}"
    return f"{number(ms)} ms"


def shortened(text: str | None, limit: int = 60) -> str:
    """Paths lose their first folders, and only then does the text lose its end. A lone path keeps its end."""
    text = (text or "")[:2000]
    while len(text) > limit and (paths := [*_FOLDERS.finditer(text)]):
        folders = max(paths, key=lambda found: len(found[0]))
        rest = re.split(r"[/\\]", folders[0].lstrip("…/\\"), maxsplit=1)[1]
        text = f"{text[: folders.start()]}…/{rest}{text[folders.end() :]}"
    if len(text) <= limit:
        return text
    is_lone_path = text.startswith("…/") and text.count(" ") < 2
    return "…" + text[1 - limit :] if is_lone_path else text[: limit - 1] + "…"
