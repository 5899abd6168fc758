"""Keeps the sides from changing a database that is plainly not their own, and so is likely the user's."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from msgspec import structs

from spanbench_collector.drivers.gate.commands import SideCommands
from spanbench_collector.drivers.gate.server import ServiceSide
from spanbench_core.errors import InputError
from spanbench_core.settings.service import Route

_ADDRESS = re.compile(
    r"""(?:postgres(?:ql|gis)?|postgis|pgsql|mysql2?|mariadb|mssql|sqlserver|mongodb|cockroachdb|oracle)(?:\+\w+)?://[^\s"']+
    |sqlite3?(?:\+\w+)?:////[^\s"']+
    |(?:^|(?<=[\s="'])|(?<=file:)|(?<=sqlite:)|(?<=sqlite3:))/(?!/)[^\s"'?]+\.(?:db|sqlite3?|duckdb)\b
    |\bdbname=[^\s"']+""",
    re.I | re.X,
)
_NAMES_ONE = re.compile(
    r"PGDATABASE|(?:\w+_)?(?:DB_NAME|DB_DATABASE|DATABASE_NAME|POSTGRES_DB|MYSQL_DATABASE)", re.I
)
_NAMES_A_HOST = re.compile(
    r"PGHOST|\w*(?:DB|DATABASE|POSTGRES|MYSQL)_(?:HOST|HOSTNAME|SERVER|USER|USERNAME)", re.I
)
_NOT_THE_SERVERS = re.compile(r"(?:^|_)(?:TEST|SHADOW)(?:_|$)|^SPANBENCH_", re.I)
_MIGRATES = re.compile(r"\b(?:migrate|alembic|flyway|liquibase|db[:\s](?:push|upgrade|seed|prepare))\b")


def keep_data_apart(
    base: ServiceSide, head: ServiceSide, routes: Sequence[Route], stack: contextlib.ExitStack
) -> None:
    theirs, ours = services = base.terms.service, head.terms.service
    reasons = [
        *(f"`{key}` would change it" for key in ("setup", "teardown") for s in services if getattr(s, key)),
        *("a migration would change it" for s in services if _MIGRATES.search(" ".join(s.build + s.start))),
        *(f"{route.verb} {route.path.partition('?')[0]} may write to it" for route in routes if route.writes),
    ]
    if not reasons or ours.database == "shared":
        return
    if _given(base.commands) and not _given(head.commands):  # Else no change could give the sides their own.
        keys = ["database", "setup", "teardown", *["start"] * bool(_ADDRESS.search(" ".join(theirs.start)))]
        service = structs.replace(
            theirs, env=theirs.env | ours.env, **{key: getattr(ours, key) for key in keys}
        )
        base.terms = replace(base.terms, settings=structs.replace(base.terms.settings, service=service))
        base.equip("base", stack)
        base.notes.append(
            f"{base.checkout.name} gets its data as this change says, since its own would be shared."
        )
    for side in (head, base):
        for where, address in _given(side.commands):
            remedy = 'Give each its own, by database = "postgres" or by {scratch} or {side} in its address'
            if side.commands.database and where.isidentifier():
                own = "DATABASE_URL" if "://" in address else "PGDATABASE"
                remedy = f'Set {where} = "${{{own}}}" in the service\'s `env`'
            whom = (
                "both sides the same database"
                if side is head
                else f"{base.checkout.name} a database of yours"
            )
            raise InputError(
                f"{head.terms.file}: {where} gives {whom}, and {reasons[0]}. "
                f'{remedy}. If they may share it, say database = "shared".'
            )


def _given(side: SideCommands) -> list[tuple[str, str]]:
    """Those that are not the side's own, each with the variable or command that names it."""
    service, variables = side.terms.service, side.env_file_variables() | side.environment()
    keys = [key for key in ("setup", "start", "teardown") if getattr(service, key)]
    commands = {f"`{key}`": " ".join(side.command(getattr(service, key))) for key in keys}
    written = {f"`{key}`": " ".join(getattr(service, key)) for key in keys} | service.env
    own = [str(side.checkout.root), side.places["scratch"]]
    own += [side.database.environment["PGDATABASE"]] if side.database else []
    return [
        (where, address)
        for where, text in (variables | commands).items()
        if not _NOT_THE_SERVERS.search(where)
        for address in _ADDRESS.findall(text) or [text] * _is_a_name(where, text, variables)
        if not any(part in address for part in own)
        and not any(
            part in address and f"{{{n}}}" in written.get(where, "") for n, part in side.places.items()
        )
    ]


def _is_a_name(variable: str, text: str, variables: Mapping[str, str]) -> bool:
    """With no host or user beside it, the name may be that of a file in the side's own folder."""
    is_on_a_server = variable == "PGDATABASE" or any(map(_NAMES_A_HOST.fullmatch, variables))
    return bool(_NAMES_ONE.fullmatch(variable) and is_on_a_server and re.fullmatch(r"[\w-]+", text))
