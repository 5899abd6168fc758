"""Where a report differs from the same report made today: in any way at all, or only in what it stated."""

import difflib
import html
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any, get_args

from spanbench_analyzer.findings.runs.cells import QUALITIES
from spanbench_analyzer.stats.judge import Verdict

_PROSE = ("caveats", "claim_reasons", "claim_steps", "quote", "reason", "note", "problem")
_OUTCOMES = "|".join([*get_args(Verdict), *QUALITIES, "internal-only", "public-claim-worthy"])
_FIGURE = re.compile(rf"(?<![\w-])(?:[+-]?[^\W\d]*+\d(?:[.,:-]?\w)*+|(?:{_OUTCOMES})\b)")
_CONSTANTS = [0, 4, 95, 1000]  # As in "characters / 4", "95% interval" and "per 1,000 runs".
_ABSENT = "no such field"


def in_fields(stated: Any, today: Any, exact: bool, place: str = "", whole: Any = None) -> Iterator[str]:
    """Unless `exact`, today's may have more fields, and other words around the same figures."""
    whole = whole or today
    if isinstance(stated, dict) and isinstance(today, dict):
        for key in stated | today if exact else stated:
            yield from in_fields(
                stated.get(key, _ABSENT), today.get(key, _ABSENT), exact, f"{place}.{key}", whole
            )
    elif stated == today:
        return
    elif not exact and place.endswith(_PROSE):
        said, given = (
            [*map(str, side)] if isinstance(side, list) else [str(side or "")] for side in (stated, today)
        )
        yield from (f"{place[1:]}: {fault}" for _, fault in _in_figures(said, given, whole))
    elif isinstance(stated, list) and isinstance(today, list) and len(stated) == len(today):
        for index, pair in enumerate(zip(stated, today, strict=True)):
            yield from in_fields(*pair, exact, f"{place}[{index}]", whole)
    else:
        yield f"{place[1:]}: the report says {json.dumps(stated):.200}, the log gives {json.dumps(today):.200}"


def in_lines(stated: str, today: str, exact: bool, data: Any) -> Iterator[str]:
    """Unless `exact`, today's may be worded and laid out anew. `data` is what today's was made from."""
    said, given = ([line.rstrip() for line in text.rstrip().split("\n")] for text in (stated, today))
    if not exact:
        yield from (f"line {number}: {fault}" for number, fault in _in_figures(said, given, data))
        return
    matcher = difflib.SequenceMatcher(None, said, given, autojunk=False)
    for change, start, end, our_start, our_end in matcher.get_opcodes():
        pairs = itertools.zip_longest(said[start:end], given[our_start:our_end], fillvalue="")
        for number, (theirs, ours) in enumerate(pairs if change != "equal" else (), start + 1):
            yield f'line {number}: the report says "{theirs}", the log gives "{ours}"'


def _in_figures(said: list[str], given: list[str], data: Any) -> Iterator[tuple[int, str]]:
    """A line that is still worded alike must hold the same figures. In any other, each must be one of the log's."""
    kept = set(said) & set(given)
    alike = {shape: line for shape, line in _shapes(given) if line not in kept}
    for number, (shape, line) in enumerate(_shapes(said), 1):
        if line in kept:
            continue
        if shape in alike:
            yield number, f'the report says "{line}", the log gives "{alike[shape]}"'
        elif figures := _FIGURE.findall(text := html.unescape(line.replace("\\", ""))):
            # A table's row is about what its first cell names, so another row's figures do not count.
            subject = text.split("|")[1].strip() if text.startswith("|") else None
            records = [
                record for record in _walk(data) if isinstance(record, dict) and subject in record.values()
            ]
            is_row = bool(subject and records)
            lines = [other for other in given if not is_row or other.startswith(f"| {subject} |")]
            known = list(_walk([records if is_row else [data, _CONSTANTS], lines]))
            if lacking := [figure for figure in figures if not _is_among(figure, known)]:
                yield number, f'the report says "{line}", and the log does not give {", ".join(lacking)}'


def _shapes(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Each line after its shape: its words without their figures, under its table's header if it has one."""
    header = ""
    for line in lines:
        header = (header or line) if line.startswith("|") else ""
        field = re.match(r"[a-z_]+: ", line)
        yield field[0] if field else header + _FIGURE.sub("#", line), line


def _walk(value: Any) -> Iterator[Any]:
    yield len(value) if isinstance(value, list) else value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _walk(inner)


def _is_among(figure: str, known: list[Any]) -> bool:
    texts = [value for value in known if isinstance(value, str)]
    if not re.fullmatch(r"[+-]?[\d,]+(\.\d+)?", figure):
        return any(figure in text for text in texts)  # An id, a name, a date or an outcome.
    value, digits = float(figure.replace(",", "")), len(figure.partition(".")[2])
    numbers = (number for number in known if type(number) in (int, float))
    # A loss may be told without its sign, as in "12% more".
    return any(round(n, digits) in (value, -abs(value)) for n in numbers) or any(
        figure in _FIGURE.findall(t) for t in texts
    )
