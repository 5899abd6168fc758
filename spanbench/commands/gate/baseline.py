"""spanbench baseline"""

from spanbench.commands._analysis import print_blocks, print_json
from spanbench.commands._options import JsonOption, LabelOption, StoreOption, TaskOption
from spanbench.commands.gate import _options as gate


def command(
    url: gate.UrlArgument,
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
    """Measure a page, for later checks to be compared with.

    Example: spanbench baseline http://localhost:3000/
    """
    from msgspec import structs

    from spanbench.workflows.gate import Request
    from spanbench_analyzer.render.checks import baseline_blocks, ceiling_warnings
    from spanbench_core.errors import remark

    request = Request(url, name, header or (), method, data, follow, compressed, cacert, insecure, bundle)
    baseline, path = gate.open_gate(store, task, label, no_commit).baseline(
        request, samples=samples, noise_floor_ms=noise_floor, timeout_s=timeout
    )
    if as_json:
        print_json({**structs.asdict(baseline), "file": str(path)})
    else:
        print_blocks(baseline_blocks(baseline))
    for warning in ceiling_warnings(baseline):
        remark(f"Warning: {warning}")
    remark(f"Wrote {path}")
