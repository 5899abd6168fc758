"""What runs without real usage would cost under each client: its own prompt, its cache, and how it sends schemas."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from msgspec import Struct, structs

from spanbench_analyzer.engine.replay import Replay
from spanbench_analyzer.stats.intervals import savings_interval
from spanbench_core.settings import Client
from .headline import Pair
from .runs.cells import Cell

REPLY_TOKENS = 100  # What a model writes in a turn: a tool call and a sentence.
_READINGS = ("context_proxy", "tool_calls", "fixed_chars", "chars_surfaced")
_SERVERS_TOOLS = """
    WITH called AS (SELECT DISTINCT run_id, regexp_replace(tool_name, '^mcp__.+__', '') AS own_name FROM tool_usage)
    SELECT
        offered.run_id, sum(chars - length(tool_name)) / 4 AS deferred,
        coalesce(sum(chars) FILTER (own_name IS NOT NULL), 0) / 4 AS loaded
    FROM tool_schemas AS offered LEFT JOIN called ON called.run_id = offered.run_id AND own_name = tool_name
    WHERE source NOT IN ('builtin', 'wire') AND chars IS NOT NULL GROUP BY ALL
"""


class ClientSaving(Struct):
    """A mode against the baseline mode. Each figure is a sum of medians."""

    client: str
    tokens: int
    baseline_tokens: int
    cost_usd: float
    baseline_cost_usd: float
    savings_pct: float | None  # Of the dollars. Null if the baseline is free.
    ci95: tuple[float, float] | None

    @property
    def is_clear(self) -> bool:
        return self.ci95 is not None and not self.ci95[0] <= 0 <= self.ci95[1]


class Flip(Struct):
    """For a client whose own prompt is over so many tokens, `above` is cheaper than `below`."""

    client: str
    prompt_tokens: int
    below: str
    above: str


class Conversation(NamedTuple):
    """A run's tokens, apart from any client."""

    calls: float
    fixed: float  # Schemas and instructions.
    results: float
    resent: float  # The results, as often as they are read.
    deferred: float  # What loading on demand takes out of `fixed`.
    loaded: float  # The schemas of the server's tools that it calls.

    def under(self, client: Client) -> tuple[float, float]:
        """Its input tokens and its dollars. One more turn, at the start, loads all the schemas that it will need."""
        loaded = self.loaded * client.on_demand
        turns, start = (
            self.calls + 1 + bool(loaded),
            client.prompt_tokens + self.fixed - self.deferred * client.on_demand,
        )
        tokens = turns * start + self.resent + (turns - 1) * (loaded + REPLY_TOKENS * turns / 2)
        new, price = start + self.results + loaded + REPLY_TOKENS * (turns - 1), client.price
        write, read = (
            own if client.cache and own is not None else price.input
            for own in (price.cache_write, price.cache_read)
        )
        return tokens, (new * write + (tokens - new) * read + turns * REPLY_TOKENS * price.output) / 1e6


class ClientCosts:
    """Only for cells that know their context proxy."""

    def __init__(self, replay: Replay, clients: Mapping[str, Client]) -> None:
        self.clients = clients
        self._schemas = {
            row["run_id"]: (row["deferred"], row["loaded"]) for row in replay.sql(_SERVERS_TOOLS)
        }

    def savings(self, pairs: Sequence[Pair]) -> list[ClientSaving]:
        found = []
        for name, client in self.clients.items():
            (was_read, was), (read, cost) = (self._total(side, client) for side in zip(*pairs, strict=True))
            samples = [[[usd for _, usd in self._runs(cell, client)] for cell in pair] for pair in pairs]
            bounds = savings_interval([(base, own) for base, own in samples])
            ci95 = bounds and (round(bounds[0], 2) + 0.0, round(bounds[1], 2) + 0.0)
            saved_pct = round(100 * (1 - cost / was), 2) + 0.0 if was else None
            found.append(
                ClientSaving(
                    name, round(read), round(was_read), round(cost, 6), round(was, 6), saved_pct, ci95
                )
            )
        return found

    def flips(self, one: Sequence[Cell], other: Sequence[Cell]) -> Iterator[Flip]:
        """Of two modes. A run's cost is linear in the client's prompt."""
        for name, client in self.clients.items():
            without, with_one = (
                self._total(one, own)[1] - self._total(other, own)[1]
                for own in (structs.replace(client, prompt_tokens=size) for size in (0, 1))
            )
            if without * (slope := round(with_one - without, 12)) < 0:
                modes = (one[0].mode, other[0].mode)[:: 1 if without < 0 else -1]
                yield Flip(name, round(-without / slope), *modes)

    def _total(self, cells: Sequence[Cell], client: Client) -> tuple[float, float]:
        medians = [[*map(median, zip(*self._runs(cell, client), strict=True))] for cell in cells]
        return math.fsum(own[0] for own in medians), math.fsum(own[1] for own in medians)

    def _runs(self, cell: Cell, client: Client) -> Iterator[tuple[float, float]]:
        readings = zip(*(cell.readings[name] for name in _READINGS), strict=True)
        for run_id, (context, calls, fixed, results) in zip(cell.ok_run_ids, readings, strict=True):
            if context is not None:
                calls, fixed = calls or 0, (fixed or 0) / 4
                sizes = calls, fixed, (results or 0) / 4, context - (calls + 1) * fixed
                yield Conversation(*sizes, *self._schemas.get(run_id, (0, 0))).under(client)
