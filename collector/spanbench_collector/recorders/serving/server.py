"""An aiohttp server on a thread of its own, for programs that are not asynchronous."""

import asyncio
import ipaddress
import logging
import socket
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from aiohttp import web

from spanbench_core.errors import InputError

TOKEN_VARIABLE = "SPANBENCH_TOKEN"
MAX_BODY_BYTES = 64 * 2**20  # As sent, and again after decompression.
_FINISH_SECONDS = 10
# The agent shares our stderr, and a URL may hold a key.
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class HttpServer:
    """Serves inside a `with` block. Raises InputError when it cannot listen."""

    def __init__(self, host: str = "127.0.0.1", port: int = 0, token: str | None = None) -> None:
        if not token and not is_loopback(host):
            raise InputError(
                f"{host} can be reached from other machines, so it needs a token. Set {TOKEN_VARIABLE}."
            )
        self.token = token
        self.mounts: dict[str, Handler] = {}  # By how their paths begin. The longest that fits is taken.
        self.before_stopping: list[Callable[[], Awaitable[None]]] = []
        # For measuring and writing, which must not hold up a stream. One thread keeps them in order.
        self.worker = ThreadPoolExecutor(1, "spanbench-worker")
        self._address = host.strip("[]"), port

    def __enter__(self) -> Self:
        host, port = self._address
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server((host, port), family=family)
        except (OSError, OverflowError, UnicodeError) as error:
            raise InputError(f"cannot listen on {host} port {port}: {error}. Choose another.") from None
        port = listener.getsockname()[1]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="spanbench-server", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(listener), self._loop).result()
        return self

    def __exit__(self, *_: object) -> None:
        """Finish the requests that have arrived, and wait for no others."""
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self.worker.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self, listener: socket.socket) -> None:
        server = web.Server(
            self._dispatch, handler_cancellation=True, auto_decompress=False, access_log=None, logger=_SILENT
        )
        self._runner = web.ServerRunner(server, shutdown_timeout=_FINISH_SECONDS)
        await self._runner.setup()
        await web.SockSite(self._runner, listener, backlog=1024).start()

    async def _stop(self) -> None:
        for step in self.before_stopping:
            await step()
        await self._runner.cleanup()

    async def _dispatch(self, request: web.BaseRequest) -> web.StreamResponse:
        fitting = [prefix for prefix in self.mounts if request.raw_path.startswith(prefix)]
        if not fitting:
            return refusal(404, "no such path.")
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            request.writer.output_size = 0  # Or aiohttp takes the reply to have begun.
        return await self.mounts[max(fitting, key=len)](request)


def refusal(status: int, message: str) -> web.Response:
    """In the form that models' and MCP's clients show."""
    return web.json_response({"error": {"message": f"spanbench: {message}"}}, status=status)


def is_from_a_page(request: web.BaseRequest) -> bool:
    """A browser names the page that asks, also when that page's name was pointed at this address."""
    return "Origin" in request.headers or "Sec-Fetch-Site" in request.headers


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def past_any_proxy(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that let a child reach us directly."""
    direct = environ.get("no_proxy") or environ.get("NO_PROXY")
    direct = direct if direct == "*" else ",".join(filter(None, [direct, "127.0.0.1"]))
    return {"no_proxy": direct, "NO_PROXY": direct}
