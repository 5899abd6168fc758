"""What the commands that read the log share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable

    from spanbench_analyzer.engine.replay import Replay
    from spanbench_analyzer.render.formats.document import Block


def open_replay(store: Path | None, baseline_mode: str | None = None) -> "Replay":
    from spanbench_analyzer.engine.replay import replay
    from spanbench_core.fields import mode_name
    from spanbench_core.settings import load_settings
    from spanbench_core.store import find_store

    settings = load_settings()
    baseline = mode_name(baseline_mode or settings.baseline_mode)
    return replay(
        find_store(store), baseline_mode=baseline, tool_kinds=settings.tool_kinds, prices=settings.prices
    )


def no_effect(flag: str, applies: object, why: str) -> None:
    from spanbench_core.errors import remark

    if applies:
        remark(f"{flag} has no effect here: {why}.")


def print_blocks(blocks: "Iterable[Block]") -> None:
    from spanbench_analyzer.render.formats.terminal import to_terminal

    print(to_terminal(blocks))


def write_markdown(path: Path, blocks: "Iterable[Block]") -> None:
    """GitHub's summary of a step may hold an earlier report, so that one file is added to."""
    from spanbench_analyzer.render.formats.markdown import to_markdown
    from spanbench_core.reading import append_lines
    from spanbench_core.store import replace_file

    summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if summary and path.is_file() and path.resolve() == Path(summary).resolve():
        append_lines(path, ["", to_markdown(blocks)])
    else:
        replace_file(path, to_markdown(blocks).encode())


def print_json(value: object, sealed: bool = False) -> None:
    from spanbench_analyzer.render.formats.data import sealed_json, to_json

    print((sealed_json if sealed else to_json)(value).decode(), end="")


def say_how_to_start(replay: "Replay") -> None:
    from spanbench_core.errors import remark

    remark(f"No runs in {replay.store.root} yet. To get started:")
    remark("  spanbench demo                                   see a report on built-in scenarios")
    remark("  spanbench run my_task --mode manual -- COMMAND   record an agent")
    remark("  spanbench import                                 import your coding agents' sessions")
    remark("  spanbench baseline URL                           measure a web page")


def say_nothing_was_spent(replay: "Replay") -> None:
    from spanbench_core.errors import remark

    (logged,) = replay.sql("SELECT count(*) AS calls, max(timestamp)::DATE AS newest FROM billed_calls")
    if logged["calls"]:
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
