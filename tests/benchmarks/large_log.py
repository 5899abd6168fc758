"""Writes a large, seeded log with the product's own encoder: runs of 100 spans, 100 scenarios, 3 modes."""

import random
from pathlib import Path

from spanbench_collector.log.files import log_path
from spanbench_collector.log.spans import encode_line
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs.identity import LlmCall, Run
from spanbench_core import vocabulary as v
from spanbench_core.store import Store
from spanbench_scenarios.scenario import Expect, Scenario

SPANS_PER_RUN = 100
_MODES = ("manual", "index_cold", "index_warm")
_MS = 10**6
FIRST_S, _APART_S = 1_735_689_600, 3153  # 10,000 runs fill the year 2025.


def run_lines(number):
    """A start, a setup, 75 tool calls, 20 model calls, two marks and an end."""
    rng = random.Random(number)
    scenario = Scenario(f"scenario_{number // 3 % 100}", expect=Expect(files=["src/module_7.py"]))
    run = Run(scenario, _MODES[number % 3], f"{rng.getrandbits(64):016x}", label="v1", repo="/repo")
    start = FIRST_S * 10**9 + number * _APART_S * 10**9
    clock = start + 200 * _MS
    spans = [run.start_span(start), run.span("setup", start, clock, {v.KIND: "setup"}, "setup")]
    for step in range(95):
        begin, clock = clock + _MS, clock + rng.randrange(2 * _MS, 90 * _MS)
        if step % 19 < 4:
            call = LlmCall("model", f"reply_{number}_{step}", 900 * step, 800 * step, rng.randrange(400))
            spans.append(run.llm_span(call, begin, clock, {v.RECORDER: "framework"}, step))
            continue
        files = [f"src/module_{rng.randrange(60)}.py" for _ in range(3)]
        size = rng.randrange(4000 - 1000 * (number % 3))
        if step % 3:
            call = ToolCall("read_file", target=files[0], payload_chars=size, is_error=rng.random() < 0.02)
        else:
            call = ToolCall("grep", target=f"name_{rng.randrange(999)}", payload_chars=size, surfaced=files)
        spans.append(
            run.tool_span(call, begin, clock, {v.RECORDER: "framework", v.CALL_ID: f"call_{step}"}, step)
        )
    for name in ("good-answer", "full-proof"):
        spans.append(run.mark_span(name, clock, "high", None))
        spans[-1].span_id = f"{rng.getrandbits(64):016x}"
    spans.append(run.end_span(start, clock + _MS, "ok", {}))
    return b"".join(map(encode_line, spans))


def write_log(store: Path, runs: range):
    """A file for each run, as the recorders leave it."""
    for number in runs:
        run_id = f"{random.Random(number).getrandbits(64):016x}"
        path = log_path(Store(store), (FIRST_S + number * _APART_S) * 10**9, run_id, "0" * 8)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(run_lines(number))
