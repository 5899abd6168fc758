"""Estimates a request's tokens, and how many a provider's cache would have read and written, by its documented rules.

Nothing expires, since a script is over in seconds.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from spanbench_collector.formats.loose import Json, dig, text
from spanbench_collector.formats.model_apis.prompts import Block

_CHARS_A_TOKEN, _CLAUDE_CHARS_A_TOKEN = 4, 3
_AROUND_A_BLOCK, _AROUND_A_CLAUDE_BLOCK = 4, 30  # Tokens for its role, ids and markup.
_LEAST_TOKENS = 1024
_OTHER_LEAST = {
    r"opus-4[-.][56]|haiku-4": 4096,
    r"opus-4[-.]7|haiku|mythos-preview": 2048,
    r"(opus|fable|mythos)-5": 512,
}
_LOOKBACK_BLOCKS = 20  # Anthropic's.
_STEP_TOKENS = 128
_GPT = re.compile(r"gpt-(\d+)(?:\.(\d+))?")
_FIRST_WITH_BREAKPOINTS = (5, 6)


class InputTokens(NamedTuple):
    total: int
    read: int = 0
    written: int = 0
    for_an_hour: int = 0  # Of those written.


def tokens_of(texts: Iterable[str], model: str) -> int:
    size, around = (
        (_CLAUDE_CHARS_A_TOKEN, _AROUND_A_CLAUDE_BLOCK)
        if "claude" in model
        else (_CHARS_A_TOKEN, _AROUND_A_BLOCK)
    )
    return sum(round(len(own) / size) + around for own in texts)


class PrefixCache:
    def __init__(self) -> None:
        self._held: set[int] = set()  # Each a hash of a model and a prefix.

    def send(self, request: Json, blocks: Sequence[Block], is_anthropic: bool) -> InputTokens:
        model = text(request.get("model")).lower()
        version = _GPT.search(model)
        if is_anthropic or "claude" in model:
            last = text(dig(request, "cache_control", "ttl")) if request.get("cache_control") else None
            return self._at_breakpoints(model, request, blocks, last, _LOOKBACK_BLOCKS)
        if version and (int(version[1]), int(version[2] or 0)) >= _FIRST_WITH_BREAKPOINTS:
            last = None if dig(request, "prompt_cache_options", "mode") == "explicit" else ""
            return self._at_breakpoints(model, request, blocks, last, len(blocks))
        return self._in_steps(model, blocks)

    def _at_breakpoints(
        self, model: str, request: Json, blocks: Sequence[Block], last: str | None, lookback: int
    ) -> InputTokens:
        """`last` is the lifetime of a breakpoint that the provider puts at the end."""
        sizes = list(accumulate(tokens_of([block.text], model) for block in blocks))
        settings = str(
            [request.get("tool_choice"), request.get("thinking")]
        )  # The messages' cache depends on them.
        keys = _chained(model, (block.text + settings * (block.part == "messages") for block in blocks))
        least = next((n for pattern, n in _OTHER_LEAST.items() if re.search(pattern, model)), _LEAST_TOKENS)
        marks = {len(blocks) - 1: last} | {
            n: b.lifetime for n, b in enumerate(blocks) if b.lifetime is not None
        }
        points = {
            n: lifetime
            for n, lifetime in marks.items()
            if blocks and lifetime is not None and sizes[n] >= least
        }
        reach = (n for point in points for n in range(max(point - lookback + 1, 0), point + 1))
        read = max((sizes[n] for n in reach if keys[n] in self._held), default=0)
        self._held.update(keys[n] for n in points)
        written = max((sizes[n] - read for n in points), default=0)
        hour = max([0, *(sizes[n] - read for n, lifetime in points.items() if lifetime == "1h")])
        return InputTokens(sizes[-1] if sizes else 0, read, written, hour)

    def _in_steps(self, model: str, blocks: Sequence[Block]) -> InputTokens:
        """Any prefix that was sent before is read, and writing is free."""
        total, step = tokens_of((block.text for block in blocks), model), _STEP_TOKENS * _CHARS_A_TOKEN
        whole = ("\0" * _AROUND_A_BLOCK * _CHARS_A_TOKEN).join(block.text for block in blocks)
        keys = _chained(
            model, (whole[start : start + step] for start in range(0, len(whole) - step + 1, step))
        )
        read = _STEP_TOKENS * sum(key in self._held for key in keys)
        self._held.update(keys)
        return InputTokens(total, min(read, total) if read >= _LEAST_TOKENS else 0)


def _chained(model: str, texts: Iterable[str]) -> list[int]:
    return list(accumulate(texts, lambda key, own: hash((key, own)), initial=hash(model)))[1:]
