"""Turns data as people type it into typed records, or says which field is wrong.

Keys match in any letter case and with any separator. Numbers and truth values may be quoted.
"""

import difflib
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import inspect

from spanbench_core.errors import InputError

T = TypeVar("T")

# The upper bounds shut out infinity, and keep sums within the log's 64-bit integers.
Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=10**11)]
Name = Annotated[str, msgspec.Meta(min_length=1)]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TRUTH = {"true": True, "yes": True, "false": False, "no": False}
_MAX_TIME_CHARS = 100
_type_info: Callable[[Any], inspect.Type] = functools.cache(inspect.type_info)

OnUnknown = Callable[[str, str | None], None]
"""Told the dotted path of an unknown key, and the known key that it resembles."""


def convert(data: Any, kind: type[T], where: str, on_unknown: OnUnknown | None = None) -> T:
    """Build a Struct. One with an `extra` field collects its unknown keys there."""
    try:
        return msgspec.convert(_tidy(data, _type_info(kind), "", on_unknown), kind, strict=False)
    except (msgspec.ValidationError, UnicodeError, OverflowError) as error:
        raise InputError(f"{where}: {plain_problem(error)}. Correct it and try again.") from None


def plain_problem(error: Exception) -> str:
    """msgspec's complaint, as a part of a sentence."""
    problem = str(error).replace("`$.", "`").replace(" - at ", " at ").replace("`", '"')
    return problem[0].lower() + problem[1:]


def fold(key: str) -> str:
    """The spelling under which keys are compared."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", key)).lower()


def closest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word.lower(), list(known), 1, 0.72)), None)


def is_slip(key: str, known: str) -> bool:
    """Whether a key is a letter off a known one, or two in a long word. question_id adds a word, and is no slip."""
    words = re.split(r"[\s_-]+", key.lower()), known.split("_")
    given, meant = ("".join(word for word in own if word not in other) for own, other in (words, words[::-1]))
    shared = sum(block.size for block in difflib.SequenceMatcher(None, given, meant).get_matching_blocks())
    longer = max(len(given), len(meant))
    return bool(meant) and longer - shared <= (2 if longer > 5 else 1)


def mode_name(mode: str) -> str:
    """Modes ignore letter case, so that "Manual" and "manual" are never counted apart."""
    if not mode.strip():
        raise InputError('the mode is empty. Give it a name, such as "manual".')
    return unicodedata.normalize("NFKC", mode).strip().lower()


def _tidy(value: Any, kind: inspect.Type, path: str, on_unknown: OnUnknown | None) -> Any:
    if isinstance(kind, inspect.UnionType):
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        return _tidy(value, kind.types[0], path, on_unknown)
    if isinstance(kind, inspect.StructType) and isinstance(value, dict):
        return _tidy_struct(value, kind, path, on_unknown)
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        return {k: _tidy(v, kind.value_type, f"{path}{k}.", on_unknown) for k, v in value.items()}
    if isinstance(kind, inspect.ListType) and isinstance(value, list | str | dict):
        items = value if isinstance(value, list) else [value]
        return [_tidy(item, kind.item_type, path, on_unknown) for item in items]
    if isinstance(kind, inspect.StrType) and type(value) in (int, float):
        return str(value)
    name = path[:-1]
    if isinstance(value, float) and not math.isfinite(value) and not isinstance(kind, inspect.AnyType):
        raise msgspec.ValidationError(f"`{name}` is {value}, which is no number (leave it out if unknown)")
    return _tidy_text(value, kind, name) if isinstance(value, str) else value


def _tidy_text(value: str, kind: inspect.Type, name: str) -> Any:
    if isinstance(kind, inspect.LiteralType):
        choices = {fold(str(known)): known for known in kind.values}
        if fold(value) not in choices:
            listed = ", ".join(map(str, kind.values))
            raise msgspec.ValidationError(f"`{name}` is `{value[:80]}`, and must be one of {listed}")
        return choices[fold(value)]
    if isinstance(kind, inspect.BoolType):
        return _TRUTH.get(value.strip().lower(), value)
    if isinstance(kind, inspect.StrType):
        if kind.min_length and not value.strip():
            raise msgspec.ValidationError(f"`{name}` is empty")
        return value.encode(errors="replace").decode()
    return value.strip() if isinstance(kind, inspect.IntType | inspect.FloatType) else value


def _tidy_struct(
    data: dict[str, Any], kind: inspect.StructType, path: str, on_unknown: OnUnknown | None
) -> dict[str, Any]:
    fields = {fold(field.name): field for field in kind.fields if field.name != "extra"}
    tidy: dict[str, Any] = {"extra": {}}
    for key, value in data.items():
        field = fields.get(fold(key))
        if field is None:
            tidy["extra"][key] = value
            if on_unknown:
                on_unknown(path + key, closest(key, [known.name for known in fields.values()]))
        elif field.name in tidy:
            raise msgspec.ValidationError(f"`{path}{field.name}` is given twice, in two spellings")
        elif value is not None or field.required:
            tidy[field.name] = _tidy(value, field.type, f"{path}{field.name}.", on_unknown)
    return tidy


def parse_time(value: object, where: str, zone: tzinfo | None = UTC) -> int:
    """Nanoseconds since 1970, from ISO 8601, a Unix time or an unambiguous date.

    One that names no zone is in `zone`, where None is the machine's own.
    """
    if isinstance(value, str | int) and (compact := re.fullmatch(r"(20\d{6})(\d{4}|\d{6})", str(value))):
        value = "T".join(compact.groups())  # As Unix times, these would be in 1976 or after 2600.
    if isinstance(value, str) and re.fullmatch(r"\d{9,30}(\.\d+)?", digits := value.strip()):
        value = float(digits) if "." in digits else int(digits)
    if isinstance(value, int | float) and 10**8 <= value < 10**20:
        # Seconds, milliseconds, microseconds and nanoseconds of our era do not overlap.
        nanoseconds: int = round(value * 1000 ** (3 - max(0, int(math.log10(value) - 8) // 3)))
    else:
        moment = _parse_moment(str(value).strip(), where) if isinstance(value, str | date) else None
        if moment is None:
            raise InputError(f"{where}: cannot read {value!r:.80} as a time. Write 2026-01-31T09:00:00Z.")
        if not moment.tzinfo:  # The system may refuse a year outside ours, which is an error below anyway.
            moment = (
                moment.astimezone()
                if zone is None and 1970 < moment.year < 2200
                else moment.replace(tzinfo=zone or UTC)
            )
        since = moment - _EPOCH
        nanoseconds = since // timedelta(microseconds=1) * 1000
    if not 0 <= nanoseconds < 2**62:
        raise InputError(f"{where}: {value!r:.80} is before 1970 or too far ahead. Correct the time.")
    return nanoseconds


def _parse_moment(text: str, where: str) -> datetime | None:
    if len(text) > _MAX_TIME_CHARS:
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int:
        if offset is None and name:
            raise ValueError(name)  # "IST" is three different zones.
        if abs(offset or 0) >= 24 * 3600:
            raise ValueError(offset)
        return offset or 0

    year_first = re.match(r"\d{4}", text) is not None
    text = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text)  # dateutil reads GMT+2 the POSIX way, as -2.
    try:
        # Two defaults show up a missing year, month or day; two orders show up 01/02/2026.
        month_first = parser.parse(text, default=datetime(2000, 1, 1), tzinfos=zone)
        if month_first != parser.parse(text, default=datetime(2004, 3, 3), tzinfos=zone):
            return None
        if year_first or month_first == parser.parse(text, dayfirst=True, tzinfos=zone):
            return month_first
    except (ValueError, ArithmeticError):
        return None
    raise InputError(f"{where}: {text!r} is ambiguous: day first or month first? Write it as 2026-01-31.")
