"""A small shop of ten routes, each about 20 ms, as the service gate's example. It knows nothing of spanbench."""

import contextlib
import os
import random
import secrets
import sqlite3
import threading
import time

import uvicorn
from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.staticfiles import StaticFiles
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.instrumentation.sqlite3 import SQLite3Instrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

WAIT_S = float(os.environ.get("SHOP_WAIT_MS", 18)) / 1000
TOKEN = secrets.token_hex()  # So that one side's is no good for the other.

if "OTEL_EXPORTER_OTLP_ENDPOINT" in os.environ:
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
SQLite3Instrumentor().instrument()
app = FastAPI()
FastAPIInstrumentor.instrument_app(app)
app.mount("/static", StaticFiles(directory="dist"))
local, stock_lock, chance = threading.local(), contextlib.nullcontext(), random.Random(1)


def query(statement, *values):
    if not hasattr(local, "database"):
        local.database = sqlite3.connect("shop.db", isolation_level=None)
    cursor = local.database.cursor()
    cursor.execute(statement, values)
    return cursor.fetchall()


def ask_warehouse():
    time.sleep(WAIT_S)


def logged_in(authorization: str = Header("")):
    if authorization != f"Bearer {TOKEN}":
        raise HTTPException(401)


query("CREATE TABLE IF NOT EXISTS customers (id INTEGER PRIMARY KEY, name)")
query("CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer, total)")
query("BEGIN")
for number in range(25):
    query("REPLACE INTO customers VALUES (?, ?)", number, f"customer {number}")
    query("REPLACE INTO orders VALUES (?, ?, ?)", number, number, number * 10)
query("COMMIT")


@app.get("/health", include_in_schema=False)
def health():
    return "ok"


@app.post("/login")
def login(form: dict):
    if form.get("user") != "ci":
        raise HTTPException(403)
    return {"token": TOKEN}


@app.get("/orders", dependencies=[Depends(logged_in)])
def orders():
    ask_warehouse()
    rows = query("SELECT o.id, total, name FROM orders o JOIN customers c ON c.id = o.customer")
    return [{"id": row[0], "total": row[1], "customer": row[2]} for row in rows]


@app.get("/orders/{number}", dependencies=[Depends(logged_in)])
def order(number: int):
    ask_warehouse()
    return query("SELECT * FROM orders WHERE id = ?", number)


@app.get("/report")
def report():
    ask_warehouse()
    rows = query("SELECT id, total FROM orders WHERE id < 6")
    return {"total": sum(row[1] for row in rows)}


@app.get("/stock")
def stock():
    with stock_lock:
        ask_warehouse()
    return {"left": 12}


@app.get("/search")
def search(q: str = ""):
    ask_warehouse()
    return query("SELECT name FROM customers WHERE name LIKE ?", f"%{q}%")


@app.post("/quote")
def quote(basket: dict):
    ask_warehouse()
    return {"price": 10 * basket["count"]}


@app.get("/customers")
@app.get("/products")
@app.get("/offers")
@app.get("/")
def listing():
    ask_warehouse()
    return query("SELECT * FROM customers")


if __name__ == "__main__":
    uvicorn.run(app, port=int(os.environ["PORT"]))
