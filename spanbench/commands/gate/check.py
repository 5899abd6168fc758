"""spanbench check"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from spanbench.commands._analysis import no_effect, print_blocks, print_json
from spanbench.commands._options import JsonOption, LabelOption, StoreOption, TaskOption, VerboseOption
from spanbench.commands._verdict import JunitOption, MarkdownOption, write_for_ci
from spanbench.commands.gate import _options as gate


def command(
    url: gate.UrlArgument = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="Measure this git ref and the working tree in turn, and compare the two."
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Compare with this URL, sampled in turn, not with a baseline."),
    ] = None,
    same_replies: Annotated[
        bool, typer.Option("--same-replies", help="With --base, fail on any difference in a route's replies.")
    ] = False,
    markdown: MarkdownOption = None,
    junit: JunitOption = None,
    html: Annotated[
        Path | None,
        typer.Option("--html", metavar="FILE", help="Write a self-contained page, with the evidence."),
    ] = None,
    no_eval_gate: Annotated[
        bool, typer.Option("--no-eval-gate", help="Check even though conductor.log shows no passed eval.")
    ] = False,
    bisect: Annotated[
        bool, typer.Option("--bisect", help="Exit 125 when it cannot judge, so that `git bisect run` skips.")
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
    settings: gate.SettingsOption = None,
    task: TaskOption = None,
    label: LabelOption = None,
    no_commit: gate.NoCommitOption = False,
    verbose: VerboseOption = False,
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Gate the service and scenarios in the settings, or one page. Exits 1 on a regression, and 2 when it cannot judge.

    Example: spanbench check --base main
    """
    from msgspec import structs

    from spanbench.workflows.page import page_check
    from spanbench_analyzer.findings.gate.result import RouteCase
    from spanbench_analyzer.render.gate.files import report_blocks
    from spanbench_analyzer.render.gate.pages import junit_case
    from spanbench_analyzer.render.gate.reasons import problem_text
    from spanbench_analyzer.render.gate.report import answer, gate_blocks, junit_cases
    from spanbench_collector.drivers.probe.request import Request
    from spanbench_core.errors import ExitCodes, InputError, remark
    from spanbench_core.store import check_writable, replace_file

    ExitCodes.cannot_judge = 125 if bisect else 2
    if url is not None and base is not None:
        raise InputError(
            "--base gates what the settings describe, and takes no URL. For two URLs, use --against."
        )
    if url is None and against is not None:
        raise InputError("--against compares two pages, so give a URL too. For a service, use --base REF.")
    if same_replies and base is None:
        raise InputError("--same-replies compares the replies of two sides, so add --base REF.")
    for output in (markdown, junit, html):
        check_writable(output)
    request = Request(
        url or "", name, header or (), method, data, follow, compressed, cacert, insecure, bundle
    )
    opened, rules = (
        gate.open_gate(store, task, label, no_commit),
        gate.overrides(samples, noise_floor, timeout) | ({"replies": "same"} if same_replies else {}),
    )
    is_plain = url is not None and "https:" not in f"{url}{against}".lower() and not (follow or bundle)
    no_effect(
        "--cacert" if cacert else "--insecure", is_plain and (cacert or insecure), "the URL is not https"
    )
    no_effect("--verbose", verbose and (as_json or url), "the report is whole without it")
    if not no_eval_gate:
        opened.require_passed_eval()
    checker = gate.open_checker(opened, request, rules, settings, "check") if url is None else None
    check, path = (
        page_check(opened, gate.page_settings(settings), request, rules, against)
        if checker is None
        else (checker.against_stored() if base is None else checker.against(base))
    )
    if as_json:
        print_json({**structs.asdict(check), "file": str(path)})
    else:
        print_blocks(report_blocks(check) if isinstance(check, RouteCase) else gate_blocks(check, verbose))
    cases = [junit_case(check)] if isinstance(check, RouteCase) else junit_cases(check)
    write_for_ci(markdown, report_blocks(check), junit, "spanbench check", cases)
    if html:
        from spanbench_analyzer.render.html.page import check_html

        replace_file(html, check_html(check).encode())
    if check.verdict == "ERROR" and (as_json or not sys.stdout.isatty()):  # Else it is on the screen already.
        remark(f"{check.url}: {problem_text(check)}" if isinstance(check, RouteCase) else answer(check))
    remark(f"Wrote {', '.join(map(str, filter(None, [path, html])))}")
    raise typer.Exit({"REGRESSION": 1, "ERROR": ExitCodes.cannot_judge}.get(check.verdict, 0))
