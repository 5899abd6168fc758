"""Reports every httpx and httpx2 request, with a copy of the bodies when it goes to a model or an MCP server.

The response is copied as the agent reads it: no chunk is held back, and none is read on its behalf.
"""

from __future__ import annotations

import atexit
import functools
import os
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from .channel import SETTINGS, guarded, note, post

_WORK_PATH = re.compile(r"/models?/|/batches$")
_MAX_OTHER_BYTES = 2**25
_unfinished: set[_Exchange] = set()


def watch(httpx: Any) -> None:
    # One level above the transport, so that a transport of the agent's own is covered too.
    send, send_async = httpx.Client._send_single_request, httpx.AsyncClient._send_single_request
    if hasattr(send, "_spanbench"):  # httpx2 can stand in for httpx under both names.
        return
    copy = type("CopiedStream", (_Copy, httpx.SyncByteStream), {})
    copy_async = type("CopiedStream", (_AsyncCopy, httpx.AsyncByteStream), {})

    @functools.wraps(send)
    def sending(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        exchange = _Exchange(httpx, request)
        try:
            response = send(client, request, *args, **kwargs)
        except BaseException as error:
            exchange.finish(error)
            raise
        return exchange.follow(response, copy)

    @functools.wraps(send_async)
    async def sending_async(client: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        exchange = _Exchange(httpx, request)
        try:
            response = await send_async(client, request, *args, **kwargs)
        except BaseException as error:
            exchange.finish(error)
            raise
        return exchange.follow(response, copy_async)

    sending._spanbench = True  # type: ignore[attr-defined]
    httpx.Client._send_single_request, httpx.AsyncClient._send_single_request = sending, sending_async
    note("attached", "httpx")


class _Exchange:
    def __init__(self, httpx: Any, request: Any) -> None:
        self._httpx = httpx
        self._chunks: list[bytes] | None = None
        self._encoding = ""
        self._to_mcp: bytes | None = None  # The request's body, if it went to an MCP server.
        now = time.time_ns()
        self._facts: dict[str, Any] = {"id": os.urandom(8).hex(), "start_ns": now, "end_ns": now}
        with guarded("record an HTTP request", is_loss=True):
            url = request.url
            # The user name, password and query stay behind, as do all headers.
            address = f"{url.scheme}://{url.netloc.decode()}{url.path}"
            self._facts.update(process=os.getpid(), method=request.method, url=address, size_bytes=0)
            if address.startswith(SETTINGS["url"]):  # The gateway has it.
                return
            _unfinished.add(self)
            if request.method == "POST" and url.path.endswith(tuple(SETTINGS["model_paths"])):
                self._chunks = []
                # Sent now, since it holds tool results that a kill during the reply would lose.
                post("request", self._facts, self._request_body(request))
                return
            if "text/event-stream" in request.headers.get("accept", ""):
                body, session = self._request_body(request), request.headers.get("mcp-session-id")
                if session or "mcp-protocol-version" in request.headers or b'"jsonrpc"' in body:
                    self._chunks, self._to_mcp, self._facts["session"] = [], body, session
                    return
            if request.method == "POST" and "embed" not in url.path.lower():
                # It may ask a model in a format that we do not read, which the wrapper must know of.
                body = self._request_body(request)
                if len(body) < _MAX_OTHER_BYTES and (b'"model"' in body or _WORK_PATH.search(url.path)):
                    self._chunks = []
                    post("request", self._facts, body)

    def _request_body(self, request: Any) -> bytes:
        try:
            return self._decoded([request.content], request.headers.get("content-encoding", ""))
        except self._httpx.RequestNotRead:  # Reading a streamed upload would take it from the server.
            return b""

    def follow(self, response: Any, copy: type) -> Any:
        with guarded("record an HTTP response", is_loss=True):
            self._facts.update(status=response.status_code, end_ns=time.time_ns())
            if SETTINGS["via"] in response.headers.get("via", ""):  # Our proxy has it.
                self._chunks = self._to_mcp = None
            if response.is_closed:  # A transport that hands over the body already read and decoded.
                self.add(response.content)
                self.finish()
            else:
                self._encoding = response.headers.get("content-encoding", "")
                response.stream = copy(response.stream, self)
        return response

    def add(self, chunk: bytes) -> None:
        self._facts["size_bytes"] = self._facts.get("size_bytes", 0) + len(chunk)
        self._facts["end_ns"] = time.time_ns()  # The agent may start on a tool before it closes the stream.
        if self._chunks is not None:
            self._chunks.append(chunk)

    def finish(self, error: BaseException | None = None) -> None:
        try:
            _unfinished.remove(self)
        except KeyError:
            return
        with guarded("record an HTTP response", is_loss=True):
            if error is not None:
                self._facts.update(error=type(error).__name__, end_ns=time.time_ns())
            chunks, self._chunks = self._chunks, None
            body = self._decoded(chunks, self._encoding) if chunks else b""
            if self._to_mcp is not None:
                post("mcp", self._facts, b"%d\n" % len(self._to_mcp) + self._to_mcp + body)
            post("response", self._facts, body if self._to_mcp is None else b"")

    def _decoded(self, chunks: list[bytes], encoding: str) -> bytes:
        """By the agent's own httpx, which has a decoder for every encoding that it asked for."""
        if not encoding:
            return b"".join(chunks)
        parts = []
        response = self._httpx.Response(200, headers={"content-encoding": encoding}, content=iter(chunks))
        with suppress(self._httpx.DecodingError):  # A stream that was closed early keeps its beginning.
            for part in response.iter_bytes():
                parts.append(part)
        return b"".join(parts)


class _Stream:
    def __init__(self, stream: Any, exchange: _Exchange) -> None:
        self._copied = stream
        self._exchange = exchange

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_copied"), name)


class _Copy(_Stream):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._copied:
                self._exchange.add(chunk)
                yield chunk
        except Exception as error:
            self._exchange.finish(error)
            raise

    def close(self) -> None:
        try:
            self._copied.close()
        finally:
            self._exchange.finish()


class _AsyncCopy(_Stream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = self._copied.__aiter__()
        try:
            async for chunk in chunks:
                self._exchange.add(chunk)
                yield chunk
        except Exception as error:
            self._exchange.finish(error)
            raise
        finally:
            if hasattr(chunks, "aclose"):
                await chunks.aclose()

    async def aclose(self) -> None:
        try:
            await self._copied.aclose()
        finally:
            self._exchange.finish()


def _finish_all() -> None:
    """Report the streams that the agent never closed."""
    for exchange in list(_unfinished):
        exchange.finish()


atexit.register(_finish_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
