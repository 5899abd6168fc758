"""Compares the two sides' replies. What differs between two replies of the base itself is noise, and is left out."""

import functools
import json
import math
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from spanbench_collector.drivers.gate.journeys import Walk, WalkedJourney, each_journey
from spanbench_collector.drivers.probe.probe import Probe
from spanbench_core.vocabulary import http as h
from .memory import noting_growth
from .shapes import BODY, ReplyShape, shape_of

Differences = Iterator[tuple[str, str]]  # Each a kind and a place.

_PASSES = 4
_MOST_LOGGED = 20
KEPT_SHARE = 0.8
_SHORTEST_TEXT = 40
_WORTH_COMPRESSING = 1024
_ERRORS = ("$.errors", "$.error")  # As GraphQL and JSON-RPC fail, with status 200.
_VALIDATORS = ("ETag", "Last-Modified", "Expires")
_LIFETIME = re.compile(r"\b(?:max-age|s-maxage)=\"?0*[1-9]")


def read_replies(journeys: Sequence[WalkedJourney]) -> None:
    shapes: dict[Probe, list[ReplyShape]] = defaultdict(list)

    def keep(walk: Walk) -> None:
        for probe in walk.new_pass():
            if not (reply := probe.fetch("compared", keep=True)).failed:
                shapes[probe].append(shape_of(reply, walk.side, probe.values))

    for journey in noting_growth(
        each_journey("Comparing the replies of", [j for j in journeys if j.walks[1:]])
    ):
        shapes.clear()
        for _ in range(_PASSES):
            journey.on_each_side(keep)
        for base, head in journey.steps:
            if shapes[base][1:]:
                found = sorted(
                    differences(shapes[base], shapes[head]), key=lambda entry: entry[0] == "differs"
                )
                entries = [{"kind": kind, "place": place} for kind, place in found[:_MOST_LOGGED]]
                for entry, walk in product(
                    entries, journey.walks
                ):  # A key may be a secret that we were given.
                    entry["place"] = walk.side.masked(entry["place"])
                head.facts |= {
                    h.REPLY_DIFFERENCES: json.dumps(entries),
                    h.REPLY_RULE: head.conditions.rules.replies,
                }


def differences(base: Sequence[ReplyShape], head: Sequence[ReplyShape]) -> Differences:
    if not head:  # Only these requests accept gzip, so the timed ones may all succeed.
        yield "refused", "Accept-Encoding"
        return
    yield from _in_headers(base, head)
    parents = {path: parent for shape in (*base, *head) for path, parent in shape.parents.items()}
    told: set[str] = set()  # What lies under one of these says nothing new.
    for path in dict.fromkeys(path for shape in (*base, *head) for path in shape.types):
        if (parent := parents.get(path, "")) in told:
            told.add(path)
        elif kind := _at(path, parent, base, head):
            told.add(path)
            yield kind, path


def _in_headers(base: Sequence[ReplyShape], head: Sequence[ReplyShape]) -> Differences:
    def is_lost(name: str, pattern: re.Pattern[str] | str = ".") -> bool:
        had, has = (
            [re.search(pattern, shape.headers.get(name.lower(), "")) for shape in s] for s in (base, head)
        )
        return all(had) and not any(has)

    if is_lost("Content-Encoding", "gzip|deflate") and head[0].size >= min(
        0.9 * base[0].size, _WORTH_COMPRESSING
    ):
        yield "uncompressed", "Content-Encoding"
    yield from (("header_gone", name) for name in (*_VALIDATORS, "Cache-Control") if is_lost(name))
    was_kept = is_lost("Cache-Control", _LIFETIME) or is_lost("Cache-Control", "^(?!.*no-store)")
    if not is_lost("Cache-Control") and was_kept and all("cache-control" in shape.headers for shape in base):
        yield "uncached", "Cache-Control"
    elif not is_lost("Cache-Control"):
        for name in ("Cache-Control", "Location"):
            was, now = ({shape.headers.get(name.lower()) for shape in side} for side in (base, head))
            yield from [("differs", f"the header {name}")] * (
                len(was) == 1 and None not in was and not was & now
            )


def _at(path: str, parent: str, base: Sequence[ReplyShape], head: Sequence[ReplyShape]) -> str | None:
    had, has = ([shape.types.get(path, set()) for shape in side] for side in (base, head))
    before, after = ([shape.values.get(path, []) for shape in side] for side in (base, head))
    was, now = (set[str]().union(*side) - {"null"} for side in (had, has))

    def share(shape: ReplyShape) -> float:
        """Of the objects that could have this field."""
        return len(shape.values.get(path, ())) / (shape.objects[parent] or math.nan)

    def is_said(values: list[Any]) -> bool:
        return any(value or value == () for value in values)

    if path in _ERRORS and all(map(is_said, after)) and not any(map(is_said, before)):
        return "error"
    if any(had) != all(had):
        return None
    # A list that is empty, or a null in the place of an object, has lost no field.
    if was and not path.endswith(("*", "[*]")) and not any(math.isnan(share(shape)) for shape in head):
        was_in_all = all(share(shape) == 1 for shape in base) and not any("null" in own for own in had)
        if not any(has) or (was_in_all and all(share(shape) < 1 / 2 for shape in head)):
            return "gone"
    if not any(has) or not any(had):
        return "differs" if all(had) or all(has) else None
    if was and all(own - was - {"null"} for own in has):
        return "type"
    if path == BODY and was == now == {"text"}:
        return _in_text(base, head)
    if any(own != before[0] for own in before):
        # Noise, unless what was new in every pass is now always the same, as from a cache.
        is_stuck = len(after) == _PASSES == after.count(after[0]) and max(map(before.count, before)) == 1
        return "differs" if is_stuck else None
    if 2 * after.count(before[0]) >= len(after):
        return None
    pairs = zip(before[0], after[0], strict=True) if len(before[0]) == len(after[0]) else ()
    texts = [(old, new) for old, new in pairs if isinstance(old, str) and isinstance(new, str) and old != new]
    is_shorter = (
        texts
        and all(_is_cut(*pair) or _is_start(*pair) for pair in texts)
        and any(_is_cut(*p) for p in texts)
    )
    return "cut" if is_shorter else "differs"


def _in_text(base: Sequence[ReplyShape], head: Sequence[ReplyShape]) -> str | None:
    """A page with one word that varies is still compared by its others."""
    if all(_is_cut(old.prose, new.prose) for old in base for new in head):
        return "cut"
    before, after = ([Counter(shape.words) for shape in side] for side in (base, head))
    for always, ever in ((before, after), (after, before)):
        if functools.reduce(operator.and_, always) - functools.reduce(operator.or_, ever):
            return "differs"
    is_steady = all(shape.words == base[0].words for shape in base)
    return "differs" if is_steady and all(shape.words != base[0].words for shape in head) else None


def _is_cut(old: str, new: str) -> bool:
    """Over a fifth is missing, and next to nothing is new."""
    if len(old) < _SHORTEST_TEXT or len(new.rstrip(" .…")) >= KEPT_SHARE * len(old):
        return False
    added = Counter(new.split()) - Counter(old.split())
    return _is_start(old, new) or sum(len(word) * count for word, count in added.items()) <= len(new) / 10


def _is_start(old: str, new: str) -> bool:
    return old.startswith(new.rstrip(" .…"))
