"""analyze profile"""

from pathlib import Path
from typing import Annotated

import typer

from spanbench.commands._analysis import (
    no_effect,
    open_replay,
    print_blocks,
    print_json,
    say_nothing_was_spent,
)
from spanbench.commands._options import (
    RUN_HELP,
    JsonOption,
    SinceOption,
    StoreOption,
    UntilOption,
    VerboseOption,
)


def command(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help=f"{RUN_HELP} Default: all runs.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    folded: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write stacks for speedscope or flamegraph.pl.")
    ] = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Trace every billed token to what caused it, and say what to try.

    Example: analyze profile last
    """
    from msgspec.structs import asdict

    from spanbench_analyzer.engine.database import literal
    from spanbench_analyzer.engine.selection import Selection, period
    from spanbench_analyzer.findings.bill.profile import build_profile, folded_stacks, growth_of
    from spanbench_analyzer.outputs.records import find_run
    from spanbench_analyzer.render.bill.profile import folded_text, profile_blocks
    from spanbench_analyzer.render.figures import counted, period_text
    from spanbench_core.store import replace_file

    replay, chosen = open_replay(store), Selection(*period(since, until))
    no_effect("--verbose", verbose and as_json, "--json has every figure")
    run_id = run and find_run(replay, run)
    spent = replay.during(chosen.bounds_ns, f"run_id = {literal(run_id)}" if run_id else "true")
    if not (profile := build_profile(spent)):
        say_nothing_was_spent(replay)
        if as_json:
            print_json(None)
        return
    if profile.run_count == 1:
        profile.growth = next(iter(growth_of(spent).values()), [])
    if folded:
        replace_file(folded, folded_text(folded_stacks(spent)).encode(errors="replace"))
    if as_json:
        scope = {"run_id": run_id, "since": chosen.since, "until": chosen.until}
        print_json({**scope, **asdict(profile), "rates": replay.rates})
    else:
        subject = f"Run {run_id[:8]}" if run_id else counted(profile.run_count, "run")
        print_blocks(profile_blocks(profile, subject + period_text(chosen.since, chosen.until), verbose))
