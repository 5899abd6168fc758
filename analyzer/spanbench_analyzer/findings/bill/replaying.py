"""Bills a conversation again under some changes, call by call, with the cache as it really was.

A call's cache is a prefix of its input. The replay finds where that prefix ends in the changed context, and cuts it
short where the change rewrites what the call before had sent.
"""

import functools
import math
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import structs

from spanbench_analyzer.engine.prices import Rate
from .changes import Changes
from .conversations import BilledCall, BilledThread

_SHORT_CACHE_S, _LONG_CACHE_S = 300, 3600
_SLIGHT = 2000  # Tokens.
_ASKING_TOKENS = 100  # The reply that asks to read something again.
_UNPRICED = Rate("", "", 0, 0, 0, 0, 0)


class StartCut(NamedTuple):
    tokens: int
    is_at_end: bool = False  # Else from the front, which other sessions often keep in the cache.


class Tariffs:
    """The rates at which a replay prices its calls: those of `other`, if given, in the place of each call's own."""

    def __init__(self, own: list[Rate], other: list[Rate] | None = None) -> None:
        by_size: dict[object, list[Rate]] = {}
        self._own = [by_size.setdefault((rate.use, rate.since, rate.from_minute), []) for rate in own]
        for rate, tiers in zip(own, self._own, strict=True):
            tiers.insert(0, rate)
        self._other = other and functools.cache(functools.partial(_tiers_at, other))

    def rate(self, call: BilledCall, size: float) -> Rate:
        if call.rank is None:
            return _UNPRICED
        for rate in self._other(call.minute) if self._other else self._own[call.rank]:
            if size > rate.above_tokens * call.replies:
                return rate
        return _UNPRICED

    def usd(self, call: BilledCall, size: float, read: float, stored: float, output: float) -> float:
        """For a request of these sizes, made in the place of the call."""
        rate = self.rate(call, size)
        write = rate.cache_write + call.hour_share * (rate.cache_write_1h - rate.cache_write)
        cached = read * rate.cache_read + (stored - read) * write
        return (cached + (size - stored) * rate.input + output * rate.output) / 1e6


def _tiers_at(rates: list[Rate], minute: int | None) -> list[Rate]:
    """By the rule of the view _priced_calls, the highest rank first."""
    day = "9999" if minute is None else f"{datetime.fromtimestamp(60 * minute, UTC):%Y-%m-%d}"
    clock = 720 if minute is None else minute % 1440
    return [rate for rate in rates[::-1] if rate.since <= day and rate.from_minute <= clock < rate.to_minute]


def replayed(
    own: BilledThread, changes: Changes, tariffs: Tariffs, cut: StartCut, again: float = 0
) -> tuple[float, float]:
    """The dollars and input tokens of its selected calls.

    `again` is the share of the cut results, and of the dropped files, that the agent reads again.
    """
    usd = tokens = 0.0
    has_cache, limit = any(call.stored for call in own.calls), changes.compact_at or math.inf
    calls = _recached(own.calls, changes, tariffs) if changes.cache or changes.model else own.calls
    for number, call in enumerate(calls, 1):
        if call.start is not None:
            context = _Context(call.start, cut, changes, again)
        size, read, stored, rereads = context.advance(call, number)
        if call.start is None and size > limit and size > context.start + own.summary_tokens:
            if call.is_selected:  # The request for the summary.
                usd, tokens = usd + tariffs.usd(call, size, read, stored, own.summary_output), tokens + size
            size, more = context.compact(own.summary_tokens)
            read, stored, rereads = min(read, context.start), size * has_cache, rereads + more
        if call.is_selected:
            usd, tokens = (
                usd + tariffs.usd(call, size, read, stored, call.output) + call.fees_usd,
                tokens + size,
            )
            if rereads:  # Each is one more call.
                usd += rereads * tariffs.usd(call, size, size * has_cache, size * has_cache, _ASKING_TOKENS)
    return usd, tokens


def _recached(calls: list[BilledCall], changes: Changes, tariffs: Tariffs) -> Iterator[BilledCall]:
    """The calls with the cache that another lifetime, or one model for all, would have given them."""
    real_s = _SHORT_CACHE_S
    for last, call in zip([calls[0], *calls], calls, strict=False):
        if last.stored > last.read:  # The cache lasts as long as its last write said.
            real_s = _LONG_CACHE_S if last.hour_share > 0.5 else _SHORT_CACHE_S
        rate, read, hour_share, lifetime_s = tariffs.rate(call, call.size), call.read, call.hour_share, real_s
        if changes.cache and rate.cache_write_1h != rate.cache_write:  # Its provider sells both.
            hour_share, lifetime_s = (1, _LONG_CACHE_S) if changes.cache == "1h" else (0, _SHORT_CACHE_S)
        was_lost = call.idle_s > real_s or not call.is_same_model
        if call.idle_s > lifetime_s and not call.idle_s > real_s:
            read = min(read, calls[0].read)  # What other sessions keep warm.
        elif was_lost and call.idle_s <= lifetime_s and (call.is_same_model or changes.model):
            read = read if call.start is not None else max(read, min(last.stored, call.stored))
        yield structs.replace(call, read=read, hour_share=hour_share)


class _Context:
    """A context since its last real compaction: the size that it had, and the size that it would have had."""

    def __init__(self, start: int, cut: StartCut, changes: Changes, again: float) -> None:
        self._changes, self._again = changes, again
        self._cut = cut.tokens if cut.tokens < start else 0  # A lighter start cannot hold what is removed.
        self._cut_at = start - self._cut if cut.is_at_end else 0
        self._real_start, self.start = start, start - self._cut
        self._real, self._size = start, float(self.start)
        # The unmasked results of each call: its number, where they began, their tokens, and the call.
        self._results: deque[tuple[int, float, float, BilledCall]] = deque()
        self._masked = 0.0  # In all. The places above are as if nothing had been masked.

    def advance(self, call: BilledCall, number: int) -> tuple[float, float, float, float]:
        """The call's changed size, the ends of its cache's read and write, and how many results are read again."""
        changes, again = self._changes, self._again
        # Where the agent itself has just rewritten its history, it has taken out what masking would.
        is_rewritten = call.size < self._real - _SLIGHT or self._real_start < call.read < self._real - _SLIGHT
        if call.size < self._real:
            self._shrink(call.size)
        size, rereads, results = self._size + call.size - self._real, 0.0, float(call.result_tokens)
        if changes.cap_results and call.large_results:
            over = [n - changes.cap_results for n in call.large_results if n > changes.cap_results]
            dropped, rereads = sum(over) * (1 - again), again * len(over)
            size, results = size - dropped, max(0, results - dropped)
        read_to, stored_to = (
            self._place(call.read, call.size, size),
            self._place(call.stored, call.size, size),
        )
        if results and (changes.mask_after or again):
            self._results.append((number, size - results + self._masked, results, call))
        if changes.mask_after and number % (changes.mask_every or 1) == 0:
            while self._results and self._results[0][0] + changes.mask_after <= number:
                _, place, masked, brought = self._results.popleft()
                if is_rewritten:
                    continue
                masked = min(masked, size - self.start)
                read_to = min(read_to, max(place - self._masked, self.start))
                self._masked, gone = self._masked + masked, masked * (1 - again * brought.read_share)
                rereads += again * brought.read_count
                size, stored_to = size - gone, max(read_to, stored_to - gone)
        self._real, self._size = call.size, size
        return size, read_to, stored_to, rereads

    def compact(self, summary_tokens: int) -> tuple[float, float]:
        """Its new size, and how many results are read again."""
        tokens = self._again * sum(size * call.read_share for _, _, size, call in self._results)
        count = self._again * sum(call.read_count for *_, call in self._results)
        self._size = min(self._size, self.start + summary_tokens + tokens)
        self._results.clear()
        return self._size, count

    def _shrink(self, real: int) -> None:
        """It fell with no compaction, so what came after the start shrinks alike."""
        if real <= self._real_start:
            self._real_start, self.start = real, max(0, real - self._cut)
        fallen = float(self._real - real)
        while self._results and fallen >= self._results[0][2]:  # The oldest results are what an agent drops.
            fallen -= self._results.popleft()[2]
        left = (real - self._real_start) / max(1, self._real - self._real_start)
        self._real, self._size = real, self.start + left * (self._size - self.start)

    def _place(self, place: int, real: int, size: float) -> float:
        """Where a place in the real input lies in the changed one. Past the start, all moves in proportion."""
        if place <= self._real_start:
            return min(size, place - min(max(place - self._cut_at, 0), self._cut))
        if place <= self._real:
            return self._size - (self._real - place) * (self._size - self.start) / (
                self._real - self._real_start
            )
        return size - (real - place) * (size - self._size) / (real - self._real)
