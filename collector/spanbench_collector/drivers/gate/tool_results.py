"""Compares the two sides' results of the same planned calls, as replies are compared."""

from collections.abc import Iterator, Sequence
from typing import Any

from spanbench_collector.drivers.experiments.job import ServerSeen
from spanbench_collector.log.spans import compact
from spanbench_collector.measure.results import structured_of
from .contracts import ToolDifference
from .meters.replies import KEPT_SHARE, differences, is_cut
from .meters.shapes import BODY, ReplyShape, shape

_Results = list[tuple[str, ServerSeen]]  # One call's, in each of a side's runs.


def changed_results(base: Sequence[ServerSeen], head: Sequence[ServerSeen]) -> Iterator[ToolDifference]:
    """A call that fails or returns nothing is judged as that."""
    for number, (tool, _) in enumerate(base[0].answers):
        old, new = (_results(side, number) for side in (base, head))
        was, now = ({text for text, _ in side} - {""} for side in (old, new))
        if was and now and was != now:
            yield from (ToolDifference(kind, tool) for kind in _in_text(old, new))
        before, after = ([structured_of(text) for text, _ in side] for side in (old, new))
        if not (before and after) or not all(map(_says_something, before)) or before[0] == after[0]:
            continue
        if not any(map(_says_something, after)):
            yield ToolDifference("emptied", tool)
            continue
        shapes = (
            _shapes([(compact(structured_of(text)), seen) for text, seen in side]) for side in (old, new)
        )
        for kind, place in _in_json(*shapes):
            yield ToolDifference(kind, tool, place if kind in ("gone", "type") else "")


def _results(runs: Sequence[ServerSeen], number: int) -> _Results:
    answers = ((seen.answers[number][1], seen) for seen in runs if number < len(seen.answers))
    return [
        (answer.text, seen) for answer, seen in answers if answer.text is not None and not answer.is_error
    ]


def _in_text(old: _Results, new: _Results) -> Iterator[str]:
    """A model reads the text, so no client relies on its fields. JSON that is cut is no longer JSON."""
    before, after = _shapes(old), _shapes(new)
    if all(own.types[BODY] != {"text"} for own in (*before, *after)):
        yield from ("cut" if kind == "cut" else "differs" for kind, _ in _in_json(before, after))
    elif all(is_cut(_prose(*was), _prose(*now)) for was in old for now in new):
        yield "cut"
    elif next(differences(before, after), None):
        yield "differs"


def _in_json(before: list[ReplyShape], after: list[ReplyShape]) -> Iterator[tuple[str, str]]:
    for kind, place in differences(before, after):
        had, has = ([len(own.values.get(f"{place}[*]", ())) for own in side] for side in (before, after))
        is_shorter = kind == "differs" and max(has) < KEPT_SHARE * min(had)
        yield "cut" if is_shorter else "differs" if kind == "error" else kind, place


def _shapes(results: _Results) -> list[ReplyShape]:
    return [
        shape(text.encode(errors="replace"), str(text), {"content-type": "text/plain"}, seen.plain)
        for text, seen in results
    ]


def _prose(text: str, seen: ServerSeen) -> str:
    return " ".join(seen.plain(text).split())


def _says_something(value: Any) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return value not in (None, "") if inner is None else any(map(_says_something, inner))
