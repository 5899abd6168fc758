"""A server whose routes cost what costly.json, beside it, says. It knows a user for as long as its process lasts."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TOLD = json.loads(Path(__file__).with_name("costly.json").read_text())
KEPT, CACHE = [], deque(maxlen=60)
LOCK = threading.Lock() if "lock" in TOLD else nullcontext()
with open(os.environ["COSTLY_STARTS"] + os.environ["PORT"], "a+") as starts:
    IS_FIRST = starts.tell() == 0
    starts.write("+")
if not IS_FIRST and "starts_once" in TOLD:
    sys.exit("the tables exist")
TABLE = b"t" * TOLD.get("table_mb", 0) * 10**6


def usual():
    until = time.thread_time() + 0.003
    while time.thread_time() < until:
        sum(range(100))


def extra(ms):
    until = time.thread_time() + ms / 1000
    while time.thread_time() < until:
        sum(range(100))


def ask_the_bank():
    time.sleep(TOLD.get("bank_s", 0.01))


def poll():
    while not time.sleep(0.01):
        extra(1)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_known = self.path == "/login" or self.headers["Cookie"] == f"token={os.getpid()}"
        if self.path == "/work" and is_known:
            usual()
            if Path("notes").exists():
                extra(len(Path("notes").read_text()) / 10)
            if "extra_ms" in TOLD and (IS_FIRST or "only_at_first" not in TOLD):
                extra(TOLD["extra_ms"])
        elif self.path == "/note" and "notes" in TOLD:
            with open("notes", "a") as notes:
                notes.write("+")
        elif self.path == "/leak":
            KEPT.append(b"k" * TOLD.get("leak_bytes", 0))
        elif self.path == "/cache":
            CACHE.append(b"c" * TOLD.get("entry_bytes", 0))
        elif self.path == "/wait":
            with LOCK:
                ask_the_bank()
        elif self.path == "/child":
            subprocess.run(["sh", "-c", f"i=0; while [ $i -lt {TOLD.get('laps', 0)} ]; do i=$((i+1)); done"])
        self.send_response(404 if self.path == "/note" and "notes" not in TOLD else 200)
        self.send_header("Set-Cookie", f"token={os.getpid() if is_known else 0}")
        self.send_header("Content-Length", 0)
        self.end_headers()

    do_POST = do_GET


time.sleep(TOLD.get("start_s", 0))
if "polls" in TOLD:
    threading.Thread(target=poll, daemon=True).start()
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
