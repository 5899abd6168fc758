"""How much of a large store the page shows, and a record of what it left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")


@dataclass
class PageLimits:
    share: float = 1  # Of every limit; it shrinks when a page comes out too large.
    left_out: list[str] = field(default_factory=list)

    def scaled(self, full: int) -> int:
        return max(1, int(full * self.share))

    def first(self, items: Sequence[T], full: int, what: str, which: str) -> Sequence[T]:
        """For example, what="HTTP pages" and which="the newest"."""
        shown = items[: self.scaled(full)]
        self.note(len(shown), len(items), what, which)
        return shown

    def note(self, shown: int, total: int, what: str, which: str) -> None:
        if shown < total:
            self.left_out.append(f"{what}: {shown:,} of {total:,} are shown, {which}.")
