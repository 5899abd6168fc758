"""Plays replies to the wire's observer, and logs the run."""

import json

from agents.scripted_model import event_bytes
from spanbench_collector.formats.model_apis.observer import Exchange, WireObserver
from spanbench_collector.log.files import write_whole
from spanbench_collector.runs.identity import Run
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Scenario
from .product import MS, T0

ASK = {"model": "claude-opus-4-8", "max_tokens": 9, "messages": [], "contents": [], "prompt": "Why?"}


def body_of(reply):
    return b"".join(map(event_bytes, reply)) if isinstance(reply, list) else json.dumps(reply).encode()


def logged_exchanges(store, exchanges, at=T0, mode="manual", more=lambda run: []):
    """Each is a path and a reply, whole or as events, and may have a status and an error too."""
    run = Run(Scenario("s"), mode)
    observer, spans = WireObserver(run), more(run)
    for number, (path, reply, *outcome) in enumerate(exchanges):
        start = at + 2 * number * MS
        exchange = Exchange(
            str(number), 1, "POST", f"http://127.0.0.1/v1/{path}", start, start + MS, 0, *outcome or [200]
        )
        spans += [*observer.request(exchange, body_of(ASK)), *observer.response(exchange, body_of(reply))]
    ending = {v.ANSWER_QUALITY: "high", v.CAVEATS: observer.caveats(()) or None}
    write_whole(store, run.run_id, [*spans, run.end_span(at, at + 1000 * MS, "ok", ending)])
