"""The views give codes. Their words are in one table, and no logic reads them."""

import json
import re

from spanbench_analyzer.engine.sentences import SENTENCES
from spanbench_sql import views
from support.product import ROOT, runs, spanbench

# Version 0.1.0 logged a reply that was cut only as these words.
OLD_LOGS = {"_run_gaps": ["any tokens it used are not counted"]}


def texts_in(sql):
    return [text for text in re.findall(r"--.*|'((?:[^']|'')*)'", sql) if text]


def test_no_view_holds_a_sentence():
    found = {
        name: [text for text in texts_in(view.select) if re.search(r"[a-z],? [a-z]", text)]
        for name, view in views().items()
    }
    assert {name: texts for name, texts in found.items() if texts} == OLD_LOGS


def test_each_code_of_a_view_has_a_sentence_and_each_sentence_a_use():
    sql = "\n".join(view.select for view in views().values())
    sql += (ROOT / "analyzer/spanbench_analyzer/findings/bill/usage.py").read_text()
    assert set(re.findall(r"\b(?:note|sentence)\('(\w+)'", sql)) <= SENTENCES.keys()
    assert [code for code in SENTENCES if f"'{code}'" not in sql] == []


def test_a_detail_and_a_sources_own_caveat_stay_text(log):
    log.add_run(internal="a {0} trial", caveat="it's {} off")
    (run,) = runs()
    assert "marked internal: a {0} trial" in run["claim_reasons"] and "it's {} off" in run["caveats"]


def test_the_bill_shows_a_sources_caveat_whatever_its_words(log):
    for run_id in ("7f3a", "b2c9"):
        log.add_run(input_tokens=100, caveat=f"a reply of run {run_id} could not be read")
    log.add_run(caveat="this run has no model call")
    caveats = json.loads(spanbench("analyze", "profile", "--json").stdout)["caveats"]
    assert [text for text in caveats if text.startswith("In ")] == [
        "In 2 runs, a reply of run 7f3a could not be read"
    ]
