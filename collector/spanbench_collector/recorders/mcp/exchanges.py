"""Finds MCP's messages in whole HTTP exchanges, whether the proxy or the hook copied them."""

from collections.abc import Iterator

from spanbench_collector.formats.model_apis.observer import Exchange
from spanbench_collector.formats.sse import event_data, is_stream
from spanbench_collector.log.spans import Attributes, Span
from spanbench_collector.privacy.tags import tag_of
from spanbench_collector.runs.identity import Run
from .observer import Observer


def via(run: Run) -> str:
    """The header with which the proxy tells the hook that this run has the exchange already."""
    return f"1.1 spanbench-{run.run_id}"


class ExchangeObserver:
    """Calls to it must not overlap."""

    def __init__(self, run: Run, source: Attributes | None = None) -> None:
        self._run, self._source = run, source
        self._sessions: dict[object, Observer] = {}

    def observe(self, exchange: Exchange, request: bytes, reply: bytes) -> Iterator[Span]:
        if exchange.status in (307, 308, 401):  # The client sends it again.
            return
        server = tag_of(exchange.url.rstrip("/"))
        key = server, exchange.process, exchange.session
        observer = self._sessions.setdefault(key, Observer(self._run, server, self._source))
        yield from observer.from_client(request, exchange.start_ns)
        content = reply.decode("utf-8-sig", "replace")
        for message in event_data(content) if is_stream(content) else [content]:
            yield from observer.from_server(message.encode(), exchange.end_ns)
        observer.reply_ended(exchange.end_ns)

    def unanswered(self, now_ns: int) -> Iterator[Span]:
        for observer in self._sessions.values():
            yield from observer.unanswered(now_ns)
