"""JSON and CSV."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

from spanbench_analyzer.render.wording import worded

_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=worded)
# JSON may hold these as they are, but a terminal would obey them.
_CONTROLS = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")


def to_json(value: object) -> bytes:
    text = msgspec.json.format(_ENCODER.encode(value), indent=2)
    if not text.isascii() or b"\x7f" in text:
        text = _CONTROLS.sub(lambda match: b"\\u%04x" % ord(match[0].decode()), text)
    return text + b"\n"


def seal_of(content: object) -> str:
    """A digest that shows whether a report is as it was written. Spacing and the order of keys do not count."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def sealed_json(report: object) -> bytes:
    fields = msgspec.json.decode(_ENCODER.encode(report))
    return to_json({**fields, "seal": seal_of(fields)})


def iso_time(moment: datetime) -> str:
    """The views' times carry no zone and are all UTC."""
    return moment.isoformat() if moment.tzinfo else moment.isoformat(timespec="microseconds") + "Z"


def plain(value: Any) -> Any:
    """A value from DuckDB as JSON should hold it."""
    if isinstance(value, datetime):
        return iso_time(value)
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def cell_text(value: Any) -> str:
    value = plain(value)
    return _ENCODER.encode(value).decode() if isinstance(value, list | dict | bool) else str(value)


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Null is an empty cell. Text that a spreadsheet would run as a formula gets an apostrophe first."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, row) for row in (columns, *rows))
    return text.getvalue()


def _csv_cell(value: Any) -> str:
    if value is None:
        return ""
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], cell_text(value))
    is_formula = not isinstance(value, int | float | Decimal) and text.lstrip()[:1] in ("=", "+", "-", "@")
    return "'" + text if is_formula else text
