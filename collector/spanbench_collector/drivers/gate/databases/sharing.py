"""Finds a database that both sides are plainly given, which is then also likely to be the user's own."""

import re
from collections.abc import Mapping, Sequence

from spanbench_collector.drivers.gate.commands import SideCommands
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


def refuse_a_shared_database(base: SideCommands, head: SideCommands, routes: Sequence[Route]) -> None:
    services = [side.terms.service for side in (base, head)]
    reasons = [
        *("`setup` would change it" for service in services if service.setup),
        *("a migration would change it" for s in services if _MIGRATES.search(" ".join(s.build + s.start))),
        *(f"{route.verb} {route.path.partition('?')[0]} may write to it" for route in routes if route.writes),
    ]
    if not reasons or services[-1].database == "shared":
        return
    theirs = {address for _, address in _databases(base)}
    for where, address in _databases(head):
        if address in theirs:
            remedy = 'Give each its own, by database = "postgres" or by {scratch} or {side} in its address'
            if head.database and where.isidentifier():
                own = "DATABASE_URL" if "://" in address else "PGDATABASE"
                remedy = f'Set {where} = "${{{own}}}" in the service\'s `env`'
            raise InputError(
                f"{head.terms.file}: {where} gives both sides the same database, and {reasons[0]}. "
                f'{remedy}. If they may share it, say database = "shared".'
            )


def _databases(side: SideCommands) -> list[tuple[str, str]]:
    """Each with the variable or command that names it."""
    service, variables = side.terms.service, side.env_file_variables() | side.environment()
    commands = {
        f"`{key}`": " ".join(side.command(getattr(service, key) or [""])) for key in ("setup", "start")
    }
    return [
        (where, address)
        for where, text in (variables | commands).items()
        if not _NOT_THE_SERVERS.search(where)
        for address in _ADDRESS.findall(text) or [text] * _is_a_name(where, text, variables)
    ]


def _is_a_name(variable: str, text: str, variables: Mapping[str, str]) -> bool:
    """With no host or user beside it, the name may be that of a file in the side's own folder."""
    is_on_a_server = variable == "PGDATABASE" or any(map(_NAMES_A_HOST.fullmatch, variables))
    return bool(_NAMES_ONE.fullmatch(variable) and is_on_a_server and re.fullmatch(r"[\w-]+", text))
