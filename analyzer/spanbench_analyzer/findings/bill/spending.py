"""The summary's view of the bill: by day, project, model and session, and against the period before."""

from datetime import UTC, tzinfo

from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay
from .usage import Spent, spent_by

_MAX_SESSIONS = 100


class Spending(Struct):
    total: Spent
    days: list[Spent]
    projects: list[Spent]
    models: list[Spent]
    sessions: list[Spent]  # The costliest, each with its project and agent.
    session_count: int


class Move(Struct):
    key: str  # "project" or "model".
    name: str | None
    before: Spent | None
    now: Spent | None
    change_usd: float | None  # Null unless each side's cost is whole.
    change_tokens: int


def spending_of(replay: Replay, zone: tzinfo | None) -> Spending | None:
    if not (totals := spent_by(replay, [], UTC)):
        return None
    days, projects, models = (spent_by(replay, [key], zone) for key in ("day", "project", "model"))
    sessions = spent_by(replay, ["session", "project", "agent"], UTC, _MAX_SESSIONS)
    (count,) = replay.values(
        "SELECT count(DISTINCT run_id) FROM billed_calls WHERE is_selected(timestamp, branch)"
    )
    return Spending(totals[0], days, projects, models, sessions, count)


def moves_between(before: Replay, now: Replay) -> list[Move]:
    """The projects, then the models, each with the largest change first."""
    moves = []
    for key in ("project", "model"):
        old, new = ({row.keys[key]: row for row in spent_by(side, [key], UTC)} for side in (before, now))
        own = [_move(key, name, old.get(name), new.get(name)) for name in old | new]
        moves += sorted(own, key=lambda m: (-abs(m.change_usd or 0), -abs(m.change_tokens), m.name or ""))
    return moves


def _move(key: str, name: str | None, old: Spent | None, new: Spent | None) -> Move:
    sides = [(sign, side) for sign, side in ((-1, old), (1, new)) if side]
    cost = round(sum(sign * (side.cost_usd or 0) for sign, side in sides), 8)
    tokens = sum(sign * (side.input_tokens or 0) for sign, side in sides)
    return Move(key, name, old, new, cost if all(side.has_whole_cost for _, side in sides) else None, tokens)
