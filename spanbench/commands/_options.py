"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from spanbench_core.vocabulary import Quality

StoreOption = Annotated[
    Path | None,
    typer.Option(
        "--store", metavar="DIR", help="The store. Default: $SPANBENCH_STORE, else the nearest .spanbench."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]
LabelOption = Annotated[
    str | None, typer.Option("--label", help="Name the revision, in place of the git commit.")
]
OutputOption = Annotated[
    Path | None, typer.Option("--output", metavar="FILE", help="Also write the run record, with its events.")
]
QualityOption = Annotated[
    Quality | None,
    typer.Option("--answer-quality", case_sensitive=False, help="low, medium, high or very_high."),
]
NotesOption = Annotated[str | None, typer.Option("--notes", help="A note for the run record.")]
InternalOption = Annotated[
    str | None, typer.Option("--internal", metavar="REASON", help="Keep the result out of public claims.")
]
KeepContentOption = Annotated[
    bool, typer.Option("--keep-content", help="Log arguments, results and prompts, not only their sizes.")
]
TaskOption = Annotated[
    str | None, typer.Option("--task", help="The brain's task. Default: the one modified last.")
]
SinceOption = Annotated[str | None, typer.Option("--since", help="An age such as 7d, or a date.")]
UntilOption = Annotated[
    str | None, typer.Option("--until", help="An age, a time, or a date with its whole day.")
]
VerboseOption = Annotated[bool, typer.Option("--verbose", help="Print every row and detail.")]
ScenariosOption = Annotated[
    list[str] | None, typer.Option("--scenario", help="Only this scenario id. Repeatable.")
]
TagsOption = Annotated[
    list[str] | None, typer.Option("--tag", help="Only scenarios with this tag. Repeatable.")
]
RevisionsOption = Annotated[
    list[str] | None, typer.Option("--revision", help="Only this label or commit. Repeatable.")
]
RUN_HELP = 'A run id, the start of one, or "last".'
ProjectOption = Annotated[
    str | None, typer.Option("--project", help="Only projects whose folder holds this text.")
]
BranchOption = Annotated[
    str | None, typer.Option("--branch", help="Only model calls made on this git branch.")
]
ZoneOption = Annotated[
    str,
    typer.Option(
        "--tz", metavar="ZONE", help="For days and dates: local, UTC, or a zone such as Europe/Berlin."
    ),
]
