"""Brings each provider's token counts to our meaning: the cache inside the input, and reasoning inside the output."""

import re
from collections.abc import Iterable

from spanbench_collector.runs.identity import LlmCall
from spanbench_core import vocabulary as v
from .loose import Json, count, dig, mappings, text

UNEVEN = "a reply's stated total is not the sum of its input and output tokens"
_UNEVEN_ITERATIONS = "a reply's iterations hold more tokens than its usage, which is what counts"
_USUAL_TIERS = ("", "standard", "default", "auto", "on_demand", "unspecified", "standard_only")
_USUAL_REGIONS = ("", "global", "not_available")
_UNITS = {"web_searches", "file_searches"} | {
    f"{side}_{medium}" for side in ("input", "cached", "output") for medium in v.MEDIA
}
_IN_TOP_LEVEL = ("message", "fallback_message")


def settle(call: LlmCall, total: int | None, reasoning: int | None = None) -> str | None:
    """Use the stated total to see what a source counts beside the rest. Gives a caveat if it cannot be explained."""
    if call.input_tokens is None:
        return None
    cache = (call.cached_tokens or 0) + (call.cache_write_tokens or 0)
    rest = total - call.input_tokens - (call.output_tokens or 0) if total else 0
    if cache > call.input_tokens or (cache and rest in (cache, cache + (reasoning or 0))):
        call.input_tokens += cache
        rest = rest and rest - cache
    if reasoning and (rest == reasoning or (not total and reasoning > (call.output_tokens or 0))):
        call.output_tokens, rest = (call.output_tokens or 0) + reasoning, 0
    return UNEVEN if rest > 0 and call.output_tokens is not None else None


def tier_of(*names: object) -> str | None:
    """Vertex AI writes ON_DEMAND_FLEX for flex."""
    plain = (re.sub("^(?:on_demand|traffic_type|service_tier)_", "", text(name).lower()) for name in names)
    return next((name[:40] for name in plain if name not in _USUAL_TIERS), None)


def region_of(name: object) -> str | None:
    return None if text(name) in _USUAL_REGIONS else text(name)[:40]


def take_units(call: LlmCall, counts: Iterable[tuple[str, object]]) -> None:
    """Add counts by their names in UNITS. A zero still shows that the source tells them apart."""
    for name, given in counts:
        if (number := count(given)) is not None:
            call.units = call.units or {}
            if number and name in _UNITS:
                call.units[name] = call.units.get(name, 0) + number


def take_modalities(call: LlmCall, side: str, details: object) -> None:
    """Google's list for the input, the cache or the output. It bills a document as images."""
    for entry in mappings(details):
        medium = text(entry.get("modality")).lower().replace("document", "image")
        take_units(call, [(f"{side}_{medium}", entry.get("tokenCount", entry.get("tokens")))])


def take_anthropic(call: LlmCall, usage: Json) -> LlmCall:
    """Anthropic counts the cache beside the input."""
    call.input_tokens = count(usage.get("input_tokens"))
    call.output_tokens = count(usage.get("output_tokens"))
    call.cached_tokens = count(usage.get("cache_read_input_tokens"))
    call.cache_write_tokens = count(usage.get("cache_creation_input_tokens"))
    call.hour_write_tokens = count(dig(usage, "cache_creation", "ephemeral_1h_input_tokens"))
    call.tier = tier_of(usage.get("speed"), usage.get("service_tier"))
    call.region = region_of(usage.get("inference_geo"))
    take_units(call, [("web_searches", dig(usage, "server_tool_use", "web_search_requests") or None)])
    if call.input_tokens is not None:
        call.input_tokens += (call.cached_tokens or 0) + (call.cache_write_tokens or 0)
    return call


def calls_beside(
    call: LlmCall, iterations: object, content: object = None
) -> tuple[list[LlmCall], str | None]:
    """The work that Anthropic bills apart from a reply, and a caveat: an advisor's, a compaction, or the attempt of a
    model that declined. Each has a context of its own, and so a thread. `call` gets the model that took over.
    """
    steps, beside, own = mappings(iterations), list[LlmCall](), 0
    hops = [block for block in mappings(content) if block.get("type") == "fallback"]
    served = [dig(hop, "to", "model") for hop in hops]
    served += [step.get("model") for step in steps if step.get("type") == "fallback_message"]
    if served:
        call.model = text(served[-1]) or call.model
    # The top-level usage is that of the last model alone. A hop may name a model by an alias, so order pairs them.
    attempts = [text(step.get("model")) for step in steps if served and step.get("type") == "message"]
    declined = [model for model in dict.fromkeys(attempts) if model not in ("", call.model)]
    categories = dict(zip(declined, (dig(hop, "trigger", "category") for hop in hops), strict=False))
    for step in steps:
        kind = text(step.get("type"))[:40] or "message"
        found = take_anthropic(LlmCall(text(step.get("model")) or call.model), step)
        if kind == "message" and found.model in declined:
            if not is_refusal_billed(found, categories.get(found.model)):
                continue
        elif kind in _IN_TOP_LEVEL:
            own += found.input_tokens or 0
            continue
        found.thread = f"{kind} {call.response_id} {len(beside)}"
        found.provider, found.region = call.provider, call.region
        beside.append(found)
    is_uneven = call.input_tokens is not None and own > call.input_tokens
    return beside, _UNEVEN_ITERATIONS if is_uneven else None


def is_refusal_billed(call: LlmCall, category: object) -> bool:
    """Anthropic states a refusal's tokens either way. One that came before any output is free in most categories."""
    return bool(call.output_tokens) or category in ("bio", "frontier_llm", "reasoning_extraction")
