"""Compares the sides' results of the same planned calls. What is left out is a loss, and tighter words are not."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from spanbench_collector.drivers.experiments.job import ServerSeen
from spanbench_collector.formats.loose import parsed
from spanbench_collector.log.spans import compact
from spanbench_collector.measure.results import structured_of
from .contracts import ToolDifference
from .meters.replies import KEPT_SHARE, differences
from .meters.shapes import ReplyShape, shape

_Results = list[tuple[str, ServerSeen]]  # One call's, in each of a side's runs.

_SHORTEST_TEXT = 40
_LONGEST_NOTICE = 300  # Such as "Output truncated. Call again with an offset."


def changed_results(base: Sequence[ServerSeen], head: Sequence[ServerSeen]) -> Iterator[ToolDifference]:
    """A call that fails or returns nothing is judged as that."""
    for number, (tool, _) in enumerate(base[0].answers):
        sides = [
            [(seen.answers[number][1], seen) for seen in side if number < len(seen.answers)]
            for side in (base, head)
        ]
        sides = [[(answer, seen) for answer, seen in side if not answer.is_error] for side in sides]
        if not all(sides):
            continue
        if max(answer.media_count for answer, _ in sides[1]) < min(
            answer.media_count for answer, _ in sides[0]
        ):
            yield ToolDifference("cut", tool)
        old, new = ([(str(answer.text), seen) for answer, seen in side if answer.text] for side in sides)
        # A model reads the text, so no program relies on its fields.
        yield from (
            ToolDifference("cut" if kind == "cut" else "differs", tool) for kind, _ in _changes(old, new)
        )
        old, new = (
            [(compact(own), seen) for answer, seen in side if any(_leaves(own := structured_of(answer.text)))]
            for side in sides
        )
        if len(old) == len(sides[0]) and not new:
            yield ToolDifference("emptied", tool)
        yield from (ToolDifference(kind, tool, place) for kind, place in _changes(old, new))


def _changes(old: _Results, new: _Results) -> Iterator[tuple[str, str]]:
    if not (old and new) or {text for text, _ in old} == {text for text, _ in new}:
        return
    if all(_is_cut(one.plain(was), other.plain(now), was, now) for was, one in old for now, other in new):
        yield "cut", ""
        return
    before, after = _shapes(old), _shapes(new)
    for kind, place in differences(before, after):
        had, has = ([len(own.values.get(f"{place}[*]", ())) for own in side] for side in (before, after))
        if kind in ("gone", "type"):
            yield kind, place
        else:
            yield "cut" if max(has) < KEPT_SHARE * min(had) else "differs", ""


def _shapes(results: _Results) -> list[ReplyShape]:
    kind = {"content-type": "text/plain"}
    return [shape(text.encode(errors="replace"), text, kind, seen.plain) for text, seen in results]


def _is_cut(old_plain: str, new_plain: str, old: str, new: str) -> bool:
    """JSON is, if it has fewer rows or a text in it is cut. JSON that is cut like a text is no longer JSON."""
    documents = parsed(old), parsed(new)
    if not all(isinstance(own, dict | list) for own in documents):
        return _is_shortened(old_plain, new_plain)
    was, now = ([*_leaves(own)] for own in documents)
    has_fewer_rows = _most_rows(documents[1]) < KEPT_SHARE * _most_rows(documents[0]) and len(
        now
    ) < KEPT_SHARE * len(was)
    pairs = zip(was, now, strict=True) if len(was) == len(now) else ()
    return has_fewer_rows or any(_is_shortened(*pair) for pair in pairs)


def _is_shortened(old: str, new: str) -> bool:
    """Over a fifth is missing: one stretch, perhaps with a notice in its place, or whole lines."""
    if len(old) < _SHORTEST_TEXT or len(new) >= KEPT_SHARE * len(old):
        return False
    kept = sum(len(os.path.commonprefix([old[::way], new[::way]])) for way in (1, -1))  # noqa: RUF071
    if kept >= min(_SHORTEST_TEXT, len(new) / 2) and len(new) - kept <= _LONGEST_NOTICE:
        return True
    lines = set(old.splitlines())
    are_fewer = len(new.split()) < KEPT_SHARE * len(old.split())
    return are_fewer and sum(len(line) + 1 for line in new.splitlines() if line in lines) > KEPT_SHARE * len(
        new
    )


def _parts(document: Any) -> list[Any]:
    """It and all that it holds. A loop, since JSON may be nested deeper than Python's calls."""
    parts = [document]
    for part in parts:
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
    return parts


def _leaves(document: Any) -> Iterator[str]:
    return (str(part) for part in _parts(document) if part is not None and not isinstance(part, dict | list))


def _most_rows(document: Any) -> int:
    """Of a list, or of an object whose values are all objects or lists."""
    rows = (
        len(part)
        for part in _parts(document)
        if isinstance(part, list)
        or (isinstance(part, dict) and all(isinstance(own, dict | list) for own in part.values()))
    )
    return max(rows, default=0)
