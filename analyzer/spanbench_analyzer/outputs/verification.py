"""Confirms a report by making it again from the spans that it rests on."""

import difflib
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from spanbench_analyzer.engine.cache.manifest import SkippedLine
from spanbench_analyzer.engine.evidence import Evidence, as_it_stood
from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.findings.revisions import PatchOptions, judge_patch
from spanbench_analyzer.findings.summary import SummaryOptions, build_summary
from spanbench_analyzer.render.checks import report_text
from spanbench_analyzer.render.formats.data import to_json
from spanbench_analyzer.render.revisions import patch_markdown
from spanbench_analyzer.render.summary import summary_markdown
from spanbench_core.errors import InputError
from spanbench_core.reading import parse_json, read_table, read_text
from spanbench_core.store import Store

_NOT_A_REPORT = (
    "this cannot be verified. Give a summary's or comparison's .json or .md, or a baseline or check in the "
    "brain. For an HTML page or a pull request comment, give the report that was written with it."
)


class _Recipe(Struct):
    """What a report's JSON says of how it was made."""

    type: str
    options: dict[str, Any]
    evidence: Evidence
    baseline_mode: str = "manual"
    # A line that could not be read is in no evidence, so these are taken on trust.
    skipped_lines: int = 0
    skipped: list[SkippedLine] = []


def verify(path: Path, store: Store) -> list[str]:
    """What differs between the report and the log; nothing when it holds."""
    text = read_text(path)
    if not store.log.is_dir():
        raise InputError(f"{store.root} has no log to verify {path} against. Name its store with --store.")
    if text.lstrip().startswith("{"):
        stated = parse_json(text, path)
        return _compare(stated, path, store, None)
    if report_id := re.search(r'^report_id: "?(\w+)', text, re.M):
        history = replay(store, "http")
        try:
            return list(_line_differences(text, report_text(history, report_id[1])))
        except InputError as error:
            return [str(error)]
    if not re.search(r"^type: (summary|compare)$", text, re.M):
        raise InputError(f"{path}: {_NOT_A_REPORT}")
    data = path.with_suffix(".json")
    if not data.is_file():
        raise InputError(
            f"{path}: its evidence is listed in {data.name}, which is missing. Put it beside it."
        )
    return _compare(read_table(data), data, store, text)


def _compare(stated: Any, path: Path, store: Store, markdown: str | None) -> list[str]:
    try:
        recipe = msgspec.convert(stated, _Recipe)
        kind = PatchOptions if recipe.type == "compare" else SummaryOptions
        options: Any = msgspec.convert(recipe.options, kind)
    except msgspec.ValidationError:
        raise InputError(f"{path}: {_NOT_A_REPORT}") from None
    history = as_it_stood(replay(store, baseline_mode=recipe.baseline_mode), recipe.evidence)
    history.skipped_lines, history.first_skipped = recipe.skipped_lines, recipe.skipped
    made: object
    if isinstance(options, SummaryOptions):
        made = summary = build_summary(history, options)
        rendered = summary_markdown(summary)
    else:
        try:
            made = result = judge_patch(history, options)
        except InputError:
            return ["the log no longer holds the runs of one side"]
        rendered = patch_markdown(result)
    replayed = json.loads(to_json(made))
    spans, logged = stated.pop("evidence"), replayed.pop("evidence")
    differences = [
        f"the spans of {unit} {'have changed' if unit in logged['spans'] else 'are not in the log'}"
        for unit, entry in spans["spans"].items()
        if logged["spans"].get(unit) != entry
    ]
    if not differences and spans["digest"] != logged["digest"]:
        differences.append("the list of evidence was edited")
    if markdown is not None:
        return [*_line_differences(markdown, rendered), *differences]
    return [*_field_differences(stated, replayed, ""), *differences]


def _field_differences(stated: Any, replayed: Any, place: str) -> Iterator[str]:
    if isinstance(stated, dict) and isinstance(replayed, dict):
        for key in stated | replayed:
            pair = stated.get(key, "no such field"), replayed.get(key, "no such field")
            yield from _field_differences(*pair, f"{place}.{key}")
    elif isinstance(stated, list) and isinstance(replayed, list) and len(stated) == len(replayed):
        for index, pair in enumerate(zip(stated, replayed, strict=True)):
            yield from _field_differences(*pair, f"{place}[{index}]")
    elif stated != replayed:
        yield f"{place[1:]}: the report says {json.dumps(stated):.200}, the log gives {json.dumps(replayed):.200}"


def _line_differences(stated: str, replayed: str) -> Iterator[str]:
    ours, theirs = replayed.rstrip().split("\n"), [line.rstrip() for line in stated.rstrip().split("\n")]
    matcher = difflib.SequenceMatcher(None, theirs, [line.rstrip() for line in ours], autojunk=False)
    for change, start, end, our_start, our_end in matcher.get_opcodes():
        if change != "equal":
            pairs = itertools.zip_longest(theirs[start:end], ours[our_start:our_end], fillvalue="")
            for number, (said, given) in enumerate(pairs, start + 1):
                yield f'line {number}: the report says "{said}", the log gives "{given}"'
