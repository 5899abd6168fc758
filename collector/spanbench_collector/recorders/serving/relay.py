"""Passes requests to one upstream and its replies back, byte for byte, and hands a copy to an observer afterwards."""

import asyncio
import contextlib
import time
import urllib.request
from collections.abc import Callable
from typing import Any

import aiohttp
from aiohttp import web
from yarl import URL

from spanbench_collector.formats.model_apis.observer import Exchange
from spanbench_collector.log.spans import random_id
from spanbench_core.errors import InputError
from .server import MAX_BODY_BYTES, HttpServer, is_loopback, refusal

# They describe one connection, and not the message (RFC 9110, 7.6.1).
_PER_HOP = {"connection", "keep-alive", "te", "transfer-encoding", "upgrade"}
_FOR_A_PROXY = {"proxy-authorization", "proxy-connection"}
_UNASKED = ("Accept", "Accept-Encoding", "Content-Type", "User-Agent")

Observe = Callable[[Exchange, bytes, bytes], object]  # With the request's body and the reply's, decoded.


def upstream_url(text: str, source: str) -> URL:
    with contextlib.suppress(ValueError):
        if (url := URL(text.strip())).scheme in ("http", "https") and url.host and url.port:
            return url
    raise InputError(f"{source} is not a URL that starts with http:// or https://. Mend it.")


def base_of(url: URL) -> str:
    return str(url.with_user(None).with_query(None).with_fragment(None)).rstrip("/")


class BodyCopy:
    """A body as it passes."""

    def __init__(self, encoding: str = "") -> None:
        self.size, self.encoding = 0, encoding
        self._chunks: list[bytes] = []

    def add(self, chunk: bytes) -> bytes:
        self.size += len(chunk)
        if self.size <= MAX_BODY_BYTES:
            self._chunks.append(chunk)
        return chunk

    def decoded(self) -> bytes | None:
        """None when it is over the limit. One that broke off keeps its beginning."""
        data = bytearray().join(self._chunks)
        if self.encoding:
            import httpx2  # Unlike httpx, it decodes in pieces of a limited size.

            headers = {"content-encoding": self.encoding}
            packed = httpx2.Response(200, headers=headers, content=iter(self._chunks))
            data.clear()
            with contextlib.suppress(httpx2.DecodingError):
                for part in packed.iter_bytes():
                    data += part
                    if len(data) > MAX_BODY_BYTES:
                        break
        return None if max(self.size, len(data)) > MAX_BODY_BYTES else bytes(data)


class Relay:
    """Serves `prefix`, which stands for `upstream`. `observe` and `lose` run on the server's worker."""

    def __init__(
        self, server: HttpServer, prefix: str, upstream: URL, observe: Observe, lose: Callable[[str], object]
    ) -> None:
        self.via: str | None = None  # A Via header for replies.
        self.in_flight: set[asyncio.Task[Any]] = set()
        self._server, self._prefix, self._upstream = server, prefix, upstream
        self._base = base_of(upstream)
        self._observe, self._lose = observe, lose
        host = upstream.host or ""
        is_direct = is_loopback(host) or urllib.request.proxy_bypass(host)
        self._proxy = None if is_direct else urllib.request.getproxies().get(upstream.scheme)
        self._client: aiohttp.ClientSession | None = None
        server.before_stopping.append(self._close)

    async def forward(self, request: web.BaseRequest, rest: str) -> web.StreamResponse:
        """`rest` is the path and query to put after the upstream's URL."""
        if rest[:1] not in ("", "/", "?") or ".." in request.path.replace("\\", "/").split("/"):
            return refusal(404, "no such path.")
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return refusal(426, "WebSockets are not recorded, so they are not passed on. Use HTTP.")
        url, now = URL(self._base + rest, encoded=True), time.time_ns()
        exchange = Exchange(random_id(), 0, request.method, str(url.with_query(None)), now, now)
        exchange.session = request.headers.get("Mcp-Session-Id")
        sent, received, task = BodyCopy(), BodyCopy(), asyncio.current_task()
        assert task is not None
        self.in_flight.add(task)
        try:
            return await self._pass(request, url, exchange, sent, received)
        finally:
            self._server.worker.submit(self._report, exchange, sent, received)
            self.in_flight.discard(task)

    async def _pass(
        self, request: web.BaseRequest, url: URL, exchange: Exchange, sent: BodyCopy, received: BodyCopy
    ) -> web.StreamResponse:
        headers = _end_to_end(request.headers, "host", "expect")
        if self._upstream.user and "Authorization" not in request.headers:
            url = url.with_user(self._upstream.user).with_password(self._upstream.password)
        if self._upstream.query:
            url = url.update_query(self._upstream.query)
        sent.encoding = request.headers.get("Content-Encoding", "")
        body: Any = None
        if request.content.is_eof():  # As most are. It then leaves in one packet with the headers.
            body = sent.add(request.content.read_nowait()) or None
        elif request.body_exists:
            body = (sent.add(chunk) async for chunk in request.content.iter_any())
        try:
            reply = await self._session().request(
                request.method, url, headers=headers, data=body, allow_redirects=False, proxy=self._proxy
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            is_unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            exchange.error = "ConnectError" if is_unsent else type(error).__name__
            exchange.end_ns = time.time_ns()
            return refusal(502, f"{self._upstream.origin()} did not answer ({type(error).__name__}).")
        async with reply:
            exchange.status, exchange.end_ns = reply.status, time.time_ns()
            received.encoding = reply.headers.get("Content-Encoding", "")
            passed_on = _end_to_end(reply.headers)
            response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=passed_on)
            if self.via:
                response.headers.add("Via", self.via)
            if reply.status in (307, 308) and "Location" in reply.headers:  # The others drop the body.
                target = url.join(URL(reply.headers["Location"]))
                response.headers["Location"] = self._redirected(request, target)
            with contextlib.suppress(ConnectionError):  # The client has gone.
                await response.prepare(request)
                while True:
                    try:
                        chunk = await reply.content.readany()
                    except (aiohttp.ClientError, OSError) as error:
                        exchange.error = type(error).__name__
                        if request.transport:  # A tidy end would pass a broken reply off as whole.
                            request.transport.close()
                        break
                    if not chunk:
                        break
                    exchange.end_ns = time.time_ns()
                    await response.write(received.add(chunk))
            return response

    def _redirected(self, request: web.BaseRequest, target: URL) -> str:
        rest = str(target.with_user(None)).removeprefix(self._base)
        if rest[:1] in ("", "/", "?"):
            return f"http://{request.host}{self._prefix}{rest}"
        self._server.worker.submit(self._lose, f"a request was redirected past us, to {target.host}")
        return str(target)

    def _report(self, exchange: Exchange, sent: BodyCopy, received: BodyCopy) -> None:
        exchange.size_bytes = received.size
        try:
            request, reply = sent.decoded(), received.decoded()
            if request is None or reply is None:
                self._lose(f"a message over {MAX_BODY_BYTES // 2**20} MiB was passed on unmeasured")
            else:
                self._observe(exchange, request, reply)
        except Exception as error:  # Its message may quote content.
            self._lose(f"a request could not be measured ({type(error).__name__})")

    def _session(self) -> aiohttp.ClientSession:
        self._client = self._client or aiohttp.ClientSession(
            # Servers drop an idle connection after as little as 5 s, and a POST on one cannot be sent again.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),
            timeout=aiohttp.ClientTimeout(),  # How long to wait is the client's to say.
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=_UNASKED,
            auto_decompress=False,
        )
        return self._client

    async def _close(self) -> None:
        """A stream may never end by itself."""
        for task in self.in_flight:
            task.cancel()
        await asyncio.gather(*self.in_flight, return_exceptions=True)
        if self._client:
            await self._client.close()


def _end_to_end(headers: Any, *dropped: str) -> list[tuple[str, str]]:
    own = _PER_HOP.union(_FOR_A_PROXY, dropped)
    return [(name, value) for name, value in headers.items() if name.lower() not in own]
