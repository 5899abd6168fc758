"""The hook inside a service's Python. Until a request is sampled, this file is all that it loads.

The package runs under another name: only the standard library and relative imports may be used. This file keeps
to Python 3.8, so that it can say that a Python is too old.
"""

from __future__ import annotations

import _socket  # gevent and mocks replace `socket`.
import contextlib
import functools
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

drivers: set[str] = set()  # Of those in C, the ones that have connected. Being imported says little.
_tracing: Any = None  # The module, or False once it has failed to load.


@functools.lru_cache(None)
def settings() -> Any:
    import json

    return json.loads(_GIVEN)


def tell(**message: Any) -> None:
    """Returns once the gate has it, so there is no thread to fork and nothing to flush."""
    import json

    body = json.dumps(message).encode()
    with contextlib.suppress(OSError), contextlib.closing(_socket.socket()) as connection:
        connection.settimeout(10)
        connection.connect(("127.0.0.1", settings()["port"]))
        connection.sendall(b"POST /attached HTTP/1.0\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
        connection.recv(1000)


def on_import(name: str) -> None:
    try:
        WATCHED[name](sys.modules[name])
    except Exception as error:
        tell(problem=f"{name} could not be traced ({type(error).__name__})")


def _tracing_for(traceparent: str) -> Any:
    global _tracing
    if not traceparent.endswith(("-01", "-03")):
        return None
    if _tracing is None and os.path.isdir(settings()["packages"]["python"]):
        try:
            _tracing = __import__("tracing", globals(), level=1)
        except Exception as error:
            _tracing = False
            tell(problem=f"OpenTelemetry did not load in the service's Python ({type(error).__name__})")
    return _tracing and not _tracing.is_sampled() and _tracing  # One app may be mounted in another.


def _serve(name: str, is_async: bool, module: Any) -> None:
    if sys.hexversion < 0x030A0000:
        tell(problem=f"OpenTelemetry needs Python 3.10, and the service runs on {sys.version.split()[0]}")
        return
    plain = getattr(module, name).__call__

    def wsgi(self: Any, environ: Any, start_response: Any) -> Any:
        if tracing := _tracing_for(environ.get("HTTP_TRACEPARENT", "")):
            return tracing.wsgi(functools.partial(plain, self), environ, start_response)
        return plain(self, environ, start_response)

    async def asgi(self: Any, scope: Any, receive: Any, send: Any) -> Any:
        for header, value in scope.get("headers", ()):
            if header == b"traceparent" and (tracing := _tracing_for(value.decode("latin-1"))):
                return await tracing.asgi(functools.partial(plain, self), scope, receive, send)
        return await plain(self, scope, receive, send)

    getattr(module, name).__call__ = functools.wraps(plain)(asgi if is_async else wsgi)
    tell(needs="python")


def _subclass(module: Any, name: str, **methods: Any) -> Any:
    """A class in C cannot be patched. OpenTelemetry's proxies can, but fail its checks of type and are never off."""
    plain = getattr(module, name)
    setattr(module, name, type(name, (plain,), {"__module__": plain.__module__, **methods}))
    return plain


def _sqlite3(module: Any) -> None:
    def cursor(self: Any, factory: Any = None) -> Any:
        return connection.cursor(self, factory or module.Cursor)

    def shortcut(name: str) -> Any:
        return lambda self, *args: getattr(connection.cursor(self, module.Cursor), name)(*args)

    @functools.wraps(plain := module.connect)
    def connect(*args: Any, **options: Any) -> Any:
        drivers.add("sqlite3")
        return plain(*args, **(options if len(args) > 5 else {"factory": module.Connection, **options}))

    shortcuts = {name: shortcut(name) for name in ("execute", "executemany", "executescript")}
    connection = _subclass(module, "Connection", cursor=cursor, **shortcuts)
    _subclass(module, "Cursor")
    module.connect = connect
    # A .pth file may have imported the package before us.
    vars(sys.modules["sqlite3"]).update(connect=connect, Connection=module.Connection, Cursor=module.Cursor)


def _psycopg2(module: Any) -> None:
    def cursor(self: Any, name: Any = None, cursor_factory: Any = None, *args: Any, **options: Any) -> Any:
        factory = cursor_factory or self.cursor_factory or module.extensions.cursor
        return connection.cursor(self, name, factory, *args, **options)

    def connect(dsn: str, connection_factory: Any = None, **options: Any) -> Any:
        drivers.add("psycopg2")
        return plain(dsn, connection_factory=connection_factory or module.extensions.connection, **options)

    connection = _subclass(module.extensions, "connection", cursor=cursor)
    _subclass(module.extensions, "cursor")
    plain, module._connect = module._connect, connect


def _launcher(module: Any) -> None:
    """opentelemetry-instrument puts its own sitecustomize first, and runs no other. Ours goes on to run that."""
    plain, ours = module.execl, os.path.join(sys.modules["_spanbench_boot"].__path__[0], "startup")

    def execl(*words: str) -> None:
        os.environ["PYTHONPATH"] = ours + os.pathsep + os.environ["PYTHONPATH"]
        plain(*words)

    module.execl = execl


def _let_the_gate_profile() -> None:
    """Under Yama, as on Ubuntu, only an ancestor may read a process, or the descendants of one that it names."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(settings()["pid"]), 0, 0, 0)


_PR_SET_PTRACER = 0x59616D61
_GIVEN = os.environ.get("SPANBENCH_ATTACH", "")  # Read now: the service may clear its environment.
WATCHED: dict[str, Any] = {
    "django.core.handlers.wsgi": functools.partial(_serve, "WSGIHandler", False),
    "django.core.handlers.asgi": functools.partial(_serve, "ASGIHandler", True),
    "flask.app": functools.partial(_serve, "Flask", False),
    "starlette.applications": functools.partial(_serve, "Starlette", True),
    "uvicorn.middleware.proxy_headers": functools.partial(_serve, "ProxyHeadersMiddleware", True),
    "sqlite3.dbapi2": _sqlite3,
    "psycopg2": _psycopg2,
    "opentelemetry.instrumentation.auto_instrumentation": _launcher,
}
if os.path.exists("/proc/sys/kernel/yama"):
    with contextlib.suppress(Exception):
        _let_the_gate_profile()
        os.register_at_fork(after_in_child=_let_the_gate_profile)
