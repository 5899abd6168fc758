"""analyze summarize"""

from pathlib import Path
from typing import Annotated

import typer

from spanbench.commands._analysis import no_effect, open_replay, print_blocks, print_json, say_how_to_start
from spanbench.commands._options import (
    InternalOption,
    JsonOption,
    RevisionsOption,
    ScenariosOption,
    StoreOption,
    TagsOption,
    TaskOption,
    UntilOption,
    VerboseOption,
    ZoneOption,
)


def command(
    since: Annotated[
        str | None, typer.Option(help="An age such as 7d, or a date. Compares with the period before.")
    ] = None,
    until: UntilOption = None,
    tz: ZoneOption = "UTC",
    scenario: ScenariosOption = None,
    tag: TagsOption = None,
    mode: Annotated[
        list[str] | None, typer.Option(help="Only this mode and the baseline. Repeatable.")
    ] = None,
    revision: RevisionsOption = None,
    baseline_mode: Annotated[
        str | None, typer.Option(help="What modes are compared with. Default: manual.")
    ] = None,
    price_per_million_tokens: Annotated[
        float | None,
        typer.Option(
            min=0, max=10**9, metavar="PRICE", help="Price savings at this, in place of list prices."
        ),
    ] = None,
    internal: InternalOption = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: reports/ in the store.")] = None,
    as_json: JsonOption = False,
    html: Annotated[
        bool, typer.Option("--html", help="Also write summary.html, a self-contained page.")
    ] = False,
    records: Annotated[
        bool, typer.Option("--records", help="Write a file for every run, and not only for the newest 1,000.")
    ] = False,
    verbose: VerboseOption = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print nothing but problems.")] = False,
    task: TaskOption = None,
    store: StoreOption = None,
) -> None:
    """Report savings, claims, outliers and where the context went.

    Example: analyze summarize --since 7d --html
    """
    from spanbench_analyzer.engine.selection import Selection, period, zone_name, zone_of
    from spanbench_analyzer.findings.periods import with_period_before
    from spanbench_analyzer.findings.summary import SummaryOptions, build_summary
    from spanbench_analyzer.forge.brain import task_folder
    from spanbench_analyzer.outputs.reports import publish
    from spanbench_analyzer.render.summary import brief_blocks, summary_blocks
    from spanbench_core.errors import printable
    from spanbench_core.fields import mode_name
    from spanbench_core.settings import load_settings, usual_clients

    settings = load_settings()
    modes = [mode_name(name) for name in mode or []]
    zone = zone_name(zone_of(tz))
    selection = Selection(
        *period(since, until, zone_of(zone)), scenario or [], tag or [], modes, revision or []
    )
    is_given = price_per_million_tokens is not None
    price = price_per_million_tokens if is_given else settings.price_per_million_tokens
    replay = open_replay(store, baseline_mode, with_period_before(selection))
    clients = usual_clients() | settings.clients
    summary = build_summary(
        replay,
        SummaryOptions(
            selection, price, internal, settings.compare, clients, zone=zone, unread=replay.unread
        ),
    )
    is_empty = not (summary.evidence.spans or replay.unread)
    compared = [comparison for comparison in summary.comparisons if comparison.scenario_count]
    flags = {"--price-per-million-tokens": is_given, "--internal": internal, "--baseline-mode": baseline_mode}
    for flag, given in flags.items():
        no_effect(flag, given and not compared, "no modes are compared")
    no_effect("--verbose", verbose and (quiet or as_json), "no report is printed")
    no_effect("--quiet", quiet and as_json, "--json prints the report")
    if as_json:
        print_json(summary, sealed=True)
    elif not (quiet or is_empty):
        print_blocks(summary_blocks(summary) if verbose else brief_blocks(summary))
    if is_empty:
        say_how_to_start(replay)
        return
    written = publish(replay, summary, out, task_folder(replay.store.brain, task), html, records)
    if written and not (quiet or as_json):
        shown = written if verbose else [path for path in written if path.suffix == ".html"] or written[-1:]
        print("Wrote", printable(", ".join(map(str, shown))))
