"""One side's own database on a PostgreSQL server, and the statements that the server says it ran there."""

import contextlib
import operator
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import quote, urlencode

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from spanbench_collector.children.signals import undisturbed
from spanbench_collector.drivers.gate.failure import ServiceFailed
from spanbench_collector.privacy.given import mask_given
from .plans import Connection, QueryPlan, plan_of
from .statement_log import logging_statements
from .throwaway import throwaway_server

_CONNECT_SECONDS = 10
_SETTLE_SECONDS = 0.5
_MOST_PLANS = 1000
# The check that made a database stays connected under its name, so one with no such connection was left behind.
_ORPHANS = """SELECT datname FROM pg_database
WHERE datname ~ '^spanbench_[0-9a-f]{16}$' AND pg_get_userbyid(datdba) = current_user
    AND shobj_description(oid, 'pg_database') IS NOT DISTINCT FROM %s
    AND datname NOT IN (SELECT application_name FROM pg_stat_activity WHERE application_name IS NOT NULL)"""
_MARK = "Made by spanbench for one side of a check."
_BUSY = """SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid()
    AND state = 'active' AND backend_type = 'client backend'"""
_TOTALS = """SELECT query, sum(calls)::bigint, sum(total_exec_time), sum(rows)::bigint,
    sum(shared_blks_hit + shared_blks_read)::bigint, min(queryid)
FROM {}.pg_stat_statements AS s
WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
    AND coalesce((to_jsonb(s) ->> 'toplevel')::boolean, true) GROUP BY query"""
_TABLES = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname !~ '^(pg_|information_schema)'"
# On one row, a scan is as cheap as any index. The planner takes a table that it knows no size of for ten pages.
_FORGET_SIZE = "UPDATE pg_class SET reltuples = -1, relpages = 0 WHERE oid = %s::regclass AND relpages < 10"


class StatementRuns(NamedTuple):
    text: str
    runs: int
    ms: float
    rows: int | None = None
    blocks: int | None = None
    plan: QueryPlan | None = None


class SideDatabase:
    def __init__(self, server_url: str, control: Connection, name: str, output: IO[bytes] | None) -> None:
        """`output` is that of a server of our own."""
        self._server_url, self._name, self._output = server_url, name, output
        info, given = control.info, conninfo_to_dict(server_url)
        own = {"host": info.host, "port": info.port, "user": info.user, "password": info.password}
        tls = {key: str(value) for key, value in given.items() if key.startswith("ssl")}
        host = f"[{info.host}]" if ":" in info.host else quote(info.host, safe="")
        who = quote(info.user, safe="") + (f":{quote(info.password, safe='')}" if info.password else "")
        # Not every driver takes sslmode in a URL, and all of them take PGSSLMODE.
        query = urlencode({key: value for key, value in tls.items() if value != "disable"})
        self.environment = {
            "DATABASE_URL": f"postgresql://{who}@{host}:{info.port}/{name}{'?' * bool(query)}{query}",
            "PGDATABASE": name,
            **{f"PG{key.upper()}": str(value) for key, value in (own | tls).items()},
        }

    def settle(self) -> None:
        """Gives the planner the same knowledge on both sides, and keeps a server's autovacuum from changing it."""
        with contextlib.suppress(psycopg.Error), _connected(self._server_url, dbname=self._name) as link:
            link.execute("SET lock_timeout = '200ms'")  # The app may have left a transaction open.
            for table in link.execute(_TABLES).fetchall():
                for step in ("ALTER TABLE {} SET (autovacuum_enabled = false)", "ANALYZE {}"):
                    with contextlib.suppress(psycopg.Error):
                        link.execute(sql.SQL(step).format(sql.Identifier(*table)))
                with contextlib.suppress(psycopg.Error):
                    link.execute(_FORGET_SIZE, [sql.Identifier(*table).as_string()])

    @contextlib.contextmanager
    def statements(self) -> Iterator[Callable[[], list[StatementRuns]] | None]:
        """A function that gives those that ran since it was last called, or None where the server keeps no count."""
        with contextlib.ExitStack() as stack:
            try:
                link = stack.enter_context(_connected(self._server_url, dbname=self._name))
                link.execute("SET pg_stat_statements.track = 'none'; SET lock_timeout = '1s'")
                link.execute("CREATE SCHEMA IF NOT EXISTS spanbench")
                link.execute("CREATE EXTENSION IF NOT EXISTS pg_stat_statements SCHEMA spanbench")
                found = "SELECT nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace"
                ((schema,),) = link.execute(f"{found} WHERE extname = 'pg_stat_statements'")
                query = sql.SQL(_TOTALS).format(sql.Identifier(schema))
                totals = {text: sums for text, *sums in link.execute(query)}
            except psycopg.Error:
                link = None

            plans: dict[str, QueryPlan | None] = {}
            logged = (
                stack.enter_context(logging_statements(link, self._output)) if link and self._output else dict
            )

            def since_last() -> list[StatementRuns]:
                assert link
                before, deadline = totals.copy(), time.monotonic() + _SETTLE_SECONDS
                try:
                    while link.execute(_BUSY).fetchone() != (0,) and time.monotonic() < deadline:
                        time.sleep(0.002)
                    totals.update((text, sums) for text, *sums in link.execute(query))
                    ran = [
                        text for text, sums in totals.items() if text and sums[0] > before.get(text, [0])[0]
                    ]
                    as_sent = logged()
                    for text in [text for text in ran if text not in plans][: _MOST_PLANS - len(plans)]:
                        plans[text] = plan_of(link, text, as_sent.get(totals[text][-1], text))
                except psycopg.Error as error:
                    raise _failure("stopped answering", error, self._server_url) from None
                return [
                    StatementRuns._make(
                        [
                            text,
                            *map(operator.sub, totals[text][:4], before.get(text, [0] * 4)),
                            plans.get(text),
                        ]
                    )
                    for text in ran
                ]

            yield since_last if link else None


@contextlib.contextmanager
def own_database(url: str | None, scratch: Path) -> Iterator[SideDatabase]:
    """An empty one on the server at `url`, or else on a throwaway server."""
    if url is not None and not url.startswith(("postgres://", "postgresql://")):
        raise ServiceFailed(
            "the variable in `database` holds no URL. Give one that starts with postgresql://"
        )
    name = f"spanbench_{secrets.token_hex(8)}"
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile("a+b"))
        server_url = url or stack.enter_context(throwaway_server(scratch, output))
        try:
            control = stack.enter_context(_connected(server_url, application_name=name))
        except psycopg.Error as error:
            raise _failure("cannot be reached", error, server_url) from None
        try:
            for (orphan,) in control.execute(_ORPHANS, [_MARK]).fetchall():
                _drop(control, orphan)
            if url:
                stack.callback(_drop, control, name)
            control.execute(sql.SQL("CREATE DATABASE {} TEMPLATE template0").format(sql.Identifier(name)))
            control.execute(sql.SQL("COMMENT ON DATABASE {} IS {}").format(sql.Identifier(name), _MARK))
        except psycopg.Error as error:
            raise _failure("does not let us create a database", error, server_url) from None
        yield SideDatabase(server_url, control, name, None if url else output)


def _connected(url: str, **options: Any) -> Connection:
    return psycopg.connect(
        url, autocommit=True, connect_timeout=_CONNECT_SECONDS, prepare_threshold=None, **options
    )


def _drop(control: Connection, name: str) -> None:
    with undisturbed(), contextlib.suppress(psycopg.Error):  # Else the next check does.
        control.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(name)))


def _failure(what: str, error: psycopg.Error, url: str) -> ServiceFailed:
    # What libpq says of a URL that it cannot read may quote any piece of the password.
    is_unread = isinstance(error, psycopg.ProgrammingError) and not error.sqlstate
    said = (
        "its URL cannot be read" if is_unread else mask_given(str(error), [("url", url)]).partition("\n")[0]
    )
    return ServiceFailed(f"the PostgreSQL server {what} ({said}). Check the setting `database`")
