"""A server that starts at once, and does what the file toy.json beside it says. Its spans are OTLP/JSON."""

import json
import os
import sys
import time
import urllib.request
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOLD = json.loads(Path(__file__).with_name("toy.json").read_text())
SERVED = Counter()
COOKIE = f"session={os.getpid()}"


def export(traceparent, queries):
    _, trace, parent, flags = traceparent.split("-")
    root, system = os.urandom(8).hex(), [{"key": "db.system", "value": {"stringValue": "sqlite"}}]
    spans = [
        {"spanId": root, "parentSpanId": parent, "name": "request"},
        *(
            {"spanId": os.urandom(8).hex(), "parentSpanId": root, "name": "SELECT 1", "attributes": system}
            for _ in range(queries)
        ),
    ]
    times = {"traceId": trace, "startTimeUnixNano": "1", "endTimeUnixNano": "2"}
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span | times for span in spans]}]}]})
    if flags != "00":
        address = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
        urllib.request.urlopen(
            urllib.request.Request(address, body.encode(), {"Content-Type": "application/json"})
        )


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = TOLD["routes"].get(self.path, {"status": 404})
        if route.get("crash"):
            print("out of memory")
            os._exit(9)
        time.sleep(route.get("wait_s", 0))
        if TOLD.get("exports", True):
            user = self.headers["User"] or self.headers.get("Cookie", "").partition("=")[2]
            export(
                self.headers["traceparent"], route.get("queries_for", {}).get(user, route.get("queries", 1))
            )
        body = route.get("body", "x" * route.get("size", 1000)).encode()
        is_refused = route.get("private") and self.headers["Cookie"] != COOKIE
        SERVED[self.path] += 1
        is_unlucky = SERVED[self.path] % route.get("fails_every", 10**9) == 20
        self.send_response(401 if is_refused else 500 if is_unlucky else route.get("status", 200))
        self.send_header("Location", route.get("to", "/login"))
        if self.path.startswith("/login?"):
            self.send_header("Set-Cookie", f"user={self.path.partition('?')[2]}")
        if self.path == "/login":
            self.send_header("Set-Cookie", f"{COOKIE}; Secure; HttpOnly")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


with open(os.environ["TOY_PIDS"], "a") as pids:
    print(os.getpid(), file=pids)
if "dies" in TOLD:
    sys.exit(TOLD["dies"])
ThreadingHTTPServer(("127.0.0.1", TOLD.get("port", int(os.environ["PORT"]))), Handler).serve_forever()
