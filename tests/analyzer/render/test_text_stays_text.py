import csv
import io
import json
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from spanbench_analyzer.render.formats.document import Bullets, Heading, Paragraph, Table
from spanbench_analyzer.render.formats.markdown import front_matter, to_markdown
from spanbench_core.errors import printable
from support.product import rows, spanbench

NAME, NOTE, TARGET, LABEL = (
    "<b>x</b> | y",
    "one\n---\ntype: forged",
    "\x1b[2Ja\x9b31m.py",
    "=1+1'; DROP VIEW runs; --",
)
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.fixture(autouse=True)
def hostile(log):
    for label, tokens in (("base", 10), (LABEL, 30)):
        for mode in ("manual", "[bold]x'"):
            log.add_run(NAME, mode, tokens, target=TARGET, notes=NOTE, label=label, internal=NOTE)


def test_on_the_terminal():
    commands = [
        ["summarize", "--verbose"],
        ["runs"],
        ["show", "last"],
        ["show", "last", "--json"],
        ["trends"],
        ["compare", "base", LABEL],
    ]
    commands += [
        ["sql", "FROM tool_events JOIN runs USING (run_id)", "--format", form]
        for form in ("table", "json", "csv")
    ]
    for words in commands:
        shown = spanbench("analyze", *words, code=None).stdout
        assert NAME in shown and "\x1b" not in shown and "\x9b" not in shown, words
        assert "csv" in words or "\n---\n" not in shown


def test_in_markdown_and_junit(store, project):
    spanbench("analyze", "summarize", "--revision", LABEL)
    spanbench("analyze", "compare", "base", LABEL, "--junit", "junit.xml", code=1)
    for path in store.brain.rglob("*.md"):
        _, head, body = path.read_text().split("---\n", 2)
        assert yaml.safe_load(head)["type"] in ("summary", "compare")
        page = MARKDOWN.render(body)
        assert "<td>&lt;b&gt;x&lt;/b&gt; | y" in page and "<b>" not in page and "<hr" not in page
    assert ElementTree.parse(project / "junit.xml").find(".//testcase").get("name").startswith(NAME)


def test_in_csv_and_json():
    query = "SELECT max(revision) FILTER (revision <> 'base'), max(notes), -1 FROM runs"
    _, row = csv.reader(io.StringIO(spanbench("analyze", "sql", query, "--format", "csv").stdout))
    assert row == ["'" + LABEL, NOTE, "-1"]
    assert rows("SELECT DISTINCT target FROM tool_events") == [{"target": TARGET}]
    assert json.loads(spanbench("analyze", "show", "last", "--json").stdout)["events"][0]["target"] == TARGET


TEXT = st.text(st.sampled_from(list("ab1 _*`[]()<>&|#-+=.!~:\\\"'\n\x1b\x85\ufffe")), min_size=1, max_size=12)


@given(TEXT.filter(str.strip))
def test_any_text_survives_markdown(text):
    blocks = [Heading(text), Paragraph(text), Bullets([text]), Table([text], [[text]])]
    inlines = [token.children for token in MARKDOWN.parse(to_markdown(blocks)) if token.type == "inline"]
    assert [[(child.type, child.content) for child in children] for children in inlines] == [
        [("text", printable(text).strip())]
    ] * 5


@given(st.one_of(TEXT, st.sampled_from(["No", "1e3", "0x1F", "2026-01-31", "1:30", "null", "12345678"])))
def test_any_text_survives_front_matter(text):
    _, line, _ = front_matter({"key": text}).splitlines()
    assert yaml.safe_load(line) == {"key": text}
