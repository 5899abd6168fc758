"""What the server does for a request. It is read apart from the clock, which exporting spans would slow."""

import json
import time
from collections.abc import Sequence

from spanbench_collector.drivers.gate.server import ServiceSide
from spanbench_collector.drivers.probe.probe import Probe
from spanbench_collector.drivers.rounds import in_turn
from spanbench_collector.log.spans import Span
from spanbench_core.vocabulary import http as h
from .work import work_of

LOOKS = (9, 41)
_COUNTED = {"db_queries": "db", "outgoing_calls": "call"}


def read_traces(sides: Sequence[ServiceSide], routes: Sequence[Sequence[Probe]]) -> None:
    """All routes take turns, so that their spans are awaited only once."""
    sent: dict[ServiceSide, list[tuple[Probe, Span]]] = {side: [] for side in sides if side.exports}
    side_of = {
        p: side
        for probes in routes
        for side, p in zip(sides, probes, strict=True)
        if side in sent and p.is_usable
    }

    def collect() -> None:
        sent_at = time.monotonic()
        for side, requests in sent.items():
            found = (
                side.exports.under([span for _, span in requests], sent_at)
                if side.exports and requests
                else {}
            )
            for probe, request in ((probe, span) for probe, span in requests if span.span_id in found):
                work = work_of(found[request.span_id])
                for entry in work:
                    entry["operation"] = side.masked(entry["operation"])
                request.attributes[h.SERVER_WORK] = json.dumps(work)
                for metric, kind in _COUNTED.items():
                    probe.samples[metric].append(
                        sum(entry["count"] for entry in work if entry["kind"] == kind)
                    )
            requests.clear()

    def in_doubt(_: int) -> list[Probe]:
        collect()
        return [
            p
            for probes in routes
            if probes[-1].conditions.is_in_doubt(probes, *_COUNTED)
            for p in probes
            if p in side_of
        ]

    most = max((probe.sample_count for probe in side_of), default=0)
    for exports in filter(None, (side.exports for side in sides)):
        exports.listen()
    for probe in in_turn(
        [*side_of], [min(look, most) if most < LOOKS[0] else look for look in LOOKS], in_doubt
    ):
        if not (reply := probe.fetcher.fetch("traced")).failed:
            sent[side_of[probe]].append((probe, reply.span))
    collect()
