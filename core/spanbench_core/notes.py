"""A caveat or reason as a code with values. Logic reads the code, and `render.wording` makes the sentence."""

from typing import Any


class Note:
    """Not a Struct, so that JSON holds its sentence and not its fields."""

    def __init__(self, code: str, /, **values: Any) -> None:
        self.code, self.values = code, values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Note) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"Note({self.code!r}, **{self.values})"


def joined(notes: list[Note]) -> Note | None:
    return Note("several", notes=notes) if notes else None
