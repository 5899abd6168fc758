"""spanbench baseline"""

from spanbench.commands._analysis import print_blocks, print_json
from spanbench.commands._options import JsonOption, LabelOption, StoreOption, TaskOption
from spanbench.commands.gate import _options as gate


def command(
    url: gate.UrlArgument = None,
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
    as_json: JsonOption = False,
    store: StoreOption = None,
) -> None:
    """Measure a page, or with no URL the whole service, for later checks to be compared with.

    Example: spanbench baseline http://localhost:3000/
    """
    from msgspec import structs

    from spanbench.workflows.page import page_baseline
    from spanbench_analyzer.findings.gate.measurements import Measurement
    from spanbench_analyzer.render.gate.files import report_blocks
    from spanbench_analyzer.render.gate.pages import ceiling_warnings
    from spanbench_collector.drivers.probe.request import Request
    from spanbench_core.errors import remark

    request = Request(
        url or "", name, header or (), method, data, follow, compressed, cacert, insecure, bundle
    )
    opened, rules = (
        gate.open_gate(store, task, label, no_commit),
        gate.overrides(samples, noise_floor, timeout),
    )
    baseline, path = (
        gate.open_checker(opened, request, rules, settings, "baseline").baseline()
        if url is None
        else page_baseline(opened, gate.page_settings(settings), request, rules)
    )
    if as_json:
        print_json({**structs.asdict(baseline), "file": str(path)})
    else:
        print_blocks(report_blocks(baseline))
    for part in [baseline] if isinstance(baseline, Measurement) else baseline.parts:
        for warning in ceiling_warnings(part):
            remark(f"Warning: {warning}" if url else f"Warning: {part.name}: {warning}")
    remark(f"Wrote {path}")
