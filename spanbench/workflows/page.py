"""The gate on one page: measure it, log that, and file what the views make of it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from spanbench_analyzer.findings.http.checks import Check, Measurement
from spanbench_analyzer.forge.files import Subject
from spanbench_collector.drivers.probe import measurement as probe
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.sampler import Plan
from spanbench_collector.drivers.probe.urls import spellings
from spanbench_collector.log.spans import random_id
from spanbench_core.errors import InputError, remark
from spanbench_core.fields import convert
from spanbench_core.git import commit_of
from spanbench_core.settings.http import HttpSettings, Rules
from .gate import Gate


def page_baseline(
    gate: Gate, settings: HttpSettings, request: Request, overrides: dict[str, Any]
) -> tuple[Measurement, Path]:
    """Measure a page and write its baseline file. `overrides` are fields of `Rules`."""
    occasion = _occasion(gate, settings, request, overrides, Plan(is_baseline=True))
    measurement = probe.Measurement(Prepared(request), "baseline", occasion)
    probe.measure([measurement])
    gate.log(measurement.spans())
    result, text = gate.load(measurement.id)
    assert isinstance(result, Measurement)
    if result.problem:
        gate.commit_files(f"Refuse a baseline for {gate.task.name}")
        reply = f"\nThe reply began: {measurement.excerpt}" if measurement.excerpt else ""
        raise InputError(
            f"{result.url}: {result.problem}, so no baseline was taken. Mend that, then try again.{reply}"
        )
    return result, gate.file(result, text)


def page_check(
    gate: Gate,
    settings: HttpSettings,
    request: Request,
    overrides: dict[str, Any],
    against: str | None = None,
) -> tuple[Check, Path]:
    """Judge a page against its baseline, or against another URL, and write the check file."""
    occasion, prepared = _occasion(gate, settings, request, overrides, Plan()), Prepared(request)
    baseline_id, baseline_file, others = None, None, []
    if against is not None:
        other = Prepared(replace(request, url=against, name=None))
        others = [probe.Measurement(other, "against", replace(occasion, revision=None))]
        baseline_id = others[0].id
    elif baseline := gate.baselines([Subject(url=request.url, name=request.name, method=prepared.method)])[0]:
        baseline_id, baseline_file, stored = baseline
        occasion = replace(occasion, plan=Plan(stored=stored.reference))
        prepared.request = replace(request, bundle=request.bundle or stored.has_bundle)
    measurements = [*others, current := probe.Measurement(prepared, "check", occasion)]
    if baseline_id is not None:
        probe.measure(measurements)
    check = current.check_span(baseline_id, baseline_file)
    gate.log([*(span for measurement in measurements for span in measurement.spans()), check])
    result, text = gate.load(check.span_id)
    assert isinstance(result, Check)
    for excerpt in filter(None, (measurement.excerpt for measurement in measurements)):
        remark(f"The reply began: {excerpt}")
    return result, gate.file(result, text)


def _occasion(
    gate: Gate, settings: HttpSettings, request: Request, overrides: dict[str, Any], plan: Plan
) -> probe.Occasion:
    values = settings.values_for([*spellings(request.url), *filter(None, [request.name])])
    rules = convert(values | overrides, Rules, "the options")
    return probe.Occasion(gate.task.name, gate.label or commit_of(), rules, random_id(32), plan)
