"""A model on loopback that plays one script in five API formats, streamed or not."""

import gzip
import json
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Each turn is the calls that one reply asks for. After the last, the model answers.
TURNS = [
    [("grep", {"pattern": "needle"})],
    [("read_file", {"path": "src/a.py"}), ("read_file", {"path": "src/b.py"})],
    [("read_file", {"path": "src/a.py"})],
    [("read_file", {"path": "src/missing.py"})],
]
ANSWER = "The needle is in src/a.py."
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 40, 7


def chat(reply_id, calls):
    uses = [
        {"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
        for i, n, a in calls
    ]
    message = {"role": "assistant", **({"tool_calls": uses} if calls else {"content": ANSWER})}
    finish = "tool_calls" if calls else "stop"
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    head = {"id": reply_id, "model": "scripted", "created": 1}
    deltas = [{"role": "assistant", "content": None if calls else ANSWER}]
    for index, use in enumerate(uses):
        name, arguments = use["function"].values()
        deltas.append({"tool_calls": [{**use, "index": index, "function": {"name": name, "arguments": ""}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": p}}]} for p in _halves(arguments)
        ]
    chunks = [{"choices": [{"index": 0, "delta": delta}], "usage": None} for delta in deltas]
    chunks += [
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    whole = {**head, "object": "chat.completion", "choices": choices, "usage": usage}
    return whole, [*({**head, "object": "chat.completion.chunk", **chunk} for chunk in chunks), "[DONE]"]


def responses(reply_id, calls):
    said = [{"type": "output_text", "text": ANSWER, "annotations": []}]
    items = [
        {"type": "function_call", "id": f"fc_{i}", "call_id": i, "name": n, "arguments": json.dumps(a)}
        for i, n, a in calls
    ] or [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": said}]
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS, "cache_write_tokens": 0},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 2},
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    head = {"id": reply_id, "object": "response", "model": "scripted", "created_at": 1, "error": None}
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    events = [{"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        for stage in ("added", "done"):
            events.append({"type": f"response.output_item.{stage}", "output_index": index, "item": item})
    return whole, [*events, {"type": "response.completed", "response": whole}]


def messages(reply_id, calls):
    blocks = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
    blocks = blocks or [{"type": "text", "text": ANSWER}]
    usage = {
        "input_tokens": INPUT_TOKENS - CACHED_TOKENS - 10,
        "cache_creation_input_tokens": 10,
        "cache_read_input_tokens": CACHED_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
    }
    head = {"id": reply_id, "type": "message", "role": "assistant", "model": "scripted"}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    started = {**head, "content": [], "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": started}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        empty, deltas = {"text": ""}, [{"type": "text_delta", "text": ANSWER}]
        if calls:
            pieces = _halves(json.dumps(block["input"]))
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
        events.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    ending = {
        "type": "message_delta",
        "delta": stop,
        "usage": {"input_tokens": None, "output_tokens": OUTPUT_TOKENS},
    }
    return {**head, **stop, "content": blocks, "usage": usage}, [*events, ending, {"type": "message_stop"}]


def gemini(reply_id, calls):
    parts = [{"functionCall": {"name": n, "args": a}} for _, n, a in calls] or [{"text": ANSWER}]
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS - 2,
        "thoughtsTokenCount": 2,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    }

    def chunk(own, usage, **end):
        candidate = {"content": {"role": "model", "parts": own}, **end}
        return {
            "candidates": [candidate],
            "usageMetadata": usage,
            "modelVersion": "scripted",
            "responseId": reply_id,
        }

    so_far = {"promptTokenCount": INPUT_TOKENS, "totalTokenCount": INPUT_TOKENS}
    events = [*(chunk([part], so_far) for part in parts), chunk([{"text": ""}], usage, finishReason="STOP")]
    return chunk(parts, usage, finishReason="STOP"), events


def converse(reply_id, calls):
    blocks = [{"toolUse": {"toolUseId": i, "name": n, "input": a}} for i, n, a in calls] or [{"text": ANSWER}]
    usage = {
        "inputTokens": INPUT_TOKENS - CACHED_TOKENS - 10,
        "cacheWriteInputTokens": 10,
        "cacheReadInputTokens": CACHED_TOKENS,
        "outputTokens": OUTPUT_TOKENS,
        "totalTokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    stop, events = (
        {"stopReason": "tool_use" if calls else "end_turn"},
        [{"messageStart": {"role": "assistant"}}],
    )
    for index, (call_id, name, arguments) in enumerate(calls):
        place = {"contentBlockIndex": index}
        events.append(
            {"contentBlockStart": {**place, "start": {"toolUse": {"toolUseId": call_id, "name": name}}}}
        )
        for piece in _halves(json.dumps(arguments)):
            events.append({"contentBlockDelta": {**place, "delta": {"toolUse": {"input": piece}}}})
    events += [] if calls else [{"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": ANSWER}}}]
    whole = {"output": {"message": {"role": "assistant", "content": blocks}}, **stop, "usage": usage}
    return whole, [*events, {"messageStop": stop}, {"metadata": {"usage": usage}}]


FORMATS = {"completions": chat, "responses": responses, "messages": messages}
FORMATS |= dict.fromkeys(("scripted:generateContent", "scripted:streamGenerateContent"), gemini)
FORMATS |= dict.fromkeys(("converse", "converse-stream"), converse)


def amazon_bytes(event):
    """A frame of application/vnd.amazon.eventstream."""
    ((name, body),) = event.items()
    pairs = ((b":message-type", b"event"), (b":event-type", name.encode()))
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(text)) + text for k, text in pairs)
    payload = json.dumps(body).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def event_bytes(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


class ScriptedModel(ThreadingHTTPServer):
    """`replies` counts what it answered. `refusals` holds the numbers of the requests that get `refusal`."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = self.replies = 0
        self.refusals, self.refusal = (), (429, "slow down")
        self.last = None  # The newest request's headers and body.
        self.repeats_ids = False
        self.encoding = ("gzip", gzip.compress)
        self.after_event = lambda event: None  # Lets a test hold up a stream, or break it by raising.
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Agents hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send(200, {"data": []})

    def do_POST(self):
        model, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with model.lock:
            model.requests += 1
            refused = model.requests in model.refusals
            model.replies += not refused
            number, model.last = model.replies, (self.headers, request)
        if refused:
            status, message = model.refusal
            return self._send(status, {"error": {"message": message}}, **{"retry-after-ms": "1"})
        turn = _turn(request)
        calls = [
            (f"call_{index}" if model.repeats_ids else f"call_{number}_{index}", *call)
            for index, call in enumerate(TURNS[turn] if turn < len(TURNS) else [])
        ]
        whole, events = FORMATS[self.path.partition("?")[0].rpartition("/")[2]](
            f"reply_{number}_{turn}", calls
        )
        return (
            self._stream(events) if request.get("stream") or "stream" in self.path else self._send(200, whole)
        )

    def _send(self, status, message, **headers):
        name, compress = (
            self.server.encoding if "gzip" in self.headers.get("Accept-Encoding", "") else ("identity", bytes)
        )
        body = compress(json.dumps(message).encode())
        self._head(
            status, "application/json", {"Content-Encoding": name, "Content-Length": len(body), **headers}
        )
        self.wfile.write(body)

    def _stream(self, events):
        self._head(200, "text/event-stream", {"Transfer-Encoding": "chunked"})
        for event in events:
            data = amazon_bytes(event) if "converse" in self.path else event_bytes(event)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
            self.server.after_event(event)
        self.wfile.write(b"0\r\n\r\n")

    def _head(self, status, kind, headers):
        self.send_response_only(status)
        for name, value in {"Content-Type": kind, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()


def _turn(request):
    """How far this conversation has come, from the request alone."""
    if previous := request.get("previous_response_id"):
        return int(previous.rpartition("_")[2]) + 1
    history = json.dumps(request.get("messages") or request.get("input") or request.get("contents"))
    signs = (
        '"role": "tool"',
        '"function_call_output"',
        '"tool_result"',
        '"functionResponse"',
        '"toolResult"',
    )
    results = sum(map(history.count, signs))
    return next(n for n in range(len(TURNS) + 1) if sum(map(len, TURNS[:n])) >= results)
