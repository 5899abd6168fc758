import csv
import io
import json
import re
import shutil
from pathlib import Path

import duckdb
import pytest

import spanbench as api
from spanbench_analyzer.engine.replay import replay
from spanbench_collector.formats.transcripts.contract import ImportOptions
from spanbench_collector.recorders.importing.batch import import_paths
from spanbench_core import vocabulary
from spanbench_core.store import Store
from spanbench_core.vocabulary import http, imports, tools
from spanbench_sql import LOG, queries, views
from support.product import ROOT, log_text, rows, spanbench
from support.transcripts import Claude, save

KEYS = {
    "prices": "rank",
    "billed_calls": "run_id, seq",
    "context_items": "run_id, call_seq, source, tool_seq",
    "bill_findings": "run_id, kind, call_seq, tool_seq",
    "spans": "run_id, trace_id, span_id",
    "marks": "run_id, span_id",
    "tool_events": "run_id, seq",
    "llm_calls": "run_id, seq",
    "tool_usage": "run_id, tool_name",
    "tool_schemas": "run_id, source, tool_name",
    "file_reads": "run_id, file",
    "runs": "run_id",
    "outliers": "scenario_id, mode, run_id, metric",
    "http_samples": "sample_id",
    "measurements": "measurement_id",
    "verdicts": "check_id",
    "metric_verdicts": "check_id, metric",
    "service_verdicts": "report_id",
    "samples": "measurement_id, metric, seq",
    "breakdowns": "measurement_id, kind, key",
    "server_work": "measurement_id, kind, operation",
}


@pytest.fixture(scope="module")
def full_log(tmp_path_factory):
    """One replay in which every view has rows."""
    store = Store(tmp_path_factory.mktemp("store"))
    for name in ("store-v1", "store-service", "store-plans"):
        shutil.copytree(ROOT / "tests" / "data" / name / "log", store.log, dirs_exist_ok=True)
    session = Claude(model="claude-opus-4-5").call("a", fresh=20_000).result("a").reply("b", fresh=21_000)
    assert not import_paths([save(store.root / "s.jsonl", session.lines)], store, ImportOptions()).errors
    return replay(store)


@pytest.mark.parametrize(
    "view", [view for view in views().values() if view.is_public], ids=lambda view: view.name
)
def test_a_view_has_a_unique_key_and_every_column_is_documented(full_log, view):
    (counts,) = full_log.sql(
        f"SELECT count(*) AS n, count(DISTINCT row({KEYS[view.name]})) AS keys FROM {view.name}"
    )
    assert counts["n"] == counts["keys"] > 0
    columns = [column["column_name"] for column in full_log.sql(f"DESCRIBE {view.name}")]
    assert view.about.startswith("One row") and columns == list(view.column_notes)


def test_the_views_use_only_the_vocabularys_names():
    known = {
        value
        for module in (vocabulary, http, imports, tools)
        for value in vars(module).values()
        if isinstance(value, str)
    }
    known |= {vocabulary.STATED + name for name in vocabulary.STATED_FIELDS}
    prefixes = tuple(name for name in known if name.startswith("spanbench.http.") and name.endswith("."))
    text = "".join(path.read_text() for path in (ROOT / "sql").rglob("*.sql"))
    used = set(re.findall(r"'((?:spanbench|gen_ai|http|url|vcs)\.[\w.]+)'", text))
    assert len(used) > 50 and {name for name in used - known if not name.startswith(prefixes)} == set()


def test_each_ready_made_query_answers(old_store):
    assert queries() and [name for name in queries() if not rows(name)] == []


def test_ready_made_queries_give_hand_worked_answers(log):
    for tokens in (10, 30):
        log.add_run(tokens=tokens, label="v1")
    assert rows("tokens-by-week") == [
        {
            "week": "2026-01-26",
            "mode": "manual",
            "runs": 2,
            "token_proxy": 40,
            "input_tokens": None,
            "output_tokens": None,
        }
    ]
    assert rows("slowest_tools") == [
        {"tool_name": "read_file", "calls": 2, "total_ms": 0.2, "median_ms": 0.1, "slowest_ms": 0.1}
    ]


def test_without_a_query_it_lists_views_columns_and_queries():
    shown = spanbench("analyze", "sql").stdout
    assert all(name in shown for name in [*KEYS, *queries(), "payload_chars", "Distinct files read"])


def test_a_query_from_a_file_to_each_format(log, project):
    log.add_run(tokens=7)
    (project / "q.sql").write_text(
        "-- A comment.\nSELECT token_proxy AS n, input_tokens AS n, started_at, now() > started_at AS past FROM runs;"
    )
    for name in ("out.csv", "out.json", "out.parquet"):
        spanbench("analyze", "sql", "--file", "q.sql", "--output", name)
    assert list(csv.reader(io.StringIO(Path("out.csv").read_text())))[1] == [
        "7",
        "",
        "2026-01-31T09:01:00.000000Z",
        "true",
    ]
    assert json.loads(Path("out.json").read_text())[0] == {
        "n": 7,
        "n_1": None,
        "started_at": "2026-01-31T09:01:00.000000Z",
        "past": True,
    }
    assert duckdb.sql("SELECT n FROM 'out.parquet'").fetchall() == [(7,)]
    assert rows("SELECT TIMESTAMPTZ '2026-01-31 10:00+01' AS at") == [{"at": "2026-01-31T09:00:00.000000Z"}]
    assert rows("PIVOT runs ON mode USING sum(token_proxy) GROUP BY scenario_id") == [
        {"scenario_id": "triage", "manual": 7}
    ]


def test_no_query_changes_the_log(log, store):
    log.add_run()
    before, path = log_text(store), store.log / store.log_files()[0]
    for query in (
        f"COPY runs TO '{path}'",
        f"SELECT 1; COPY runs TO '{path}'; SELECT 1",
        "DELETE FROM spans",
        f"EXPLAIN ANALYZE COPY runs TO '{path}'",
    ):
        assert "only a query that reads" in spanbench("analyze", "sql", query, code=2).stderr
    assert "inside the store" in spanbench("analyze", "sql", "runs", "--output", path, code=2).stderr
    with pytest.raises(duckdb.Error):
        api.connect().execute("DELETE FROM spans")
    assert log_text(store) == before


def test_a_mistake_gets_a_remedy():
    assert "lists the views" in spanbench("analyze", "sql", "SELECT nope FROM runs", code=2).stderr
    assert 'Did you mean "slowest_tools"' in spanbench("analyze", "sql", "slow_tools", code=2).stderr


def test_two_dashes_in_a_text_hide_no_view(log):
    log.add_run()
    assert rows("SELECT 'git diff -- a' AS command, count(*) AS n FROM runs")[0]["n"] == 1


def test_each_view_declares_just_what_it_reads():
    for view in views().values():
        select = view.select.replace("UNPIVOT (", "FROM (").replace("ON COLUMNS(* EXCLUDE", "-- ")
        tree = "json_extract_string(json_serialize_sql(?::TEXT), '$..table_name')"
        ((names,),) = duckdb.execute(f"SELECT {tree}", [select]).fetchall()
        assert set(names) & {LOG, *views()} - {view.name} == set(view.reads), view.name


def test_a_query_may_list_the_views_or_name_one_in_a_text(log):
    log.add_run()
    assert rows("SELECT count(*) AS n FROM runs, query_table('marks')") == [{"n": 2}]
    assert set(KEYS) <= {row["name"] for row in rows("SHOW TABLES")}
