import pytest

from spanbench_analyzer.findings.gate.measurements import Statement
from spanbench_analyzer.findings.gate.twins import repeated

OWNER, WIDER = "SELECT name FROM owners WHERE id = ?", 'SELECT name, age FROM public."owners" WHERE id = ?'
TAG = "SELECT name FROM tags WHERE id = ?"


def runs(text, usual, most=None, caller=None):
    return Statement(text, usual, most or usual, caller)


@pytest.mark.parametrize(
    ("before", "after", "rises"),
    [
        ([runs(OWNER, 20)], [runs(OWNER, 20), runs(TAG, 6)], {TAG: 6}),
        ([runs(OWNER, 20)], [runs(OWNER, 23)], {OWNER: 3}),
        ([runs(OWNER, 20)], [runs(WIDER, 20)], {}),
        ([runs(OWNER, 20)], [runs(WIDER, 26)], {WIDER: 6}),
        ([runs(OWNER, 20)], [runs(OWNER, 20), runs(WIDER, 6)], {WIDER: 6}),
        ([runs(OWNER, 20)], [runs(OWNER, 14), runs(WIDER, 6)], {}),
        ([runs(OWNER, 20)], [runs(TAG, 6)], {TAG: 6}),
        ([runs(OWNER, 6, caller="a.py:1")], [runs(TAG, 6, caller="a.py:1")], {}),
        ([runs(OWNER, 0, most=9)], [runs(OWNER, 9)], {}),
        ([runs(OWNER, 1)], [runs(OWNER, 1, most=9)], {}),
        ([runs(OWNER, 20)], [runs(OWNER.replace("name", "extract(year from at)"), 20)], {}),
        ([], [runs("all others", 9)], {}),
    ],
)
def test_a_statement_is_held_to_its_twin(before, after, rises):
    assert {part.key: part.rise for part in repeated(before, after)} == rises
