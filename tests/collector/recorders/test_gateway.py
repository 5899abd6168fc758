"""The gateway, between real SDKs and the scripted model. The `model` fixture points every upstream at loopback."""

import asyncio
import gzip
import os
import socket
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import httpx
import pytest
from yarl import URL

from agents.harness import AGENTS, FILE_CONTENT, calls_made, calls_seen, model, node, of_kind, python_of  # noqa: F401
from agents.scripted_model import ANSWER, CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS
from spanbench_collector.log.files import read_spans
from spanbench_collector.recorders.gateway.gateway import upstream_path
from spanbench_collector.recorders.wrapper.capture import capture
from spanbench_collector.runs.recording import Recording, new_run
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Scenario
from support.gate import Page, redirect, serve
from support.index import write_scenario
from support.product import log_text, only_run, pick, runs, spanbench, standing

# ruff: noqa: F811

pytestmark = pytest.mark.usefixtures("quick_start")

ASK = {"model": "scripted", "messages": [{"role": "user", "content": "Why?"}]}


def logged(store):
    return list(read_spans(store.log / name for name in store.log_files()))


@contextmanager
def gateway(store, **variables):
    """Gives a client for what OPENAI_BASE_URL becomes."""
    recording = Recording(new_run(Scenario("s"), "manual"), store)
    recording.start()
    with (
        capture(recording, {**os.environ, **variables}, gateway=True) as session,
        httpx.Client(base_url=session.environment["OPENAI_BASE_URL"], trust_env=False) as client,
    ):
        yield client
    recording.finish("ok", {v.CAVEATS: session.caveats})


@pytest.mark.parametrize("stream", [[], ["stream"]], ids=["whole", "streamed"])
@pytest.mark.parametrize(
    "agent",
    [
        "agent.mjs openai",
        "agent.mjs anthropic",
        "agent.mjs vercel-openai",
        "agent.mjs vercel-anthropic",
        "with_gemini.py",
        "with_boto3.py",
        "with_plain_http.py requests",
        "with_plain_http.py curl",
    ],
)
@pytest.mark.thorough_cases
def test_real_clients_give_exact_calls_sizes_and_tokens(store, model, capfd, agent, stream):
    name, *words = agent.split()
    program = node(name) if name.endswith("mjs") else [python_of(".venv-agents"), AGENTS / name]
    model.refusals = () if name in ("with_gemini.py", "with_boto3.py") else (3,)
    spanbench("run", "--gateway", "--", *program, *words, *stream)
    assert capfd.readouterr().out == f"{ANSWER}\n"
    spans = logged(store)
    assert calls_seen(spans) == calls_made() and len(calls_made()) == 5
    usage = [
        pick(call.attributes, v.INPUT_TOKENS, v.CACHED_TOKENS, v.OUTPUT_TOKENS)
        for call in of_kind(spans, "llm")
    ]
    assert usage == [(INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS)] * model.replies
    assert all("scripted" in call.attributes[v.MODEL] for call in of_kind(spans, "llm"))
    assert spans[-1].attributes[v.STATUS] == "ok"
    assert not [secret for secret in (FILE_CONTENT, "haystack", "scripted-key") if secret in log_text(store)]


def test_a_call_that_the_hook_and_a_framework_see_too_counts_once(model):
    command = [python_of(".venv-agents"), str(AGENTS / "with_pydantic_ai.py")]
    spanbench("run", write_scenario(manual={"command": command, "gateway": True}))
    assert pick(only_run(), "status", "tool_calls", "llm_calls", "input_tokens") == ("ok", 5, 5, 500)


def test_the_hook_reads_gemini_without_the_gateway(store, model):
    spanbench("run", "--", python_of(".venv-agents"), AGENTS / "with_gemini.py", "stream")
    assert calls_seen(logged(store)) == calls_made()


def test_bytes_statuses_and_headers_pass_unchanged(store, model):
    packed = gzip.compress(b"\xff" * 99)
    with serve() as site:
        site.pages["/v1/files"] = Page(packed, 418, headers={"Content-Encoding": "gzip", "X-Request-Id": "7"})
        with (
            gateway(store, OPENAI_BASE_URL=f"{site.url}v1/") as client,
            client.stream("GET", "files?a=%2F+b", headers={"Authorization": "Bearer hunter2"}) as reply,
        ):
            assert (reply.status_code, b"".join(reply.iter_raw())) == (418, packed)
    assert pick(reply.headers, "content-encoding", "x-request-id") == ("gzip", "7")
    (seen,) = site.seen
    assert (seen.path, seen.headers["Authorization"]) == ("/v1/files?a=%2F+b", "Bearer hunter2")
    assert {name.lower() for name in seen.headers} == {
        "host",
        "accept",
        "accept-encoding",
        "user-agent",
        "authorization",
    }
    assert "hunter2" not in log_text(store)


def test_200_streams_flow_at_once_and_none_is_held_back(store, model):
    # The model sends nothing more until every client has had its first event.
    all_have_one, waits = threading.Event(), []
    model.after_event = lambda event: waits.append(all_have_one.wait(30))

    async def read_all(url):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
            replies = await asyncio.gather(
                *(client.post(url, json=ASK | {"stream": True}) for _ in range(200))
            )
            await asyncio.gather(*(reply.content.readline() for reply in replies))
            all_have_one.set()
            return await asyncio.gather(*(reply.read() for reply in replies))

    with gateway(store) as client:
        bodies = asyncio.run(read_all(f"{client.base_url}chat/completions"))
    assert all(waits) and all(body.endswith(b"[DONE]\n\n") for body in bodies)
    assert pick(only_run(), "status", "llm_calls", "output_tokens") == ("ok", 200, 1400)


def test_a_stream_that_breaks_reaches_the_client_broken(store, model):
    model.after_event = lambda event: 1 / 0
    with gateway(store) as client, pytest.raises(httpx.RemoteProtocolError):
        client.post("chat/completions", json=ASK | {"stream": True})
    assert "ended in an error" in str(only_run()["caveats"])


def test_a_client_that_hangs_up_leaves_a_call_of_unknown_cost(store, model):
    model.after_event = lambda event: time.sleep(0.2)
    with (
        gateway(store) as client,
        client.stream("POST", "chat/completions", json=ASK | {"stream": True}) as reply,
    ):
        next(reply.iter_raw())
    assert pick(only_run(), "llm_calls", "input_tokens") == (1, None)


def test_it_serves_only_its_run_and_forwards_only_below_its_upstream(store, model):
    with gateway(store) as client:
        base, whole = client.base_url, str(client.base_url).rstrip("/")
        assert client.post(base.copy_with(path="/openai/chat/completions"), json=ASK).status_code == 404
        assert client.post(base.copy_with(path="/v1/traces"), json={}).status_code == 404
        assert client.post("chat/completions", json=ASK, headers={"Origin": "null"}).status_code == 403
        for rest in ("@127.0.0.1/chat/completions", "/%2e%2e/chat/completions"):
            assert client.post(whole + rest, json=ASK).status_code == 404
    assert model.requests == 0


def test_an_upstream_that_is_down_is_a_502_that_names_it(store, model):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with gateway(store, OPENAI_BASE_URL=url) as client:
            reply = client.post("chat/completions", json=ASK)
    assert reply.status_code == 502 and url in reply.json()["error"]["message"]


@pytest.mark.parametrize(("is_inside", "status"), [(True, "ok"), (False, "incomplete")])
def test_a_redirect_stays_in_the_gateway_or_is_a_loss(store, model, is_inside, status):
    with serve() as site:
        site.pages["/a"], site.pages["/b"] = (
            redirect("/b" if is_inside else f"{model.url}/b", 307),
            Page(b"{}"),
        )
        with gateway(store, OPENAI_BASE_URL=site.url) as client:
            reply = client.get("a", follow_redirects=True)
    assert (reply.url.port == client.base_url.port, only_run()["status"]) == (is_inside, status)


def test_tokens_in_a_format_that_is_not_read_forbid_a_claim(store, model):
    with serve() as site:
        site.pages["/api/chat"] = Page(b'{"usage": {"total_tokens": 9000}}')
        with gateway(store, OPENAI_BASE_URL=site.url) as client:
            client.post("api/chat", json={"prompt": "Why?"})
    assert only_run()["has_unread"] and "/api/chat are not read" in str(only_run()["caveats"])


def test_vercels_path_to_anthropics_own_address_gains_its_version():
    paths = [
        upstream_path(URL(base), "/messages") for base in ("https://api.anthropic.com", "http://127.0.0.1/v1")
    ]
    assert paths == ["/v1/messages", "/messages"]


def test_a_bad_upstream_stops_the_run_before_it_starts(model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "localhost:8080")
    assert (
        "ANTHROPIC_BASE_URL is not a URL"
        in spanbench("run", "--gateway", "--", "touch", "ran", code=2).stderr
    )
    assert not Path("ran").exists()


def test_standing_alone_it_ends_a_run_at_a_pause_and_when_stopped(store, model):
    options = ("--port", 0, "--gateway", "--idle", 1, "--scenario", "s")
    with (
        standing("serve", *options, SPANBENCH_TOKEN="sesame") as server,
        httpx.Client(trust_env=False) as client,
    ):
        url = f"{server.url}/gateway/sesame/openai/chat/completions"
        assert client.post(url.replace("sesame", "guess"), json=ASK).status_code == 401
        for _ in range(2):
            client.post(url, json=ASK).raise_for_status()
        while '"run s"' not in (log_text(store) if store.log.is_dir() else "") and server.poll() is None:
            time.sleep(0.1)
        client.post(url, json=ASK).raise_for_status()
    assert sorted(pick(run, "status", "input_tokens") for run in runs()) == [("ok", 100), ("ok", 200)]


def test_the_advice_fits_the_program(model):
    said = spanbench("run", "--", *node("agent.mjs"), "openai").stderr
    assert "--gateway" in said and "PYTHONPATH" not in said
    assert "must take its base URL from" in spanbench("run", "--gateway", "--", "true").stderr
