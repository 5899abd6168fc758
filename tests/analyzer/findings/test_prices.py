"""Dollars: held to genai-prices' own sums, and to what providers say of the cases that it lacks."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from spanbench_collector.log.files import write_whole
from spanbench_collector.runs.identity import LlmCall, Run
from spanbench_scenarios.scenario import Scenario
from support.product import T0, pick, rows, spanbench
from support.wire import logged_exchanges

MILLION = {"input_tokens": 10**6, "output_tokens": 0}
OCTOBER, NOVEMBER = (int(datetime(2026, month, 1, tzinfo=UTC).timestamp()) * 10**9 for month in (10, 11))


def costs(store, calls, times=None):
    """Of each call, in the order given."""
    run = Run(Scenario("s"), "manual")
    times = times or [T0] * len(calls)
    spans = [
        run.llm_span(call, at, at, {"spanbench.position": place})
        for place, (call, at) in enumerate(zip(calls, times, strict=True))
    ]
    write_whole(store, run.run_id, [*spans, run.end_span(min(times), max(times), "ok", {})])
    found = rows("SELECT cost_usd FROM billed_calls JOIN llm_calls USING (seq) ORDER BY position")
    return [None if row["cost_usd"] is None else pytest.approx(row["cost_usd"], abs=1e-9) for row in found]


def usage(*options):
    return json.loads(spanbench("analyze", "usage", "--by", "model", "--json", *options).stdout)


def any_usage(chance):
    """Some of every kind of token, in our names and in those of genai-prices."""
    most = chance.choice([300, 15_000, 150_000])
    fresh, read, written, hour, said = (chance.randrange(most) for _ in range(5))
    units = {"web_searches": chance.randrange(4), "file_searches": chance.randrange(4)}
    theirs = {"web_searches": units["web_searches"], "storage_searches": units["file_searches"]}
    for medium in ("audio", "image", "video"):
        new, cached, made = (chance.randrange(most) * chance.randrange(2) for _ in range(3))
        fresh, read, said = fresh + new, read + cached, said + made
        units |= {f"input_{medium}": new + cached, f"cached_{medium}": cached, f"output_{medium}": made}
        theirs |= {
            f"input_{medium}_tokens": new + cached,
            f"cache_{medium}_read_tokens": cached,
            f"output_{medium}_tokens": made,
        }
    whole = fresh + read + written + hour
    return LlmCall(None, None, whole, read, said, written + hour, hour, units=units), Usage(
        input_tokens=whole,
        cache_read_tokens=read,
        cache_write_tokens=written + hour,
        cache_write_1h_tokens=hour,
        output_tokens=said,
        **theirs,
    )


def test_every_listed_model_costs_what_genai_prices_itself_works_out(store):
    chance, calls, times, expected = random.Random(12), [], [], []
    for provider in get_snapshot().providers:
        for model in (model for model in provider.models if model.is_match(model.id)):
            tiers = [variant.when for variant in model.price_variants or ()]
            tiers = [when for when in tiers if when.keys() <= {"speed", "service_tier", "processing"}]
            for when in [None, *chance.sample(tiers, min(1, len(tiers)))]:
                call, theirs = any_usage(chance)
                # A tier is asked for once it has a price: before that, calc_price gives the standard one.
                first = datetime(2027, 3, 1, tzinfo=UTC) if when else datetime(2024, 6, 1, tzinfo=UTC)
                moment = first + timedelta(minutes=chance.randrange(1000 * 1440))
                right = calc_price(
                    theirs,
                    model.id,
                    provider_id=provider.id,
                    genai_request_timestamp=moment,
                    price_context=when,
                )
                call.model, call.provider, call.tier = (
                    model.id,
                    provider.id,
                    when and next(iter(when.values())),
                )
                price = right.model_price
                is_whole = (
                    None not in (price.input_mtok, price.output_mtok) and not price.output_reasoning_mtok
                )
                calls.append(call)
                times.append(int(moment.timestamp()) * 10**9)
                expected.append(
                    0
                    if model.id.lower().endswith((":free", "-free"))
                    else float(right.total_price)
                    if is_whole
                    else None
                )
    found = costs(store, calls, times)
    assert sum(bool(cost) for cost in expected) > 1500
    assert [
        (c.provider, c.model, c.tier, e, f) for c, e, f in zip(calls, expected, found, strict=True) if e != f
    ] == []


def test_a_name_is_priced_by_who_served_it(store):
    cases = [
        ("us.meta.llama3-3-70b-instruct-v1:0", None, 0.72),
        ("openai.gpt-oss-120b-1:0", "http://127.0.0.1", 0.15),
        ("us.deepseek.r1-v1:0", None, 1.35),
        ("mistral.mistral-large-2402-v1:0", None, 4),
        ("qwen.qwen3-32b-v1:0", None, 0.15),
        ("llama-3.3-70b-versatile", "https://api.groq.com", 0.59),
        ("deepseek/deepseek-r1:free", None, 0),
        ("kimi-k2.5-free", None, 0),
        ("deepseek-r1", "ollama", 0),
        ("ollama_chat/deepseek-r1", None, 0),
        ("gpt-oss:120b-cloud", "ollama", None),
        ("deepseek-r1:8b", None, None),
        ("deepseek-r1", "http://localhost", None),  # Its own weights, or a router.
        ("gpt-4o", "http://localhost", 2.5),  # Only a router.
        ("gpt-4o", "some-framework", 2.5),
    ]
    calls = [LlmCall(model, provider=provider, **MILLION) for model, provider, _ in cases]
    assert costs(store, calls) == [cost for _, _, cost in cases]


def test_a_tier_is_unpriced_until_it_has_a_price(store):
    call = LlmCall("gpt-5", tier="priority", **MILLION)
    assert costs(store, [call, call], [OCTOBER, NOVEMBER]) == [None, 2.5]
    assert pick(usage()[0], "unknown_calls", "unpriced_models") == (1, ["gpt-5 (priority)"])


def test_an_own_price_is_for_the_tier_that_it_names(store, project):
    (project / "spanbench.toml").write_text(
        '[prices."own-*"]\ninput = 1\noutput = 1\n[prices."own-* (fast)"]\ninput = 6\noutput = 6\n'
    )
    calls = [LlmCall("own-1", tier=tier, **MILLION) for tier in (None, "fast", "flex")]
    assert costs(store, calls) == [1, 6, None]


def test_a_price_that_matches_no_model_is_named(store, project):
    costs(store, [LlmCall("claude-opus-4-8", **MILLION)])
    (project / "spanbench.toml").write_text('[prices."claude-opus-4.8"]\ninput = 1\noutput = 1\n')
    said = spanbench("analyze", "usage").stderr
    assert '"claude-opus-4.8"] matches no model' in said and 'Did you mean "claude-opus-4-8"?' in said


def test_the_output_of_a_model_that_draws_is_unpriced_unless_its_kinds_are_told_apart(store):
    assert costs(store, [LlmCall("gemini-2.5-flash-image", None, 100, 0, 1290)]) == [None]
    assert pick(usage()[0], "cost_usd", "unpriced_models") == (
        0.00003,
        ["the output of gemini-2.5-flash-image"],
    )


def claude(model="claude-opus-4-8", **more):
    return {"model": model, "usage": {"input_tokens": 100_000, "output_tokens": 1000, **more}}


def fallback(category, said):
    declined = {"type": "message", "model": "claude-fable-5", "input_tokens": 100_000, "output_tokens": said}
    served = {"type": "fallback_message", "model": "claude-opus-4-8", **claude()["usage"]}
    block = {"type": "fallback", "to": {"model": "claude-opus-4-8"}, "trigger": {"category": category}}
    return [
        {"type": "message_start", "message": claude("claude-fable-5")},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "message_delta", "usage": {"output_tokens": 1000, "iterations": [declined, served]}},
    ]


def gemini(model, **more):
    return {
        "modelVersion": model,
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 1290, **more},
    }


AUDIO = {
    "prompt_tokens": 10_000,
    "completion_tokens": 10_000,
    "prompt_tokens_details": {"audio_tokens": 10_000},
    "completion_tokens_details": {"audio_tokens": 10_000},
}
IMAGE = [{"modality": "IMAGE", "tokenCount": 1290}]
SEARCHES = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page")]
GENERATE = "models/m:generateContent"


@pytest.mark.parametrize(
    ("path", "reply", "cost"),
    [
        pytest.param("chat/completions", {"model": "gpt-audio", "usage": AUDIO}, 0.96, id="audio"),
        pytest.param(
            GENERATE, gemini("gemini-2.5-flash-image", candidatesTokensDetails=IMAGE), 0.03873, id="image"
        ),
        pytest.param(GENERATE, gemini("gemini-2.5-flash", serviceTier="flex"), None, id="gemini-tier"),
        pytest.param(
            GENERATE, gemini("gemini-2.5-flash", trafficType="ON_DEMAND_PRIORITY"), None, id="vertex-tier"
        ),
        pytest.param(
            GENERATE, gemini("gemini-2.5-flash", trafficType="ON_DEMAND"), 0.003255, id="vertex-usual"
        ),
        pytest.param("messages", claude(inference_geo="us"), 0.5775, id="us"),
        pytest.param("messages", claude(inference_geo="global"), 0.525, id="global"),
        pytest.param("messages", claude(inference_geo="mars"), None, id="unknown-region"),
        pytest.param("messages", claude(server_tool_use={"web_search_requests": 3}), 0.555, id="searches"),
        pytest.param("messages", fallback("cyber", 0), 0.525, id="fallback"),
        pytest.param("messages", fallback("bio", 0), 1.525, id="fallback-after-a-billed-refusal"),
        pytest.param("messages", fallback("cyber", 100), 1.53, id="fallback-partway"),
        pytest.param("messages", {**claude(output_tokens=0), "stop_reason": "refusal"}, 0, id="free-refusal"),
        pytest.param(
            "responses", {"model": "gpt-5", "usage": MILLION, "output": SEARCHES}, 1.26, id="openai-searches"
        ),
        pytest.param(
            "chat/completions",
            {"model": "gpt-4o", "usage": AUDIO, "system_fingerprint": "fp_ollama"},
            0,
            id="ollama",
        ),
    ],
)
def test_a_reply_on_the_wire_costs_what_its_provider_bills(store, path, reply, cost):
    logged_exchanges(store, [(path, reply)], at=NOVEMBER)
    assert rows("SELECT usd(cost_usd) AS cost FROM billed_calls") == [{"cost": cost}]


def test_the_reported_image_costs_what_it_did(store, shared_data):
    case = json.loads((shared_data / "reports" / "gateway-image-tokens" / "reply.json").read_text())
    logged_exchanges(store, [(case["path"], case["reply"])])
    assert pick(usage()[0], "cost_usd", "unknown_calls") == (0.03873, 0)
