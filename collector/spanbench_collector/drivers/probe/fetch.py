"""One request on a fresh connection, read to its end, as a span for each hop."""

import re
import time
from collections import deque
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field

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
from spanbench_core.reading import decode
from spanbench_core.vocabulary import http as h
from .clock import Clock
from .loopback import cookie_jar, try_both_addresses
from .noise import without_noise
from .request import Prepared
from .urls import same_site, shown_url

MAX_REDIRECTS = 20
LACKS_EXPECT = "the body lacks what `expect` names"
_EXCERPT_CHARS = 500
MAX_KEPT_BYTES = 8 * 2**20
_CLIENT = 3  # OTLP's SPAN_KIND_CLIENT.
URL_ATTRIBUTES = ("http.url", h.URL)  # In the old semantic conventions, and in the stable ones.
_LOGIN = re.compile(r"(?<![a-z])(?:log|sign)[-_]?[io]n(?![a-z])", re.I)
_KIND = "exception.type"


@dataclass
class Reply:
    """The last hop of a request."""

    url: httpx.URL
    span: Span
    status: int | None
    content_type: str
    excerpt: str = ""  # The start of a refusal's body. It may echo a secret, so it is never logged.
    headers: httpx.Headers = field(default_factory=httpx.Headers)
    body: bytes = b""  # Decoded, where it was to be kept.

    @property
    def text(self) -> str:
        return decode(self.body)

    def quote(self, body: str) -> None:
        self.excerpt = _start_of(body)

    @property
    def failed(self) -> bool:
        return self.span.is_error

    def fail(self, error_type: str, problem: str) -> None:
        self.span.is_error, self.span.status_message = True, problem
        self.span.attributes |= {h.ERROR_TYPE: error_type, h.PROBLEM: problem}


def _drain(response: httpx.Response) -> None:
    deque(response.iter_raw(), maxlen=0)


class Search:
    """Looks for some texts in a body as that streams by, and keeps its start."""

    def __init__(self, texts: Iterable[str], kept_bytes: int = 0) -> None:
        self.lacking, self._rest = [text.encode() for text in texts], b""
        self.kept, self._kept_bytes = bytearray(), kept_bytes

    def feed(self, block: bytes) -> None:
        self.kept += block[: self._kept_bytes - len(self.kept)]
        if self.lacking:
            window = self._rest + block
            self._rest = window[-max(map(len, self.lacking)) :]
            self.lacking = [text for text in self.lacking if text not in window]

    def read(self, response: httpx.Response) -> None:
        deque(map(self.feed, response.iter_bytes()), maxlen=0)


def status_problem(status: int, wanted: int | None, usual: Container[int] = range(400)) -> str | None:
    if status == wanted or (wanted is None and status in usual):
        return None
    return (
        f"status {status}"
        + (f", not {wanted}" if wanted else "")
        + " (switch off the rate limit for the gate)" * (status == 429)
    )


def _excerpt(response: httpx.Response) -> str:
    start = b""
    for block in response.iter_bytes():
        start += block[: 4 * _EXCERPT_CHARS - len(start)]
    return _start_of(decode(start))


def _start_of(body: str) -> str:
    text = mask(" ".join(body[: 4 * _EXCERPT_CHARS].split()))
    return text[:_EXCERPT_CHARS] + "…" * (len(text) > _EXCERPT_CHARS)


class Fetcher:
    """Makes one measurement's requests, and keeps their spans."""

    def __init__(self, prepared: Prepared, timeout_s: float, trace_id: str, traces_all: bool = True) -> None:
        """Unless `traces_all`, the server is asked to trace only the requests whose role is "traced"."""
        self.prepared = prepared
        self.trace_id = trace_id
        self.measurement_id = random_id()
        self.spans: list[Span] = []
        self._timeout_s = timeout_s
        self._instrumented: list[Span] = []
        self._providers = {
            flag: private_provider(self._instrumented.append, flag) for flag in (True, traces_all)
        }
        self._traces_all = traces_all
        context = trace.SpanContext(int(trace_id, 16), int(self.measurement_id, 16), is_remote=False)
        self._parent = trace.NonRecordingSpan(context)

    def fetch(
        self,
        role: str,
        asset: httpx.URL | None = None,
        read: Callable[[httpx.Response], object] = _drain,
        keep: bool = False,
    ) -> Reply:
        """Request the page, or one of its assets. A failure is recorded on the reply, not raised."""
        follow = asset is not None or self.prepared.request.follow
        cookies = cookie_jar() if self.prepared.cookies is None else self.prepared.cookies
        request = self._first_request(asset, cookies, for_reading=read is not _drain)
        if role == "compared" or (keep and self.prepared.compressed):
            request.headers["Accept-Encoding"] = "gzip, deflate"  # What httpx can decode.
        page = self.prepared.request
        expect = () if asset else page.expect
        search = Search(expect, MAX_KEPT_BYTES * keep) if (expect or keep) and read is _drain else None
        client = self._client(request.url, cookies, self._traces_all or role == "traced")
        with client, trace.use_span(self._parent):
            clock = Clock(self._timeout_s)
            for _ in range(MAX_REDIRECTS + 1):
                reply, onward = self._hop(
                    client, request, clock, follow, search.read if search else read, not asset
                )
                if onward is None:
                    break
                request = self._redirected(onward, cookies)
                clock.next_hop()
            else:
                reply.fail("connection", f"more than {MAX_REDIRECTS} redirects")
        reply.body = bytes(search.kept) if search else b""
        if search and search.lacking and not reply.failed:
            reply.fail("expect", LACKS_EXPECT)
        is_unchecked = page.login_path and not (asset or expect or reply.failed)
        ends = [
            url.path == page.login_path or _LOGIN.search(url.path) for url in (self.prepared.url, reply.url)
        ]
        if is_unchecked and ends[1] and not ends[0]:
            reply.fail("status", f"a redirect to the login page, {shown_url(reply.url.path)}")
        reply.span.attributes[h.ROLE] = role
        return reply

    def _first_request(
        self, asset: httpx.URL | None, cookies: httpx.Cookies, for_reading: bool
    ) -> httpx.Request:
        page = self.prepared
        url, method, body = (page.url, page.method, page.body) if asset is None else (asset, "GET", None)
        if page.url.userinfo and same_site(page.url, url):
            url = url.copy_with(userinfo=page.url.userinfo)
        headers = page.headers_for(url, asset is not None, cookies)
        if for_reading:
            headers.pop("accept-encoding", None)  # httpx cannot decode all that --compressed asks for.
        return httpx.Request(method, url, headers=headers, content=body)

    def _redirected(self, onward: httpx.Request, cookies: httpx.Cookies) -> httpx.Request:
        """httpx's next request with our choice of headers, since it would hand an API key to any site."""
        body = onward.read() or None
        headers = self.prepared.headers_for(onward.url, body != self.prepared.body, cookies)
        if "authorization" in onward.headers:  # From the URL's password.
            headers.setdefault("authorization", onward.headers["authorization"])
        return httpx.Request(onward.method, onward.url, headers=headers, content=body)

    def _client(self, url: httpx.URL, cookies: httpx.Cookies, is_traced: bool) -> httpx.Client:
        try:
            client = httpx.Client(
                verify=self.prepared.tls_for(url),
                cookies=cookies.jar,
                trust_env=self.prepared.request.obeys_proxy,
            )
        except (ImportError, ValueError, httpx.InvalidURL):
            raise InputError(
                "cannot use the proxy in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY. Give an http one, or unset it."
            ) from None
        try_both_addresses(client)
        HTTPXClientInstrumentor.instrument_client(client, self._providers[is_traced], NoOpMeterProvider())
        return client

    def _hop(
        self,
        client: httpx.Client,
        request: httpx.Request,
        clock: Clock,
        follow: bool,
        read: Callable[[httpx.Response], object],
        is_page: bool,
    ) -> tuple[Reply, httpx.Request | None]:
        request.extensions = {"trace": clock.trace, "timeout": httpx.Timeout(clock.remaining_s).as_dict()}
        start_ns, response, onward, failure = time.time_ns(), None, None, None
        refusal, excerpt, page = None, "", self.prepared.request
        wanted = (page.status, page.usual_statuses) if is_page else (None, range(400))
        try:
            response = client.send(request, stream=True)
            onward = response.next_request if follow else None
            if not onward and (refusal := status_problem(response.status_code, *wanted)):
                excerpt = _excerpt(response)
            else:
                (_drain if onward else read)(response)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, OverflowError) as error:
            onward, failure = None, self._explain(error, clock)
        finally:
            if response is not None:
                response.close()
        status = None if response is None else response.status_code
        headers = httpx.Headers() if response is None else response.headers
        content_type = headers.get("content-type", "none").partition(";")[0].strip().lower()[:100]
        span = self._span(request, start_ns)
        span.attributes |= {
            h.STATUS: status,
            h.SIZE_BYTES: None if response is None else response.num_bytes_downloaded,
            h.TTFB_MS: clock.ttfb_ms,
            h.TOTAL_MS: None if failure else clock.total_ms,
            h.CONNECT_MS: clock.connect_ms,
            h.TLS_MS: clock.tls_ms,
            h.CONTENT_TYPE: status and content_type,
            h.CONTENT_ENCODING: headers.get("content-encoding", "")[:100].lower() or None,
        }
        reply = Reply(request.url, span, status, content_type, excerpt, headers)
        if refusal:
            reply.fail("status", refusal)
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
        span.is_error = False  # Whether a status of 400 or more is a failure is for the route to say.
        # It holds the whole URL and, by an OTEL variable, headers. An error's text can quote either.
        url, given = shown_url(self._logged(request.url)), span.attributes.items()
        span.attributes = {
            key: url if key in URL_ATTRIBUTES else value for key, value in given if ".header." not in key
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

    def _logged(self, url: httpx.URL) -> str:
        """A route is logged by its template, and where that leads by an address without ids."""
        if (template := self.prepared.request.shown_url) is None:
            return str(url)
        return template if url == self.prepared.url else without_noise(str(url))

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
