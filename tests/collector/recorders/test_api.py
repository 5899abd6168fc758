import asyncio
import queue
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import spanbench
from support.product import log_text, only_run, pick, rows, runs


def read(path, text="x" * 10):
    with spanbench.tool("read_file", target=path) as call:
        call.result(text)


def test_a_run_gives_its_whole_record(project, store):
    (project / "triage.toml").write_text(
        'scenario_id = "triage"\n[expect]\nfiles = ["src/a.py"]\nfacts = ["max_redirects"]\nanswer = ["20", "loop"]'
    )
    with spanbench.run("triage.toml", mode="Manual", label="v1") as run:
        with spanbench.tool("grep", target="redirect") as call:
            call.result("src/a.py:3:redirect\nsrc/b.py:9:redirect")
        read("./src/a.py", "価格 🚀 max_redirects secret_content")
        read(project / "src" / "a.py", "again")
        with pytest.raises(FileNotFoundError), spanbench.tool("read_file", target="gone.py"):
            raise FileNotFoundError("no gone.py")
        run.answer("a loop, past 20")

    record = only_run()
    assert pick(record, "run_id", "mode", "revision", "status", "origin") == (
        run.run_id,
        "manual",
        "v1",
        "ok",
        "live",
    )
    assert pick(record, "tool_calls", "tool_errors", "search_iterations") == (4, 1, 1)
    assert pick(record, "files_opened", "repeat_reads", "files_surfaced", "repeat_surfaces") == (1, 1, 2, 2)
    assert pick(record, "chars_surfaced", "token_proxy") == (39 + 33 + 5 + 10, 22)
    assert 0 < record["time_to_first_good_answer_ms"] < record["time_to_full_proof_ms"] < record["wall_ms"]
    assert pick(record, "answer_quality", "claim", "llm_calls") == ("high", "public-claim-worthy", None)
    assert "secret_content" not in log_text(store)


def test_warm_leaves_a_600_ms_setup_out_and_cold_includes_it():
    for mode in ("index_cold", "index_warm"):
        with spanbench.run("triage", mode=mode):
            with spanbench.setup():
                time.sleep(0.6)
                read("everything.py", "x" * 400)
            read("a.py")
            spanbench.mark("good-answer")
            spanbench.mark("full-proof")

    cold, warm = runs()
    spans = {(s["run_id"], s["name"]): s for s in rows("SELECT run_id, name, start_ns, end_ns FROM spans")}
    for record, left_out in ((cold, 0), (warm, warm["setup_ms"])):
        own = spans[record["run_id"], "run triage"]
        moments = {
            "wall_ms": own["end_ns"],
            "time_to_first_good_answer_ms": spans[record["run_id"], "mark good-answer"]["start_ns"],
            "time_to_full_proof_ms": spans[record["run_id"], "mark full-proof"]["start_ns"],
        }
        assert record["setup_ms"] >= 600
        for field, moment in moments.items():
            assert record[field] == pytest.approx((moment - own["start_ns"]) / 1e6 - left_out)
    assert cold["time_to_first_good_answer_ms"] > 600
    assert (cold["token_proxy"], warm["token_proxy"]) == (103, 3)


def test_decorated_functions_record_their_arguments_and_results():
    @spanbench.tool("read_file")
    def fetch(path):
        return "12345"

    @spanbench.tool
    async def grep(pattern, limit=5):
        return "a.py:1:hit"

    assert fetch("outside.py") == "12345"
    with spanbench.run("triage"):
        assert fetch("a.py") == "12345"
        assert asyncio.run(grep(pattern="hit")) == "a.py:1:hit"

    assert [
        tuple(row.values())
        for row in rows("SELECT tool_name, target, payload_chars FROM tool_events ORDER BY seq")
    ] == [
        ("read_file", "a.py", 5),
        ("grep", "hit", 10),
    ]


def test_runs_at_once_keep_their_own_calls_across_threads_and_tasks():
    pool = ThreadPoolExecutor(2)

    async def agent(name, calls):
        with spanbench.run(name):
            for _ in range(calls):
                await asyncio.wrap_future(pool.submit(read, name))
                await asyncio.to_thread(read, name)
                thread = threading.Thread(target=read, args=(name,))
                thread.start()
                thread.join()

    async def all_three():
        await asyncio.gather(agent("a", 3), agent("b", 7), asyncio.sleep(0))
        read("outside")

    asyncio.run(all_three())
    pool.shutdown()
    assert rows(
        "SELECT scenario_id, target, count(*) AS n FROM tool_events JOIN runs USING (run_id) GROUP BY ALL ORDER BY 1"
    ) == [
        {"scenario_id": "a", "target": "a", "n": 9},
        {"scenario_id": "b", "target": "b", "n": 21},
    ]


def test_a_worker_older_than_the_run_joins_it():
    jobs = queue.Queue()
    worker = threading.Thread(target=lambda: read(jobs.get()))
    worker.start()
    with spanbench.run("triage"):
        jobs.put("a.py")
        worker.join()
    assert only_run()["tool_calls"] == 1


def test_outside_a_run_nothing_is_written(store):
    with spanbench.setup():
        read("a.py")
    spanbench.mark("good-answer")
    assert not store.root.exists()


def test_an_exception_passes_through_and_fails_the_run():
    with pytest.raises(KeyError), spanbench.run("triage"):
        raise KeyError
    assert pick(only_run(), "status", "tool_calls", "token_proxy") == ("failed", None, None)


def test_an_unwritable_store_is_one_warning(project, capsys):
    (project / "file").write_text("")
    with spanbench.run("triage", store=project / "file" / "store"):
        for _ in range(3):
            read("a.py")
    assert capsys.readouterr().err.count("cannot record") == 1


def test_a_result_that_cannot_be_measured_leaves_the_run_incomplete_not_too_small():
    class Odd:
        def __str__(self):
            raise RuntimeError("no text")

    with spanbench.run("triage"):
        read("a.py")
        read("b.py", Odd())
    assert only_run()["status"] == "incomplete"


def test_the_apps_telemetry_settings_and_random_seed_change_nothing(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "3")
    monkeypatch.setenv("OTEL_ATTRIBUTE_COUNT_LIMIT", "2")
    with spanbench.run("triage"):
        for _ in range(3):
            random.seed(1)
            read("a.py")
    assert pick(only_run(), "tool_calls", "repeat_reads") == (3, 2)


def test_connect_has_every_view(log):
    log.add_run(tokens=7)
    connection = spanbench.connect()
    assert connection.sql("SELECT token_proxy FROM runs").fetchall() == [(7,)]
    assert connection.sql("SELECT count(*) FROM verdicts").fetchall() == [(0,)]


def test_a_worker_started_during_setup_counts_once_setup_is_over():
    jobs = queue.Queue()
    with spanbench.run("triage", mode="x_warm"):
        with spanbench.setup():
            worker = threading.Thread(target=lambda: read(jobs.get()))
            worker.start()
        jobs.put("a.py")
        worker.join()
    assert pick(only_run(), "tool_calls", "chars_surfaced") == (1, 10)


def test_a_tool_inside_a_tool_is_counted_and_said():
    with spanbench.run("nested"), spanbench.tool("outline") as call:
        read("a.py")
        call.result("x")
    with spanbench.run("in turn"):
        read("a.py")
        read("b.py")
    assert [(run["tool_calls"], len(run["caveats"])) for run in runs()] == [(2, 1), (2, 0)]
