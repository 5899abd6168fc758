"""spanbench check"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from spanbench.commands._analysis import no_effect, print_blocks, print_json, write_markdown
from spanbench.commands._options import JsonOption, LabelOption, StoreOption, TaskOption, VerboseOption
from spanbench.commands.gate import _options as gate


def command(
    url: gate.UrlArgument = None,
    base: Annotated[
        str | None,
        typer.Option(
            metavar="REF", help="Build and start this git ref and the working tree, and compare the two."
        ),
    ] = None,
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
    """Gate a service or a page. Exits 1 on a regression, and 2 when it cannot judge.

    Example: spanbench check --base main
    """
    from msgspec import structs

    from spanbench.workflows.page import page_check
    from spanbench_analyzer.findings.http.checks import Check
    from spanbench_analyzer.render.formats.junit import to_junit
    from spanbench_analyzer.render.http.checks import findings, junit_case
    from spanbench_analyzer.render.http.files import report_blocks
    from spanbench_analyzer.render.http.service import answer, service_blocks, service_cases
    from spanbench_collector.drivers.probe.request import Request
    from spanbench_core.errors import ExitCodes, InputError, remark
    from spanbench_core.store import check_writable, replace_file

    ExitCodes.cannot_judge = 125 if bisect else 2
    if url is not None and base is not None:
        raise InputError(
            "--base gates the service in the settings, and takes no URL. For two URLs, use --against."
        )
    if url is None and against is not None:
        raise InputError("--against compares two pages, so give a URL too. For a service, use --base REF.")
    check_writable(markdown)
    check_writable(junit)
    request = Request(
        url or "", name, header or (), method, data, follow, compressed, cacert, insecure, bundle
    )
    opened, rules = (
        gate.open_gate(store, task, label, no_commit),
        gate.overrides(samples, noise_floor, timeout),
    )
    is_plain = url is not None and "https:" not in f"{url}{against}".lower() and not (follow or bundle)
    no_effect(
        "--cacert" if cacert else "--insecure", is_plain and (cacert or insecure), "the URL is not https"
    )
    no_effect("--verbose", verbose and (as_json or url), "the report is whole without it")
    if not no_eval_gate:
        opened.require_passed_eval()
    service = gate.open_service(opened, request, rules, settings) if url is None else None
    check, path = (
        page_check(opened, gate.page_settings(settings), request, rules, against)
        if service is None
        else (service.check() if base is None else service.check_against(base))
    )
    if as_json:
        print_json({**structs.asdict(check), "file": str(path)})
    else:
        print_blocks(
            report_blocks(check)
            if verbose or isinstance(check, Check)
            else service_blocks(check, in_full=False)
        )
    if markdown:
        write_markdown(markdown, report_blocks(check))
    if junit:
        replace_file(
            junit,
            to_junit(
                "spanbench check", [junit_case(check)] if isinstance(check, Check) else service_cases(check)
            ),
        )
    if check.verdict == "ERROR" and (as_json or not sys.stdout.isatty()):  # Else it is on the screen already.
        remark(f"{check.url}: {findings(check)[0]}" if isinstance(check, Check) else answer(check))
    remark(f"Wrote {path}")
    raise typer.Exit({"REGRESSION": 1, "ERROR": ExitCodes.cannot_judge}.get(check.verdict, 0))
