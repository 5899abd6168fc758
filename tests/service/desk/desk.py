"""An order desk on PostgreSQL, with a login of two steps. desk.json, beside it, says what it does wrong."""

import gzip
import json
import os
import secrets
import sys
import threading
import time
import uuid
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote

import psycopg

FAULTS = json.loads(Path(__file__).with_name("desk.json").read_text())
CSRF, KEY = secrets.token_hex(8) + "+&=", "key" + secrets.token_hex(12)


def note(*words):
    with open(os.environ["DESK_NOTES"], "a") as notes:
        print(*words, file=notes)


def connect():
    lines = Path(".env").read_text().split() if Path(".env").exists() else []
    variables = {
        **os.environ,
        **dict(line.split("=", 1) for line in lines),
    }  # The file wins, as in some apps.
    return psycopg.connect(variables["DATABASE_URL"], autocommit=True)


def migrate(side, port, scratch):
    assert (
        os.environ["UPLOADS"] == f"{scratch}/uploads"
        and Path(scratch).is_dir()
        and port == os.environ["PORT"]
    )
    note("setup", side, os.environ.get("PGDATABASE"), os.environ.get("PGPORT"))
    if "bad_setup" in FAULTS:
        sys.exit(f"cannot migrate {os.environ['DATABASE_URL']}")
    with connect() as db:
        db.execute("CREATE TABLE orders (id uuid PRIMARY KEY, n serial, title text UNIQUE, at timestamptz)")
        db.execute("CREATE INDEX by_time ON orders (at)")
        db.execute("CREATE TABLE owners AS SELECT n, 'owner ' || n AS name FROM generate_series(1, 50) n")
        for number in range(20):
            db.execute(
                "INSERT INTO orders VALUES (%s, DEFAULT, %s, now())", [uuid.uuid4(), f"order {number}"]
            )
        if "drops_index" in FAULTS:
            db.execute("DROP INDEX by_time")


def poll(db):
    while not time.sleep(0.002):
        db.execute("SELECT max(n) FROM owners")


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, document, **headers):
        body = json.dumps(document, default=datetime.isoformat).encode()
        if "gzip" in self.headers.get("Accept-Encoding", "") and "no_gzip" not in FAULTS:
            body, headers["Content_Encoding"] = gzip.compress(body), "gzip"
        self.send_response(status)
        for name, value in {
            **headers,
            "Content_Type": "application/json",
            "Content_Length": len(body),
        }.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if self.path == "/login":
            return self.log_in(body)
        if self.headers["Authorization"] != f"Token {KEY}":
            return self.reply(401, {"error": "log in"})
        if "hangs" in FAULTS:
            note("hanging", os.getpid())
            time.sleep(600)
        with DB.transaction():
            answer, headers = self.answer(body)
        return self.reply(*answer, **headers)

    do_POST = do_DELETE = do_GET

    def log_in(self, body):
        if self.command == "GET" and "Authorization" not in self.headers:
            return self.reply(200, {}, Set_Cookie=f"csrftoken={quote(CSRF)}")
        is_known = parse_qs(body).get("csrf") == [CSRF]
        return self.reply(200 if is_known else 403, {"session": {"key": KEY}} if is_known else {})

    def answer(self, body):
        if self.path == "/new" and "new_route" not in FAULTS:
            return (404, {}), {}
        if (self.command, self.path) == ("POST", "/orders"):
            key, title = str(uuid.uuid4()), json.loads(body)["title"]
            DB.execute("INSERT INTO orders VALUES (%s, DEFAULT, %s, now())", [key, title])
            note("wrote", os.environ["PORT"], title, key, KEY)
            where = f"http://localhost:{os.environ['PORT']}/orders/{key}"
            return (201, {"order": {"key" if "renames_id" in FAULTS else "id": key}}), {"Location": where}
        if self.path == "/new":
            return (
                200,
                {"n": DB.execute("INSERT INTO orders (id) VALUES (%s)", [uuid.uuid4()]).rowcount},
            ), {}
        if self.path == "/recent":
            count = DB.execute("SELECT count(*) FROM orders WHERE at > %s", [datetime(2020, 1, 1)]).fetchone()
            first = DB.execute("SELECT name FROM owners ORDER BY n" + " LIMIT 3" * ("no_limit" not in FAULTS))
            return (200, {"count": count, "owners": first.fetchall()[:3]}), {}
        if self.path != "/orders":
            verb = "DELETE FROM orders WHERE id = %s RETURNING title"
            query = verb if self.command == "DELETE" else "SELECT title FROM orders WHERE id = %s"
            row = DB.execute(query, [self.path.rpartition("/")[2]]).fetchone()
            return (200 if row else 404, {"title": row and row[0]}), {}
        if "error_body" in FAULTS:
            return (200, {"error": "no database"}), {}
        orders = []
        for key, n, title, at in DB.execute("SELECT id, n, title, at FROM orders ORDER BY n").fetchall():
            columns = "name, n" if "new_column" in FAULTS else "name"
            owner = DB.execute(f"SELECT {columns} FROM owners WHERE n = %s", [n]).fetchone()[0]
            if "new_loop" in FAULTS and n <= 6:
                DB.execute("SELECT count(*) FROM orders WHERE title = %s", [title])
            orders.append({"id": str(key), "title": title, "at": at, "owner": owner, "total": n * 10})
            orders[-1] |= {"total": n * 11} if "wrong_total" in FAULTS else {}
        return (200, {"orders": orders}), {} if "no_caching" in FAULTS else {"Cache_Control": "max-age=60"}


if sys.argv[1] == "serve":
    DB = connect()
    if "polls" in FAULTS:
        threading.Thread(target=poll, args=[connect()], daemon=True).start()
    note("serving", os.getpid())
    HTTPServer(("127.0.0.1", int(sys.argv[2])), Handler).serve_forever()
{"migrate": migrate, "note": note}[sys.argv[1]](*sys.argv[2:])
