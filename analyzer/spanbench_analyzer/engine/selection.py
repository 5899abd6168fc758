"""Which runs a report covers: a period, and filters."""

import contextlib
import re
import time
import zoneinfo
from datetime import UTC, datetime, tzinfo

from msgspec import Struct

from spanbench_core.errors import InputError
from spanbench_core.fields import parse_time
from .database import literal, shared_database, text_rows

DAY_NS = 86400 * 10**9
Bounds = tuple[int | None, int | None]  # In nanoseconds. Either end may be open.

_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
# No bare "m": it is months to some and minutes to others.
_AGE = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(s|sec|second|min|minute|h|hour|d|day|w|week)s?(?: ago)?", re.I)


class Selection(Struct):
    since: str | None = None  # Both in ISO 8601; a run at `until` is outside.
    until: str | None = None
    scenarios: list[str] = []
    tags: list[str] = []
    modes: list[str] = []
    revisions: list[str] = []

    @property
    def bounds_ns(self) -> Bounds:
        since, until = (parse_time(text, "the period") if text else None for text in (self.since, self.until))
        return since, until

    @property
    def http_condition(self) -> str:
        return between("start_ns", self.bounds_ns)

    def condition(self, baseline_mode: str | None, by_start: bool = True) -> str:
        """SQL over `runs`. The baseline mode always stays, or there would be nothing to compare with."""
        conditions = [
            by_start and (self.since or self.until) and between("epoch_ns(started_at)", self.bounds_ns),
            self.scenarios and f"scenario_id IN {text_rows(self.scenarios)}",
            self.tags and f"list_has_any(tags, [{', '.join(map(literal, self.tags))}])",
            self.modes and f"mode IN {text_rows([*self.modes, *filter(None, [baseline_mode])])}",
            self.revisions and f"({' OR '.join(map(revision_condition, self.revisions))})",
        ]
        return " AND ".join(own for own in conditions if own and isinstance(own, str)) or "true"


def between(time_ns: str, bounds: Bounds) -> str:
    return f"{time_ns} >= {bounds[0] or 0} AND {time_ns} < {2**62 if bounds[1] is None else bounds[1]}"


def project_condition(text: str | None) -> str:
    """Over `runs`: those whose project's folder holds the text."""
    return f"contains(lower(project), {literal(text.lower())})" if text else "true"


def revision_condition(revision: str) -> str:
    """A label, or a commit by seven digits or more."""
    exact = f"revision = {literal(revision)}"
    if re.fullmatch(r"[0-9a-f]{7,}", revision):
        return f'({exact} OR (revision = "commit" AND starts_with(revision, {literal(revision)})))'
    return exact


def period(since: str | None, until: str | None, zone: tzinfo | None = UTC) -> tuple[str | None, str | None]:
    """Resolve ages such as "7d", and dates. `--until` a bare date takes in that whole day."""
    now = (time.time_ns() // 10**9 + 1) * 10**9
    start = _moment(since, now, "--since", zone) if since else None
    end = _moment(until, now, "--until", zone) if until else None
    is_date = until and not (_AGE.fullmatch(until.strip()) or re.search(r":|^\d{9}|T\d", until))
    if until and is_date and (day := _moment(until, now, "--until", UTC)) % DAY_NS == 0:
        end = _moment(iso_seconds(day + DAY_NS)[:10], now, "--until", zone)
    if since and end is None and _AGE.fullmatch(since.strip()):
        end = now
    if start is not None and end is not None and start >= end:
        raise InputError(f"--since {since} is not before --until {until or 'now'}. Swap or widen them.")
    return None if start is None else iso_seconds(start), None if end is None else iso_seconds(end)


def moment_of(text: str, flag: str, zone: tzinfo | None) -> str:
    return iso_seconds(_moment(text, time.time_ns(), flag, zone))


def zone_of(name: str) -> tzinfo | None:
    """None is the machine's own."""
    if name.lower() in ("local", "utc"):
        return UTC if name.lower() == "utc" else None
    if re.fullmatch(r"[+-][01]\d:?[0-5]\d", name):
        return datetime.strptime(name, "%z").tzinfo
    known = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    if (found := known.get(name.strip().lower().replace(" ", "_"))) is None:
        raise InputError(f'--tz {name} is no time zone. Give one such as Europe/Berlin, or "local".')
    return zoneinfo.ZoneInfo(found)


def zone_name(zone: tzinfo | None) -> str:
    """A name that means the same on any machine. Where the machine's own has none, it is today's offset from UTC."""
    if zone:
        return str(zone) if zone is UTC or isinstance(zone, zoneinfo.ZoneInfo) else f"{datetime.now(zone):%z}"
    with shared_database() as database:
        ((name,),) = database.execute("SELECT current_setting('TimeZone')").fetchall()
    now = datetime.now().astimezone()
    with contextlib.suppress(LookupError, ValueError):
        if now.astimezone(zoneinfo.ZoneInfo(name)).utcoffset() == now.utcoffset():
            return str(name)
    return f"{now:%z}"


def _moment(text: str, now: int, flag: str, zone: tzinfo | None) -> int:
    if age := _AGE.fullmatch(text.strip()):
        return max(0, now - round(float(age[1]) * _UNIT_S[age[2][0].lower()]) * 10**9)
    try:
        return parse_time(text, flag, zone)
    except InputError as error:
        raise InputError(f"{error} An age such as 30min, 12h, 7d or 2w works too.") from None


def iso_seconds(time_ns: int) -> str:
    return f"{datetime.fromtimestamp(time_ns // 10**9, UTC):%Y-%m-%dT%H:%M:%SZ}"
