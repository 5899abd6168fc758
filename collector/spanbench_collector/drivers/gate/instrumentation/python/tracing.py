"""Traces a sampled request, and sends its spans in one piece. Every other request goes past each wrapper."""

import functools
import inspect
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

from . import drivers, settings, tell
from .private import load

_context, _sdk, _dbapi = load("context"), load("sdk.trace"), load("instrumentation.dbapi")
_wsgi, _asgi = load("instrumentation.wsgi"), load("instrumentation.asgi")
_trace = load("trace")
_HAS_PLAN = re.compile(r"[\s(]*(?:select|with|insert|update|delete)\b", re.I)
_MAX_CHARS = 4000  # The gate reads no more of a statement.
_NOT_THE_PROJECTS = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep)

_request: ContextVar[object] = ContextVar("request", default=None)
_handed_over_at: ContextVar[dict[str, Any] | None] = ContextVar("handed_over_at", default=None)
_open: dict[object, list[Any]] = {}  # The spans of each request. A thread or a task may outlive its request.
_added: dict[int, dict[str, Any]] = {}  # By span, what became known after its end.
_lock = threading.Lock()


def is_sampled() -> bool:
    return _request.get() in _open


def wsgi(app: Any, environ: Any, start_response: Any) -> Iterator[bytes]:
    next(body := _wsgi_body(app, environ, start_response))  # The app runs now, as it would without us.
    return body


def _wsgi_body(app: Any, *args: Any) -> Iterator[bytes]:
    with _recording(), closing(_wsgi.OpenTelemetryMiddleware(app)(*args)) as body:
        yield b""
        yield from body


async def asgi(app: Any, *args: Any) -> None:
    with _recording():
        await _asgi.OpenTelemetryMiddleware(app, exclude_spans=["receive", "send"])(*args)


@contextmanager
def _recording() -> Iterator[None]:
    _patch_what_is_imported()
    spans = _open[request := object()] = []
    _request.set(request)
    _context.attach(_context.Context())
    try:
        yield
    finally:
        del _open[request]
        has_driver = bool(drivers or sys.modules.keys() & {"psycopg", "asyncpg"})
        tell(resourceSpans=[{"scopeSpans": [{"spans": [*map(_as_otlp, spans)]}]}], has_driver=has_driver)


def _as_otlp(span: Any) -> dict[str, Any]:
    return {
        "traceId": f"{span.context.trace_id:032x}",
        "spanId": f"{span.context.span_id:016x}",
        "parentSpanId": f"{span.parent.span_id:016x}" if span.parent else "",
        "name": span.name,
        "kind": span.kind.value + 1,
        "startTimeUnixNano": span.start_time,
        "endTimeUnixNano": span.end_time,
        "attributes": [
            {"key": k, "value": {"stringValue": str(v)[:_MAX_CHARS]}}
            for k, v in {**span.attributes, **_added.pop(span.context.span_id, {})}.items()
        ],
    }


def _caller() -> dict[str, Any] | None:
    """The innermost line of the project's own code inside the request."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code not in (_wsgi_body.__code__, asgi.__code__):
        if file := _in_project(frame.f_code.co_filename):
            return {"code.file.path": file, "code.line.number": frame.f_lineno}
        frame = frame.f_back
    return _handed_over_at.get()


@functools.cache
def _in_project(file: str) -> str | None:
    path = os.path.relpath(os.path.realpath(file), settings()["root"])
    is_other = file.startswith(("<", *_NOT_THE_PROJECTS))
    return None if is_other or {"..", "site-packages", "dist-packages"} & {*path.split(os.sep)} else path


class _Switch:
    """A method that is the traced one inside a sampled request, and the plain one elsewhere."""

    def __init__(self, plain: Any, traced: Any) -> None:
        self._plain, self._traced = plain, traced

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return (self._traced if _request.get() in _open else self._plain).__get__(instance, owner)


def _queries(system: str, names: str, owner: Any) -> None:
    tracer = _dbapi.CursorTracer(_dbapi.DatabaseApiIntegration(__name__, system))
    tracer.get_operation_name = lambda *_: system  # Its own raises on a statement that is only a comment.

    def traced(plain: Any) -> Any:
        def call(self: Any, *args: Any, **options: Any) -> Any:
            run = tracer.traced_execution_async if is_async else tracer.traced_execution
            facts = _sqlite_facts(self, *args) if (system, plain.__name__) == ("sqlite", "execute") else None

            def execute(_: str) -> Any:
                if facts:
                    _added[_trace.get_current_span().get_span_context().span_id] = facts
                return plain(self, *args, **options)

            return run(self, execute, _statement(self, args, options))

        async def call_async(self: Any, *args: Any, **options: Any) -> Any:
            return await call(self, *args, **options)

        is_async = inspect.iscoroutinefunction(plain)
        return functools.wraps(plain)(call_async if is_async else call)

    for name in names.split():
        if plain := getattr(owner, name, None):
            setattr(owner, name, _Switch(plain, traced(plain)))


def _sqlite_facts(cursor: Any, statement: Any = "", parameters: Any = (), *_: Any) -> dict[str, Any] | None:
    """A statement's plan, and the rows that are then fetched. EXPLAIN runs nothing, but a PRAGMA acts even so."""
    cursor.row_factory = factory = getattr(cursor.row_factory, "uncounted", cursor.row_factory)
    if not (isinstance(statement, str) and _HAS_PLAN.match(statement)):
        return None
    steps, depths = [], {0: -1}
    try:
        with closing(sys.modules["_sqlite3"].Cursor(cursor.connection)) as own:
            for number, parent, _, detail in own.execute(f"EXPLAIN QUERY PLAN {statement}", parameters):
                depths[number] = depths.get(parent, -1) + 1
                steps.append("  " * depths[number] + detail)
    except Exception:  # The statement itself will now fail as it would have.
        return None
    facts: dict[str, Any] = {"spanbench.plan": "\n".join(steps), "spanbench.rows": 0}

    def counting(own: Any, row: Any) -> Any:
        facts["spanbench.rows"] += 1
        return factory(own, row) if factory else row

    cursor.row_factory, counting.uncounted = counting, factory  # type: ignore[attr-defined]
    return facts


def _statement(owner: Any, args: Any, options: Any) -> Any:
    if isinstance(prepared := getattr(owner, "_query", None), str):  # By asyncpg.
        return prepared
    given = args[0] if args else next((options[k] for k in ("query", "command", "sql") if k in options), "")
    return given.as_string(owner) if hasattr(given, "as_string") else given


def _calls(package: str, instrumentor: str, name: str, *owners: Any) -> None:
    """An instrumentor patches one method of each class, which is then put behind a switch."""
    before = [{key: value for key, value in vars(owner).items() if key.startswith(name)} for owner in owners]
    getattr(load(f"instrumentation.{package}"), instrumentor)().instrument(skip_dep_check=True)
    for owner, methods in zip(owners, before, strict=True):
        for key, plain in methods.items():
            if vars(owner)[key] is not plain:
                setattr(owner, key, _Switch(plain, vars(owner)[key]))


def _aiohttp(module: Any) -> None:
    """Its instrumentor reaches only the sessions that are made later."""
    (ours := load("instrumentation.aiohttp_client").create_trace_config()).freeze()
    module.ClientSession._trace_configs = property(
        lambda self: [*vars(self)["_trace_configs"], ours] if is_sampled() else vars(self)["_trace_configs"],
        lambda self, given: vars(self).update(_trace_configs=given),
    )


def _carried(function: Any) -> Any:
    """For another thread. It gets none of the service's context variables, which would change what it does."""
    request, context, caller = _request.get(), _context.get_current(), _caller()

    def run(*args: Any, **options: Any) -> Any:
        _request.set(request)
        _context.attach(context)
        _handed_over_at.set(caller)
        try:
            return function(*args, **options)
        finally:
            _request.set(None)

    return run


def _hands_over(owner: Any, name: str) -> None:
    def traced(self: Any, function: Any, /, *args: Any, **options: Any) -> Any:
        return plain(self, _carried(function), *args, **options)

    setattr(owner, name, _Switch(plain := getattr(owner, name), traced))


def _threads(module: Any) -> None:
    def start(self: Any) -> None:
        self.run = _carried(self.run)
        plain(self)

    module.Thread.start = _Switch(plain := module.Thread.start, start)


_postgres = functools.partial(_queries, "postgresql")
_FETCHES = "execute executemany fetch fetchval fetchrow fetchmany"
_PATCHES: dict[str, Callable[[Any], object]] = {
    "sqlite3": lambda m: _queries("sqlite", "execute executemany executescript", m.Cursor),
    "psycopg2": lambda m: _postgres("execute executemany callproc copy_expert", m.extensions.cursor),
    "psycopg": lambda m: [
        _postgres("execute" if "Server" in kind else "execute executemany stream copy", getattr(m, kind))
        for kind in ("Cursor", "AsyncCursor", "ServerCursor", "AsyncServerCursor")
    ],
    # asyncpg's own instrumentor makes a span of each row that a cursor yields.
    "asyncpg.connection": lambda m: _postgres(_FETCHES, m.Connection),
    "asyncpg.prepared_stmt": lambda m: _postgres(_FETCHES, m.PreparedStatement),
    "asyncpg.cursor": lambda m: _postgres("_bind _bind_exec", m.BaseCursor),
    "urllib.request": lambda m: _calls("urllib", "URLLibInstrumentor", "open", m.OpenerDirector),
    "urllib3": lambda m: _calls("urllib3", "URLLib3Instrumentor", "urlopen", m.HTTPConnectionPool),
    "httpx": lambda m: _calls("httpx", "HTTPXClientInstrumentor", "", m.HTTPTransport, m.AsyncHTTPTransport),
    "httpx2": lambda m: _calls(
        "httpx", "HTTPX2ClientInstrumentor", "", m.HTTPTransport, m.AsyncHTTPTransport
    ),
    "aiohttp": _aiohttp,
    "threading": _threads,
    "concurrent.futures.thread": lambda m: _hands_over(m.ThreadPoolExecutor, "submit"),
    "aiosqlite": lambda m: _hands_over(m.Connection, "_execute"),
}


def _patch_what_is_imported() -> None:
    with _lock:
        for name in [name for name in _PATCHES if sys.modules.get(name)]:
            try:
                _PATCHES.pop(name)(sys.modules[name])
            except Exception as error:
                tell(problem=f"{name} could not be traced ({type(error).__name__})")


class _Recorder(_sdk.SpanProcessor):  # type: ignore[misc,name-defined]
    def on_start(self, span: Any, parent_context: Any = None) -> None:
        span.set_attributes(_caller() or {})

    def on_end(self, span: Any) -> None:
        _open.get(_request.get(), []).append(span)


class _Ids(_sdk.RandomIdGenerator):  # type: ignore[misc,name-defined]
    def generate_span_id(self) -> int:
        return int.from_bytes(os.urandom(8), "big")  # The service may have seeded `random`.


_provider = _sdk.TracerProvider(resource=_sdk.Resource({}), shutdown_on_exit=False, id_generator=_Ids())
_provider.add_span_processor(_Recorder())
_trace.set_tracer_provider(_provider)
