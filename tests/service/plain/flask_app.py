"""Flask with no tracing. Each route does one thing three times, in one of the ways that there are."""

import os
import sqlite3
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from flask import Flask, request

app, pool = Flask(__name__), ThreadPoolExecutor(1)
lite = sqlite3.connect(":memory:", check_same_thread=False)
lite.row_factory = sqlite3.Row


def poll():
    while True:
        sqlite3.connect(":memory:").execute("SELECT 'no request asked for this'")
        time.sleep(0.002)


def ask(n):
    return lite.execute("SELECT ? AS n", [n]).fetchone()["n"]  # shortcut


@app.get("/")
def imported():
    names = {name.partition(".")[0] for name in sys.modules}
    return {"modules": sorted(names), "customized": os.environ.get("CUSTOMIZED")}


@app.get("/shortcut")
def shortcut():
    return [ask(n) for n in range(3)]


@app.get("/cursor")
def cursor():
    lite.backup(sqlite3.connect(":memory:"))  # It takes no proxy for a connection.
    own = lite.execute("PRAGMA foreign_keys")
    return [own.execute("SELECT ?", [n]).fetchone()[0] for n in range(3)]  # cursor


@app.get("/threads")
def threads():
    thread = threading.Thread(target=ask, args=[0])
    thread.start()
    thread.join()
    time.sleep(0.02)
    return list(pool.map(ask, range(2)))


@app.get("/psycopg2")
def by_psycopg2():
    import psycopg2.extras
    from psycopg2 import sql

    with closing(psycopg2.connect("")) as connection:
        psycopg2.extras.register_uuid(conn_or_curs=connection)
        for kind in (None, psycopg2.extras.RealDictCursor, psycopg2.extras.NamedTupleCursor):
            connection.cursor(cursor_factory=kind).execute(sql.SQL("SELECT %s"), [1])  # psycopg2
    return ""


@app.get("/psycopg")
def by_psycopg():
    import psycopg

    with psycopg.connect() as connection:
        for cursor in (connection, connection.cursor(), connection.cursor("on the server")):
            cursor.execute(query="SELECT 1").close()  # psycopg
    return ""


@app.get("/calls")
def calls():
    import httpx
    import requests

    for get in (requests.get, httpx.get, urllib.request.urlopen):
        get(request.host_url).close()
    return ""


if "POLL" in os.environ:
    threading.Thread(target=poll, daemon=True).start()
