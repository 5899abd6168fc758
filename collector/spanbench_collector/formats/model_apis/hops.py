"""Recognises a reply that was seen on both sides of a router, such as LiteLLM, that runs under the same wrapper."""

import re
from collections import deque

from msgspec import Struct

from spanbench_collector.runs.identity import LlmCall

_LOOPBACK = re.compile(r"\w+://(?:localhost|127\.[\d.]+|0\.0\.0\.0|\[::1])[:/]")
_KEPT = 256  # A reply passes both sides within moments.


class Hop(Struct):
    key: str
    url: str
    process: int
    conversation: int
    start_ns: int
    end_ns: int
    call: LlmCall


class Hops:
    def __init__(self) -> None:
        self._recent: deque[list[Hop]] = deque(maxlen=_KEPT)

    def add(self, hop: Hop) -> list[Hop]:
        """Every sighting of its reply so far, in the order in which they came."""
        for seen in reversed(self._recent):
            if _is_same_reply(seen[0], hop) and all(other.url != hop.url for other in seen):
                seen.append(hop)
                return seen
        self._recent.append([hop])
        return [hop]


def _is_same_reply(one: Hop, other: Hop) -> bool:
    outer, inner = (one, other) if one.start_ns <= other.start_ns else (other, one)
    if inner.start_ns > outer.end_ns:
        return False
    if outer.call.response_id and outer.call.response_id == inner.call.response_id:
        return True
    # A router that translates between formats gives the reply an id of its own.
    counts = [(hop.call.input_tokens, hop.call.output_tokens) for hop in (outer, inner)]
    is_alike = counts[0] == counts[1] and (counts[0][0] or outer.conversation == inner.conversation)
    return bool(is_alike and outer.process != inner.process and _LOOPBACK.match(outer.url))
