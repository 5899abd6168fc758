"""Confirms a report by making it again from the spans that it rests on.

A report's seal shows whether it is as it was written. Such a report is held to its figures, and words that this
release puts differently are unchecked. Any other is held to today's report in every detail.
"""

import difflib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.cache.manifest import SkippedLine
from spanbench_analyzer.engine.evidence import Evidence, as_it_stood
from spanbench_analyzer.engine.prices import Rate
from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.findings.gate.checks import evidence_for, load_report
from spanbench_analyzer.findings.gate.measurements import Measurement
from spanbench_analyzer.findings.gate.result import RouteCase
from spanbench_analyzer.findings.gate.revisions import PatchOptions, judge_patch
from spanbench_analyzer.findings.summary import SummaryOptions, build_summary
from spanbench_analyzer.render.formats.data import seal_of, to_json
from spanbench_analyzer.render.gate.files import patch_markdown, report_markdown
from spanbench_analyzer.render.summary import summary_markdown
from spanbench_core.errors import InputError
from spanbench_core.metrics import RUN_METRICS
from spanbench_core.reading import parse_json, read_table, read_text
from spanbench_core.settings import ToolKinds
from spanbench_core.store import Store

_NOT_A_REPORT = (
    "this cannot be verified. Give a summary's or comparison's .json or .md, or a baseline or check in the "
    "brain. For an HTML page or a pull request comment, give the report that was written with it."
)
_SEAL = re.compile(r'^seal: "?(\w+)"?[ \t]*$', re.M)
_WORDS = re.compile(r"\.(caveats|claim_reasons|claim_steps|quote|reason|notes?|problem|doubts|advice)$")
_ABSENT = "no such field"


class Verification(NamedTuple):
    differences: list[str]  # Empty when its figures hold.
    unchecked: list[str]  # Where its words are not today's.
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


def verify(path: Path, store: Store) -> Verification:
    text = read_text(path)
    if not store.log.is_dir():
        raise InputError(f"{store.root} has no log to verify {path} against. Name its store with --store.")
    if text.lstrip().startswith("{"):
        return _verify_runs(parse_json(text, path), path, store, None)
    if report_id := re.search(r'^report_id: "?(\w+)', text, re.M):
        return _verify_gate(report_id[1], store, text)
    if not re.search(r"^type: (summary|compare)$", text, re.M):
        raise InputError(f"{path}: {_NOT_A_REPORT}")
    if not (data := path.with_suffix(".json")).is_file():
        raise InputError(
            f"{path}: its evidence is listed in {data.name}, which is missing. Put it beside it."
        )
    return _verify_runs(read_table(data), data, store, text)


def _verify_gate(report_id: str, store: Store, markdown: str) -> Verification:
    history = replay(store, "http")
    if not (result := load_report(history, report_id)):
        return Verification([f'{store.log}: has no baseline or check "{report_id}". Check --store.'], [])
    digest, side = evidence_for(history, result), result.current if isinstance(result, RouteCase) else result
    # The first release wrote no seal, and logged no machine.
    is_too_old = isinstance(side, Measurement) and not side.machine
    found = _in_markdown(markdown, report_markdown(result, digest), is_too_old)
    return found._replace(is_corrected=found.is_corrected and digest in markdown)


def _verify_runs(stated: Any, path: Path, store: Store, markdown: str | None) -> Verification:
    try:
        recipe = msgspec.convert(stated, _Recipe)
        kind = PatchOptions if recipe.type == "compare" else SummaryOptions
        options: Any = msgspec.convert(recipe.options, kind)
    except msgspec.ValidationError:
        raise InputError(f"{path}: {_NOT_A_REPORT}") from None
    if unknown := sorted(set(options.metrics) - set(RUN_METRICS)):
        raise InputError(
            f'{path}: this spanbench has no metric "{unknown[0]}". Upgrade it, and verify again.'
        )
    rules: dict[str, Any] = {name: getattr(recipe, name) for name in ("baseline_mode", "tool_kinds", "rates")}
    history = replay(store, spans=as_it_stood(recipe.evidence), **rules)
    history.skipped_lines, history.first_skipped = recipe.skipped_lines, recipe.skipped
    try:
        made: Any = (build_summary if kind is SummaryOptions else judge_patch)(history, options)
    except InputError:
        return Verification(["the log no longer holds the runs of one side"], [])
    today, seal = json.loads(to_json(made)), stated.pop("seal", None)
    is_intact = seal == seal_of(stated)
    is_too_old = seal is None and "metrics" not in recipe.options  # The first release wrote neither.
    spans, logged = stated.pop("evidence"), today.pop("evidence")
    in_log = [
        f"the spans of {unit} {'have changed' if unit in logged['spans'] else 'are not in the log'}"
        for unit, entry in spans["spans"].items()
        if logged["spans"].get(unit) != entry
    ]
    if not in_log and spans["digest"] != logged["digest"]:
        in_log.append("the list of evidence was edited")
    # The options are what it was made again by.
    fields = list(_in_fields(stated | {"options": today["options"]}, today, not (is_intact or is_too_old)))
    differences = [text for text, is_words in fields if not is_words]
    unchecked = [text for text, is_words in fields if is_words]
    if markdown is not None:
        rendered = summary_markdown(made) if kind is SummaryOptions else patch_markdown(made)
        found = _in_markdown(markdown, rendered, is_too_old)
        differences, unchecked = differences or found.differences, found.unchecked
        is_intact = is_intact and found.is_corrected
    return Verification(differences + in_log, unchecked, is_intact and not in_log)


def _in_fields(stated: Any, today: Any, is_exact: bool, place: str = "") -> Iterator[tuple[str, bool]]:
    """Each difference, and whether it is one of words. Unless `is_exact`, today's may hold more."""
    if stated == today or (not is_exact and (stated, today) == ("internal-only", "public-claim-worthy")):
        return
    are_lists = isinstance(stated, list) and isinstance(today, list)
    # Findings that were ranked by their cost state no saving, and are advice that is no longer given.
    is_advice = place.endswith(".findings") and are_lists and not any("saving_usd" in own for own in stated)
    if not is_exact and (is_advice or _WORDS.search(place)):
        yield place[1:], True
    elif isinstance(stated, dict) and isinstance(today, dict):
        for key in stated | today if is_exact else stated:
            said, given = stated.get(key, _ABSENT), today.get(key, _ABSENT)
            yield from _in_fields(said, given, is_exact, f"{place}.{key}")
    elif are_lists and (len(stated) == len(today) or (today and not is_exact)):
        for index, entry in enumerate(stated):
            others = today[index : index + 1] if len(stated) == len(today) else today
            tries = ([*_in_fields(entry, other, is_exact, f"{place}[{index}]")] for other in others)
            yield from min(tries, key=lambda found: sum(not is_words for _, is_words in found))
    else:
        said, given = json.dumps(stated), json.dumps(today)
        yield f"{place[1:]}: the report says {said:.200}, the log gives {given:.200}", False


def _in_markdown(text: str, rendered: str, is_too_old: bool) -> Verification:
    """Only its front matter is figures by name."""
    seal = _SEAL.search(text)
    is_intact = seal is not None and seal[1] == seal_of(_SEAL.sub("", text).split())
    said, given = ([*map(str.rstrip, _SEAL.sub("", own).rstrip().split("\n"))] for own in (text, rendered))
    if is_intact or (is_too_old and not seal):
        end = said.index("---", 1) if "---" in said[1:] else len(said)
        fields = {line.partition(":")[0]: line for line in given[: given.index("---", 1)]}
        pairs = [(n, line, fields.get(line.partition(":")[0], "")) for n, line in enumerate(said[:end], 1)]
        kept = set(given)
        unchecked = [f"line {n}" for n, line in enumerate(said, 1) if n > end and line not in kept]
    else:
        blocks, unchecked = difflib.SequenceMatcher(None, said, given, autojunk=False).get_opcodes(), []
        pairs = [
            (start + 1, " ".join(said[start:end]), " ".join(given[first:last]))
            for _, start, end, first, last in blocks
        ]
    unlike = ((n, a, b) for n, a, b in pairs if a.strip() != b.strip())
    differences = [f'line {n}: the report says "{a:.500}", the log gives "{b:.500}"' for n, a, b in unlike]
    return Verification(differences, unchecked, is_intact)
