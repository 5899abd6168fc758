"""The functions and the statements that a regression is laid to."""

import json

import pytest

from spanbench_analyzer.findings.gate.checks import load_report
from spanbench_analyzer.findings.gate.functions import flames, grown_functions
from spanbench_analyzer.render.gate.reasons import reasons_of
from spanbench_core.stacks import Function, stack_key, stack_of
from spanbench_core.vocabulary import http as h
from support.gate import HttpLog

VIEW, LATER = "view (a.py:1)", "view (a.py:9)"
BEFORE = {f"{VIEW};load (a.py:3)": 6, f"{VIEW};render [web/page.py]": 4}


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({f"{LATER};row (a.py:5);link (b.py:2);reverse [web/urls.py]": 2}, [("link", None, "b.py:2")]),
        ({f"{LATER};link (b.py:2)": 1, f"{LATER};load (a.py:11)": 7}, [("link", None, "b.py:2")]),
        ({f"{LATER};load (a.py:11)": 8}, [("load", 6, "a.py:11")]),
        ({f"{LATER};render [web/page.py]": 6}, [("view", 10, "a.py:9")]),
        ({"compress [gzip.py]": 2}, [("compress", None, "gzip.py")]),
        ({"one (c.py:1)": 1.6, "two (c.py:5)": 0.5}, [("one", None, "c.py:1"), ("two", None, "c.py:5")]),
        ({"one (c.py:1)": 1.6, f"{LATER};load (a.py:11)": 6.5}, [("one", None, "c.py:1")]),
        ({f"{LATER};noise (a.py:7)": 0.2}, []),
    ],
)
def test_the_innermost_function_of_the_project_that_explains_a_rise_is_named(more, named):
    after = {f"{LATER};load (a.py:11)": 6, f"{LATER};render [web/page.py]": 4} | more
    assert [(part.key, part.before, part.caller) for part in grown_functions(BEFORE, after, 2)] == named


def test_a_flame_lies_within_its_caller():
    after = {f"{LATER};load (a.py:3)": 6, f"{LATER};link (b.py:2)": 2, LATER: 1}
    boxes = [(f.name, f.depth, f.start_ms, f.baseline_ms, f.current_ms) for f in flames(BEFORE, after)]
    assert boxes == [("view", 0, 0, 10, 9), ("load", 1, 0, 6, 6), ("link", 1, 6, 0, 2)]


def test_a_stack_keeps_the_projects_frames_whatever_they_are_called():
    own, others = Function("a (b:1);[c]", "x (1).py", 4), [Function(name, "lib.py", None) for name in "wxyz"]
    found = stack_of(stack_key([others[0], own, *others[1:]]))
    assert [function.name[0] for function in found] == ["a", "x", "z"] and found[0].line == 4


def reading(*statements, ms=20):
    work = [{"kind": "db", "count": 1, "self_ms": 1, "plan": "p", **entry} for entry in statements]
    return {"ttfb": [ms] * 3, "reply": {h.SERVER_WORK: json.dumps(work)}}


def of(table, columns="a", **facts):
    return {"operation": f"SELECT {columns} FROM {table}", **facts}


READS = [
    ([of("t", rows=5), of("u", rows=900)], [of("t", "a, b", rows=50), of("u", rows=900)], True),
    ([of("t", rows=1, blocks=12)], [of("t", rows=1, blocks=1657)], True),
    ([of("t", access={"t": "walk"})], [of("t", access={"t": "scan"})], True),
    ([of("t", rows=1)], [of("t", rows=9)], False),
    ([of("t", rows=30, count=30)], [of("t", "a, b", rows=30)], False),
    ([of("t", rows=1), of("u", rows=40)], [of("t", "a, u.b", rows=40)], False),
    ([of("t", rows=5)], [of("t", rows=5), of("new", rows=500, access={"new": "scan"})], False),
    ([of("t", access={"t": "scan", "u": "search"})], [of("t", access={"t": "search", "u": "scan"})], False),
]


def test_a_statement_is_held_to_what_its_twin_read(store):
    log = HttpLog(store)
    report_id = log.whole_check([(reading(*before), reading(*after)) for before, after, _ in READS])
    found = {case.name: case.regressed for case in load_report(log.replay(), report_id).routes}
    assert found == {f"GET /{n}": ["db_work"] * fails for n, (_, _, fails) in enumerate(READS)}


SLOWER = [
    (
        [of("t", "a", self_ms=2), of("t", "bb", self_ms=9)],
        [of("t", "a, c", self_ms=60), of("t", "bb, c", self_ms=9)],
        "a statement takes 2 → 60 ms: SELECT a, c FROM t.",
    ),
    (
        [of("t")],
        [of("t"), of("t", "count(*)", self_ms=70, caller="a.py:3")],
        "a new statement takes 70 ms: SELECT count(*) FROM t, called at a.py:3.",
    ),
    ([of("t")], [of("t"), of("u", self_ms=5)], None),  # It is too little of the rise.
    ([of("t", self_ms=50)], [of("t", self_ms=85)], None),
]


def test_a_statement_that_explains_a_slower_reply_is_named(store):
    log = HttpLog(store)
    report_id = log.whole_check([(reading(*before), reading(*after, ms=100)) for before, after, _ in SLOWER])
    cases = sorted(load_report(log.replay(), report_id).routes, key=lambda case: case.name)
    said = [case.slower_statement and reasons_of(case)[0].partition("ms): ")[2] for case in cases]
    assert said == [text for *_, text in SLOWER]
