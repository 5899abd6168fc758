"""Where a route's time goes on each side, once its CPU time or its time has regressed."""

import contextlib
import re
import time
from collections.abc import Sequence

from spanbench_collector.drivers.gate.journeys import StepProbe, Walk, WalkedJourney
from spanbench_collector.drivers.gate.profilers import Runtime, StackSamples, profiling, runtime_of
from spanbench_collector.drivers.gate.server import ServiceSide, tell
from spanbench_core.judge import Judgement
from spanbench_core.reading import decode
from spanbench_core.stacks import stack_key, stack_of
from spanbench_core.statements import ALL_OTHERS

_MOST_ROUTES = 3  # Where more have regressed, one cause is likely behind all.
_SECONDS = 3.5
_MOST_STACKS = 300
_NEXT_TO_NONE_MS = 0.0001


def read_profiles(journeys: Sequence[WalkedJourney]) -> None:
    found = []
    for journey in (journey for journey in journeys if journey.is_metered):
        for number, step in enumerate(journey.steps):
            judged = {name: step[-1].conditions.judged(step, name) for name in ("total_ms", "cpu_ms")}
            if names := [name for name, own in judged.items() if own.verdict == "REGRESSION"]:
                found.append((-_times(judged[names[-1]]), journey, number, names[-1] == "total_ms"))
    if found[_MOST_ROUTES:]:
        found[0][1].walks[-1].side.notes.append(
            f"Only the {_MOST_ROUTES} worst routes were profiled for a cause."
        )
    for _, journey, number, with_waits in sorted(found, key=lambda entry: entry[0])[:_MOST_ROUTES]:
        runtime = runtime_of(journey.walks[-1].side)
        # What Node waits for is on no stack.
        if (
            runtime
            and runtime == runtime_of(journey.walks[0].side)
            and not (with_waits and runtime == "node")
        ):
            _profile(journey, number, runtime, with_waits)


def _times(judged: Judgement) -> float:
    return (judged.after or 0) / (judged.before or 0.001)


def _profile(journey: WalkedJourney, number: int, runtime: Runtime, with_waits: bool) -> None:
    """A step that only reads is repeated by itself. One that writes needs the rest of its journey each time."""
    step = journey.steps[number]
    steps = journey.steps if step[-1].route.writes else [step]
    tell(f"Profiling {step[-1].template.request.name}")
    passes = {walk: walk.new_pass() for walk in journey.walks}
    for walk, probes in passes.items() if not step[-1].route.writes else ():
        for probe in probes:
            if probe is walk.probes[number]:
                break
            probe.fetch("metered")

    def send(walk: Walk) -> bool:
        return (
            walk.send("metered") if step[-1].route.writes else not walk.probes[number].fetch("metered").failed
        )

    with contextlib.ExitStack() as stack:
        profiles = [stack.enter_context(profiling(walk.side, runtime, with_waits)) for walk in journey.walks]
        began, count = time.monotonic(), 0
        while time.monotonic() - began < _SECONDS and all(journey.on_each_side(send)):
            count += 1
        pass_ms = 1000 * (time.monotonic() - began) / max(count, 1)
    for probe in (probe for probes in passes.values() for probe in probes if not step[-1].route.writes):
        probe.fetch("metered")
    for walk, profile in zip(journey.walks, profiles, strict=True):
        walk.side.notes += [f"No function is named, since {profile.problem}."] * bool(profile.problem)
    if count and all(profile.stacks for profile in profiles):
        unseen = [_unseen(profiles[-1], journey.walks[0].side), {}]
        for side, profile in enumerate(profiles):
            judged = [own[-1].conditions.judged(own, "cpu_ms") for own in steps]
            cpu_ms = sum((own.after if side else own.before) or 0 for own in judged)
            _record(
                step[side],
                profile,
                pass_ms / profile.ticks if with_waits else cpu_ms / profile.stacks.total(),
                unseen[side],
            )


def _unseen(change: StackSamples, base: ServiceSide) -> dict[str, float]:
    """Next to no time for each of the change's functions that the base's source has too, so that none is called new."""
    functions = {function for key in change.stacks for function in stack_of(key) if function.is_own}
    files = {name: base.checkout.root / name for name in {function.file for function in functions}}
    words = {
        name: {*re.findall(r"\w+", decode(file.read_bytes()))}
        for name, file in files.items()
        if file.is_file()
    }
    return {
        stack_key([own]): _NEXT_TO_NONE_MS
        for own in sorted(functions)
        if own.name.rpartition(".")[2] in words.get(own.file, ())
    }


def _record(probe: StepProbe, profile: StackSamples, sample_ms: float, unseen: dict[str, float]) -> None:
    """In ms for one request. Both sides were profiled for as long, so a thread that only waits is alike on both."""
    kept = dict(profile.stacks.most_common(_MOST_STACKS))
    kept[ALL_OTHERS] = profile.stacks.total() - sum(kept.values())
    probe.record_breakdown(
        "functions", unseen | {key: round(n * sample_ms, 4) for key, n in kept.items() if n}
    )
