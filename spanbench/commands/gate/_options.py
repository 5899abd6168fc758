"""Options that baseline, check and history share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from spanbench.workflows.check import Checker
    from spanbench.workflows.gate import Gate
    from spanbench_collector.drivers.probe.request import Request
    from spanbench_core.settings.http import HttpSettings

UrlArgument = Annotated[
    str | None,
    typer.Argument(metavar="[URL]", help="The page to measure. Default: what the settings describe."),
]
SettingsOption = Annotated[
    Path | None,
    typer.Option("--settings", metavar="FILE", help="Read this file, not the nearest spanbench.toml."),
]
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
    typer.Option(
        "--samples",
        help="Take exactly this many, or of a scenario this many a round. Default: until it is clear.",
    ),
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
    from spanbench_core.store import find_store, forge_brain

    found = find_store(store)
    return Gate(found, found.brain, task, label, bool(forge_brain()) and not no_commit)


def overrides(samples: int | None, noise_floor: float | None, timeout: float | None) -> dict[str, Any]:
    given = {"samples": samples, "noise_floor_ms": noise_floor, "timeout_s": timeout}
    return {name: value for name, value in given.items() if value is not None}


def page_settings(file: Path | None) -> "HttpSettings":
    from spanbench_core.settings import load_settings, read_settings

    return (read_settings(file) if file else load_settings()).http


def open_checker(
    gate: "Gate", options: "Request", rules: dict[str, Any], file: Path | None, purpose: str
) -> "Checker":
    from spanbench.workflows.check import Checker, read_terms
    from spanbench_core.errors import InputError

    for flag in ("name", "method", "data"):
        if getattr(options, flag) is not None:
            raise InputError(
                f"--{flag} is for one page, so give its URL. A service's route takes `{flag}` in the settings."
            )
    return Checker(gate, read_terms(options, rules, file), purpose)
