"""A loopback site for the gate to measure, and ways to read what the gate wrote."""

import contextlib
import json
import socket
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
import yaml
from msgspec import structs

from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.findings.gate.checks import evidence_for, load_report
from spanbench_analyzer.render.gate.files import report_markdown
from spanbench_collector.drivers.probe.fetch import Fetcher
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.sampler import PAGE_CHANCE
from spanbench_collector.log.files import write_whole
from spanbench_collector.log.spans import Span, derived_id
from spanbench_core import vocabulary as v
from spanbench_core.settings.check import CompareSettings
from spanbench_core.settings.http import THRESHOLDS, Rules
from spanbench_core.statistics import interval_rank
from spanbench_core.vocabulary import http as h
from support.product import T0, spanbench


@dataclass
class Page:
    body: bytes = b"x" * 1000
    status: int = 200
    delay_s: float = 0
    headers: dict = field(default_factory=dict)

    def __call__(self, handler):
        time.sleep(self.delay_s)
        handler.begin(self.status, {"Content-Length": len(self.body), **self.headers})
        if handler.command != "HEAD":
            handler.wfile.write(self.body)


def html(text):
    return Page(text.encode(), headers={"Content-Type": "text/html"})


def redirect(location, status=302):
    return Page(b"moved", status, headers={"Location": location})


def chunked(pieces, pause_s=0):
    """`pieces` is called for each request, and may never end."""

    def reply(handler):
        handler.begin(200, {"Transfer-Encoding": "chunked"})
        for piece in pieces():
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            time.sleep(pause_s)
        handler.wfile.write(b"0\r\n\r\n")

    return reply


def slow_body(size, pause_s):
    def reply(handler):
        handler.begin(200, {"Content-Length": size})
        handler.wfile.write(b"x" * (size // 2))
        time.sleep(pause_s)
        handler.wfile.write(b"x" * (size - size // 2))

    return reply


def stalled(handler):
    """Sends a part of its body, then waits for the client to give up."""
    handler.begin(200, {})
    handler.wfile.write(b"x" * 700)
    handler.rfile.read(1)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(Seen(self.command, self.path, self.headers, body, self.client_address))
        self.server.pages.get(self.path.partition("?")[0], Page(b"not found", 404))(self)

    do_POST = do_PUT = do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@dataclass
class Seen:
    method: str
    path: str
    headers: object
    body: bytes
    peer: tuple


class Site(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, tls, address):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.pages = {"/": Page()}
        self.seen = []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}/"

    def handle_error(self, request, client_address):
        pass  # Clients here hang up on purpose.


@contextlib.contextmanager
def serve(tls=None, address="127.0.0.1"):
    with Site(tls, address) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


def server_tls(ca_file):
    """A context for 127.0.0.1, signed by a new authority that is written to `ca_file`."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_file)
    return context


def curl(url, *options):
    """curl's time to first byte and total time in milliseconds, and its size; of its last transfer."""
    figures = "%{stderr}%{time_starttransfer} %{time_total} %{size_download} "
    command = ["curl", "-q", "--silent", "--noproxy", "*", "--write-out", figures, *map(str, options), url]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    ttfb_s, total_s, size = done.stderr.split()[-3:]
    return float(ttfb_s) * 1000, float(total_s) * 1000, int(size)


def fetch(url, timeout_s=30, **options):
    """The attributes of one sample."""
    return Fetcher(Prepared(Request(url, **options)), timeout_s, "ab" * 16).fetch("sample").span.attributes


def gate(command, url, *options, code=0):
    """Run baseline or check with few samples, and a noise floor that a busy machine stays under."""
    floor = ["--noise-floor", 400] if command == "check" else []
    done = spanbench(command, url, "--samples", 3, *floor, "--json", *options, code=code)
    return json.loads(done.stdout)


def report_text(history, report_id):
    """A baseline's or a check's brain file, from the log alone."""
    result = load_report(history, report_id)
    return report_markdown(result, evidence_for(history, result))


def front_matter(path):
    return yaml.safe_load(path.read_text(encoding="utf-8").split("---\n")[1])


def script_baseline(folder, url, stamp="20260131-090000", ttfb="0.020000", total="0.030000", size=1000):
    """A baseline file as the curl script writes it."""
    folder.mkdir(parents=True, exist_ok=True)
    moment = f"{stamp[:4]}-{stamp[4:6]}-{stamp[6:8]}T{stamp[9:11]}:{stamp[11:13]}:{stamp[13:]}Z"
    path = folder / f"{stamp}-baseline.md"
    path.write_text(
        f"---\ntype: baseline\nurl: {url}\ntimestamp: {moment}\nttfb_s: {ttfb}\ntotal_s: {total}\n"
        f"size_bytes: {size}\n---\n\n# Baseline\n"
    )
    return path


class HttpLog:
    """Builds measurements and checks with fixed figures, a second apart."""

    def __init__(self, store):
        self.store = store
        self.spans = []
        self._trace = None  # That of the whole check that is being built.

    def measurement(
        self,
        purpose,
        ttfb=20,
        total=None,
        size=1000,
        bundle=None,
        url="http://site/",
        reply=(),
        facts=(),
        **rules,
    ):
        """`ttfb` is one sample's time or a list of them, with None for a failure; `total` is the same unless given.

        `reply` has more attributes for each sample, and `facts` for the measurement.
        """
        times = ttfb if isinstance(ttfb, list) else [ttfb]
        own = derived_id(len(self.spans))
        requests = [
            {h.ROLE: "sample", h.STATUS: 200, h.TTFB_MS: ms, h.TOTAL_MS: total or ms, h.SIZE_BYTES: size}
            | (dict(reply) if ms else {h.STATUS: 500, h.ERROR_TYPE: "status", h.PROBLEM: "status 500"})
            for ms in times
        ]
        requests += [] if bundle is None else [{h.ROLE: "asset", h.ASSET: "/app.js", h.SIZE_BYTES: bundle}]
        for request in requests:
            self._add("http_request", own, request)
        in_force = Rules(**rules)
        attributes = {
            h.PURPOSE: purpose,
            h.TASK: "default",
            h.URL: url,
            h.URL_KEY: url,
            h.REQUEST_COUNT: len(requests),
            h.INTERVAL_RANK: interval_rank(sum(map(bool, times))),
            h.PRECISION_PCT: in_force.precision_pct,
            **{h.THRESHOLD + name: getattr(in_force, name) for name in THRESHOLDS},
            h.CHANCE: PAGE_CHANCE,
            **dict(facts),
        }
        return self._add("http_measurement", own, attributes, own)

    def check(self, baseline, current):
        return self._add("http_check", current, {h.BASELINE: baseline})

    def whole_check(self, routes, name_of="GET /{}".format, scenarios=()):
        """Of the revision "new" against "old". Each route is two sides' figures, and each scenario their run ids."""
        own = self._trace = derived_id("whole", len(self.spans))
        shared = {h.SERVICE: "service", h.SERVICE_REPORT: own, h.SUSPICION: 0.05}
        for number, sides in enumerate(routes):
            ids = []
            for side, purpose, revision in zip(sides, ("against", "check"), ("old", "new"), strict=True):
                facts = shared | {h.NAME: name_of(number), h.REVISION: revision} | side.get("facts", {})
                ids.append(self.measurement(purpose, **side | {"facts": facts}))
            self.check(*ids)
        rules = {h.THRESHOLD + name: value for name, value in structs.asdict(CompareSettings()).items()}
        for number, (before, after) in enumerate(scenarios):
            names = {h.NAME: f"{number} in manual", v.SCENARIO_ID: str(number), v.MODE: "manual"}
            self._add("run_check", own, shared | rules | names | {h.BASE_RUNS: before, h.HEAD_RUNS: after})
        revisions = {h.REVISION: "new", h.BASE_REVISION: "old", h.BASE_NAME: "main", h.TASK: "default"}
        facts = {h.PURPOSE: "check", h.CHECK_COUNT: len(routes) + len(scenarios)}
        self._add("http_service", own, shared | revisions | facts, own)
        self._trace = None
        return own

    def replay(self):
        write_whole(self.store, "http", self.spans)
        return replay(self.store, "http")

    def _add(self, kind, measurement, attributes, span_id=None):
        span_id, at = span_id or derived_id(kind, len(self.spans)), T0 + len(self.spans) * 10**9
        attributes = {v.KIND: kind, h.MEASUREMENT: measurement, **attributes}
        self.spans.append(
            Span(
                kind,
                derived_id(self._trace or measurement, digits=32),
                span_id,
                at,
                at,
                attributes,
            )
        )
        return span_id


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with serve() as served:
        yield served


@pytest.fixture
def task(store):
    """The folder that commands write to by default."""
    return store.brain / "prds" / "default"
