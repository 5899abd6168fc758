import re

from spanbench_analyzer.findings.bill import advice
from spanbench_analyzer.render import wording
from spanbench_analyzer.render.bill.sentences import BILL_SENTENCES
from spanbench_sql import views
from support.product import ROOT


def test_every_code_has_a_sentence_and_every_sentence_a_use():
    sources = [
        *(ROOT / "analyzer").rglob("*.py"),
        *(ROOT / "core").rglob("*.py"),
        *ROOT.glob("spanbench/**/*.py"),
    ]
    sources = [
        path for path in sources if "render" not in path.parts or path.stem not in ("wording", "sentences")
    ]
    text = "".join(path.read_text() for path in sources)
    known = {*wording._SENTENCES, *wording._COMPOSED}
    assert set(re.findall(r'Note\(\s*"(\w+)"', text)) <= known
    assert {
        code for code in known - {*BILL_SENTENCES} if f'"{code.removeprefix("moved_")}"' not in text
    } == set()


def test_every_finding_has_its_title_and_each_agents_remedy():
    causes = re.findall(
        r"\w+", views()["bill_findings"].column_notes["cause"].partition(":")[2].replace(" or ", " ")
    )
    kinds = [
        *advice._VALUES,
        "heavy_start",
        "unused_tools",
        "read_again",
        "repeated_failure",
        "cheaper_model",
    ]
    misses = [f"miss_{cause}" for cause in causes]
    own = [
        f"try_{kind}_in_{agent.replace('-', '_')}" for agent, has in advice._SETTINGS.items() for kind in has
    ]
    assert {*BILL_SENTENCES} == {
        *own,
        *misses,
        *(f"{verb}_{name}" for verb in ("do", "try") for name in kinds + misses),
    }
