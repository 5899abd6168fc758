"""Finds a page's own scripts, module preloads and stylesheets, and requests each once."""

import re
from html.parser import HTMLParser

import httpx

from spanbench_collector.log.spans import Attributes
from spanbench_core import vocabulary as v
from spanbench_core.reading import decode
from spanbench_core.vocabulary import http as h
from .fetch import Fetcher
from .urls import same_site, shown_url

MAX_PAGE_BYTES = 16 * 2**20
MAX_ASSETS = 1000
_HUGE_REFERENCE = re.compile(r"&#\d{100,};?")  # The parser raises on a number of thousands of digits.
_INERT = ("template", "noscript")
_JAVASCRIPT = re.compile(r"(?:(?:text|application)/(?:x-)?(?:java|ecma|j|live)script[\d.]*)?")
# Bundlers name a file by its content: app.3f9a1c2b.js, index-BxK9_q2L.js, 4bd1b696c023.css.
_CONTENT_HASH = re.compile(
    r"(?<=[./_-])(?=[a-f]*\d)[\da-f]{6,}(?=[./_-])|(?<=[.-])(?=[a-z_-]{0,7}[A-Z\d])[\w-]{8}(?=(?:\.[a-z][a-z\d]*)+$)"
)


class _References(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.base: str | None = None
        self.found: list[str] = []
        self.size_bytes = 0
        self.skipped = 0
        self._open_inert = 0

    def read(self, response: httpx.Response) -> None:
        page = bytearray()
        for block in response.iter_bytes():
            page += block
            self.size_bytes = len(page)
            if self.size_bytes > MAX_PAGE_BYTES:
                return
        # In one piece and never closed: the parser scans an unfinished tag anew each time, and browsers drop it.
        self.feed(_HUGE_REFERENCE.sub("\ufffd", _page_text(bytes(page), response.charset_encoding)))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        # Browsers take <![...]> for a comment, where some versions of this parser raise.
        return self.parse_bogus_comment(i, report)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: (value or "").strip() for name, value in reversed(attrs)}
        relations = set(values.get("rel", "").lower().split())
        if tag == "base" and self.base is None:
            self.base = values.get("href")
        elif tag in _INERT:
            self._open_inert += 1
        elif tag == "script" and values.get("src"):
            kind = values.get("type", "").lower()
            is_classic = _JAVASCRIPT.fullmatch(kind) is not None
            self._add(values["src"], kind == "module" or (is_classic and "nomodule" not in values))
        elif tag == "link" and values.get("href") and relations & {"stylesheet", "modulepreload"}:
            self._add(values["href"], "disabled" not in values)

    def handle_endtag(self, tag: str) -> None:
        self._open_inert -= tag in _INERT and self._open_inert > 0

    def _add(self, reference: str, is_loaded: bool) -> None:
        """What today's browsers pass over would only hide the growth of the rest."""
        if is_loaded and not self._open_inert:
            self.found.append(reference)
        else:
            self.skipped += 1


def _page_text(page: bytes, charset: str | None) -> str:
    """As in a browser, a byte-order mark outranks the header, and an unknown charset is passed over."""
    try:
        return decode(page, charset)
    except (LookupError, ValueError):
        return decode(page)


def without_hash(path: str) -> str:
    return _CONTENT_HASH.sub("*", path)


def fetch_bundle(fetcher: Fetcher, asset_hosts: list[str]) -> Attributes:
    """Add the page's and the assets' spans to the fetcher's, up to the first failure. Returns facts about it."""
    references = _References()
    page = fetcher.fetch("page", read=references.read)
    if page.failed:
        return {}
    try:
        base = page.url.join(references.base or "")
        urls = list(dict.fromkeys(base.join(found.partition("#")[0]) for found in references.found))
    except (httpx.InvalidURL, ValueError):
        page.fail("bundle", "the page names an asset by a malformed URL")
        return {}
    hosts = {host.lower() for host in asset_hosts}
    urls = [url for url in urls if url.scheme in ("http", "https")]
    own = [url for url in urls if same_site(page.url, url) or hosts & {url.host, url.netloc.decode()}]
    if references.size_bytes > MAX_PAGE_BYTES or len(own) > MAX_ASSETS:
        page.fail("bundle", f"the page is over the limit of {MAX_PAGE_BYTES} bytes or {MAX_ASSETS} assets")
    elif not own:
        page.fail("bundle", "the bundle is empty, as the page names no script or stylesheet of its own")
    else:
        _fetch_assets(fetcher, own)
    others = ", ".join(sorted({url.netloc.decode() for url in urls if url not in own}))
    caveat = f"The bundle leaves out assets on {others}; the setting asset_hosts counts them."
    return {v.CAVEATS: [caveat] if others else None, h.SKIPPED_SCRIPTS: references.skipped or None}


def _fetch_assets(fetcher: Fetcher, urls: list[httpx.URL]) -> None:
    for url in urls:
        reply = fetcher.fetch("asset", url)
        path, attributes = shown_url(url.path), reply.span.attributes
        attributes[h.ASSET] = without_hash(path)
        if reply.failed:
            reply.fail(attributes[h.ERROR_TYPE], f"the asset {path}: {attributes[h.PROBLEM]}")
        elif reply.content_type.startswith("text/html") or (reply.status or 0) >= 300:
            # A single-page app's server answers any unknown path with its index page.
            reply.fail("bundle", f"the asset {path} is missing, as a page came in its place")
        if reply.failed:
            return
