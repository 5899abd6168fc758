"""What the server does for a request. It is read apart from the clock, which exporting spans would slow."""

import contextlib
import functools
import json
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from spanbench_collector.drivers.gate.journeys import Walk, WalkedJourney
from spanbench_collector.drivers.gate.server import ServiceSide
from spanbench_collector.drivers.probe.probe import Probe
from spanbench_collector.drivers.rounds import in_turn
from spanbench_collector.log.spans import Span
from spanbench_core.vocabulary import http as h
from .statements import with_statements
from .work import work_of

if TYPE_CHECKING:
    from spanbench_collector.drivers.gate.databases.postgres import StatementRuns

LOOKS = (5, 41)
_IDLE_S = 0.3  # What runs in this time, with no request, is a job in the background.
_COUNTED = {"db_queries": "db", "outgoing_calls": "call"}


@dataclass
class _Traced:
    probe: Probe
    request: Span
    statements: "list[StatementRuns] | None"  # By the side's own PostgreSQL.


def read_traces(journeys: Sequence[WalkedJourney]) -> None:
    """All journeys take turns, so that their spans are awaited only once."""
    sides = [walk.side for walk in journeys[0].walks]
    waiting: dict[ServiceSide, list[_Traced]] = {side: [] for side in sides if side.exports}

    stalled, background = set[Walk](), dict[ServiceSide, set[str]]()
    # Alike on both sides, or a statement would not know its twin.
    masked = functools.cache(lambda text: functools.reduce(lambda own, side: side.masked(own), sides, text))

    def trace(walk: Walk) -> None:
        if walk.side not in waiting or walk in stalled:
            return
        if since_last := counters.get(walk.side):
            since_last()
        for probe in walk.new_pass():
            reply, statements = probe.fetch("traced"), since_last() if since_last else None
            if not reply.failed:
                waiting[walk.side].append(_Traced(probe, reply.span, statements))
            elif reply.span.attributes[h.ERROR_TYPE] == "timeout":
                stalled.add(walk)

    def collect() -> None:
        sent_at = time.monotonic()
        for side, requests in waiting.items():
            _record(side, requests, sent_at, masked, background.get(side, ()))
            requests.clear()

    def in_doubt(_: int) -> list[WalkedJourney]:
        collect()
        return [j for j in journeys if any(s[-1].conditions.is_in_doubt(s, *_COUNTED) for s in j.steps)]

    most = max(probe.conditions.rules.samples or LOOKS[0] for j in journeys for probe in j.walks[-1].probes)
    with contextlib.ExitStack() as stack:
        opened = {s: stack.enter_context(db.statements()) for s in waiting if (db := s.commands.database)}
        counters = {side: since_last for side, since_last in opened.items() if since_last}
        for exports in filter(None, (side.exports for side in sides)):
            exports.listen()
        time.sleep(_IDLE_S * bool(counters))
        background |= {side: {statement.text for statement in read()} for side, read in counters.items()}
        for journey in in_turn(journeys, LOOKS if most >= LOOKS[0] else [most], in_doubt):
            journey.on_each_side(trace)
    collect()


def mark_uncounted(journeys: Sequence[WalkedJourney]) -> None:
    """A driver that nothing instruments looks the same as no database."""
    sides = [walk.side for walk in journeys[0].walks]
    probes = [[probe for journey in journeys for probe in journey.walks[n].probes] for n in range(len(sides))]
    saw_one = [any(any(probe.samples.get("db_queries", ())) for probe in own) for own in probes]
    for side, own, has_seen in zip(sides, probes, saw_one, strict=True):
        if side.exports:
            side.notes += [f"For {side.checkout.name}, {note.rstrip('.')}." for note in side.exports.notes]
            can_see = side.exports.sees_queries or side.commands.database
            is_known = has_seen or (can_see and (any(saw_one) or not sides[1:]))
            for probe in () if is_known else own:
                probe.facts[h.SAW_NO_QUERY] = True


def _record(
    side: ServiceSide,
    requests: Sequence[_Traced],
    sent_at: float,
    masked: Callable[[str], str],
    background: Collection[str],
) -> None:
    found = (
        side.exports.under([each.request for each in requests], sent_at) if side.exports and requests else {}
    )
    explained = set[tuple[Probe, str]]()
    for each in requests:
        spans = found.get(each.request.span_id)
        if spans is None and each.statements is None:
            continue
        work = with_statements(work_of(spans or []), each.statements or [], background)
        for entry in work:
            entry["operation"] = masked(entry["operation"])
            if (each.probe, entry["operation"]) in explained:
                entry.pop("plan", None)
            explained.add((each.probe, entry["operation"]))
        each.request.attributes |= {h.SERVER_WORK: json.dumps(work), h.HAS_NO_SPANS: spans is None or None}
        for metric, kind in _COUNTED.items():
            if spans or kind == "db":
                each.probe.samples[metric].append(sum(e["count"] for e in work if e["kind"] == kind))
