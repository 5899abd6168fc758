"""Importing again, forks, and files as they are found on people's disks."""

import gzip
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanbench_collector.formats.transcripts.contract import ImportOptions
from spanbench_collector.log.files import files_by_subject
from spanbench_collector.log.spans import encode_line
from spanbench_collector.recorders.importing.batch import import_paths
from spanbench_collector.recorders.importing.ledger import ImportLedger
from spanbench_core.store import Store
from support.product import SPANBENCH, only_run, pick, rows, runs, spanbench
from support.transcripts import (
    START,
    Claude,
    Codex,
    atif,
    atif_step,
    gemini_header,
    gemini_prompt,
    gemini_reply,
    save,
    swe_agent,
)


def claude_session():
    claude = Claude().prompt("Où est la boucle ?").reply("a", output=9).call("a", output=159).call("b")
    return claude.result("b", "é" * 9, is_error=True).result("a").prompt().reply("c")


def uuid7(second):
    stamp = f"{int((START.timestamp() + second) * 1000):012x}"
    return f"{stamp[:8]}-{stamp[8:]}-7000-8000-000000000000"


def codex_fork_with_turn_ids():
    parent = Codex(uuid7(0)).line("turn_context", turn_id=uuid7(1)).prompt().shell("p").tokens(100)
    fork = Codex(uuid7(60), 60, forked_from_id=parent.session).replay(parent)
    return fork.line("turn_context", turn_id=uuid7(61)).prompt().shell("f").tokens(50)


SAMPLES = {
    "claude": claude_session().lines,
    "claude resumed": claude_session().fork("s2", "kept").prompt().call("d").result("d").lines,
    "claude fork": claude_session().fork("s2", "noted").prompt().call("d").result("d").lines,
    "codex": Codex().prompt().tokens().shell("1").tokens(7).shell("2", "rg x").lines,
    "codex fork": codex_fork_with_turn_ids().lines,
    "gemini": [
        gemini_header(),
        gemini_prompt("u", 0),
        gemini_reply("a", 1),
        gemini_reply("a", 1, reads=["a.py"]),
        {"$rewindTo": "a"},
        gemini_reply("b", 2),
    ],
    "gemini json": {**gemini_header(), "messages": [gemini_prompt("u", 0), gemini_reply("a", 1, reads="ab")]},
    "atif": atif(atif_step(100), atif_step(20)),
    "swe-agent": swe_agent("open a.py", "ls", execution_time=0.5),
}


def spans_after(*contents):
    """The spans that count after importing each content in turn. Every record is derived from them."""
    with tempfile.TemporaryDirectory() as folder:
        store, path = Store(Path(folder, "store")), Path(folder, "session.jsonl")
        for content in contents:
            path.write_bytes(content)
            import_paths([path], store, ImportOptions())
        ledger = ImportLedger(store)
        spans = [span for run_id in files_by_subject(store) for span in ledger.run(run_id).spans.values()]
        ledger.close(keep_index=False)
        return sorted(map(encode_line, spans))


def cuts(whole):
    ends = [number + 1 for number, byte in enumerate(whole) if byte == ord("\n")]
    return st.one_of(st.sampled_from(ends), st.integers(0, len(whole)))


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=12)
@given(data=st.data())
@pytest.mark.thorough_cases
def test_part_of_a_file_before_or_after_the_whole_changes_nothing(name, data):
    whole = save("whole", SAMPLES[name]).read_bytes()
    part, expected = whole[: data.draw(cuts(whole))], spans_after(whole)
    assert len(expected) > 3
    assert spans_after(part, whole) == expected
    assert spans_after(whole, part) == expected


@pytest.mark.parametrize("name", ["claude-code/pomodoro.jsonl", "codex/v0.66.jsonl", "gemini/appended.jsonl"])
@settings(max_examples=5)
@given(data=st.data())
def test_published_transcripts_at_any_cut(shared_data, name, data):
    whole = (shared_data / "transcripts" / name).read_bytes()
    part = whole[: data.draw(cuts(whole))]
    assert spans_after(part, whole) == spans_after(whole, part) == spans_after(whole)


def test_grown_moved_and_older_copies_add_only_what_is_new(store):
    lines = claude_session().lines
    assert "1 new" in spanbench("import", save("a.jsonl", lines[:3])).stdout
    assert "1 updated" in spanbench("import", save("a.jsonl", lines)).stdout
    before = {name: (store.log / name).read_bytes() for name in store.log_files()}
    for path in ("a.jsonl", save("moved/b.jsonl", lines), save("older.jsonl", lines[:2]), "."):
        assert "0 new, 0 updated, 1 unchanged" in spanbench("import", path).stdout
    assert {name: (store.log / name).read_bytes() for name in store.log_files()} == before
    spanbench("import", "a.jsonl", "--store", "fresh")
    assert only_run() == only_run("--store", "fresh")


@pytest.mark.parametrize("records", [claude_session().lines, {"scenario_id": "s", "mode": "m", "events": []}])
def test_relabelling_lasts_until_other_values_are_given(records):
    def labels(*options):
        spanbench("import", "run.json", *options)
        return pick(only_run(), "scenario_id", "mode", "revision")

    save("run.json", records)
    labels()
    assert labels("--scenario", "login", "--mode", "Index", "--label", "v1") == ("login", "index", "v1")
    assert labels() == ("login", "index", "v1")
    assert labels("--mode", "plain") == ("login", "plain", "v1")
    assert labels("--scenario", "login", "--mode", "Index", "--label", "v1") == ("login", "index", "v1")


def test_answer_key_of_an_earlier_import_applies_to_what_is_added():
    scenario = save("login.json", {"scenario_id": "login", "expect": {"facts": ["HOPS"]}})
    claude = Claude().prompt().reply("a")
    spanbench("import", save("s.jsonl", claude.lines), "--scenario", scenario)
    spanbench("import", save("s.jsonl", claude.call("b").result("b", "MAX_HOPS").lines))
    assert only_run()["time_to_full_proof_ms"] == 3000


def test_import_never_takes_todays_commit():
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", "init", "-q"], check=True)
    subprocess.run(["git", *identity, "commit", "-qm", "x", "--allow-empty"], check=True)
    spanbench("import", save("s.jsonl", claude_session().lines))
    assert only_run()["revision"] is None


def test_corrected_run_record_loses_its_removed_events():
    record = {"run_id": "r", "scenario_id": "s", "mode": "m", "events": [{"tool_name": "cat"}] * 3}
    spanbench("import", save("run.json", record))
    spanbench("import", save("run.json", {**record, "events": record["events"][:1]}))
    assert only_run()["tool_calls"] == 1


def parent_and_fork(style):
    if style == "early codex":
        parent = Codex("parent").prompt().shell("p").tokens(100)
        return parent, Codex("fork", 60).replay(parent).prompt().shell("f").tokens(50)
    if style == "codex":
        parent = Codex("parent").prompt().shell("p").tokens(100)
        return parent, Codex("fork", 60, forked_from_id="parent").replay(parent).prompt().shell("f").tokens(
            50
        )
    parent = Claude().prompt().call("p", fresh=100).result("p")
    return parent, parent.fork("s2", style).prompt().call("f", fresh=50).result("f")


@pytest.mark.parametrize("style", ["codex", "early codex", "rewritten", "kept", "noted"])
@pytest.mark.parametrize("order", [["."], ["fork.jsonl", "parent.jsonl"]])
@pytest.mark.thorough_cases
def test_parent_at_100_and_fork_at_150_give_150(store, style, order):
    parent, fork = parent_and_fork(style)
    save("parent.jsonl", parent.lines)
    save("fork.jsonl", fork.lines)
    for path in [*order, "."]:
        shutil.rmtree(store.cache, ignore_errors=True)
        spanbench("import", path)
    found = [pick(run, "input_tokens", "tool_calls", "status") for run in runs()]
    if style == "rewritten" and order[0] == "fork.jsonl":  # Nothing in the fork says that it is one.
        assert found == [(150, 2, "ok")]
    else:
        assert sorted(found) == [(50, 1, "ok"), (100, 1, "ok")]


def test_fork_starts_at_its_own_prompt_and_its_labels_leave_the_parent_alone():
    for style in ("rewritten", "kept"):
        parent, fork = parent_and_fork(style)
        spanbench("import", save("parent.jsonl", parent.lines), "--store", style)
        spanbench("import", save("fork.jsonl", fork.lines), "--store", style, "--mode", "retry")
        found = {pick(run, "mode", "wall_ms") for run in runs("--store", style)}
        assert found == {("claude-code", 2000), ("retry", 2000)}


def test_turn_ids_show_a_codex_forks_own_work_without_its_parent():
    spanbench("import", save("fork.jsonl", codex_fork_with_turn_ids().lines))
    assert pick(only_run(), "input_tokens", "tool_calls") == (50, 1)


def test_unrelated_sessions_with_equal_counts_both_count():
    for name in "ab":
        save(f"{name}.jsonl", Codex(name).shell("call_1").tokens().lines)
    spanbench("import", ".")
    assert [pick(run, "input_tokens", "tool_calls") for run in runs()] == [(100, 1)] * 2


def test_cache_is_never_trusted_over_the_log(store):
    parent, fork = parent_and_fork("rewritten")
    spanbench("import", save("parent.jsonl", parent.lines))
    shutil.rmtree(store.log)
    assert "1 new" in spanbench("import", "parent.jsonl").stdout
    for path in store.cache.glob("*.sqlite"):
        path.write_bytes(b"damaged" * 1000)
    for path in list(store.log.glob("*/*.jsonl")):
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    spanbench("import", save("fork.jsonl", fork.lines))
    assert sorted(run["input_tokens"] for run in runs()) == [50, 100]


def test_imports_at_the_same_time_count_shared_calls_once():
    parent, fork = parent_and_fork("rewritten")
    paths = [save("parent.jsonl", parent.lines), save("fork.jsonl", fork.lines)]
    children = [subprocess.Popen([*SPANBENCH, "import", path], stderr=subprocess.DEVNULL) for path in paths]
    assert [child.wait(120) for child in children] == [0, 0]
    assert sum(run["input_tokens"] for run in runs()) == 150


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: ("\n" + text.replace("\n", "\r\n\r\n")).rstrip().encode(),
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace('"input_tokens":100', '"input_tokens":"100"').encode(),
        lambda text: text.replace('.000Z"', '+00:00"').encode(),
    ],
)
def test_files_as_people_save_them(resave):
    for records in SAMPLES.values():
        clean = save("clean", records).read_bytes()
        assert spans_after(resave(clean.decode())) == spans_after(clean) != []


def test_keys_may_come_in_any_order():
    for name in ("atif", "swe-agent", "gemini json"):
        reordered = json.dumps(SAMPLES[name], sort_keys=True).encode()
        assert spans_after(reordered) == spans_after(save("clean", SAMPLES[name]).read_bytes())


def test_reference_to_an_impossible_file_name_is_an_absent_file():
    spanbench("import", save("run.json", atif(atif_step(1), continued_trajectory_ref="\ud83d\0")))
    assert only_run()["status"] == "incomplete"


def test_half_a_character_in_a_result_or_path_is_kept_readable():
    lines = Claude().call("a", "Read", {"file_path": "\ud83d.py"}).result("a", "ab\ud83d").lines
    Path("s.jsonl").write_text("".join(json.dumps({**line, "cwd": "/\ud83d"}) + "\n" for line in lines))
    spanbench("import", "s.jsonl")
    assert pick(only_run(), "chars_surfaced", "files_opened") == (3, 1)


GOOD = "".join(json.dumps(line) + "\n" for line in Claude("other").prompt().reply("a").reply("b").lines)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("cut.json", json.dumps(atif(atif_step(1)))[:-30], "cut.json:1: the JSON is cut short"),
        ("who.json", json.dumps(atif(atif_step(1, source="bot"))), "who.json: a step's source is 'bot'"),
        ("minus.jsonl", GOOD.replace("100", "-100"), "minus.jsonl:2: expected"),
        ("time.jsonl", GOOD.replace("2026-01-31T", "01/02/2026 "), "time.jsonl:1: '01/02/2026 09:00"),
    ],
)
def test_broken_file_is_named_writes_nothing_and_the_rest_go_on(store, name, text, message):
    Path(name).write_text(text)
    assert message in spanbench("import", name, code=2).stderr
    assert not store.root.exists()
    save("good.jsonl", claude_session().lines)
    done = spanbench("import", ".", code=2)
    assert message in done.stderr and "1 new" in done.stdout


def test_foreign_files_are_skipped_in_a_folder_and_refused_by_name():
    Path("notes.txt").write_text("hello")
    save("package.json", {"name": "x"})
    save("history.jsonl", [{"display": "hi", "sessionId": "s1"}] * 2)
    save("titles.jsonl", [{"type": "summary", "leafUuid": "x"}])
    save("deep/é à/s.log", Claude().call("a", "Write", {"scenario_id": "x", "mode": "y"}).lines)
    for _ in range(2):  # The second time, the store itself lies in the folder.
        done = spanbench("import", ".", "--store", "store")
        assert done.stderr.startswith("Skipped 4 files: 3 of no known format, 1 with no call of their own.")
    assert "titles.jsonl" in spanbench("import", ".", "--store", "store", "--verbose").stderr
    assert rows("SELECT mode FROM runs", "--store", "store") == [{"mode": "claude-code"}]
    assert "not a format that import knows" in spanbench("import", "package.json", code=2).stderr
    assert "absent.jsonl: cannot read it" in spanbench("import", "absent.jsonl", code=2).stderr
