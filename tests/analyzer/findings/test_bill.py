"""Usage, prices, the profile and its findings, on sessions whose figures can be worked out by hand."""

import json
import random
import statistics
import tempfile
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import genai_prices
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanbench_analyzer.engine.replay import replay
from spanbench_collector.formats.transcripts.contract import ImportOptions
from spanbench_collector.recorders.importing.batch import import_paths
from spanbench_core.store import Store
from support import transcripts as t
from support.index import write_scenario
from support.product import ROOT, only_run, pick, rows, runs, spanbench, summary
from support.transcripts import Claude, save

DAY = 86_400
PRICES = "[prices.opus]\ninput = 10\noutput = 50\ncache_read = 1\ncache_write = 12\ncache_write_1h = 20\n"
UNEVEN = """
    SELECT run_id FROM runs
    LEFT JOIN (SELECT run_id, sum(carried_tokens) AS carried FROM context_items GROUP BY 1) USING (run_id)
    WHERE coalesce(known_input_tokens, 0) <> coalesce(carried, 0)
"""


@pytest.fixture
def priced(project):
    (project / "spanbench.toml").write_text(PRICES)


def imported(session, *options):
    spanbench("import", save(f"{session.session}.jsonl", session.lines), *options)


def printed(*words):
    return json.loads(spanbench("analyze", *words, "--json").stdout)


def worked(name="s1"):
    """Contexts of 1,000, 2,010 and 2,120 tokens. Each call reads the last from the cache, and writes what is new."""
    session = Claude(name).prompt().call("a", fresh=0, written=1000).result("a", "x" * 4000)
    session.call("b", "mcp__index__seek", {"query": "a;b"}, fresh=0, read=1000, written=1010).result(
        "b", "x" * 400
    )
    return session.reply("c", fresh=0, read=2010, written=110)


def test_every_token_and_dollar_is_traced_as_worked_out_by_hand(priced):
    imported(worked())
    items = rows(
        "SELECT source, tokens, turns, carried_tokens, round(cost_usd * 1e6) FROM context_items ORDER BY call_seq, 1"
    )
    assert [tuple(item.values()) for item in items] == [
        ("start", 1000, 3, 3000, 14_000),
        ("output", 10, 2, 20, 130),
        ("tool", 1000, 2, 2000, 13_000),
        ("output", 10, 1, 10, 120),
        ("tool", 100, 1, 100, 1200),
    ]
    assert only_run()["cost_usd"] == 0.02995  # And 30 output tokens.
    profile = printed("profile", "last", "--folded", "stacks.txt")
    assert [pick(profile[by][0], "name", "carried_tokens") for by in ("tools", "servers", "files")] == [
        ("Read", 2000),
        ("index", 100),
        ("a.py", 2000),
    ]
    assert sum(share["share_pct"] for share in profile["sources"]) + profile["output_pct"] == pytest.approx(
        100
    )
    assert [turn["added"] for turn in profile["growth"]][1] == {"output": 10, "tool": 1000}
    assert Path("stacks.txt").read_text().splitlines() == [
        "/repo;output 30",
        "/repo;start 3000",
        "/repo;tool;Read;/repo/a.py 2000",
        "/repo;tool;mcp__index__seek;a b 100",
    ]
    assert spanbench("analyze", "profile").stdout.startswith(
        "1 run cost $0.030: 5,130 input and 30 output tokens"
    )


def test_a_compaction_ends_the_carrying_and_growth_without_a_cause_is_unexplained():
    session = Claude().prompt().call("a", fresh=1000).result("a", "x" * 400).reply("b", fresh=9010)
    imported(session.line("user", {"content": "s"}, isCompactSummary=True).reply("c", fresh=1300))
    carried = {share["name"]: share["carried_tokens"] for share in printed("profile")["sources"]}
    # 400 characters can be at most 326 tokens.
    assert carried == {"start": 3000, "output": 10, "tool": 326, "unexplained": 7674, "summary": 300}


def random_session(rng, agent=None):
    session, size = Claude(agent=agent, second=rng.randrange(9)).prompt(), rng.randrange(30_000)
    for turn in range(rng.randrange(1, 12)):
        size = max(0, size + rng.choice([0, 1, 300, 9000, -1, -200, -size // 2]))
        read = rng.choice([0, size // 3, size])
        names = [f"{turn}-{n}" for n in range(rng.randrange(4))]
        session.reply(str(turn), fresh=size - read, read=read, output=rng.choice([0, 5, 4000]))
        if rng.random() < 0.2:
            session.lines[-1]["message"]["usage"] = {}
        asks = [
            {"type": "tool_use", "id": session.id("toolu", n), "name": "Read", "input": {"path": "a"}}
            for n in names
        ]
        session.lines[-1]["message"]["content"] += asks
        for name in names[: rng.choice([1, 9])]:
            session.result(name, "x" * rng.choice([0, 7, 20_000]), is_error=rng.random() < 0.2)
        if rng.random() < 0.3:
            session.line("user", {"content": "More."}, isCompactSummary=rng.random() < 0.5)
    return session


@settings(max_examples=6)
@given(st.integers(0, 10**6))
@pytest.mark.thorough
def test_carried_tokens_and_their_cost_add_up_in_any_session_and_period(seed):
    rng, folder = random.Random(seed), Path(tempfile.mkdtemp(dir=".")).absolute()
    for number in range(25):
        for agent in [None, *"ab"[: rng.randrange(3)]]:
            text = (
                json.dumps(random_session(rng, agent).lines)
                .replace("s1", f"s{number}x")
                .replace('"opus"', '"claude-opus-4-5"')
            )
            save(
                folder / (f"s{number}x/subagents/agent-{agent}.jsonl" if agent else f"s{number}x.jsonl"),
                json.loads(text),
            )
    store = Store(folder / "store")
    assert not import_paths([folder], store, ImportOptions()).errors
    whole, start = replay(store), int(t.START.timestamp()) * 10**9
    assert whole.sql(UNEVEN) == [] and len(whole.sql("FROM runs")) == 25
    for own in (whole, whole.during((start + 7 * 10**9, start + 19 * 10**9))):
        (items,) = own.sql(
            "SELECT sum(carried_tokens) AS n, sum(cost_usd) AS usd, min(carried_tokens) AS least FROM context_items"
        )
        (calls,) = own.sql(
            "SELECT sum(input_tokens) AS n, sum(input_usd) AS usd FROM billed_calls "
            "WHERE is_selected(timestamp, branch)"
        )
        assert (items["n"], items["least"] >= 0) == (calls["n"], True) and items["usd"] == pytest.approx(
            calls["usd"], rel=1e-5
        )
        assert own.sql("SELECT sum(carried_tokens) AS n FROM bill_findings")[0]["n"] <= calls["n"]


def test_the_recorded_runs_add_up(shared_data):
    spanbench("import", shared_data / "transcripts/claude-code")
    assert round(sum(row["cost_usd"] for row in printed("usage")), 4) == 0.9376
    carried = {share["name"]: share["carried_tokens"] for share in printed("profile")["sources"]}
    assert carried.get("unexplained", 0) <= 0.05 * sum(carried.values())
    spanbench("import", shared_data)
    assert rows(UNEVEN) == [] and len(runs()) > 60


def test_the_recorded_long_session(shared_data):
    spanbench("import", shared_data / "faults/long-session")
    assert [pick(row, "day", "input_tokens") for row in printed("usage")] == [
        ("2026-09-01", 1000),
        ("2026-09-10", 50_000),
    ]
    assert summary("--since", "2026-09-08")["spending"]["total"]["input_tokens"] == 50_000


@pytest.mark.parametrize(
    ("model", "when", "fresh", "speed"),
    [
        ("claude-sonnet-4-5-20250929", "2026-01-31T09", 194_000, None),
        ("claude-sonnet-4-5-20250929", "2026-01-31T09", 194_001, None),
        ("claude-opus-4-6", "2026-02-10T09", 300_000, None),
        ("claude-opus-4-6", "2026-06-10T09", 300_000, None),
        ("claude-opus-4-8", "2026-07-10T09", 1000, "fast"),
        ("deepseek-chat", "2026-01-31T09", 1000, None),
        ("deepseek-chat", "2026-01-31T20", 1000, None),
    ],
)
def test_a_call_costs_what_genai_prices_says(model, when, fresh, speed):
    session = Claude(model=model).reply("a", fresh=fresh, read=5000, written=1000, output=700)
    session.lines[0]["timestamp"] = f"{when}:00:00Z"
    session.lines[0]["message"]["usage"] |= {
        "cache_creation": {"ephemeral_1h_input_tokens": 400},
        "speed": speed,
    }
    imported(session)
    usage = genai_prices.Usage(
        input_tokens=fresh + 6000,
        cache_read_tokens=5000,
        cache_write_tokens=1000,
        cache_write_1h_tokens=400,
        output_tokens=700,
    )
    moment = datetime.fromisoformat(when).replace(tzinfo=UTC)
    listed = genai_prices.calc_price(
        usage, model, genai_request_timestamp=moment, price_context=speed and {"speed": speed}
    )
    assert only_run()["cost_usd"] == pytest.approx(float(listed.total_price))


def test_an_unknown_model_is_named_and_never_free_and_a_report_keeps_its_rates(project):
    imported(worked())
    imported(Claude("s2", model="anthropic/claude-haiku-4.5").reply("a", fresh=10**6, output=0))
    (row,) = printed("usage")
    assert pick(row, "cost_usd", "unknown_calls", "unpriced_models") == (1, 3, ["opus"])
    text = spanbench("analyze", "usage", "--by", "model").stdout
    assert (
        "unpriced" in text
        and "≥ $1.00" in text
        and "No price is known for opus" in text
        and "list prices" in text
    )

    (project / "spanbench.toml").write_text(PRICES)
    spanbench("analyze", "summarize", "--out", "report")
    (project / "spanbench.toml").write_text('[prices."*"]\ninput = 1\noutput = 1')
    assert printed("usage")[0]["cost_usd"] == 1.00516
    assert json.loads(Path("report/summary.json").read_text())["spending"]["total"]["cost_usd"] == 1.02995
    for name in ("summary.json", "summary.md"):
        spanbench("analyze", "verify", f"report/{name}")


def test_each_call_counts_on_its_own_day_in_the_zone_asked_for(priced):
    session = Claude().prompt().reply("a", fresh=1000)
    session.second = 8 * DAY + 14 * 3600  # Sunday 8 February, at 23:00 UTC.
    imported(session.prompt().reply("b", fresh=50_000))

    def by(key, *options):
        return {row[key]: row["input_tokens"] for row in printed("usage", "--by", key, *options)}

    assert by("day") == {"2026-01-31": 1000, "2026-02-08": 50_000}
    assert by("week") == {"2026-01-26": 1000, "2026-02-02": 50_000}
    assert by("week", "--tz", "asia/kolkata", "--since", "2026-02-09") == {"2026-02-09": 50_000}
    assert by("agent") == {"claude-code": 51_000} and by("project", "--until", "2026-02-07") == {
        "/repo": 1000
    }
    assert "no time zone" in spanbench("analyze", "usage", "--tz", "Mars", code=2).stderr

    week = summary("--since", "2026-02-02", "--until", "2026-02-08")
    assert (
        week["profile"]["sources"][0]["carried_tokens"] > 0
        and week["spending"]["total"]["input_tokens"] == 50_000
    )
    assert [pick(move, "key", "name", "change_usd") for move in week["previous_period"]["spending"]] == [
        ("project", "/repo", 0.49),
        ("model", "opus", 0.49),
    ]


def wasteful():
    session, size = Claude().prompt(), 0

    def turn(name, grown, tool, arguments, result, is_error=False, is_cached=True):
        nonlocal size
        read, size = size * is_cached, size + grown
        session.call(name, tool, arguments, fresh=0, read=read, written=size - read).result(
            name, result, is_error
        )

    turn("a", 12_000, "Read", {"file_path": "big.py"}, "x" * 20_000)
    turn("b", 5010, "Read", {"file_path": "big.py"}, "x" * 20_000)
    turn("c", 5010, "Bash", {"command": "make"}, "x" * 400, True)
    turn("d", 110, "Bash", {"command": "make"}, "x" * 400, True)
    turn("e", 110, "Edit", {"file_path": "big.py"}, "")
    session.second += 600
    turn("f", 10, "Read", {"file_path": "big.py"}, "x" * 20_000, is_cached=False)
    return session.reply("g", fresh=0, read=size, written=5010)


def test_costs_that_could_be_changed_share_no_token(priced):
    imported(wasteful())
    found = rows("SELECT kind, carried_tokens, cost_usd FROM bill_findings ORDER BY cost_usd DESC")
    # The sixth call missed the cache, so its tokens are in no other row. The read after the edit is no repeat.
    assert [tuple(row.values()) for row in found] == [
        ("cache_miss", 22_240, 0.24464),
        ("heavy_start", 72_000, 0.204),
        ("large_result", 25_000, 0.08),
        ("read_again", 20_000, 0.075),
        ("repeated_failure", 200, 0.0013),
    ]
    findings = printed("profile")["findings"]
    assert [pick(finding, "kind", "saving_usd") for finding in findings] == [
        ("large_result", 0.1675),
        ("read_again", 0.075),
        ("hour_cache", 0.02656),
    ]
    assert findings[0]["evidence"][0]["target"] == "big.py"


def test_a_test_that_fails_again_after_an_edit_is_no_repeat():
    session = Claude().prompt()
    for number, tool in enumerate(["Bash", "Edit", "Bash", "Bash"]):
        arguments = {"command": "pytest"} if tool == "Bash" else None
        session.call(number, tool, arguments, fresh=1000 + 200 * number).result(
            number, "x" * 400, tool == "Bash"
        )
    imported(session.reply("end", fresh=1800))
    assert rows("SELECT kind, tool_seq FROM bill_findings") == [{"kind": "repeated_failure", "tool_seq": 4}]


def test_the_summary_leads_with_the_bill_when_there_is_nothing_to_compare(priced, log):
    log.add_run()
    imported(Claude("s2", agent="x").reply("a"))  # Incomplete, which is no failed comparison.
    imported(wasteful())
    text = spanbench("analyze", "summarize").stdout
    assert (
        text.startswith("2 runs cost $")
        and "The costliest session in /repo took $" in text
        and "against manual" not in text
        and "public claim" not in text
    )


def test_money_saved_is_at_list_prices_with_the_cache(priced):
    imported(Claude("s1").reply("a", fresh=1000), "--scenario", "s", "--mode", "manual")
    imported(Claude("s2").reply("a", fresh=0, read=2000), "--scenario", "s", "--mode", "index")
    assert pick(summary()["comparisons"][0], "money_metric", "money_saved_per_1000_runs") == ("cost_usd", 8)


def test_a_source_with_only_totals_says_so():
    spanbench("import", save("a.traj", t.swe_agent("open a.py")), save("e.jsonl", t.copilot(100)))
    profile = printed("profile")
    assert [pick(share, "name", "carried_tokens") for share in profile["sources"]] == [("unexplained", 800)]
    assert "800 input tokens are given only as totals, so they count as unexplained" in profile["caveats"]


def test_two_runs_are_aligned_and_their_difference_is_accounted_for():
    other = Claude("s2", second=60).prompt().call("a", fresh=1000).result("a", "x" * 4000)
    other.call("x", "Bash", {"command": "make"}, fresh=2010).result("x", "x" * 8000)
    other.call("b", "mcp__index__seek", {"query": "a;b"}, fresh=4020).result("b", "x" * 400).reply(
        "c", fresh=4130
    )
    imported(worked())
    imported(other)
    first = runs()[0]["run_id"]
    difference = printed("diff", first, "last")
    assert difference["shared_start"] == 1
    assert [[call and call["seq"] for call in step.values()] for step in difference["steps"]] == [
        [1, 1],
        [None, 2],
        [2, 3],
    ]
    assert sum(cause["change"] for cause in difference["causes"]) == 11_160 - 5130
    text = spanbench("analyze", "diff", first, "last").stdout
    assert text.startswith(
        "B has 6,030 more input tokens than A. The largest cause is the results of Bash (+4,000)."
    )


def test_runs_are_filtered_and_sorted_and_one_is_shown_in_full(priced):
    Path("s.toml").write_text('scenario_id = "s"\n[expect]\nfiles = ["a.py", "b.py"]')
    imported(worked(), "--scenario", "s.toml", "--keep-content")
    imported(Claude("s2", second=DAY).reply("a", fresh=10**5))

    def listed(*options):
        return [run["input_tokens"] for run in printed("runs", *options)]

    assert listed("--sort", "cost") == [10**5, 5130] and listed("--sort", "calls", "--limit", 1) == [5130]
    assert (
        listed("--limit", 1) == listed("--since", "2026-02-01") == [10**5]
        and listed("--project", "other") == []
    )
    assert "cannot sort" in spanbench("analyze", "runs", "--sort", "1; DROP", code=2).stderr
    text = spanbench("analyze", "show", runs()[0]["run_id"], "--content").stdout
    assert "missed evidence: file b.py" in text and "Model calls" in text and "x" * 4000 in text
    assert len(printed("show", "last")["model_calls"]) == 1


class CountingModel(BaseHTTPRequestHandler):
    """Asks for the server's `turns` of reads, and reports a real tokenizer's count of each request."""

    def do_POST(self):
        request, own = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        texts = [json.dumps(request["tools"])]
        texts += [
            f"<|{m['role']}|>{m['content']}{json.dumps(m.get('tool_calls', ''))}<|end|>"
            for m in request["messages"]
        ]
        calls = [
            {"id": name, "function": {"name": "read_file", "arguments": json.dumps({"path": name})}}
            for name in next(own.turns, [])
        ]
        usage = {
            "prompt_tokens": sum(map(own.count, texts)),
            "completion_tokens": own.count(json.dumps(calls)),
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps(
                {"choices": [{"message": {"content": "", "tool_calls": calls}}], "usage": usage}
            ).encode()
        )

    def log_message(self, *_):
        pass


def test_results_are_sized_as_a_real_tokenizer_counts_them(project, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from tokenizers import Tokenizer

        encode = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").compile().encode
    except Exception as error:
        pytest.skip(f"needs the tokenizer of SmolLM2 from Hugging Face: {error}")
    rng, old = random.Random(1), ROOT / "tests/data/store-v1"
    sources = [
        *sorted(old.rglob("*.json*")),
        *sorted(old.rglob("*.md")),
        *sorted(Path(json.__file__).parent.glob("*.py")),
    ]
    texts = {
        f"f{n}": rng.choice(sources[-9:] if n % 2 else sources).read_text()[: rng.randrange(300, 9000)]
        for n in range(24)
    }
    for name, text in texts.items():
        (project / name).write_text(text)
    names = iter(texts)
    turns = [[next(names) for _ in range(size)] for size in (1, 1, 2, 1, 1, 3, 1, 1, 2) + (1,) * 11]
    with HTTPServer(("127.0.0.1", 0), CountingModel) as server:
        server.turns, server.count = iter(turns), lambda text: len(encode(text))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        spanbench(
            "run",
            write_scenario(
                {"question": "?"}, agent={"model": "m", "base_url": f"http://127.0.0.1:{server.server_port}"}
            ),
        )
        server.shutdown()
    true = {
        name: (len(encode(texts[name])), len(turns) - number)
        for number, turn in enumerate(turns)
        for name in turn
    }
    items = rows("FROM context_items WHERE source = 'tool' ORDER BY carried_tokens DESC")
    errors = [abs(item["tokens"] / size - 1) for item in items if (size := true[item["target"]][0]) > 200]
    print(f"median {statistics.median(errors):.1%}, worst {max(errors):.1%}, of {len(errors)}")
    assert len(errors) > 15 and statistics.median(errors) < 0.1
    assert {item["target"] for item in items[:5]} == set(
        sorted(true, key=lambda name: -true[name][0] * true[name][1])[:5]
    )
