"""The gate on one page: measure it, log that, and file its verdict."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from spanbench_analyzer.findings.gate.measurements import Measurement
from spanbench_analyzer.findings.gate.result import RouteCase
from spanbench_analyzer.forge.files import Subject
from spanbench_collector.drivers.probe.probe import Probe, measure
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.sampler import SamplingConditions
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
    conditions = SamplingConditions(_rules(settings, request, overrides), is_baseline=True)
    probe = Probe(
        Prepared(request), conditions, "baseline", gate.task.name, gate.label or commit_of(), random_id(32)
    )
    measure([probe])
    gate.log(probe.spans())
    result, text = gate.load(probe.id)
    assert isinstance(result, Measurement)
    if result.problem:
        gate.commit_files(f"Refuse a baseline for {gate.task.name}")
        reply = f"\nThe reply began: {probe.excerpt}" if probe.excerpt else ""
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
) -> tuple[RouteCase, Path]:
    """Judge a page against its baseline, or against another URL, and write the check file."""
    conditions, prepared = SamplingConditions(_rules(settings, request, overrides)), Prepared(request)
    baseline_id, baseline_file, probes, trace_id = None, None, [], random_id(32)
    if against is not None:
        other = Prepared(replace(request, url=against, name=None))
        probes = [Probe(other, conditions, "against", gate.task.name, None, trace_id)]
        baseline_id = probes[0].id
    elif baseline := gate.baselines([Subject(url=request.url, name=request.name, method=prepared.method)])[0]:
        baseline_id, baseline_file, stored = baseline
        conditions = replace(conditions, stored=stored)
        prepared.request = replace(request, bundle=request.bundle or any(stored["bundle_bytes"]))
    probes.append(Probe(prepared, conditions, "check", gate.task.name, gate.label or commit_of(), trace_id))
    if baseline_id is not None:
        measure(probes)
    check = probes[-1].check_span(baseline_id, baseline_file)
    gate.log([*(span for probe in probes for span in probe.spans()), check])
    result, text = gate.load(check.span_id)
    assert isinstance(result, RouteCase)
    for excerpt in filter(None, (probe.excerpt for probe in probes)):
        remark(f"The reply began: {excerpt}")
    return result, gate.file(result, text)


def _rules(settings: HttpSettings, request: Request, overrides: dict[str, Any]) -> Rules:
    values = settings.values_for([*spellings(request.url), *filter(None, [request.name])])
    return convert(values | overrides, Rules, "the options")
