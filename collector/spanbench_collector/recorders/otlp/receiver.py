"""An OTLP/HTTP receiver for traces. A 200 means that the spans were written."""

import asyncio
import gzip
import hmac
import io
import json
import zlib
from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import web

from spanbench_collector.log.otlp import decode_protobuf, decode_spans
from spanbench_collector.log.spans import Span
from spanbench_collector.recorders.serving.server import MAX_BODY_BYTES, HttpServer, is_from_a_page
from spanbench_core.errors import InputError, warn_once
from spanbench_core.reading import decode, parse_json

_TRACES = "/v1/traces"
_DROPPED = ("/v1/metrics", "/v1/logs")  # OTEL_EXPORTER_OTLP_ENDPOINT sends these here too.
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}, 503: {"Retry-After": "1"}}

Handler = Callable[[bytes], object]


class Receiver(HttpServer):
    """Calls `on_spans`, and each of `routes` with the body posted to its path, one at a time.

    One that raises ValueError refuses the request; OSError asks the sender to try again. `on_loss` hears of
    spans that were refused, which a sender does not offer again. Every path begins with `prefix`.
    """

    def __init__(
        self,
        on_spans: Callable[[list[Span]], object],
        host: str = "127.0.0.1",
        port: int = 0,
        token: str | None = None,
        routes: Mapping[str, Handler] | None = None,
        prefix: str = "",
        on_loss: Callable[[str], object] = len,
    ) -> None:
        super().__init__(host, port, token)
        self._on_spans, self._routes = on_spans, dict(routes or {})
        self._prefix, self._on_loss = prefix, on_loss
        self.mounts[prefix] = self._receive

    async def _receive(self, request: web.BaseRequest) -> web.Response:
        path = request.path.removeprefix(self._prefix).rstrip("/")
        is_protobuf = request.content_type == _PROTOBUF
        kind = _PROTOBUF if is_protobuf else _JSON
        try:
            self._admit(request)
            handler, body = self._handler(path, request.content_type), await _body(request)
            done = self.worker.submit(_deliver, handler, body, request.headers.get("Content-Encoding"))
            await asyncio.shield(asyncio.wrap_future(done))  # A sender may hang up once it has sent.
        except _Refusal as refusal:
            if refusal.status != 405:
                warn_once(f"the receiver refused a request: {refusal}", key=f"refused {refusal.status}")
            if path == _TRACES and refusal.status in (400, 413, 415, 500):
                self.worker.submit(self._on_loss, f"a batch of spans was refused: {str(refusal).rstrip('.')}")
            message, advice = _status_message(str(refusal), is_protobuf), _ADVICE.get(refusal.status)
            return web.Response(status=refusal.status, body=message, content_type=kind, headers=advice)
        return web.Response(body=b"" if is_protobuf else b"{}", content_type=kind)

    def _admit(self, request: web.BaseRequest) -> None:
        if request.method != "POST":
            raise _Refusal(405, f"this is spanbench's receiver. POST spans to {_TRACES}.")
        if is_from_a_page(request):
            raise _Refusal(403, "posts from web pages are not taken.")
        if self.token:
            scheme, _, given = request.headers.get("Authorization", "").partition(" ")
            sent = given.strip().encode(errors="replace")
            if scheme.lower() != "bearer" or not hmac.compare_digest(sent, self.token.encode()):
                raise _Refusal(401, 'send the header "Authorization: Bearer TOKEN" with the right token.')

    def _handler(self, path: str, kind: str) -> Handler:
        if path in self._routes:
            return self._routes[path]
        if path != _TRACES and path not in _DROPPED:
            raise _Refusal(404, f"no such path. POST spans to {_TRACES}.")
        if kind not in (_JSON, _PROTOBUF):
            raise _Refusal(415, f"the Content-Type must be {_PROTOBUF} or {_JSON}.")

        def take(body: bytes) -> None:
            if spans := decode_protobuf(body) if kind == _PROTOBUF else decode_spans(_json(body)):
                self._on_spans(spans)

        return take if path == _TRACES else len


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def _body(request: web.BaseRequest) -> bytes:
    _check_size(request.content_length or 0)
    body = bytearray()
    try:
        async for chunk in request.content.iter_any():
            body += chunk
            _check_size(len(body))
    except web.RequestPayloadError:
        raise _Refusal(400, "the body is cut short or damaged.") from None
    return bytes(body)


def _deliver(handler: Handler, body: bytes, encoding: str | None) -> None:
    body = _decompress(body, encoding)
    try:
        handler(body)
    except ValueError as error:
        raise _Refusal(400, str(error)[:300]) from None
    except OSError as error:
        raise _Refusal(503, f"the spans could not be written: {error}") from None
    except Exception as error:  # Our fault. The sender must hear that nothing was kept.
        raise _Refusal(500, f"the spans could not be taken: {type(error).__name__}") from None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise _Refusal(413, f"the body is over {MAX_BODY_BYTES // 2**20} MiB. Send smaller batches.")


def _decompress(body: bytes, encoding: str | None) -> bytes:
    encoding = (encoding or "identity").strip().lower()
    if encoding in ("identity", "none", ""):
        return body
    if encoding != "gzip":
        raise _Refusal(415, "the only Content-Encoding taken is gzip.")
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise _Refusal(400, "the gzip data is cut short or damaged.") from None
    _check_size(len(data))
    return data


def _json(body: bytes) -> Any:
    try:
        return parse_json(decode(body), "body") if body.strip() else {}
    except InputError:
        raise ValueError("the body is not valid JSON.") from None


def _status_message(message: str, as_protobuf: bool) -> bytes:
    """A google.rpc.Status, of which OTLP uses only the message."""
    if not as_protobuf:
        return json.dumps({"message": message}).encode()
    text = message.encode("ascii", "replace")[:127]
    return bytes([0x12, len(text)]) + text  # Field 2, with a length that fits one byte.
