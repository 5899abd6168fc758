"""Options that baseline, check and history share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from spanbench.workflows.gate import Gate

UrlArgument = Annotated[str, typer.Argument(metavar="URL", help="The page to measure.")]
NameOption = Annotated[
    str | None, typer.Option("--name", help="Know the page by this name, for a URL that changes.")
]
HeaderOption = Annotated[
    list[str] | None, typer.Option("--header", "-H", help='Send "Name: value". Repeatable, and never logged.')
]
MethodOption = Annotated[
    str | None, typer.Option("--method", "-X", help="Default: GET, or POST with --data.")
]
DataOption = Annotated[
    str | None, typer.Option("--data", "-d", help="Send this body, or that of @FILE. Never logged.")
]
FollowOption = Annotated[bool, typer.Option("--follow", "-L", help="Follow redirects.")]
CompressedOption = Annotated[bool, typer.Option("--compressed", help="Ask for a compressed body.")]
CacertOption = Annotated[
    Path | None, typer.Option("--cacert", metavar="FILE", help="Trust the authorities in this PEM file.")
]
InsecureOption = Annotated[bool, typer.Option("--insecure", "-k", help="Accept any certificate.")]
BundleOption = Annotated[
    bool, typer.Option("--bundle", help="Also weigh the page's own scripts, module preloads and stylesheets.")
]
SamplesOption = Annotated[
    int | None,
    typer.Option("--samples", help="Take exactly this many. Default: until the median is settled."),
]
NoiseFloorOption = Annotated[
    float | None,
    typer.Option(
        "--noise-floor", metavar="MS", help="A time ratio counts only past this difference. Default: 2."
    ),
]
TimeoutOption = Annotated[
    float | None, typer.Option("--timeout", metavar="SECONDS", help="For one whole request. Default: 30.")
]
NoCommitOption = Annotated[
    bool, typer.Option("--no-commit", help="Do not commit to a Forge brain that is a git repository.")
]


def open_gate(
    store: Path | None, task: str | None, label: str | None = None, no_commit: bool = True
) -> "Gate":
    from spanbench.workflows.gate import Gate
    from spanbench_core.settings import load_settings
    from spanbench_core.store import find_store, forge_brain

    found = find_store(store)
    return Gate(found, found.brain, load_settings().http, task, label, bool(forge_brain()) and not no_commit)
