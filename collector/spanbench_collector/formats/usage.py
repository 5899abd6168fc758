"""Brings each provider's token counts to our meaning: the cache inside the input, and reasoning inside the output."""

from spanbench_collector.runs.identity import LlmCall
from .loose import Json, count, dig, mappings, text

UNEVEN = "a reply's stated total is not the sum of its input and output tokens"
_USUAL_TIERS = ("", "standard", "default", "auto", "on_demand")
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
    return next((name[:40] for name in map(text, names) if name not in _USUAL_TIERS), None)


def take_anthropic(call: LlmCall, usage: Json) -> LlmCall:
    """Anthropic counts the cache beside the input."""
    call.input_tokens, call.output_tokens = (
        count(usage.get("input_tokens")),
        count(usage.get("output_tokens")),
    )
    call.cached_tokens = count(usage.get("cache_read_input_tokens"))
    call.cache_write_tokens = count(usage.get("cache_creation_input_tokens"))
    call.hour_write_tokens = count(dig(usage, "cache_creation", "ephemeral_1h_input_tokens"))
    call.tier = tier_of(usage.get("speed"), usage.get("service_tier"))
    if call.input_tokens is not None:
        call.input_tokens += (call.cached_tokens or 0) + (call.cache_write_tokens or 0)
    return call


def calls_beside(call: LlmCall, iterations: object) -> tuple[list[LlmCall], str | None]:
    """The work that Anthropic bills apart from a reply, such as an advisor's or a compaction, and a caveat.

    Each has a context of its own, and so a thread.
    """
    beside: list[LlmCall] = []
    own = []
    for step in mappings(iterations):
        kind = text(step.get("type"))[:40] or "message"
        found = take_anthropic(LlmCall(text(step.get("model")) or call.model), step)
        if kind in _IN_TOP_LEVEL:
            own.append(found.input_tokens or 0)
        else:
            found.thread = f"{kind} {call.response_id} {len(beside)}"
            beside.append(found)
    is_uneven = own and call.input_tokens is not None and sum(own) > call.input_tokens
    return (
        beside,
        "a reply's iterations hold more tokens than its usage, which is what counts" if is_uneven else None,
    )
