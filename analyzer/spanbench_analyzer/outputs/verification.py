"""Confirms a report by making it again from the spans that it rests on.

A report's seal shows whether it is as it was written. One that is, or that is too old to have a seal, is held
only to the figures that it stated. An edited one is held to today's report in every detail.
"""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.cache.manifest import SkippedLine
from spanbench_analyzer.engine.evidence import Evidence, as_it_stood
from spanbench_analyzer.engine.prices import Rate
from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.findings.http.service import evidence_for, load_report
from spanbench_analyzer.findings.revisions import PatchOptions, PatchResult, judge_patch
from spanbench_analyzer.findings.summary import Summary, SummaryOptions, build_summary
from spanbench_analyzer.metrics import EDITION, RUN_METRICS
from spanbench_analyzer.render.formats.data import seal_of, to_json
from spanbench_analyzer.render.http.files import report_markdown
from spanbench_analyzer.render.revisions import patch_markdown
from spanbench_analyzer.render.summary import summary_markdown
from spanbench_analyzer.render.wording import worded
from spanbench_core.errors import InputError
from spanbench_core.reading import parse_json, read_table, read_text
from spanbench_core.settings import ToolKinds
from spanbench_core.store import Store
from .differences import in_fields, in_lines

_NOT_A_REPORT = (
    "this cannot be verified. Give a summary's or comparison's .json or .md, or a baseline or check in the "
    "brain. For an HTML page or a pull request comment, give the report that was written with it."
)
_SEAL = re.compile(r'^seal: "?(\w+)"?[ \t]*\n', re.M)
# The options of a report that is too old to state them.
_UNSTATED = {
    "metrics": [
        "token_proxy",
        "input_tokens",
        "time_to_first_good_answer_ms",
        "time_to_full_proof_ms",
        "wall_ms",
    ],
    "edition": 1,
}


class Outcome(NamedTuple):
    differences: list[str]  # Empty when the report holds.
    is_corrected: bool = False  # The report and its spans are untouched, so only spanbench has changed.


class _Recipe(Struct):
    """What a report's JSON says of how it was made."""

    type: str
    options: dict[str, Any]
    evidence: Evidence
    baseline_mode: str = "manual"
    tool_kinds: ToolKinds = []
    rates: list[Rate] = []
    # A line that could not be read is in no evidence, so these are taken on trust.
    skipped_lines: int = 0
    skipped: list[SkippedLine] = []


def verify(path: Path, store: Store) -> Outcome:
    text = read_text(path)
    if not store.log.is_dir():
        raise InputError(f"{store.root} has no log to verify {path} against. Name its store with --store.")
    if text.lstrip().startswith("{"):
        return _verify_runs(parse_json(text, path), path, store, None)
    if report_id := re.search(r'^report_id: "?(\w+)', text, re.M):
        history = replay(store, "http")
        if not (result := load_report(history, report_id[1])):
            return Outcome([f'{store.log}: has no baseline or check "{report_id[1]}". Check --store.'])
        digest = evidence_for(history, result)
        differences, is_intact = _in_markdown(
            text, report_markdown(result, digest), json.loads(to_json(result))
        )
        return Outcome(differences, bool(is_intact) and digest in text)
    if not re.search(r"^type: (summary|compare)$", text, re.M):
        raise InputError(f"{path}: {_NOT_A_REPORT}")
    data = path.with_suffix(".json")
    if not data.is_file():
        raise InputError(
            f"{path}: its evidence is listed in {data.name}, which is missing. Put it beside it."
        )
    return _verify_runs(read_table(data), data, store, text)


def _verify_runs(stated: Any, path: Path, store: Store, markdown: str | None) -> Outcome:
    try:
        recipe = msgspec.convert(stated, _Recipe)
        kind = PatchOptions if recipe.type == "compare" else SummaryOptions
        options: Any = msgspec.convert(_UNSTATED | recipe.options, kind)
    except msgspec.ValidationError:
        raise InputError(f"{path}: {_NOT_A_REPORT}") from None
    if unknown := sorted(set(options.metrics) - set(RUN_METRICS)):
        raise InputError(
            f'{path}: this spanbench has no metric "{unknown[0]}". Upgrade it, and verify again.'
        )
    history = replay(
        store,
        baseline_mode=recipe.baseline_mode,
        spans=as_it_stood(recipe.evidence),
        tool_kinds=recipe.tool_kinds,
        rates=recipe.rates,
    )
    history.skipped_lines, history.first_skipped = recipe.skipped_lines, recipe.skipped
    make: Any = build_summary if kind is SummaryOptions else judge_patch
    try:
        made = make(history, options)
    except InputError:
        return Outcome(["the log no longer holds the runs of one side"])
    today, seal = json.loads(to_json(made)), stated.pop("seal", None)
    is_intact = None if seal is None else seal == seal_of(stated)
    spans, logged = stated.pop("evidence"), today.pop("evidence")
    in_log = [
        f"the spans of {unit} {'have changed' if unit in logged['spans'] else 'are not in the log'}"
        for unit, entry in spans["spans"].items()
        if logged["spans"].get(unit) != entry
    ]
    if not in_log and spans["digest"] != logged["digest"]:
        in_log.append("the list of evidence was edited")
    if markdown is None:
        differences = list(in_fields(stated, today, False)) or list(
            in_fields(stated, today, is_intact is False)
        )
    else:
        rendered = summary_markdown(made) if kind is SummaryOptions else patch_markdown(made)
        differences, is_text_intact = _in_markdown(markdown, rendered, today)
        is_intact = is_intact and is_text_intact
    if options.edition < EDITION and not differences + in_log:
        return Outcome(
            _overruled(made, make(history, msgspec.structs.replace(options, edition=EDITION))), True
        )
    return Outcome(differences + in_log, bool(is_intact) and not in_log)


def _overruled(then: Summary | PatchResult, now: Any) -> list[str]:
    """What an earlier edition of the rules let through, and today's would not."""
    if isinstance(then, PatchResult):
        is_missed = now.verdict == "REGRESSION" != then.verdict
        return [f"verdict: the report says {then.verdict}, and it is a REGRESSION"] * is_missed
    return [
        f"the claim for {new.mode} is internal-only: {'; '.join(map(worded, new.claim_reasons))}"
        for old, new in zip(then.comparisons, now.comparisons, strict=True)
        if old.quote and not new.quote
    ]


def _in_markdown(text: str, rendered: str, data: Any) -> tuple[list[str], bool | None]:
    """The differences, and whether the text is as it was written; None if it has no seal."""
    is_intact = seal[1] == seal_of(_SEAL.sub("", text).split()) if (seal := _SEAL.search(text)) else None
    text, rendered = (_SEAL.sub("\n", side) for side in (text, rendered))  # Line numbers stay.
    return list(in_lines(text, rendered, False, data)) or list(
        in_lines(text, rendered, is_intact is False, data)
    ), is_intact
