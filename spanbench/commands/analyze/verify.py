"""analyze verify"""

from pathlib import Path
from typing import Annotated

import typer

from spanbench.commands._options import StoreOption

_MAX_SHOWN = 40
_IN_MARKDOWN = "the figures of its front matter, and of any JSON beside it"


def command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="A summary, comparison, baseline or check: .md or .json.")
    ],
    store: StoreOption = None,
) -> None:
    """Replay the spans that a report rests on. Exits 1, naming the figures, when any differs.

    Example: analyze verify .spanbench/reports/summary.json
    """
    from spanbench_analyzer.outputs.verification import verify
    from spanbench_analyzer.render.lists import capped
    from spanbench_core.errors import printable
    from spanbench_core.store import find_store

    differences, unchecked, is_corrected = verify(file, find_store(store))
    if not differences and unchecked:
        checked = "its figures" if file.suffix == ".json" else _IN_MARKDOWN
        places = ", ".join(capped(unchecked, 8))
        print(printable(f"{file}: verified in part: {checked} follow from the log."))
        print(printable(f"Its words are unchecked where this release puts them differently: {places}."))
        return
    if not differences:
        print(printable(f"{file}: verified. Every figure in this file follows from the log."))
        return
    corrected = "is as it was written, and so are its spans, but a later release corrected these figures:"
    lines = [f"{file}: {corrected if is_corrected else 'does NOT match the log.'}"]
    lines += [f"- {line}" for line in capped(differences, _MAX_SHOWN)]
    print(*map(printable, lines), sep="\n")
    raise typer.Exit(1)
