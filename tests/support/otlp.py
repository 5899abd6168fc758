"""Spans as a framework would write them, and OTLP/JSON that holds them."""

import json
from pathlib import Path

from spanbench_collector.log.spans import Span, derived_id, encode_line
from support.product import MS, T0

TRACES = Path(__file__).parents[1] / "data" / "traces"


def span(name, attributes=None, at=0, ms=5, trace="t", parent="root", **fields):
    """`at` is in ms. A span's id comes from its name and time, a root's from its trace."""
    return Span(
        name,
        derived_id(trace, digits=32),
        derived_id(trace, name, at) if parent else derived_id(trace, "root"),
        T0 + at * MS,
        T0 + (at + ms) * MS,
        dict(attributes or {}),
        parent_id=derived_id(trace, parent) if parent == "root" else parent,
        **{"scope": "app", **fields},
    )


def root(attributes=None, **fields):
    return span("task", attributes, **{"parent": None, "ms": 100, **fields})


def tool(result="four", path="a.py", more=None, **fields):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "read_file",
        "gen_ai.tool.call.arguments": json.dumps({"path": path}),
        "gen_ai.tool.call.result": result,
        **(more or {}),
    }
    return span("execute_tool read_file", {k: v for k, v in attributes.items() if v is not None}, **fields)


def message(*spans):
    """One export request, without the mark of our own log."""
    batches = [json.loads(encode_line(one))["resourceSpans"][0] for one in spans]
    for batch in batches:
        assert batch["resource"]["attributes"].pop()["key"] == "spanbench.format"
    return {"resourceSpans": batches}


def write_trace(name, *spans):
    path = Path(name)
    path.write_text("".join(json.dumps(message(one)) + "\n" for one in spans))
    return path
