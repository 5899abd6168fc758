"""The verdict on how a route's replies differ from the base's."""

from collections.abc import Iterator

from spanbench_core import losses
from spanbench_core.notes import Note
from .measurements import ReplyDifference
from .obstacles import Sides
from .result import Change

_MOST_KEYS = 5  # More losses than this are one change of the reply.


def reply_changes(sides: Sides) -> Iterator[Change]:
    """One for each loss, and one for all the other differences where those fail too."""
    failing = sides.failing_differences
    lost = [difference for difference in failing if difference.kind in losses.IN_A_REPLY]
    is_wholesale = (
        len(lost) > _MOST_KEYS or sides.loss == losses.OTHER_REPLY or losses.OTHER_REPLY in sides.allowed
    )
    for key in map(_key, lost):
        is_named = key in sides.allowed and sides.loss != losses.OTHER_REPLY
        yield _failed(
            Note("reply_lost", loss=key), key if is_named or not is_wholesale else losses.OTHER_REPLY
        )
    if others := [difference.place for difference in failing if difference not in lost]:
        yield _failed(Note("reply_differs", places=others), losses.OTHER_REPLY)


def _key(difference: ReplyDifference) -> str:
    return losses.IN_A_REPLY[difference.kind or ""].format(difference.place)


def _failed(note: Note, loss: str) -> Change:
    return Change("reply", "", None, None, verdict="REGRESSION", notes=[note], loss=loss)
