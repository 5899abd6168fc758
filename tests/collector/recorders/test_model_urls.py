"""What the log makes of a model's URL: never its key, and never an exact total beside calls that are not read."""

import gzip
import os
import sys

import brotli
import pytest

from spanbench_collector.drivers.probe.fetch import Fetcher
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.formats.intake import normalise
from spanbench_collector.log.spans import Span, random_id
from spanbench_collector.privacy.masking import mask_command
from spanbench_collector.recorders.serving import relay
from spanbench_core import vocabulary as v
from support.gate import Page, serve
from support.product import log_text, only_run, pick, spanbench_process

AGENT = """
import httpx, os
client = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"], trust_env=False)
client.post("/chat/completions", json={"model": "gpt-4o", "messages": []}).raise_for_status()
client.post("/embeddings", json={"model": "text-embedding-3-small", "input": "x"}).raise_for_status()
"""


@pytest.mark.parametrize("options", [[], ["--gateway", "--keep-content"]], ids=["hook", "gateway"])
@pytest.mark.thorough_cases
def test_embeddings_make_totals_lower_bounds_and_a_typed_urls_key_is_not_logged(store, options):
    with serve() as site:
        base = f"http://127.0.0.1:{site.server_port}/SECRETKEY/v1"
        reply = Page(b'{"model": "gpt-4o", "usage": {"prompt_tokens": 7, "completion_tokens": 1}}')
        site.pages = {f"/SECRETKEY/v1/{path}": reply for path in ("chat/completions", "embeddings")}
        command = [sys.executable, "-c", AGENT, f"{base}/chat/completions"]
        spanbench_process("run", "s", *options, "--", *command, env={"OPENAI_BASE_URL": base})
    assert pick(only_run(), "llm_calls", "has_unread", "input_tokens", "cost_usd") == (1, True, None, None)
    assert "SECRETKEY" not in log_text(store)


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("https://h/KEY/v1/chat/completions", "https://h/REDACTED/v1/chat/completions"),
        ("curl 'https://h/v1/KEY/openai/responses' -s", "curl 'https://h/REDACTED/responses' -s"),
        (
            "https://h/KEY/v1beta/models/m:generateContent",
            "https://h/REDACTED/v1beta/models/m:generateContent",
        ),
        ("--base-url=https://h/KEY/v1", "--base-url=https://h/REDACTED/v1"),
        ("https://h/v1/chat/completions", "https://h/v1/chat/completions"),
        ("https://h/docs/page", "https://h/docs/page"),
    ],
)
def test_a_command_loses_the_key_in_a_models_url_also_when_content_is_kept(typed, kept):
    assert "://" not in mask_command(["curl", typed])[1]
    assert mask_command(["curl", typed], keep_content=True) == ["curl", kept]


@pytest.mark.parametrize(
    ("attributes", "is_unread"),
    [
        ({v.OPERATION: "embeddings", v.INPUT_TOKENS: 9}, True),
        ({"openinference.span.kind": "EMBEDDING", "llm.token_count.prompt": 9}, True),
        ({"llm.request.type": "embedding", "gen_ai.usage.prompt_tokens": 9}, True),
        ({"ai.operationId": "ai.embed.doEmbed", "ai.usage.tokens": 9}, True),
        ({"openinference.span.kind": "EMBEDDING"}, None),
    ],
)
def test_a_frameworks_embedding_is_unread_if_it_states_tokens(attributes, is_unread):
    span = Span("embed", random_id(32), random_id(), 1, 2, attributes)
    assert normalise(span, None).attributes.get(v.UNREAD) is is_unread


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("br", brotli.compress)])
def test_the_copy_of_a_body_is_decoded_within_the_limit(monkeypatch, encoding, pack):
    def decoded(data):
        copy = relay.BodyCopy()
        copy.encoding = encoding
        copy.add(data)
        return copy.decoded()

    monkeypatch.setattr(relay, "MAX_BODY_BYTES", 1000)
    assert decoded(pack(b"x" * 1000)) == b"x" * 1000
    assert decoded(pack(b"x" * 1001)) is None
    assert decoded(gzip.compress(b"begun")[:-8]) == (b"begun" if encoding == "gzip" else b"")


def test_the_probe_is_traced_though_the_apps_sdk_is_switched_off(monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    with serve() as site:
        reply = Fetcher(Prepared(Request(site.url)), 5, random_id(32)).fetch("sample")
    assert "instrumentation" in reply.span.scope
    assert os.environ["OTEL_SDK_DISABLED"] == "true"
