"""Turns Codex's running totals, and its records of single replies, into each reply's usage."""

from msgspec import Struct

from spanbench_core.fields import Count


class Usage(Struct, frozen=True, gc=False):
    input_tokens: Count  # Includes the cache.
    output_tokens: Count = 0  # Includes reasoning.
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count = 0

    @property
    def key(self) -> str:
        """Logs hold ids that were made from just this text."""
        return (
            f"_Usage(input_tokens={self.input_tokens}, output_tokens={self.output_tokens}, "
            f"cached_input_tokens={self.cached_input_tokens})"
        )

    def less(self, other: "Usage") -> "Usage":
        return Usage(*(max(0, getattr(self, name) - getattr(other, name)) for name in self.__struct_fields__))


class Counts(Struct, gc=False):
    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None


class Tally:
    """Events repeat. Totals may start over, or step back where two processes write one file."""

    def __init__(self) -> None:
        self.has_gap = False  # A total rose by more than the reply that it came with.
        self._totals: set[Usage] = set()
        self._inputs = {0}
        self._previous: Usage | None = None
        self._unmatched: tuple[bool, Usage] | None = None  # The latest reply, and whether a record gave it.

    def counted(self, counts: Counts, is_continued: bool) -> Usage | None:
        """The usage of the reply that a token_count event follows, unless that is known already.

        `is_continued` says that the first total holds what another file spent.
        """
        total, used, previous = counts.total_token_usage, counts.last_token_usage, self._previous
        if total is not None:
            if total in self._totals:
                return None
            own = used.input_tokens if used else 0
            follows_on = used is not None and (
                total.input_tokens - own in self._inputs or self._unmatched == (True, used)
            )
            earlier = previous or (None if is_continued else Usage(0))
            if earlier and not follows_on and total.input_tokens - earlier.input_tokens > own:
                self.has_gap, used = self.has_gap or used is not None, total.less(earlier)
            self._totals.add(total)
            self._inputs.add(total.input_tokens)
            self._previous = total
        return self._once(used or total, is_record=False)

    def recorded(self, used: Usage) -> Usage | None:
        return self._once(used, is_record=True)

    def _once(self, used: Usage | None, is_record: bool) -> Usage | None:
        """Newer versions write both a record and a count for a reply, but only a record for a compaction."""
        if not used or not (used.input_tokens or used.output_tokens):
            return None
        is_twin = self._unmatched == (not is_record, used)
        self._unmatched = None if is_twin else (is_record, used)
        return None if is_twin else used
