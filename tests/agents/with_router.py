"""Starts a router in a process of its own, and runs an agent through it. Usage: with_router.py [new-ids]"""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx


class Router(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = self.rfile.read(int(self.headers["Content-Length"]))
        body = httpx.post(os.environ["OPENAI_BASE_URL"] + self.path, content=asked).content
        body = body.replace(b'"reply_', b'"routed_') if "new-ids" in sys.argv else body
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body)


server = HTTPServer(("127.0.0.1", 0), Router)
threading.Thread(target=server.serve_forever, daemon=True).start()
through = {**os.environ, "OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}"}
subprocess.run([sys.executable, Path(__file__).with_name("with_openai.py")], env=through, check=True)
