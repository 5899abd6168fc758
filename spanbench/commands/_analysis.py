"""What the commands that read the log share."""

from pathlib import Path
from typing import TYPE_CHECKING

from spanbench_core.errors import remark

if TYPE_CHECKING:
    from collections.abc import Iterable

    from spanbench_analyzer.engine.replay import Replay
    from spanbench_analyzer.engine.selection import Bounds
    from spanbench_analyzer.render.formats.document import Block


def open_replay(
    store: Path | None, baseline_mode: str | None = None, needed_ns: "Bounds" = (None, None)
) -> "Replay":
    from spanbench_analyzer.engine.replay import open_store
    from spanbench_core.store import find_store

    return open_store(find_store(store), baseline_mode, needed_ns=needed_ns)


def no_effect(flag: str, applies: object, why: str) -> None:
    if applies:
        remark(f"{flag} has no effect here: {why}.")


def print_blocks(blocks: "Iterable[Block]") -> None:
    from spanbench_analyzer.render.formats.terminal import to_terminal

    print(to_terminal(blocks))


def print_json(value: object, sealed: bool = False) -> None:
    from spanbench_analyzer.render.formats.data import sealed_json, to_json

    print((sealed_json if sealed else to_json)(value).decode(), end="")


def say_how_to_start(replay: "Replay") -> None:
    remark(f"No runs in {replay.store.root} yet. To get started:")
    remark("  spanbench demo                                   see a report on built-in scenarios")
    remark("  spanbench run my_task --mode manual -- COMMAND   record an agent")
    remark("  spanbench import                                 import your coding agents' sessions")
    remark("  spanbench baseline URL                           measure a web page")


def say_nothing_was_spent(replay: "Replay", branch: str | None = None) -> None:
    if replay.unread:
        remark("No model call is in that selection. Widen or drop --since and the filters.")
        return
    (logged,) = replay.sql("SELECT count(*) AS calls, max(timestamp)::DATE AS newest FROM billed_calls")
    if logged["calls"] and branch and not replay.sql("FROM billed_calls WHERE branch = ? LIMIT 1", [branch]):
        remark(
            f'No model call is on the branch "{branch}". `analyze usage --by branch` lists the branches. '
            "`spanbench import` fills them in for sessions that were imported without."
        )
    elif logged["calls"]:
        remark(
            f"No model call is in that selection. The log's newest is from {logged['newest'] or 'an unknown day'}. "
            "Widen or drop --since and the filters."
        )
    elif replay.sql("FROM runs LIMIT 1"):
        remark(
            "No run has model calls. Plans and the MCP proxy see none: `analyze summarize` has their estimates."
        )
    else:
        say_how_to_start(replay)
