"""What the server does for a request. It is read apart from the clock, which exporting spans would slow."""

import contextlib
import functools
import json
import time
from collections.abc import Sequence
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

LOOKS = (9, 41)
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

    def walks_of(chosen: Sequence[WalkedJourney]) -> list[Walk]:
        own = (walk for journey in chosen for walk in journey.walks if walk.side in waiting)
        return [walk for walk in own if any(probe.is_usable for probe in walk.probes)]

    def collect() -> None:
        sent_at = time.monotonic()
        for side, requests in waiting.items():
            _record(side, requests, sent_at)
            requests.clear()

    def in_doubt(_: int) -> list[Walk]:
        collect()
        return walks_of(
            [j for j in journeys if any(s[-1].conditions.is_in_doubt(s, *_COUNTED) for s in j.steps)]
        )

    walks = walks_of(journeys)
    most = max((probe.sample_count for walk in walks for probe in walk.probes), default=0)
    with contextlib.ExitStack() as stack:
        counters = {s: stack.enter_context(db.statements()) for s in waiting if (db := s.commands.database)}
        for exports in filter(None, (side.exports for side in sides)):
            exports.listen()
        for walk in in_turn(
            walks, [min(look, most) if most < LOOKS[0] else look for look in LOOKS], in_doubt
        ):
            if since_last := counters.get(walk.side):
                since_last()
            for probe in walk.new_pass():
                reply, statements = probe.fetch("traced"), since_last() if since_last else None
                if probe.is_usable and not reply.failed:
                    waiting[walk.side].append(_Traced(probe, reply.span, statements))
    collect()
    probes = {
        side: [probe for walk in walks if walk.side is side for probe in walk.probes] for side in waiting
    }
    querying = [side for side in waiting if any(any(p.samples.get("db_queries", ())) for p in probes[side])]
    for side, exports in ((side, side.exports) for side in sides if side.exports):
        side.notes += [f"For {side.checkout.name}, {note.rstrip('.')}." for note in exports.notes]
        # A driver that nothing instruments looks the same as no database.
        can_see = exports.sees_queries or counters.get(side)
        for probe in (
            probes[side] if side not in querying and not (can_see and (querying or not sides[1:])) else ()
        ):
            probe.facts[h.SAW_NO_QUERY] = True


def _record(side: ServiceSide, requests: Sequence[_Traced], sent_at: float) -> None:
    found = (
        side.exports.under([each.request for each in requests], sent_at) if side.exports and requests else {}
    )
    masked = functools.cache(side.masked)
    for each in requests:
        spans = found.get(each.request.span_id)
        if spans is None and each.statements is None:
            continue
        work = with_statements(work_of(spans or []), each.statements or [])
        for entry in work:
            entry["operation"] = masked(entry["operation"])
        each.request.attributes |= {h.SERVER_WORK: json.dumps(work), h.HAS_NO_SPANS: spans is None or None}
        for metric, kind in _COUNTED.items():
            if spans or kind == "db":
                each.probe.samples[metric].append(sum(e["count"] for e in work if e["kind"] == kind))
