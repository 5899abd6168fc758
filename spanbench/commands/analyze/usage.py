"""analyze usage"""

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
    BranchOption,
    JsonOption,
    ProjectOption,
    SinceOption,
    StoreOption,
    UntilOption,
    ZoneOption,
)


def command(
    by: Annotated[
        list[str] | None,
        typer.Option(help="day, week, project, branch, model, session or agent. Repeatable. Default: day."),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    project: ProjectOption = None,
    branch: BranchOption = None,
    tz: ZoneOption = "local",
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Show tokens and dollars, by the time of each model call.

    Example: analyze usage --by day --by model --since 7d
    """
    from msgspec.structs import asdict

    from spanbench_analyzer.engine.selection import Selection, period, project_condition, zone_of
    from spanbench_analyzer.findings.bill.profile import gaps_in
    from spanbench_analyzer.findings.bill.usage import KEYS, spent_by
    from spanbench_analyzer.render.bill.usage import note_blocks, usage_table
    from spanbench_core.errors import InputError

    keys = [key.strip().lower() for given in by or ["day"] for key in given.split(",")]
    if unknown := [key for key in keys if key not in KEYS]:
        raise InputError(f'--by takes {", ".join(KEYS)}, and not "{unknown[0]}".')
    zone = zone_of(tz)
    bounds_ns = Selection(*period(since, until, zone)).bounds_ns
    replay = open_replay(store, needed_ns=bounds_ns)
    is_dated = since or until or {"day", "week"} & {*keys}
    no_effect("--tz", tz != "local" and not is_dated, "nothing goes by a date")
    spent = replay.during(bounds_ns, project_condition(project), branch)
    rows = spent_by(spent, keys, zone)
    if as_json:
        print_json([row.keys | {k: v for k, v in asdict(row).items() if k != "keys"} for row in rows])
    elif rows:
        (total,) = spent_by(spent, [], zone)
        print_blocks([usage_table(rows, total), *note_blocks(gaps_in(total), total)])
    if not rows:
        say_nothing_was_spent(replay, branch)
