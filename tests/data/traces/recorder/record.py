"""Records one real framework doing a fixed task against a scripted model, as NAME.jsonl and NAME.truth.json.

Usage, with spanbench installed: python record.py NAME COMMAND...
The truth is what the model was sent and what it reported, so it owes nothing to the spans.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from spanbench_collector.routes.otlp.receiver import Receiver

from spanbench_collector.log.spans import encode_line

FILES = {
    "src/a.py": '"""Größe in €, 価格, 🚀."""\nfrom .b import rate\n\ntotal = 3 * rate("de")  # back\\slash\n',
    "src/b.py": 'def rate(country):\n\treturn {"de": 19}[country]\n',
}
# The third turn makes two calls at once.
TURNS = [
    [("grep", {"pattern": "rate"})],
    [("read_file", {"path": "src/a.py"})],
    [("read_file", {"path": "src/b.py"}), ("read_file", {"path": "src/a.py"})],
    [("read_file", {"path": "src/missing.py"})],
    [],
]
ANSWER = "The rate is applied in src/a.py."
# Tracebacks and resources hold the recording machine's paths; the rest is only bulk.
TRIMMED = ("exception.stacktrace", "llm.input_messages.", "llm.tools.", "smolagents.tools")

requests = []


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turn = len(requests)
        requests.append(request)
        reply = (gemini_reply if "contents" in request else openai_reply)(turn, request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        self.wfile.write(reply.encode())

    def log_message(self, *_):
        pass


def usage(turn):
    """Input, cached and output tokens."""
    return 100 * (turn + 1), 50 * turn, 10 + turn


def openai_reply(turn, request):
    calls = TURNS[turn]
    if not calls and "final_answer" in json.dumps(request["tools"]):
        calls = [("final_answer", {"answer": ANSWER})]
    message = {"role": "assistant", "content": None if calls else ANSWER}
    if calls:
        functions = [{"name": name, "arguments": json.dumps(given)} for name, given in calls]
        message["tool_calls"] = [
            {"index": n, "id": f"call_{turn}_{n}", "type": "function", "function": function}
            for n, function in enumerate(functions)
        ]
    sent, cached, made = usage(turn)
    tokens = {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}
    tokens["prompt_tokens_details"] = {"cached_tokens": cached}
    head = {"id": f"chatcmpl-{turn}", "created": 1700000000, "model": "mock"}
    end = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    if not request.get("stream"):
        return json.dumps({**head, "choices": [{**end, "message": message}], "usage": tokens})
    chunks = [
        {"choices": [{"index": 0, "delta": message}]},
        {"choices": [{**end, "delta": {}}]},
        {"choices": [], "usage": tokens},
    ]
    return "".join(f"data: {json.dumps({**head, **chunk})}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


def gemini_reply(turn, _):
    parts = [{"functionCall": {"name": name, "args": given}} for name, given in TURNS[turn]]
    candidate = {"content": {"role": "model", "parts": parts or [{"text": ANSWER}]}, "finishReason": "STOP"}
    sent, cached, made = usage(turn)
    tokens = {"promptTokenCount": sent, "candidatesTokenCount": made - 4, "thoughtsTokenCount": 4}
    if cached:
        tokens["cachedContentTokenCount"] = cached
    return json.dumps({"candidates": [candidate], "usageMetadata": tokens})


def results_sent(request):
    if "contents" in request:
        parts = [part for content in request["contents"] for part in content["parts"]]
        return [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
    return [message["content"] for message in request["messages"][2:] if message["role"] != "assistant"]


def trimmed(span):
    span.resource = {"service.name": "agent"}
    for owner in (span, *span.events):
        owner.attributes = {k: value for k, value in owner.attributes.items() if not k.startswith(TRIMMED)}
    # As the framework wrote it, without the mark of our own log.
    message = json.loads(encode_line(span))
    message["resourceSpans"][0]["resource"]["attributes"].pop()
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")) + "\n"


def main(name, *command):
    spans = []
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder, Receiver(spans.extend) as receiver:
        Path(folder, "src").mkdir()
        for path, text in FILES.items():
            Path(folder, path).write_bytes(text.encode())
        variables = {
            "MODEL_URL": f"http://127.0.0.1:{model.server_port}",
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_OFFLINE": "1",
            "DO_NOT_TRACK": "1",
            "HOME": folder,
        }
        subprocess.run(command, cwd=folder, env={**os.environ, **variables}, check=True)
    tokens = [sum(column) for column in zip(*map(usage, range(len(requests))), strict=True)]
    truth = {"llm_calls": len(requests), "tokens": tokens, "results_sent": results_sent(requests[-1])}
    traces = Path(__file__).resolve().parent.parent
    (traces / f"{name}.jsonl").write_text("".join(map(trimmed, spans)), "utf-8")
    (traces / f"{name}.truth.json").write_text(
        json.dumps(truth, indent=1, ensure_ascii=False) + "\n", "utf-8"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
