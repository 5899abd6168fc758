"""An OTLP/HTTP receiver for traces. A 200 means that the spans were written."""

import contextlib
import gzip
import hmac
import io
import ipaddress
import json
import re
import selectors
import socket
import threading
import zlib
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from spanbench_collector.log.otlp import decode_protobuf, decode_spans
from spanbench_collector.log.spans import Span
from spanbench_core.errors import InputError, warn_once
from spanbench_core.reading import decode, parse_json

TOKEN_VARIABLE = "SPANBENCH_TOKEN"
MAX_BODY_BYTES = 64 * 2**20  # As sent, and again after decompression.
_IDLE_SECONDS = 300
_FINISH_SECONDS = 10

_TRACES = "/v1/traces"
_DROPPED = ("/v1/metrics", "/v1/logs")  # OTEL_EXPORTER_OTLP_ENDPOINT sends these here too.
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"

Handler = Callable[[bytes], object]


class Receiver:
    """Serves on threads inside a `with` block. Raises InputError when it cannot listen.

    `on_spans`, and each of `routes` with the body posted to its path, may be called on several threads
    at once. One that raises ValueError refuses the request; OSError asks the sender to try again.
    """

    def __init__(
        self,
        on_spans: Callable[[list[Span]], object],
        host: str = "127.0.0.1",
        port: int = 0,
        token: str | None = None,
        routes: Mapping[str, Handler] | None = None,
    ) -> None:
        if not token and not _is_loopback(host):
            raise InputError(
                f"{host} can be reached from other machines, so it needs a token. Set {TOKEN_VARIABLE}."
            )
        self.on_spans, self.token, self.routes = on_spans, token, dict(routes or {})
        self._address = host.strip("[]"), port
        self._connections: dict[socket.socket, threading.Thread] = {}

    def __enter__(self) -> Self:
        host, port = self._address
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._listener = socket.create_server((host, port), family=family, backlog=128)
        except (OSError, OverflowError, UnicodeError) as error:
            raise InputError(f"cannot listen on {host} port {port}: {error}. Choose another.") from None
        port = self._listener.getsockname()[1]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._wake, self._woken = socket.socketpair()
        self._accepting = threading.Thread(target=self._accept, name="spanbench-receiver", daemon=True)
        self._accepting.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Finish the requests that have arrived, and wait for no others."""
        self._wake.close()
        self._accepting.join()
        self._listener.close()
        self._woken.close()
        connections = dict(self._connections)
        for connection in connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RD)
        for thread in connections.values():
            thread.join(_FINISH_SECONDS)

    def _accept(self) -> None:
        # Not socketserver's loop, which polls and so takes up to half a second to stop.
        self._listener.setblocking(False)
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._woken, selectors.EVENT_READ)
            stopping = False
            while not stopping:
                stopping = any(key.fileobj is self._woken for key, _ in selector.select())
                with contextlib.suppress(OSError):
                    while True:  # Until none is waiting.
                        connection, address = self._listener.accept()
                        thread = threading.Thread(target=self._serve, args=(connection, address), daemon=True)
                        self._connections[connection] = thread
                        thread.start()

    def _serve(self, connection: socket.socket, address: Any) -> None:
        try:
            with connection, contextlib.suppress(OSError):  # A sender may hang up at any moment.
                _Exchange(connection, address, self)  # type: ignore[arg-type]
        finally:
            del self._connections[connection]


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # Headers and body leave in one packet.
    timeout = _IDLE_SECONDS
    server: Receiver  # type: ignore[assignment]

    def do_POST(self) -> None:
        try:
            self._admit()
            self._deliver(self._handler(), _decompress(self._body(), self.headers["Content-Encoding"]))
        except _Refusal as refusal:
            warn_once(f"the receiver refused a request: {refusal}", key=f"refused {refusal.status}")
            self._refuse(refusal)
        else:
            self._reply(200, b"" if self._is_protobuf() else b"{}")

    def do_GET(self) -> None:
        self._refuse(_Refusal(405, f"this is spanbench's receiver. POST spans to {_TRACES}."))

    do_OPTIONS = do_PUT = do_DELETE = do_PATCH = do_GET

    def handle_expect_100(self) -> bool:
        super().handle_expect_100()
        self.wfile.flush()
        return True

    def log_message(self, format: str, *args: Any) -> None:
        pass  # The agent shares our stderr.

    def _admit(self) -> None:
        # A browser names the page that posts, also when that page's name was pointed at this address.
        if "Origin" in self.headers or "Sec-Fetch-Site" in self.headers:
            raise _Refusal(403, "posts from web pages are not taken.")
        if token := self.server.token:
            scheme, _, given = self.headers.get("Authorization", "").partition(" ")
            sent = given.strip().encode("latin-1", "replace")
            if scheme.lower() != "bearer" or not hmac.compare_digest(sent, token.encode()):
                raise _Refusal(401, 'send the header "Authorization: Bearer TOKEN" with the right token.')

    def _handler(self) -> Handler:
        path = self.path.partition("?")[0].rstrip("/")
        if path in self.server.routes:
            return self.server.routes[path]
        if path != _TRACES and path not in _DROPPED:
            raise _Refusal(404, f"no such path. POST spans to {_TRACES}.")
        if self.headers.get_content_type() not in (_JSON, _PROTOBUF):
            raise _Refusal(415, f"the Content-Type must be {_PROTOBUF} or {_JSON}.")
        return self._take_spans if path == _TRACES else len

    def _take_spans(self, body: bytes) -> None:
        if spans := decode_protobuf(body) if self._is_protobuf() else decode_spans(_json(body)):
            self.server.on_spans(spans)

    def _deliver(self, handler: Handler, body: bytes) -> None:
        try:
            handler(body)
        except ValueError as error:
            raise _Refusal(400, str(error)[:300]) from None
        except OSError as error:
            raise _Refusal(503, f"the spans could not be written: {error}") from None
        except Exception as error:  # Our fault. The sender must hear that nothing was kept.
            raise _Refusal(500, f"the spans could not be taken: {type(error).__name__}") from None

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            length = self.headers.get("Content-Length", "0").strip()
            if not re.fullmatch(r"[0-9]{1,18}", length):
                raise _Refusal(400, "the Content-Length is not a number.")
            return self._read(int(length), 0)
        body = bytearray()
        while size := self._chunk_size():
            body += self._read(size, len(body))
            self.rfile.readline(2)
        while self.rfile.readline(2**16).strip():
            pass  # Trailers.
        return bytes(body)

    def _chunk_size(self) -> int:
        if match := re.match(rb"([0-9a-fA-F]{1,16})[ \t]*[;\r\n]", self.rfile.readline(2**10)):
            return int(match[1], 16)
        raise _Refusal(400, "the chunked body is cut short or damaged.")

    def _read(self, size: int, so_far: int) -> bytes:
        _check_size(so_far + size)
        if len(data := self.rfile.read(size)) < size:
            raise _Refusal(400, "the body is cut short.")
        return data

    def _is_protobuf(self) -> bool:
        return self.headers.get_content_type() == _PROTOBUF

    def _refuse(self, refusal: _Refusal) -> None:
        extra = {"Connection": "close"}  # Some of the body may be unread.
        extra.update(_ADVICE.get(refusal.status, {}))
        self._reply(refusal.status, _status_message(str(refusal), self._is_protobuf()), extra)
        # Closing on unread data resets the connection, and the sender would never see why.
        self.wfile.flush()
        self.connection.shutdown(socket.SHUT_WR)
        self.connection.settimeout(1)
        for _ in range(2 * MAX_BODY_BYTES // 2**16):
            if not self.rfile.read(2**16):
                break

    def _reply(self, status: int, body: bytes, extra: Mapping[str, str] | None = None) -> None:
        self.send_response_only(status)
        self.send_header("Content-Type", _PROTOBUF if self._is_protobuf() else _JSON)
        self.send_header("Content-Length", str(len(body)))
        for name, value in (extra or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}, 503: {"Retry-After": "1"}}


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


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
