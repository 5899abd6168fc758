"""Stands in for an MCP server that speaks Streamable HTTP, on a loopback port."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aiohttp import web

from spanbench_collector.recorders.serving.relay import Relay, upstream_url
from spanbench_collector.recorders.serving.server import HttpServer, is_loopback, refusal
from spanbench_collector.runs.identity import Run
from .exchanges import ExchangeObserver, via
from .proxy import end_session, session_recording


@contextmanager
def http_proxy(
    url: str, port: int, store: str | os.PathLike[str] | None, own_run: Callable[[], Run]
) -> Iterator[str]:
    """Record while the block lasts. Gives the URL for the client."""
    upstream = upstream_url(url, "--url")

    async def forward(request: web.BaseRequest) -> web.StreamResponse:
        # We rewrite the Host, so the server cannot refuse a page whose name was pointed at this address.
        if not is_loopback(request.url.host or ""):
            return refusal(403, "the proxy answers only to localhost.")
        return await relay.forward(request, request.raw_path)

    with HttpServer(port=port) as server:
        recording = session_recording([url], store, own_run)
        observer = ExchangeObserver(recording.run)
        origin = upstream.with_path("", keep_query=True)
        relay = Relay(
            server, "", origin, lambda *copy: recording.add(observer.observe(*copy)), recording.lose
        )
        relay.via, server.mounts["/"] = via(recording.run), forward
        yield server.url + upstream.raw_path
    recording.add(observer.unanswered(time.time_ns()))
    end_session(recording, None)
