"""What to request, checked before anything is sent. No error repeats a header's value."""

import functools
import re
import ssl
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from spanbench_core.errors import InputError
from .urls import parse_url, same_site

_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
_HEADER = re.compile(rf"({_TOKEN}):[ \t]*([^\x00-\x08\x0a-\x1f\x7f]*?)\s*", re.ASCII)
_ENCODINGS = "deflate, gzip, br, zstd"  # curl's list. Bodies are counted, not decoded.
_HARMLESS = ("accept", "accept-encoding", "accept-language", "user-agent")
_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@dataclass(frozen=True)
class Request:
    url: str = field(repr=False)
    name: str | None = None  # Stands for the URL when looking for its baseline.
    headers: Sequence[str] = field(default=(), repr=False)  # Each as "Name: value".
    method: str | None = None
    data: str | bytes | None = field(default=None, repr=False)  # The body, or in a text @FILE.
    follow: bool = False
    compressed: bool = False
    cacert: Path | None = None
    insecure: bool = False
    bundle: bool = False
    expect: Sequence[str] = ()  # Each must be in the body.
    status: int | None = None
    usual_statuses: Container[int] = range(400)  # Those that pass without a `status`.
    login_path: str | None = (
        None  # A redirect that ends at a login page fails, unless the reply is as expected.
    )
    concurrency: int | None = None
    obeys_proxy: bool = True
    shown_url: str | None = None  # For the log, where `url` may hold captured values.


class Prepared:
    """All set-up that a request needs, done once and outside the clock."""

    def __init__(self, request: Request, cookies: httpx.Cookies | None = None) -> None:
        """Without `cookies`, no sample has those of the one before."""
        self.request, self.cookies = request, cookies
        self.url = parse_url(request.url)
        self.body = _body(request.data)
        self.method = (request.method or ("GET" if self.body is None else "POST")).upper()
        if not re.fullmatch(_TOKEN, self.method, re.ASCII):
            raise InputError(f'"{self.method}" is not an HTTP method. Use one such as GET or POST.')
        if request.name is not None and not request.name.strip():
            raise InputError('--name is empty. Give it a name, such as "home".')
        self._headers = _headers(request)
        self.compressed = self._headers.get("accept-encoding", "identity") != "identity"
        self._tls = (
            _tls(request.cacert, request.insecure) if self.url.scheme == "https" or request.cacert else None
        )

    def tls_for(self, url: httpx.URL) -> ssl.SSLContext:
        # Loading the certificate authorities takes longer than most requests, so plain http skips it.
        if self._tls is None and (url.scheme == "https" or self.request.follow or self.request.bundle):
            self._tls = _tls(self.request.cacert, self.request.insecure)
        return self._tls or _NO_AUTHORITIES

    def headers_for(self, url: httpx.URL, body_dropped: bool, cookies: httpx.Cookies | None) -> httpx.Headers:
        """The user's headers may be credentials, so another site gets only the harmless ones."""
        own = same_site(self.url, url)
        headers = httpx.Headers(
            [
                (name, value)
                for name, value in self._headers.raw
                if (own or name.decode().lower() in _HARMLESS)
                and not (body_dropped and name.lower().startswith(b"content-"))
            ]
        )
        if cookies:
            cookies.set_cookie_header(bare := httpx.Request("GET", url))
            if both := [*headers.get_list("cookie"), *bare.headers.get_list("cookie")]:
                headers["Cookie"] = "; ".join(both)
        return headers


def _headers(request: Request) -> httpx.Headers:
    given = []
    for number, line in enumerate(request.headers, 1):
        if not (match := _HEADER.fullmatch(line)):
            raise InputError(f'header number {number} is not a header. Write it as "Name: value".')
        if match[1].lower() in ("content-length", "transfer-encoding"):
            raise InputError(f"the header {match[1]} follows from the body. Leave it out.")
        given.append((match[1].encode(), match[2].encode(errors="surrogateescape")))
    headers = httpx.Headers({"User-Agent": "spanbench", "Accept": "*/*"})
    if request.compressed:
        headers["Accept-Encoding"] = "deflate, gzip" if request.expect else _ENCODINGS
    if request.data is not None:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    headers.update(given)
    return httpx.Headers([pair for pair in headers.raw if pair[1]])  # As in curl, "Name:" removes one.


def _body(data: str | bytes | None) -> bytes | None:
    if not isinstance(data, str):
        return data
    if not data.startswith("@"):
        return data.encode(errors="surrogateescape")
    try:
        return Path(data[1:]).read_bytes()
    except OSError as error:
        raise InputError(
            f"--data: cannot read the file after @ ({error.strerror}). Check the path."
        ) from None


@functools.lru_cache(maxsize=1)
def _tls(cacert: Path | None, insecure: bool) -> ssl.SSLContext:
    if insecure or cacert is None:
        return httpx.create_ssl_context(verify=not insecure)
    try:
        return ssl.create_default_context(cafile=cacert)
    except OSError as error:
        reason = "it holds none" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"{cacert}: cannot load certificates ({reason}). Give a PEM file.") from None
