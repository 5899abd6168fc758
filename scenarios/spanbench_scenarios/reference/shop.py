"""The demo's web service: two routes on SQLite, with a span for each query. It needs only the standard library."""

import json
import os
import sqlite3
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

database = sqlite3.connect(":memory:")
database.executescript("CREATE TABLE customers (id, name); CREATE TABLE orders (id, customer);")
database.executemany("INSERT INTO customers VALUES (?, ?)", ((n, f"customer {n}") for n in range(25)))
database.executemany("INSERT INTO orders VALUES (?, ?)", ((n, n) for n in range(25)))
queries: list[tuple[str, int, int]] = []


def query(statement: str, *values: object) -> list[Any]:
    start_ns = time.time_ns()
    rows = database.execute(statement, values).fetchall()
    queries.append((statement, start_ns, time.time_ns()))
    return rows


def orders() -> list[Any]:
    return query("SELECT orders.id, name FROM orders JOIN customers ON customers.id = customer")


def orders_one_by_one() -> list[Any]:
    listed = query("SELECT id, customer FROM orders")
    return [(order, query("SELECT name FROM customers WHERE id = ?", owner)[0][0]) for order, owner in listed]


def render(rows: list[Any], rounds: int = 350) -> list[str]:
    return [str(sum(ord(letter) for _ in range(rounds) for letter in name)) + name for (name,) in rows]


def customers() -> list[Any]:
    return render(query("SELECT name FROM customers"))


ROUTES = {"/orders": orders, "/customers": customers}


def export(traceparent: str, start_ns: int) -> None:
    """What an OpenTelemetry SDK would send."""
    _, trace, parent, flags = traceparent.split("-")

    def span(name: str, under: str, start: int, end: int, facts: dict[str, str]) -> dict[str, Any]:
        attributes = [{"key": key, "value": {"stringValue": text}} for key, text in facts.items()]
        ids = {"traceId": trace, "spanId": os.urandom(8).hex(), "parentSpanId": under}
        times = {"startTimeUnixNano": start, "endTimeUnixNano": end}
        return {**ids, **times, "name": name, "attributes": attributes}

    if int(flags, 16) & 1:
        spans = [span("request", parent, start_ns, time.time_ns(), {})]
        for text, start, end in queries:
            facts = {"db.system": "sqlite", "db.statement": text}
            spans.append(span("SELECT", spans[0]["spanId"], start, end, facts))
        body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()
        url = os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.urlopen(request).close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        start_ns = time.time_ns()
        queries.clear()
        body = json.dumps(ROUTES.get(self.path, list)()).encode()
        export(self.headers.get("traceparent", "00-0-0-00"), start_ns)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
