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
    BranchOption,
    JsonOption,
    ProjectOption,
    SinceOption,
    StoreOption,
    UntilOption,
    VerboseOption,
    ZoneOption,
)


def command(
    run: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]", help=f"{RUN_HELP} Default: all runs.")
    ] = None,
    what_if: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHANGE...",
            help="Replay the bill with cap-results=N, compact-at=N, mask-after=N, mask-every=N, start-minus=N, "
            "cache=5m|1h or model=NAME.",
        ),
    ] = None,
    change_at: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Compare the calls before this moment with those since."),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    project: ProjectOption = None,
    branch: BranchOption = None,
    tz: ZoneOption = "local",
    folded: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write stacks for speedscope or flamegraph.pl.")
    ] = None,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Say what to change and what that saves, and trace every billed token to what caused it.

    Example: analyze profile --since 30d --what-if compact-at=80000
    """
    from msgspec.structs import asdict

    from spanbench_analyzer.engine import selection
    from spanbench_analyzer.engine.database import literal
    from spanbench_analyzer.findings.bill.before_after import before_and_after
    from spanbench_analyzer.findings.bill.changes import parse_changes
    from spanbench_analyzer.findings.bill.profile import build_profile, folded_stacks, growth_of
    from spanbench_analyzer.findings.bill.what_if import replay_under
    from spanbench_analyzer.outputs.records import find_run
    from spanbench_analyzer.render.bill.advice import before_after_blocks, what_if_blocks
    from spanbench_analyzer.render.bill.profile import folded_text, profile_blocks
    from spanbench_analyzer.render.bill.usage import note_blocks
    from spanbench_analyzer.render.figures import counted, period_text
    from spanbench_core.errors import InputError
    from spanbench_core.notes import Note
    from spanbench_core.store import replace_file

    named = [word for word in run or [] if "=" not in word]
    if named[1:] or (named != (run or []) and not what_if):
        raise InputError("profile takes one run, and changes after --what-if, as in: last --what-if cache=1h")
    changes = parse_changes([*what_if, *(word for word in run or [] if "=" in word)]) if what_if else None
    zone = selection.zone_of(tz)
    moment = change_at and selection.moment_of(change_at, "--change-at", zone)
    chosen = selection.Selection(*selection.period(since, until, zone))
    replay = open_replay(store, needed_ns=(None, None) if named else chosen.bounds_ns)
    no_effect("--verbose", verbose and as_json, "--json has every figure")
    run_id = find_run(replay, named[0]) if named else None
    conditions = [f"run_id = {literal(run_id)}"] * len(named) + [selection.project_condition(project)] * bool(
        project
    )
    condition = " AND ".join(conditions) or "true"
    spent = replay.during(chosen.bounds_ns, condition, branch)
    if not (profile := build_profile(spent)) and not branch:
        spent = replay.scripted(f"{condition} AND {chosen.condition(None)}")
        if profile := build_profile(spent):
            profile.caveats.insert(0, Note("bill_scripted"))
    if not profile:
        say_nothing_was_spent(replay, branch)
        if as_json:
            print_json(None)
        return
    if profile.run_count == 1:
        profile.growth = next(iter(growth_of(spent).values()), [])
    if folded:
        replace_file(folded, folded_text(folded_stacks(spent)).encode(errors="replace"))
    replayed = replay_under(spent, changes) if changes else None
    compared = before_and_after(spent, moment) if moment else None
    if as_json:
        scope = {
            "run_id": run_id,
            "since": chosen.since,
            "until": chosen.until,
            "zone": selection.zone_name(zone),
        }
        asked = {"project": project, "branch": branch, "what_if": replayed, "change_at": compared}
        print_json({**scope, **asked, **asdict(profile), "rates": replay.rates})
        return
    subject = f"Run {run_id[:8]}" if run_id else counted(profile.run_count, "run")
    subject += f" on {branch}" * bool(branch) + period_text(chosen.since, chosen.until)
    answers = what_if_blocks(replayed, subject) if replayed else []
    answers += before_after_blocks(compared) if compared else []
    is_brief = answers and not verbose
    rest = (
        note_blocks([note for note in profile.caveats if note.code != "bill_logged"], profile.total)
        if is_brief
        else profile_blocks(profile, subject, verbose)
    )
    print_blocks(answers + rest)
