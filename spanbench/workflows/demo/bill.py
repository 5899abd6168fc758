"""A session of the built-in agent with a scripted model, and where its bill came from."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from spanbench_analyzer.engine.database import literal
from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.findings.bill.profile import build_profile
from spanbench_analyzer.render.bill.advice import saving_text, share_text, title_text
from spanbench_analyzer.render.bill.profile import headline_text
from spanbench_analyzer.render.formats.document import Block, Bullets, Heading, Paragraph
from spanbench_core.store import Store
from .stage import run_scenarios

PRICED_AS = "claude-sonnet-4-5"
_READ = ("read_file", {"path": "_client.py"})
_FIRST = ("max_redirects", "has_redirect_location", "next_request", "history")
_LATER = ("follow_redirects =", "DEFAULT_MAX_REDIRECTS", "_redirect_url")
_CALLS: list[tuple[str, dict[str, Any]]] = [
    ("grep", {"pattern": "TooManyRedirects"}),
    _READ,
    *(("grep", {"pattern": name}) for name in _FIRST),
    _READ,
    *(("grep", {"pattern": name}) for name in _LATER),
]


class _Model(BaseHTTPRequestHandler):
    """Asks for the calls in turn. It counts four characters as a token, and caches all that it was sent before."""

    sent = 0

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        turn = sum(message["role"] == "tool" for message in json.loads(request)["messages"])
        message: dict[str, Any] = {"role": "assistant", "content": "max_redirects decides it."}
        for name, arguments in _CALLS[turn : turn + 1]:
            function = {"name": name, "arguments": json.dumps(arguments)}
            message = {"role": "assistant", "tool_calls": [{"id": f"call_{turn}", "function": function}]}
        cached, _Model.sent = _Model.sent if turn else 0, len(request) // 4
        usage = {"prompt_tokens": _Model.sent, "prompt_tokens_details": {"cached_tokens": cached}}
        usage["completion_tokens"] = len(json.dumps(message)) // 4
        body = json.dumps({"model": PRICED_AS, "choices": [{"message": message}], "usage": usage})
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        """Keep the terminal for the report."""


def trace_a_bill(store: Store) -> list[Block]:
    with HTTPServer(("127.0.0.1", 0), _Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        mode = {"model": PRICED_AS, "base_url": f"http://127.0.0.1:{server.server_port}"}
        scenario = {"scenario_id": "redirect_loop", "question": "Why too many redirects?"}
        try:
            (run_id,) = run_scenarios(store, [{**scenario, "modes": {"agent": mode}}])
        finally:
            server.shutdown()
    profile = build_profile(replay(store).narrowed(f"run_id = {literal(run_id)}"))
    assert profile
    findings = [f"{title_text(own)}: {saving_text(own)}{share_text(own)}." for own in profile.findings[:2]]
    title = Heading("3. What would make the agent cheaper?  (analyze profile)", 3)
    return [title, Paragraph(headline_text(profile, "The session")), Bullets(findings)]
