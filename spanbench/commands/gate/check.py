"""spanbench check"""

from pathlib import Path
from typing import Annotated

import typer

from spanbench.commands._analysis import print_blocks, print_json
from spanbench.commands._options import JsonOption, LabelOption, StoreOption, TaskOption
from spanbench.commands.gate import _options as gate


def command(
    url: gate.UrlArgument,
    against: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Compare with this URL, sampled in turn, not with a baseline."),
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the report for a pull request.")
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    no_eval_gate: Annotated[
        bool, typer.Option("--no-eval-gate", help="Check even though conductor.log shows no passed eval.")
    ] = False,
    name: gate.NameOption = None,
    header: gate.HeaderOption = None,
    method: gate.MethodOption = None,
    data: gate.DataOption = None,
    follow: gate.FollowOption = False,
    compressed: gate.CompressedOption = False,
    cacert: gate.CacertOption = None,
    insecure: gate.InsecureOption = False,
    bundle: gate.BundleOption = False,
    samples: gate.SamplesOption = None,
    noise_floor: gate.NoiseFloorOption = None,
    timeout: gate.TimeoutOption = None,
    task: TaskOption = None,
    label: LabelOption = None,
    no_commit: gate.NoCommitOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Compare a page with its baseline. Exits 1 on a regression, and 2 when it cannot judge.

    Example: spanbench check http://localhost:3000/
    """
    from msgspec import structs

    from spanbench.workflows.gate import Request
    from spanbench_analyzer.render.checks import check_blocks, findings, junit_case
    from spanbench_analyzer.render.formats.junit import to_junit
    from spanbench_analyzer.render.formats.markdown import to_markdown
    from spanbench_core.errors import remark
    from spanbench_core.store import replace_file

    request = Request(url, name, header or (), method, data, follow, compressed, cacert, insecure, bundle)
    check, path = gate.open_gate(store, task, label, no_commit).check(
        request, against, not no_eval_gate, samples=samples, noise_floor_ms=noise_floor, timeout_s=timeout
    )
    if as_json:
        print_json({**structs.asdict(check), "file": str(path)})
    else:
        print_blocks(check_blocks(check))
    if markdown:
        replace_file(markdown, to_markdown(check_blocks(check)).encode())
    if junit:
        replace_file(junit, to_junit("spanbench check", [junit_case(check)]))
    if check.verdict == "ERROR":
        remark(f"{check.url}: {findings(check)[0]}")
    remark(f"Wrote {path}")
    raise typer.Exit({"REGRESSION": 1, "ERROR": 2}.get(check.verdict, 0))
