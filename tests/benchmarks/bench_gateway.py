"""What the gateway adds to a model call, beside the same call made directly. Model, gateway and client are apart."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import aiohttp

MODEL = """
import asyncio, json, socket
from aiohttp import web
async def reply(request):
    asked = await request.json()
    usage = {"usage": {"prompt_tokens": 9, "completion_tokens": 1}, "choices": []}
    await asyncio.sleep(0.005)  # No model answers at once.
    if not asked["stream"]:
        return web.json_response(usage)
    response = web.StreamResponse()
    await response.prepare(request)
    for _ in range(asked["events"]):
        await response.write(b"data: %b\\n\\n" % json.dumps(usage).encode())
        await asyncio.sleep(asked["pause"])
    return response
app, listener = web.Application(), socket.create_server(("127.0.0.1", 0))
app.router.add_post("/chat/completions", reply)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
web.run_app(app, sock=listener, print=None, backlog=512)
"""
ROUNDS = 300
HISTORY = [{"role": "user", "content": "word " * 400}] * 20  # 40 kB.


async def call(client, base, stream, events=2, pause=0.001):
    """Milliseconds to the first chunk, and to the end."""
    body = json.dumps({"messages": HISTORY, "stream": stream, "events": events, "pause": pause}).encode()
    start = time.perf_counter()
    async with client.post(f"{base}/chat/completions", data=body) as reply:
        reply.raise_for_status()
        await reply.content.readany()
        first = time.perf_counter()
        await reply.read()
    return (first - start) * 1000, (time.perf_counter() - start) * 1000


def row(what, ours, peer):
    print(
        f"| {what} | {ours:.2f} ms | directly | {peer:.2f} ms | {ours / peer:.2f}× ({ours - peer:+.2f} ms) |"
    )


async def measure(bases):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
        for what, stream in (("a model call through the gateway", False), ("a stream's first chunk", True)):
            pairs = [
                [(await call(client, base, stream))[not stream] for base in bases] for _ in range(ROUNDS)
            ]
            row(what, *map(statistics.median, zip(*pairs, strict=True)))
        many = [
            await asyncio.gather(*(call(client, base, True, 40, 0.05) for _ in range(200))) for base in bases
        ]
        row("the slowest of 200 streams at once", *(max(end for _, end in calls) for calls in many))


def main(store):
    with subprocess.Popen([sys.executable, "-c", MODEL], stdout=subprocess.PIPE, text=True) as model:
        upstream = model.stdout.readline().strip()
        names = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
        command = [sys.executable, "-m", "spanbench", "serve", "--gateway", "--port", "0", "--store", store]
        options = {
            "env": os.environ | dict.fromkeys(names, upstream),
            "stderr": subprocess.DEVNULL,
            "text": True,
        }
        with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as gateway:
            try:
                asyncio.run(measure([f"{gateway.stdout.readline().strip()}/gateway/openai", upstream]))
            finally:
                gateway.terminate()
                model.terminate()
    listed = subprocess.check_output([*command[:3], "analyze", "runs", "--json", "--store", store])
    assert [(run["status"], run["llm_calls"]) for run in json.loads(listed)] == [("ok", 2 * ROUNDS + 200)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
