"""One request on a fresh connection, read to its end, as a span for each hop."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import httpx
from msgspec.structs import replace
from opentelemetry import trace
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.metrics import NoOpMeterProvider

from spanbench_collector.log.sdk import private_provider
from spanbench_collector.log.spans import Span, random_id
from spanbench_collector.privacy.masking import mask
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError
from spanbench_core.vocabulary import http as h
from .clock import Clock
from .request import Prepared
from .urls import same_site, shown_url

MAX_REDIRECTS = 20
_CLIENT = 3  # OTLP's SPAN_KIND_CLIENT.
_URLS = ("http.url", h.URL)  # In the old semantic conventions, and in the stable ones.
_KIND = "exception.type"


@dataclass
class Reply:
    """The last hop of a request."""

    url: httpx.URL
    span: Span
    status: int | None
    content_type: str

    @property
    def failed(self) -> bool:
        return self.span.is_error

    def fail(self, error_type: str, problem: str) -> None:
        self.span.is_error, self.span.status_message = True, problem
        self.span.attributes |= {h.ERROR_TYPE: error_type, h.PROBLEM: problem}


def _drain(response: httpx.Response) -> None:
    deque(response.iter_raw(), maxlen=0)


class Fetcher:
    """Makes one measurement's requests, and keeps their spans."""

    def __init__(self, prepared: Prepared, timeout_s: float, trace_id: str) -> None:
        self.prepared = prepared
        self.trace_id = trace_id
        self.measurement_id = random_id()
        self.spans: list[Span] = []
        self._timeout_s = timeout_s
        self._instrumented: list[Span] = []
        self._provider = private_provider(self._instrumented.append)
        context = trace.SpanContext(int(trace_id, 16), int(self.measurement_id, 16), is_remote=False)
        self._parent = trace.NonRecordingSpan(context)

    def fetch(
        self, role: str, asset: httpx.URL | None = None, read: Callable[[httpx.Response], None] = _drain
    ) -> Reply:
        """Request the page, or one of its assets. A failure is recorded on the reply, not raised."""
        follow = asset is not None or self.prepared.request.follow
        request = self._first_request(asset, for_reading=read is not _drain)
        with self._client(request.url) as client, trace.use_span(self._parent):
            clock = Clock(self._timeout_s)
            for _ in range(MAX_REDIRECTS + 1):
                reply, onward = self._hop(client, request, clock, follow, read)
                if onward is None:
                    break
                request = self._redirected(onward)
                clock.next_hop()
            else:
                reply.fail("connection", f"more than {MAX_REDIRECTS} redirects")
        reply.span.attributes[h.ROLE] = role
        return reply

    def _first_request(self, asset: httpx.URL | None, for_reading: bool) -> httpx.Request:
        page = self.prepared
        url, method, body = (page.url, page.method, page.body) if asset is None else (asset, "GET", None)
        if page.url.userinfo and same_site(page.url, url):
            url = url.copy_with(userinfo=page.url.userinfo)
        headers = page.headers_for(url, body_dropped=asset is not None)
        if for_reading:
            headers.pop("accept-encoding", None)  # httpx cannot decode all that --compressed asks for.
        return httpx.Request(method, url, headers=headers, content=body)

    def _redirected(self, onward: httpx.Request) -> httpx.Request:
        """httpx's next request with our choice of headers, since it would hand an API key to any site."""
        body = onward.read() or None
        headers = self.prepared.headers_for(onward.url, body_dropped=body != self.prepared.body)
        for name in ("cookie", "authorization"):  # From a Set-Cookie on the way, and the URL's password.
            if name in onward.headers:
                headers.setdefault(name, onward.headers[name])
        return httpx.Request(onward.method, onward.url, headers=headers, content=body)

    def _client(self, url: httpx.URL) -> httpx.Client:
        try:
            client = httpx.Client(verify=self.prepared.tls_for(url))
        except (ImportError, ValueError, httpx.InvalidURL):
            raise InputError(
                "cannot use the proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY. Give an http one, or unset it."
            ) from None
        HTTPXClientInstrumentor.instrument_client(client, self._provider, NoOpMeterProvider())
        return client

    def _hop(
        self,
        client: httpx.Client,
        request: httpx.Request,
        clock: Clock,
        follow: bool,
        read: Callable[[httpx.Response], None],
    ) -> tuple[Reply, httpx.Request | None]:
        request.extensions = {"trace": clock.trace, "timeout": httpx.Timeout(clock.remaining_s).as_dict()}
        start_ns, response, onward, failure = time.time_ns(), None, None, None
        try:
            response = client.send(request, stream=True)
            onward = response.next_request if follow else None
            (_drain if onward else read)(response)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, OverflowError) as error:
            onward, failure = None, self._explain(error, clock)
        finally:
            if response is not None:
                response.close()
        status = None if response is None else response.status_code
        span = self._span(request, start_ns)
        span.attributes |= {
            h.STATUS: status,
            h.SIZE_BYTES: None if response is None else response.num_bytes_downloaded,
            h.TTFB_MS: clock.ttfb_ms,
            h.TOTAL_MS: None if failure else clock.total_ms,
            h.CONNECT_MS: clock.connect_ms,
            h.TLS_MS: clock.tls_ms,
        }
        content_type = "" if response is None else response.headers.get("content-type", "").lower()
        reply = Reply(request.url, span, status, content_type)
        if status is not None and status >= 400:
            reply.fail("status", f"status {status}")
        elif failure:
            reply.fail(*failure)
        return reply, onward

    def _span(self, request: httpx.Request, start_ns: int) -> Span:
        """The instrumentation's span, with what we know added, and drawn out to the end of the body."""
        if self._instrumented:
            span = self._instrumented.pop()
        else:  # An OTEL variable has excluded this URL, which is meant for the app's telemetry.
            span = Span(request.method, self.trace_id, random_id(), start_ns, 0, otlp_kind=_CLIENT)
        span.parent_id, span.end_ns = self.measurement_id, time.time_ns()
        # It holds the whole URL and, by an OTEL variable, headers. An error's text can quote either.
        url, given = shown_url(str(request.url)), span.attributes.items()
        span.attributes = {
            key: url if key in _URLS else value for key, value in given if ".header." not in key
        }
        span.events = [replace(e, attributes={_KIND: e.attributes.get(_KIND)}) for e in span.events]
        span.attributes |= {
            v.KIND: "http_request",
            h.MEASUREMENT: self.measurement_id,
            h.ROLE: "redirect",
            h.METHOD: request.method,
            h.URL: url,
            h.SERVER_ADDRESS: request.url.host,
            h.SERVER_PORT: request.url.port or (443 if request.url.scheme == "https" else 80),
        }
        self.spans.append(span)
        return span

    def _explain(self, error: Exception, clock: Clock) -> tuple[str, str]:
        if isinstance(error, httpx.TimeoutException):
            if clock.connected:
                return "timeout", f"timed out after {self._timeout_s:g} s"
            return "connection", f"no connection within {self._timeout_s:g} s"
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return "connection", "no connection, as the certificate is not trusted (see --cacert, --insecure)"
        if isinstance(error, httpx.ConnectError):
            return "connection", f"no connection ({mask(str(error))})"
        # The text of a protocol error can quote a header.
        return "connection", f"the reply broke off or is not valid HTTP ({type(error).__name__})"
