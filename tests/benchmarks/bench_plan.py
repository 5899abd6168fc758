"""How a plan's time grows with its length, when every call expects a text of its own."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SERVER = Path(__file__).resolve().parents[1] / "agents" / "canned_server.py"


def seconds(folder, *words):
    began = time.perf_counter()
    command = [sys.executable, "-m", "spanbench", *words, "--store", "store"]
    done = subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began, done.stdout


for count in (1_000, 10_000):
    with tempfile.TemporaryDirectory() as folder:
        text = "src/order_$query.py:1: item $query is in stock\n" + "    total += order.price\n" * 10
        Path(folder, "script").write_text(
            json.dumps({"result": {"content": [{"type": "text", "text": text}]}})
        )
        calls = [
            {"tool": "lookup", "arguments": {"query": str(n)}, "expect": [f"item {n} is in stock"]}
            for n in range(count)
        ]
        mode = {"server": [sys.executable, str(SERVER), "script"], "calls": calls}
        Path(folder, "s.json").write_text(json.dumps({"scenario_id": "s", "modes": {"warm": mode}}))
        running, _ = seconds(folder, "run", "s.json")
        reading, records = seconds(folder, "analyze", "runs", "--json")
        assert json.loads(records)[0]["evidence_pct"] == 100
        print(f"{count:,} calls: {running:.1f} s to run, and {reading:.1f} s to analyze")
