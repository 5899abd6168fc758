"""The service gate on the example shop, for real.

bench_service.py changes      each bad pull request by itself, beside a competing load
bench_service.py unchanged    20 gates of unchanged code, beside a competing load
bench_service.py k6           throughput and p95 beside k6's, which must be on PATH
"""

import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support import shop
from support.busy import busy_machine, running
from support.product import SPANBENCH

# The same header as the gate's, so that the server traces neither's requests.
K6 = """
import http from "k6/http";
const headers = { traceparent: `00-${"1".repeat(32)}-${"1".repeat(16)}-00` };
export default () => { http.get(__ENV.URL, { headers }); };
"""


@contextlib.contextmanager
def example(*changes):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment = {
            **os.environ,
            "PATH": shop.make_shop(folder),
            "SPANBENCH_STORE": str(folder / ".spanbench"),
        }
        for change in changes:
            shop.apply(folder, change)
        yield {"cwd": folder, "env": environment}


def gate(place, *words):
    began = time.monotonic()
    done = subprocess.run(
        [*SPANBENCH, *words, "--json", "--no-commit"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        **place,
    )
    return json.loads(done.stdout), time.monotonic() - began


def findings(result):
    parts = filter(None, [*result["routes"], result["assets"], result["server"]])
    return {part["name"]: part["regressed"] or part["verdict"] for part in parts if part["verdict"] != "PASS"}


def changes():
    for name in shop.PULL_REQUESTS:
        with example(name) as place, busy_machine():
            result, seconds = gate(place, "check", "--base", "main")
        total = next(m for m in result["routes"][0]["metrics"] if m["metric"] == "total")
        print(
            f"{name}: {result['verdict']} {findings(result)} in {seconds:.0f} s; its median {total['delta_pct']:+}%",
            flush=True,
        )


def unchanged():
    results = []
    with example() as place, busy_machine():
        for _ in range(20):
            result, seconds = gate(place, "check", "--base", "main")
            results.append((result["verdict"] in ("REGRESSION", "ERROR"), seconds))
            print(f"{result['verdict']} {findings(result)} in {seconds:.0f} s", flush=True)
    alarms, times = zip(*results, strict=True)
    print(
        f"{sum(alarms)} of 20 alarms. A gate took {statistics.median(times):.0f} s, at most {max(times):.0f} s."
    )


def k6():
    for name in ((), ("lock",)):
        with example(*name) as place, socket.create_server(("127.0.0.1", 0)) as spare:
            port, folder = spare.getsockname()[1], place["cwd"]
            spare.close()
            url, quiet = (
                f"http://127.0.0.1:{port}",
                {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL},
            )
            (folder / "k6.js").write_text(K6)
            (folder / "spanbench.toml").write_text(
                f'[service]\nurl = "{url}"\nroutes = [{{ path = "/stock", concurrency = 8 }}]'
            )
            subprocess.run(["python", "build.py"], check=True, **place)
            place["env"] |= {"PORT": str(port), "URL": f"{url}/stock", "K6_NO_USAGE_REPORT": "true"}
            with running(["python", "app.py"], **quiet, **place):
                httpx.Client(transport=httpx.HTTPTransport(retries=8), trust_env=False).get(f"{url}/health")
                (ours,) = gate(place, "baseline")[0]["routes"]
                theirs = {}
                for users in ("8", "1"):
                    options = [
                        "--vus",
                        users,
                        "--duration",
                        "5s",
                        "--summary-export",
                        "k6.json",
                        "--address",
                        "",
                    ]
                    subprocess.run(["k6", "run", *options, "k6.js"], check=True, **quiet, **place)
                    theirs[users] = json.loads((folder / "k6.json").read_text())["metrics"]
        for figure, own, peer in (
            ("requests/s, 8 users", ours["throughput_rps"], theirs["8"]["http_reqs"]["rate"]),
            ("p95 ms, 8 users", ours["load_p95_ms"], theirs["8"]["http_req_duration"]["p(95)"]),
            ("p95 ms, 1 user", ours["total_p95_ms"], theirs["1"]["http_req_duration"]["p(95)"]),
        ):
            print(
                f"{name[0] if name else 'unchanged'}, {figure}: {own:.1f}, k6 {peer:.1f}, {own / peer:.2f}×",
                flush=True,
            )


if __name__ == "__main__":
    {"changes": changes, "unchanged": unchanged, "k6": k6}[sys.argv[1]]()
