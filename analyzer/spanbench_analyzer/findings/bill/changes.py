"""The changes that a bill can be replayed under, and how they are typed."""

import difflib
import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct, structs

from spanbench_core.errors import InputError

_USAGE = (
    "cap-results=N, compact-at=N, mask-after=N, mask-every=N, start-minus=N, cache=5m or 1h, and model=NAME"
)
_AMOUNT = re.compile(r"(\d{1,9}|\d{1,3}(?:[,_.]\d{3}){1,2})|(\d{1,5}(?:\.\d+)?)k")
_LIFETIMES = {"5m": "5m", "5min": "5m", "1h": "1h", "60m": "1h", "60min": "1h"}


class Changes(Struct, frozen=True):
    cap_results: int | None = None  # In tokens, as are the next two.
    compact_at: int | None = None
    start_minus: int | None = None
    mask_after: int | None = None  # In model calls, as is the next.
    mask_every: int | None = None
    cache: str | None = None
    model: str | None = None

    @property
    def words(self) -> list[str]:
        return [f"{key.replace('_', '-')}={value}" for key, value in structs.asdict(self).items() if value]

    @property
    def drops_text(self) -> bool:
        """So the agent may read some of it again."""
        return bool(self.cap_results or self.compact_at or self.mask_after)


def parse_changes(given: Iterable[str]) -> Changes:
    """One text may hold several, parted by commas or spaces. "none" is no change."""
    values: dict[str, Any] = {}
    for word in (word for text in given for word in re.split(r"(?i)[\s,]+(?=[a-z_-]+\s*=)", text.strip())):
        if word.lower() == "none":
            continue
        typed, _, value = (part.strip() for part in word.partition("="))
        key = typed.lower().replace("-", "_")
        if key not in Changes.__struct_fields__ or not value:
            near = difflib.get_close_matches(key, Changes.__struct_fields__, 1)
            hint = "".join(f" Did you mean {name.replace('_', '-')}=…?" for name in near)
            raise InputError(f'--what-if takes {_USAGE}, and not "{word}".{hint}')
        if key in values:
            raise InputError(f"--what-if has {typed} twice. To compare two values, run it once for each.")
        values[key] = _value(key, value, word)
    if "mask_every" in values:
        values.setdefault("mask_after", values["mask_every"])
    return Changes(**values)


def _value(key: str, text: str, word: str) -> str | int:
    if key == "model":
        return text
    if key == "cache":
        if text.lower() not in _LIFETIMES:
            raise InputError(f"--what-if {word}: a cache lasts 5m or 1h.")
        return _LIFETIMES[text.lower()]
    found = _AMOUNT.fullmatch(text.lower())
    amount = found and (int(re.sub(r"\D", "", found[1])) if found[1] else round(1000 * float(found[2])))
    if not amount:
        wanted = "model calls, such as 20" if key.startswith("mask") else "tokens, such as 5000 or 50k"
        raise InputError(f"--what-if {word}: give a whole number of {wanted}. The least is 1.")
    return amount
