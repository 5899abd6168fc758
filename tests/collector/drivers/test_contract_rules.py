"""What counts as a broken promise of an MCP server, and as a result that has lost something."""

import json

import pytest

from spanbench.workflows.carried_values import with_captures
from spanbench_collector.drivers.calls.server import Answer
from spanbench_collector.drivers.experiments.job import ServerSeen
from spanbench_collector.drivers.gate.contracts import broken_promises
from spanbench_collector.drivers.gate.tool_results import changed_results
from spanbench_collector.measure.results import mcp_text
from support.index import write_scenario
from support.product import ROOT, log_text, rows, spanbench

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
NOTICE = " [Output truncated. Call again with a larger offset parameter to see the rest.]"
LINES = "".join(f"line {n} of the file\n" for n in range(50))


def seen(tool=(), text="", structured=None, images=0):
    result = {"content": [{"type": "text", "text": text}]} | (
        {} if structured is None else {"structuredContent": structured}
    )
    return [
        ServerSeen({"t": dict(tool)}, [("t", Answer(mcp_text(result), False, 0, 0, images))], False, [])
    ] * 2


def taking(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


LOOP = taking(node={"$ref": "#/$defs/n"}) | {"$defs": {"n": taking(next={"$ref": "#/$defs/n"}, id=TEXT)}}


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        (taking(a=TEXT), taking(b=TEXT), [("parameter_gone", "a")]),
        (taking(a=TEXT), taking("a", a=TEXT), [("required", "a")]),
        (taking("a", a=TEXT), taking(a=TEXT, b=taking("c", c=TEXT)), []),
        (
            taking(a={"items": taking(b=TEXT, c=TEXT)}),
            taking(a={"items": taking(b=TEXT)}),
            [("parameter_gone", "a[*].c")],
        ),
        (taking(a=taking(b=TEXT)), taking(), [("parameter_gone", "a")]),
        (taking(a=TEXT), taking(a=NUMBER), [("narrowed", "a")]),
        (taking(a={"type": "integer"}), taking(a=NUMBER), []),
        (taking(a={"anyOf": [TEXT, {"type": "null"}]}), taking(a=TEXT), []),
        (taking(a={"enum": [1, 2]}), taking(a={"enum": [2, 3]}), [("narrowed", "a")]),
        (taking(a={"enum": [1]}), taking(a={"enum": [1, 2]}), []),
        (taking(a=taking(b=TEXT)), taking(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": taking(b=TEXT)}}, []),
        (
            taking(a={"description": "The file to read."}),
            taking(a={"description": "."}),
            [("undescribed", "")],
        ),
        (LOOP, LOOP, []),
        (taking(a=TEXT, b={"$ref": "#"}), taking(b={"$ref": "#"}), [("parameter_gone", "a")]),
        (taking(a={"description": "\n    Ping.\n    "}), taking(a={"description": "\n    Ping.\n    "}), []),
        (taking(a=TEXT), taking(a=TEXT | {"enum": ["x"]}), [("narrowed", "a")]),
        (taking(a={"enum": ["x", "y"]}), taking(a={"anyOf": [{"const": "x"}, TEXT]}), []),
        (taking(a={"enum": [1, 2]}), taking(a={"enum": [1.0, 2]}), []),
        (taking("a", a={"type": ["string", "null"]}), taking("a", a=TEXT), [("narrowed", "a")]),
        (taking(m=taking(a=TEXT)), taking(m={"additionalProperties": TEXT}), []),
        (
            {"allOf": [taking(a=TEXT), taking(b=TEXT)]},
            {"allOf": [taking("a", a=TEXT), taking(b=TEXT)]},
            [("required", "a")],
        ),
        (
            {"anyOf": [taking(a=TEXT), taking(b=TEXT)]},
            {"anyOf": [taking("a", a=TEXT), taking(b=TEXT)]},
            [("required", "a")],
        ),
        ({"anyOf": [taking(a=TEXT)]}, {"anyOf": [taking(a=TEXT), taking("b", b=TEXT)]}, []),
        ({"properties": 3, "required": 3, "$ref": "#"}, None, []),
    ],
)
def test_a_parameter_is_held_to_what_it_took(before, after, found):
    sides = (seen({"inputSchema": schema}) for schema in (before, after))
    assert [(kind, place) for kind, _, place in broken_promises(*sides)] == found


@pytest.mark.parametrize(
    ("schema", "before", "after", "is_broken"),
    [
        (taking("a", a=TEXT), {"a": "x"}, {"a": 1}, True),
        (taking("a", a=TEXT), {"a": "x"}, None, True),
        (taking("a", a=TEXT), {}, {"a": 1}, False),
        ({"$ref": "http://127.0.0.1:1/schema"}, {}, {}, False),
    ],
)
def test_a_result_is_held_to_its_own_schema(schema, before, after, is_broken):
    sides = (seen({"outputSchema": schema}, structured=own) for own in (before, after))
    assert [found.kind for found in broken_promises(*sides)] == ["invalid"] * is_broken


ITEMS = [{"name": f"item {letter}", "size": 3} for letter in "abcdefghij"]


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        ({"text": LINES}, {"text": LINES[:500] + "\n[truncated]"}, ["cut"]),
        ({"text": LINES}, {"text": LINES[:60] + NOTICE}, ["cut"]),
        ({"text": LINES}, {"text": "".join(LINES.splitlines(True)[::2])}, ["cut"]),
        ({"text": json.dumps([LINES])}, {"text": json.dumps([LINES[:60] + NOTICE])}, ["cut"]),
        ({"text": json.dumps(ITEMS)}, {"text": json.dumps({"items": ITEMS[:2], "more": True})}, ["cut"]),
        ({"text": json.dumps(dict(enumerate(ITEMS)))}, {"text": json.dumps({0: ITEMS[0]})}, ["cut"]),
        ({"text": LINES}, {"text": LINES.replace(" of the file", "")}, ["differs"]),
        ({"text": "A screenshot.", "images": 1}, {"text": "A screenshot."}, ["cut"]),
        ({"text": LINES}, {"text": LINES[:-40]}, ["differs"]),
        ({"text": json.dumps(ITEMS)}, {"text": json.dumps(ITEMS)[:150]}, ["cut"]),
        ({"text": json.dumps(ITEMS)}, {"text": json.dumps(ITEMS[:5])}, ["cut"]),
        ({"text": json.dumps(ITEMS, indent=8)}, {"text": json.dumps(ITEMS)}, []),
        (
            {"text": json.dumps(ITEMS)},
            {"text": json.dumps([{"name": item["name"]} for item in ITEMS])},
            ["differs"],
        ),
        ({"text": "At 12:00:01, 3f2a9c0e77b1"}, {"text": "At 12:00:02, 9c0e77b13f2a"}, []),
        ({"structured": {"a": 1, "b": 2}}, {"structured": {"a": 1}}, ["gone"]),
        ({"structured": {"a": ITEMS}}, {"structured": {"a": []}}, ["emptied"]),
        ({"text": "a", "structured": {"a": 1}}, {"text": "a"}, ["emptied"]),
    ],
)
def test_a_result_may_differ_and_must_lose_nothing(before, after, found):
    assert [own.kind for own in changed_results(seen(**before), seen(**after))] == found


def test_an_id_that_a_recorded_call_took_from_a_result_is_captured():
    calls = [
        ({"title": "a", "project_id": 7}, '{"count": 41, "issue": {"id": 41, "project": 7}}'),
        ({"issue_id": 41, "project_id": 7}, "Started job 9f31c2aa07, in src/a.py"),
        ({"job": "9f31c2aa07", "path": "src/a.py", "ids": [41]}, ""),
    ]
    assert with_captures(calls) == [
        ({"title": "a", "project_id": 7}, {"issue_id_2": "issue.id"}),
        ({"issue_id": "{issue_id_2}", "project_id": 7}, {"job_3": r"regex:Started job ([\w=-]+)"}),
        ({"job": "{job_3}", "path": "src/a.py", "ids": ["{issue_id_2}"]}, {}),
    ]


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("job.id", None),
        (r"regex:Started (\w+)", None),
        ("job.name", 'the capture job = "job.name" finds nothing'),
    ],
)
def test_a_plan_feeds_one_result_to_the_next_call_and_logs_no_captured_value(
    project, store, expression, problem
):
    result = {"content": [{"type": "text", "text": "Started quartz77 for $query"}]}
    (project / "can.json").write_text(
        json.dumps({"result": result | {"structuredContent": {"job": {"id": "quartz77"}}}})
    )
    calls = [
        {"tool": "lookup", "capture": {"job": expression}},
        {"tool": "lookup", "arguments": {"query": "#{job} {x}"}},
    ]
    server = ["{python}", str(ROOT / "tests" / "agents" / "canned_server.py"), "can.json"]
    said = spanbench(
        "run", write_scenario(m={"server": server, "calls": calls}), code=2 if problem else 0
    ).stderr
    sizes = [row["payload_chars"] for row in rows("FROM tool_events ORDER BY seq")]
    assert (problem in said) if problem else sizes == [21, 21 + len("#quartz77 {x}")]
    assert "quartz77" not in log_text(store) + said
