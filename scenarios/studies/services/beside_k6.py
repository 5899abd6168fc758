"""spanbench, with k6 run on the same servers, logins and requests once the gate has finished with them.

beside_k6.py FILE WORDS...    writes k6's findings to FILE
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from spanbench.cli import main
from spanbench_collector.drivers.gate import service

# Each threshold is one of k6's statistics, and how many times the base's figure it allows.
THRESHOLDS = (("p(95)", 1.5), ("p(95)", 1.1), ("med", 1.1))
UNTRACED = {"traceparent": f"00-{'1' * 32}-{'1' * 16}-00"}


def k6(probe, thresholds):
    prepared = probe.fetcher.prepared
    headers = dict(prepared.headers_for(prepared.url, False, prepared.cookies)) | UNTRACED
    body = prepared.body and prepared.body.decode()
    with tempfile.TemporaryDirectory() as folder:
        plan, summary = Path(folder, "plan.json"), Path(folder, "summary.json")
        request = {"method": prepared.method, "url": str(prepared.url), "body": body, "headers": headers}
        plan.write_text(json.dumps(request | {"thresholds": thresholds}))
        options = ["--no-usage-report", "--address=", f"--env=PLAN={plan}", f"--summary-export={summary}"]
        subprocess.run(["k6", "run", *options, Path(__file__).with_name("k6.js")], capture_output=True)
        metrics = json.loads(summary.read_text())["metrics"]
    if metrics["http_req_failed"]["passes"]:
        raise SystemExit(f"k6's requests to {prepared.url} failed.")
    return metrics["http_req_duration"]


def read_all_then_k6(journeys, servers):
    read_all(journeys, servers)
    began, crossed = time.monotonic(), {f"{name} × {ratio}": [] for name, ratio in THRESHOLDS}
    for journey in sorted(journeys, key=lambda own: own.writes):
        base, head = journey.steps[0]
        figures = k6(base, [])
        limits = [f"{name}<{figures[name] * ratio:.3f}" for name, ratio in THRESHOLDS]
        is_crossed = k6(head, limits)["thresholds"]
        for routes, limit in zip(crossed.values(), limits, strict=True):
            routes += [journey.name] * is_crossed[limit]
    findings.write_text(json.dumps({"crossed": crossed, "seconds": time.monotonic() - began}))


findings = Path(sys.argv.pop(1))
read_all, service.read_all = service.read_all, read_all_then_k6
main()
