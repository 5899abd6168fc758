"""False alarms of the patch gate: `run --base` on an unchanged MCP server, 20 times, on a busy machine.

Its three scenarios have a server that stays up, one that starts for each run, and one whose start is on the clock.
"""

import collections
import json
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.busy import busy_machine
from support.index import SCENARIO, make_index
from support.product import SPANBENCH

if __name__ == "__main__":
    verdicts = collections.Counter()
    with tempfile.TemporaryDirectory() as name, busy_machine():
        folder = Path(name)
        restarted = SCENARIO.replace("reuse = true", "")
        make_index(
            folder,
            restarted=restarted.replace('"callers"\n', '"restarted"\n'),
            cold=restarted.replace('"callers"\n', '"cold"\n').replace("index_warm", "index_cold"),
        )
        for _ in range(20):
            command = [*SPANBENCH, "run", "scenarios", "--base", "main", "--json", "--store", ".spanbench"]
            result = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)
            verdicts[result["verdict"]] += 1
            print(result["verdict"], *(c for c in result["changes"] if c["verdict"] != "PASS"), flush=True)
    print(dict(verdicts))
