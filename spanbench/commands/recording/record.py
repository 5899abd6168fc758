"""spanbench record"""

from pathlib import Path
from typing import Annotated

import typer

from spanbench.commands import _options as shared
from spanbench.commands._analysis import open_replay

_Time = Annotated[float | None, typer.Option(metavar="MS", help="A typed-in time; makes the run internal.")]


def command(
    scenario: Annotated[str, typer.Argument(metavar="SCENARIO", help="A scenario file, or a bare id.")],
    mode: Annotated[str, typer.Option(help="Such as manual, m1nd_cold or m1nd_warm.")],
    events: Annotated[Path, typer.Option(metavar="FILE", help="Tool events: a JSON array or JSON Lines.")],
    output: shared.OutputOption = None,
    label: shared.LabelOption = None,
    time_to_first_good_answer_ms: _Time = None,
    time_to_full_proof_ms: _Time = None,
    answer_quality: shared.QualityOption = None,
    plan_changed: Annotated[bool, typer.Option("--plan-changed", help="The agent changed its plan.")] = False,
    notes: shared.NotesOption = None,
    internal: shared.InternalOption = None,
    store: shared.StoreOption = None,
) -> None:
    """Record a run from a file of tool events.

    Example: spanbench record triage.toml --mode manual --events events.json --output run.json
    """
    from spanbench_collector.formats.events import Declared, read_events, recorded_spans
    from spanbench_collector.log.files import write_whole
    from spanbench_collector.runs.recording import new_run
    from spanbench_core.fields import convert
    from spanbench_core.store import check_writable, find_store
    from spanbench_scenarios.scenario import resolve_scenario

    run = new_run(resolve_scenario(scenario), mode, label, internal)
    given = {
        "time_to_first_good_answer_ms": time_to_first_good_answer_ms,
        "time_to_full_proof_ms": time_to_full_proof_ms,
        "answer_quality": answer_quality,
        "plan_changed": plan_changed,
        "notes": notes,
    }
    spans = recorded_spans(run, read_events(events), convert(given, Declared, "the options"))
    check_writable(output)
    write_whole(find_store(store), run.run_id, spans)
    print(f"Recorded run {run.run_id}. See it with: analyze show {run.run_id}")
    if output:
        from spanbench_analyzer.outputs.records import write_records

        write_records(open_replay(store), [run.run_id], output)
