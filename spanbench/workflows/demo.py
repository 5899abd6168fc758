"""The demo: a scenario of each kind in all three modes, then the HTTP gate on a server that really slows down."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import spanbench_scenarios
from spanbench.workflows.gate import Gate
from spanbench.workflows.page import page_baseline, page_check
from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.findings.summary import Summary, SummaryOptions, build_summary
from spanbench_analyzer.forge.brain import task_folder
from spanbench_analyzer.outputs.reports import publish
from spanbench_collector.drivers.experiments.experiment import run_in_turn
from spanbench_collector.drivers.experiments.schedule import Experiment, plan_jobs
from spanbench_collector.drivers.probe.request import Request
from spanbench_core.errors import InputError, remark
from spanbench_core.settings.http import HttpSettings
from spanbench_core.store import Store, check_writable, find_store

_CORPUS = Path(spanbench_scenarios.__file__).parent / "corpus"
_SHOWN = ("edit_prep", "httpcore_boundary", "redirect_loop", "resume_trace", "transport_layer")
_TASK = "demo"


def run_demo(folder: Path, repeat: int) -> tuple[Summary, list[Path]]:
    store = find_store(folder)
    brain = store.root / "brain"  # Never the user's own.
    check_writable(store.log / ".probe")
    jobs = plan_jobs(
        Experiment(
            [str(_CORPUS / f"{name}.toml") for name in _SHOWN], repeat=repeat, timeout_s=60, label="demo"
        )
    )
    remark(f"A scripted agent answers five questions about httpx's source, in three modes: {len(jobs)} runs.")
    if any(outcome.problem for outcome in run_in_turn(jobs, store)):
        raise InputError("some of the demo's runs failed, as the lines above say.")
    _show_the_gate(store, brain)
    history = replay(store)
    summary = build_summary(history, SummaryOptions())
    files = publish(history, summary, None, task_folder(brain, _TASK), html=True, all_records=False)
    return summary, [Path(os.path.relpath(path)) if not folder.is_absolute() else path for path in files]


def _show_the_gate(store: Store, brain: Path) -> None:
    gate = Gate(store, brain, _TASK, label="demo", commit=False)
    with _shop() as shop:
        page = Request(f"http://127.0.0.1:{shop.server_port}/", "demo shop")

        def verdict() -> str:
            return page_check(gate, HttpSettings(), page, {})[0].verdict

        page_baseline(gate, HttpSettings(), page, {})
        remark(f"The HTTP gate, on an unchanged loopback server: {verdict()}")
        shop.queries_per_page = 3
        remark(f"The same server, now making three slow queries a page: {verdict()}")


class _Shop(ThreadingHTTPServer):
    queries_per_page = 1


class _Page(BaseHTTPRequestHandler):
    server: _Shop

    def do_GET(self) -> None:
        time.sleep(0.015 * self.server.queries_per_page)
        body = b"<!doctype html><title>Shop</title>" + b"<p>An item</p>" * 200
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Keep the terminal for the report."""


@contextmanager
def _shop() -> Iterator[_Shop]:
    with _Shop(("127.0.0.1", 0), _Page) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
