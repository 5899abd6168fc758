"""Pairs the calls that a model asked for with the results that later requests carry.

A call counts once it has both, so history that is resent, or is older than the run, adds nothing.
Ids alone cannot do the pairing: some servers call every call "call_0", in every conversation.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from spanbench_collector.formats.loose import parsed
from .contract import Ask, History, ToolResult


class Origin(NamedTuple):
    """Where and when a call was asked for, or its result sent."""

    process: int
    conversation: int
    time_ns: int


class Pair(NamedTuple):
    ask: Ask
    result: ToolResult
    asked_ns: int
    answered_ns: int
    conversation: int


class Pairing:
    def __init__(self) -> None:
        self._waiting: list[tuple[Ask, Origin]] = []
        self._seen: set[int] = set()
        self._early: list[tuple[ToolResult, Origin]] = []

    def unanswered(self) -> list[Ask]:
        return [ask for ask, _ in self._waiting]

    def unasked(self) -> list[ToolResult]:
        """Results that the model had yet to react to, for calls that we did not see it ask for."""
        return [result for result, _ in self._early if result.is_latest]

    def asked(self, asks: list[Ask], origin: Origin) -> Iterator[Pair]:
        """Gives pairs only when the agent sent a result before it closed the stream that asked for it."""
        self._waiting += [(ask, origin) for ask in asks]
        for entry in [entry for entry in self._early if entry[1].time_ns >= origin.time_ns]:
            if pair := self._pair(*entry, is_new=True):
                self._early.remove(entry)
                yield pair

    def answered(self, history: History, origin: Origin) -> list[Pair]:
        pairs: list[Pair] = []
        keys = [_key(result, origin) for result in history.results]
        # Of results that look alike, the newest is the one that answers a waiting call.
        for result, key in sorted(zip(history.results, keys, strict=True), key=lambda e: not e[0].is_latest):
            is_new = key not in self._seen
            if is_new or result.is_latest:
                pair = self._pair(result, origin, is_new)
            else:  # Resent, unless it was asked for together with one that was just answered.
                pair = self._pair(result, origin, is_new, pairs[0].asked_ns) if pairs else None
            if pair:
                pairs.append(pair)
            elif is_new:
                self._early.append((result, origin))
        self._seen.update(keys)
        return pairs

    def _pair(
        self, result: ToolResult, sent: Origin, is_new: bool, asked_ns: int | None = None
    ) -> Pair | None:
        best: tuple[tuple[int, ...], int] | None = None
        for index, (ask, origin) in enumerate(self._waiting):
            if origin.time_ns > sent.time_ns or asked_ns not in (None, origin.time_ns):
                continue
            echo = result.ask or ask
            # A framework makes up an id for a call that came without one.
            if ask.call_id != result.call_id and (ask.call_id or echo.name != ask.name):
                continue
            likeness = (
                echo.name == ask.name,
                _canonical(echo.arguments) == _canonical(ask.arguments),
                result.ask is None or origin.conversation == sent.conversation,
                origin.process == sent.process,
                # Of calls that look alike, the newest: an older one also suits a result that is reported late.
                origin.time_ns,
            )
            # Agents edit arguments and trim history, so a new result need not match in all. An older
            # one must, or history from before the run would answer another conversation's call.
            needed = 0 if is_new and result.is_latest else 2 if is_new else 3
            if all(likeness[:needed]) and (best is None or likeness > best[0]):
                best = (likeness, index)
        if best is None:
            return None
        ask, origin = self._waiting.pop(best[1])
        return Pair(ask, result, origin.time_ns, sent.time_ns, sent.conversation)


def conversation_of(history: History) -> int:
    return hash(_canonical(history.opening))


def _key(result: ToolResult, origin: Origin) -> int:
    asked = result.ask and (result.ask.name, str(result.ask.arguments))
    return hash((origin.conversation, result.call_id, asked, result.text))


def _canonical(value: object) -> str:
    """Frameworks parse arguments and write them out again in their own way."""
    return json.dumps((parsed(value or "{}") or value) if isinstance(value, str) else value, sort_keys=True)
