"""The cache never changes an answer: not after any history of the log, nor on a cluster."""

import gzip
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import duckdb
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from spanbench_analyzer.engine.cache import manifest, parts, refresh, segments
from spanbench_analyzer.engine.cache.cluster import workers
from spanbench_analyzer.engine.database import open_database
from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.findings.summary import SummaryOptions, build_summary
from spanbench_analyzer.render.formats.data import sealed_json
from spanbench_core.store import Store
from spanbench_sql import script
from support.product import LogBuilder, only_run, spanbench, spanbench_process, summary


def summary_bytes(store, **options):
    return sealed_json(build_summary(replay(store, **options), SummaryOptions()))


def without_cache(store):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(store.log, Path(folder, "log"))
        return summary_bytes(Store(Path(folder)))


@contextmanager
def small_pieces():
    """Sizes at which a few runs already make several segments and parts, and get compacted."""
    with (
        mock.patch.object(segments, "SEGMENT_BYTES", 9000),
        mock.patch.object(parts, "PART_SPANS", 12),
        mock.patch.object(refresh, "_MAX_SMALL", 1),
    ):
        yield


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.store, self.source = Store(self.folder / "store"), LogBuilder(Store(self.folder / "source"))
        self.store.log.mkdir(parents=True)
        self.names = (f"file-{number}.jsonl" for number in itertools.count())

    def teardown(self):
        shutil.rmtree(self.folder)

    def new_lines(self, tokens):
        run_id = self.source.add_run(f"s{tokens % 2}", ("manual", "x")[self.source.count % 2], tokens)
        return next(self.source.store.log.glob(f"*/{run_id}-*")).read_bytes()

    def files(self):
        return sorted(self.store.log.glob("*.jsonl"))

    def file(self, which):
        return self.files()[which % len(self.files())]

    @initialize()
    def start(self):
        (self.store.log / next(self.names)).write_bytes(b"".join(map(self.new_lines, range(100, 104))))

    @rule(tokens=st.integers(100, 999), share=st.floats(0, 1))
    def log_a_run_across_two_files(self, tokens, share):
        lines = self.new_lines(tokens).splitlines(keepends=True)
        for some in (lines[: int(share * 4)], lines[int(share * 4) :]):
            (self.store.log / next(self.names)).write_bytes(b"".join(some))

    @precondition(files)
    @rule(which=st.integers(0, 9), tokens=st.integers(100, 999), cut=st.integers(1, 2000))
    def append_while_being_read(self, which, tokens, cut):
        data = self.new_lines(tokens)
        with self.file(which).open("ab", buffering=0) as file:
            file.write(data[:cut])
            with small_pieces():
                replay(self.store)
            file.write(data[cut:])

    @precondition(files)
    @rule(which=st.integers(0, 9), share=st.floats(0, 1))
    def cut(self, which, share):
        os.truncate(self.file(which), int(self.file(which).stat().st_size * share))

    @precondition(files)
    @rule(which=st.integers(0, 9))
    def edit_keeping_size_and_time(self, which):
        path = self.file(which)
        before = path.stat()
        path.write_bytes(
            path.read_bytes().replace(b'chars","value":{"intValue":"4', b'chars","value":{"intValue":"7', 1)
        )
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    @precondition(files)
    @rule(which=st.integers(0, 9), how=st.sampled_from(["remove", "copy", "gzip", "join"]))
    def move(self, which, how):
        path = self.file(which)
        data = path.read_bytes()
        if how == "copy":
            (self.store.log / next(self.names)).write_bytes(data)
            return
        path.unlink()
        if how == "gzip":
            path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(data))
        elif how == "join" and self.files():
            self.file(0).write_bytes(data + self.file(0).read_bytes())

    @invariant()
    def the_cache_changes_nothing(self):
        with small_pieces():
            cached = summary_bytes(self.store)
        assert cached == without_cache(self.store)


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=4, stateful_step_count=8)
TestHistory.pytestmark = [pytest.mark.thorough]


def cache_files(store):
    return {file.name for file in manifest.Manifest.load(store.cache / "all").cache_files()}


def test_only_new_bytes_are_parsed_and_only_changed_run_files_rewritten(log, store):
    first, second = log.add_run(), log.add_run()
    spanbench("analyze", "summarize")
    before, written = cache_files(store), {p.name: p.stat().st_ino for p in store.reports.glob("runs/*.json")}
    third = log.add_run()
    with mock.patch.object(segments, "parse_segment", wraps=segments.parse_segment) as parse:
        spanbench("analyze", "summarize")
    assert [piece.file[11:27] for call in parse.call_args_list for piece in call.args[0]] == [third]
    assert before < cache_files(store)

    spanbench("mark", "plan-changed", "--run", first)
    next(store.log.glob(f"*/{third}-*")).unlink()
    spanbench("analyze", "summarize")
    now = {p.name: p.stat().st_ino for p in store.reports.glob("runs/*.json")}
    assert {name: inode == written[name] for name, inode in now.items()} == {
        f"{first}.json": False,
        f"{second}.json": True,
    }


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """A store with a cache, and its summary."""
    store = Store(tmp_path_factory.mktemp("store"))
    LogBuilder(store).add_run()
    return store, summary_bytes(store)


@pytest.mark.parametrize("damage", ["flip", "empty", "remove"])
@pytest.mark.parametrize("pattern", ["manifest", "*-runs.parquet", "?" * 16 + ".parquet"])
@pytest.mark.thorough_cases
def test_a_damaged_cache_is_rebuilt(warm, store, pattern, damage):
    original, before = warm
    shutil.copytree(original.root, store.root)
    (path,) = (store.cache / "all").glob(pattern)
    data = path.read_bytes()
    path.unlink() if damage == "remove" else path.write_bytes(
        b"" if damage == "empty" else data.replace(b"1", b"2")
    )
    assert summary_bytes(store) == before
    assert replay(store).sql("SELECT count(*) AS n FROM spans") == [{"n": 4}]


def test_a_new_version_rebuilds_it(log, store, monkeypatch):
    log.add_run()
    replay(store)
    before = cache_files(store)
    monkeypatch.setattr(manifest, "parser_version", lambda: "the next one")
    assert only_run()["token_proxy"] == 100
    assert cache_files(store) and not before & cache_files(store)


def test_a_read_only_store_still_answers(log, store):
    log.add_run()
    replay(store)
    log.add_run()
    expected = without_cache(store).decode()
    # File modes do not bind root, unless it gives up that power.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    subprocess.run(["chmod", "-R", "a-w", store.root], check=True)
    command = [*unprivileged, sys.executable, "-m", "spanbench", "analyze", "summarize", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    subprocess.run(["chmod", "-R", "u+w", store.root], check=True)
    assert (done.returncode, done.stdout) == (0, expected)
    assert "was not written" in done.stderr and not store.reports.exists()


@pytest.mark.thorough
def test_readers_and_a_writer_run_together(store):
    writer = """
import os, time, spanbench
with spanbench.run("s"):
    calls = 0
    while not os.path.exists("stop"):
        with spanbench.tool("read") as call:
            call.result("four")
        calls += 1
        time.sleep(0.002)
print(calls)
"""
    seen = [[], []]

    def read(counts):
        while len(counts) < 3:
            counts += [
                run["tool_calls"] for run in replay(store).sql("FROM runs WHERE tool_calls = token_proxy")
            ]

    with subprocess.Popen([sys.executable, "-c", writer], stdout=subprocess.PIPE) as process:
        readers = [threading.Thread(target=read, args=(counts,)) for counts in seen]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, readers))
        Path("stop").touch()
        calls = int(process.stdout.read())
    assert all(len(counts) == 3 and counts == sorted(counts) for counts in seen)
    assert (only_run()["tool_calls"], summary()["skipped_lines"]) == (calls, 0)


@pytest.fixture
def history(log, store):
    for number in range(24):
        log.add_run(f"s{number % 3}", ("manual", "x_warm")[number % 2], 100 + number, setup_ms=number)
    with next(store.log.glob("*/*")).open("a") as file:
        file.write('{"cut')
    return without_cache(store)


@pytest.mark.thorough
def test_dask_gives_the_same_bytes_when_a_worker_is_killed(history, store):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(**options) as cluster,
        workers(cluster.scheduler_address, store) as on_cluster,
    ):
        victim = store.root / "killed"

        def killing_a_worker_mid_task(function, items):
            def task(item):
                result = function(item)
                if function.func.__name__ == "derive_part" and not victim.exists():
                    victim.write_text(str(os.getpid()))
                    os.kill(os.getpid(), 9)
                return result

            return on_cluster(task, items)

        with small_pieces():
            assert summary_bytes(store, mapper=killing_a_worker_mid_task) == history
    assert int(victim.read_text()) != os.getpid()
    assert len(manifest.Manifest.load(store.cache / "all").parts) > 3


@pytest.mark.thorough
def test_replay_on_a_local_cluster_warms_the_cache(history, store):
    pytest.importorskip("distributed")
    assert "24 runs, 1 skipped" in spanbench_process("analyze", "replay", "--scheduler", "local").stdout
    made = cache_files(store)
    assert summary_bytes(store) == history and cache_files(store) == made


def test_the_quick_reader_gives_the_careful_ones_rows_or_refuses(old_store, log):
    log.add_run(notes='"é"\n\\ {"values":[{"a":1}]}')
    whole = b"".join(path.read_bytes() for path in old_store.log.rglob("*.jsonl"))
    line = whole.partition(b"\n")[0]

    def read(reader, data):
        Path("lines").write_bytes(data)
        lines = script(reader).replace("$path", "'lines'").replace("$longest", "1000000")
        with open_database(1) as database:
            return database.sql(f"SELECT * EXCLUDE (line_index) FROM ({lines}\n)").fetchall()

    for data in (whole, whole.replace(b"\n", b"\r\n")):
        assert read("read_whole_lines", data) == read("read_any_lines", data)
    odd = (
        line[:-9],
        b"",
        b" " + line,
        b" ",
        b"{}",
        b"[1]",
        line + line,
        line.replace(b"stringValue", b"kvlistValue"),
    )
    for data in odd:
        with pytest.raises(duckdb.InvalidInputException):
            read("read_whole_lines", whole + data + b"\n" + whole)


@pytest.mark.thorough
def test_usage_derives_no_run_record_and_a_changed_run_leaves_the_others_alone(log, store):
    ids = [log.add_run(input_tokens=5) for _ in range(5)]
    spanbench("analyze", "usage")
    assert not [name for name in cache_files(store) if name.endswith("-runs.parquet")]
    summary()
    before = cache_files(store)
    spanbench("mark", "plan-changed", "--run", ids[0])
    assert summary_bytes(store) == without_cache(store) and before < cache_files(store)
