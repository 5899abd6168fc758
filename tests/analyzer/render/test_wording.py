import re

from spanbench_analyzer.render import wording
from spanbench_sql import views
from support.product import ROOT


def test_every_code_has_a_sentence_and_every_sentence_a_use():
    sources = [*(ROOT / "analyzer").rglob("*.py"), *(ROOT / "core").rglob("*.py")]
    sources = [
        path for path in sources if "render" not in path.parts or path.stem not in ("wording", "sentences")
    ]
    text = "".join(path.read_text() for path in sources)
    known = {*wording._SENTENCES, *wording._COMPOSED}
    assert set(re.findall(r'Note\(\s*"(\w+)"', text)) <= known
    findings = set(
        re.findall(
            r"'(\w+)'",
            views()["bill_findings"].select
            + views()["_turns"].select
            + views()["_items"].select
            + views()["_arrivals"].select,
        )
    )
    remedies = {
        f"try_{kind}{cause}" for kind in findings for cause in ("", *(f"_{name}" for name in findings))
    }
    assert {code for code in known - remedies if f'"{code.removeprefix("moved_")}"' not in text} == set()
