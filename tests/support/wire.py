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
INTERACTION = {
    "id": "i1",
    "model": "gemini-2.5-flash",
    "status": "completed",
    "steps": [{"type": "function_call", "id": "c1", "name": "read_file", "arguments": {"path": "a.py"}}],
    "usage": {
        "total_input_tokens": 100_000,
        "total_cached_tokens": 40_000,
        "total_output_tokens": 600,
        "total_thought_tokens": 400,
        "total_tokens": 101_000,
        "input_tokens_by_modality": [{"modality": "text", "tokens": 100_000}],
    },
}


def interaction_events(whole):
    (step,), rest = whole["steps"], {key: value for key, value in whole.items() if key != "steps"}
    if step["type"] == "function_call":
        start, delta = (
            {**step, "arguments": {}},
            {"type": "arguments_delta", "arguments": json.dumps(step["arguments"])},
        )
    else:
        start, delta = {"type": step["type"]}, step["content"][0]
    return [
        {"event_type": "interaction.created", "interaction": {"id": whole["id"], "status": "in_progress"}},
        {"event_type": "step.start", "index": 0, "step": start},
        {"event_type": "step.delta", "index": 0, "delta": delta},
        {"event_type": "step.stop", "index": 0},
        {"event_type": "interaction.completed", "interaction": rest},
    ]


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
