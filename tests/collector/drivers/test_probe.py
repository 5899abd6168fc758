"""One request, measured as curl measures it."""

import contextlib
import gzip
import itertools
import shutil
import socket
import time
import tracemalloc

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbench_collector.drivers.probe.bundle import fetch_bundle
from spanbench_collector.drivers.probe.fetch import Fetcher
from spanbench_collector.drivers.probe.loopback import cookie_jar
from spanbench_collector.drivers.probe.request import Prepared, Request
from spanbench_collector.drivers.probe.urls import shown_url, url_key
from spanbench_core.errors import InputError
from spanbench_core.vocabulary import http as h
from support.gate import (
    Page,
    chunked,
    curl,
    fetch,
    html,
    redirect,
    serve,
    server_tls,
    site,
    slow_body,
    stalled,
)

__all__ = ["site"]
needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
ZIPPED = gzip.compress(b"squeeze me " * 5000)


def negotiating(handler):
    wanted = "gzip" in handler.headers.get("Accept-Encoding", "")
    page = Page(ZIPPED, headers={"Content-Encoding": "gzip"}) if wanted else Page(gzip.decompress(ZIPPED))
    page(handler)


@needs_curl
@pytest.mark.parametrize(
    ("page", "options", "flags", "size"),
    [
        (Page(), {}, [], 1000),
        (Page(b""), {}, [], 0),
        (chunked(lambda: [b"x" * 300] * 7), {}, [], 2100),
        (negotiating, {}, [], 55_000),
        (negotiating, {"compressed": True}, ["--compressed"], len(ZIPPED)),
        (slow_body(5001, 0.05), {}, [], 5001),
        (redirect("/"), {}, [], 5),
        (redirect("/"), {"follow": True}, ["--location"], 1000),
        (stalled, {"timeout_s": 1}, ["--max-time", 1], 700),
    ],
)
def test_size_equals_curls(site, page, options, flags, size):
    site.pages["/page"] = page
    assert fetch(site.url + "page", **options)[h.SIZE_BYTES] == curl(site.url + "page", *flags)[2] == size


@needs_curl
def test_tls_needs_a_trusted_certificate_and_is_timed(site, project):
    ca_file = project / "ca.pem"
    with serve(server_tls(ca_file)) as secure:
        assert "--cacert" in fetch(secure.url)[h.PROBLEM]
        assert fetch(secure.url, insecure=True)[h.STATUS] == 200
        sample = fetch(secure.url, cacert=ca_file)
        assert sample[h.SIZE_BYTES] == curl(secure.url, "--cacert", ca_file)[2] == 1000
        site.pages["/"] = redirect(secure.url)
        assert fetch(site.url, follow=True, insecure=True)[h.STATUS] == 200
    assert 0 < sample[h.CONNECT_MS] + sample[h.TLS_MS] <= sample[h.TTFB_MS] <= sample[h.TOTAL_MS]


def test_total_covers_the_body_and_ttfb_the_redirects(site):
    site.pages = {"/": Page(status=302, delay_s=0.05, headers={"Location": "/b"}), "/b": slow_body(10, 0.1)}
    sample = fetch(site.url, follow=True)
    assert sample[h.TTFB_MS] >= 50
    assert sample[h.TOTAL_MS] >= 150


def dripping_headers(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\n")
    while True:
        handler.wfile.write(b"X-More: 1\r\n")
        time.sleep(0.02)


def test_the_timeout_is_for_the_whole_request(site):
    site.pages = {"/body": chunked(lambda: itertools.repeat(b"x"), 0.02), "/headers": dripping_headers}
    for path in ("body", "headers"):
        sample = fetch(site.url + path, timeout_s=0.3)
        assert (sample[h.ERROR_TYPE], sample[h.TOTAL_MS]) == ("timeout", None)


def test_a_large_body_is_not_held_in_memory(site):
    site.pages["/"] = chunked(lambda: itertools.repeat(b"x" * 2**16, 1024))
    tracemalloc.start()
    try:
        assert fetch(site.url)[h.SIZE_BYTES] == 2**26
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_broken_replies_are_failures(site):
    def cut(handler):
        handler.begin(200, {"Content-Length": 100, "Connection": "close"})

    site.pages = {"/cut": cut, "/loop": redirect("/loop"), "/ftp": redirect(f"ftp://{site.host}/")}
    for path, words in (("cut", "broke off"), ("loop", "20 redirects"), ("ftp", "not valid HTTP")):
        assert words in fetch(site.url + path, follow=True)[h.PROBLEM]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "no connection" in fetch(f"127.0.0.1:{unused.getsockname()[1]}", timeout_s=3)[h.PROBLEM]


def test_each_sample_has_a_fresh_connection_and_no_cookies(site):
    site.pages["/"] = Page(headers={"Set-Cookie": "seen=1"})
    fetcher = Fetcher(Prepared(Request(site.url)), 30, "ab" * 16)
    spans = [fetcher.fetch("sample").span for _ in range(3)]
    assert len({seen.peer for seen in site.seen}) == 3
    assert {name.lower() for name in site.seen[-1].headers} == {"host", "accept", "user-agent", "traceparent"}
    assert {span.scope for span in spans} == {"opentelemetry.instrumentation.httpx"}


def test_method_headers_and_data_arrive(site, project):
    (project / "body.json").write_bytes(b'{"a": 1}\n')
    fetch(site.url, data="a=1")
    fetch(site.url, method="put", data="@body.json", headers=["content-type: application/json", "Accept:"])
    fetch(f"http://ann:pw@{site.host}/")
    form, upload, login = site.seen
    assert (form.method, form.body) == ("POST", b"a=1")
    assert (upload.method, upload.body) == ("PUT", b'{"a": 1}\n')
    assert (upload.headers.get_all("Content-Type"), upload.headers["Accept"]) == (["application/json"], None)
    assert login.headers["Authorization"] == "Basic YW5uOnB3"


def test_headers_follow_a_redirect_only_within_the_site(site):
    with serve() as other:
        site.pages = {"/": redirect("/next", 307), "/next": redirect(other.url)}
        fetch(site.url, follow=True, data="a=1", headers=["X-Key: k", "Cookie: c=1", "Authorization: t"])
    second, (third,) = site.seen[1], other.seen
    assert (second.body, second.headers["X-Key"], second.headers["Cookie"]) == (b"a=1", "k", "c=1")
    assert (third.method, third.body) == ("GET", b"")
    assert not {"x-key", "cookie", "authorization"} & {name.lower() for name in third.headers}


def test_a_proxy_in_the_environment_is_used(site, monkeypatch):
    with serve() as proxy:
        proxy.pages[site.url] = Page(b"from the proxy")
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("http_proxy", proxy.url)
        assert fetch(site.url)[h.SIZE_BYTES] == 14


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"url": "ftp://ann:hunter2@host/"}, "not an http or https URL"),
        ({"url": "http://ann:hunter2/x@host/"}, "not an http or https URL"),
        ({"url": "http://host:99999/?token=hunter2"}, "not an http or https URL"),
        ({"url": "http://a..b/"}, "not an http or https URL"),
        ({"url": ""}, "not an http or https URL"),
        ({"headers": ["Bearer hunter2"]}, "header number 1"),
        ({"headers": ["A: hunter2\nB: 2"]}, "header number 1"),
        ({"headers": ["Content-Length: 9"]}, "Leave it out"),
        ({"method": "GET IT"}, "not an HTTP method"),
        ({"data": "@hunter2"}, "cannot read the file"),
        ({"cacert": "missing.pem"}, "missing.pem: cannot load"),
        ({"name": " "}, "--name is empty"),
    ],
)
def test_bad_requests_are_refused_without_echoing_secrets(options, words):
    with pytest.raises(InputError, match=words) as refusal:
        Prepared(Request(**{"url": "http://host/", **options}))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("one", "other", "shared"),
    [
        ("HTTP://Host:80", "host/#top", True),
        ("http://ann:old@host/", "http://ann:new@host/", True),
        ("host/?token=old&page=1", "host/?token=new&page=1", True),
        ("host/?api_key=old", "host/?api_key=new", True),
        (f"host/?key={'a1' * 12}", f"host/?key={'b2' * 12}", True),
        ("host/?token=t&page=1", "host/?token=t&page=2", False),
        ("host/?key=homepage-hero-banner", "host/?key=checkout-hero-banner", False),
        ("host/?pageToken=a", "host/?pageToken=b", False),
        ("host/?code=DE", "host/?code=FR", False),
        ("host/?sort_key=age", "host/?sort_key=name", False),
        (f"host/?commit={'a1' * 20}", f"host/?commit={'b2' * 20}", False),
        ("http://host/", "https://host/", False),
        ("host/a", "host/A", False),
    ],
)
def test_which_urls_share_a_baseline(one, other, shared):
    assert (url_key(one) == url_key(other)) is shared


def test_a_token_is_masked_by_its_name_or_its_look():
    shown = shown_url("https://tok@host/a?q=shoes&t=4f9d2c7be1a08356&Access%5FToken=x")
    assert shown == "https://REDACTED@host/a?q=shoes&t=REDACTED&Access%5FToken=REDACTED"


URL_PIECES = ["http://", "https://", "host", "xn--", "é", "\udc80", "[::1]", "8", "key", *":/?#&=@%.[ -"]


@given(st.lists(st.sampled_from(URL_PIECES)).map("".join))
def test_any_text_is_a_url_or_is_refused_and_hides_its_token(text):
    url = f"{text}?token=hunter2"
    assert "hunter2" not in shown_url(url)
    with contextlib.suppress(InputError):
        assert url_key(url) == url_key(url.replace("hunter2", "rotated"))


def weigh(url, hosts=()):
    fetcher = Fetcher(Prepared(Request(url, headers=["X-Key: k"])), 30, "ab" * 16)
    caveats = fetch_bundle(fetcher, list(hosts))
    return [span.attributes for span in fetcher.spans], caveats


def test_a_bundle_is_the_pages_own_code_each_file_once(site):
    names = ["app.3f9a1c2b.js", "index-BxK9_q2L.js", "settings.css"]
    with serve() as cdn:
        site.pages = {f"/static/{name}": Page() for name in names}
        site.pages["/"] = html(
            f"""<![endif]--><![odd]><base href="/static/"><SCRIPT SRC="{names[0]}"></SCRIPT>
            <script src="./{names[0]}#again"></script><script>let s = '<script src="no.js">'</script>
            <link rel=modulepreload href={names[1]}><link rel="Stylesheet" href=" {names[2]}">
            <link rel="icon" href="no.png"><!-- <script src="no.js"></script> -->
            <script src="data:text/javascript,1"></script><script src="{cdn.url}"></script>
            <script nomodule src="no.js"></script><script type="text/template" src="no.js"></script>
            <noscript><link rel=stylesheet href=no.css></noscript><template><script src=no.js></script></template>"""
        )
        (_, *assets), facts = weigh(site.url)
        assert [asset[h.ASSET][8:] for asset in assets] == ["app.*.js", "index-*.js", "settings.css"]
        assert cdn.host in facts["spanbench.caveats"][0] and not cdn.seen
        assert facts[h.SKIPPED_SCRIPTS] == 4
        assert len(weigh(site.url, [cdn.host])[0]) == 5
        assert (site.seen[-1].headers["X-Key"], cdn.seen[0].headers["X-Key"]) == ("k", None)


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("<p>Hello", "the bundle is empty"),
        ("<script src=gone.js></script>", "the asset /gone.js: status 404"),
        ("<script src=fallback.js></script>", "the asset /fallback.js is missing"),
        ("<script src='http://host:port/a.js'></script>", "malformed URL"),
    ],
)
def test_an_empty_or_incomplete_bundle_fails(site, page, words):
    site.pages = {"/": html(page), "/fallback.js": html("<p>The app")}
    assert words in weigh(site.url)[0][-1][h.PROBLEM]


def test_the_instrumentations_span_is_kept_without_its_secrets(site, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_HTTP_CAPTURE_HEADERS_CLIENT_REQUEST", ".*")
    attributes = fetch(f"{site.url}?token=hunter2", headers=["X-Mine: hunter3"])
    assert attributes["http.status_code"] == 200 and attributes["spanbench.http.total_ms"] > 0
    assert attributes["http.url"].startswith(site.url) and "hunter" not in str(attributes)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "app.localhost"])
def test_a_secure_cookie_is_sent_to_this_machine_beside_the_users_own(site, host):
    site.pages["/"] = Page(status=302, headers={"Location": "/home", "Set-Cookie": "sid=1; Secure; Path=/"})
    site.pages["/home"] = Page()
    fetch(f"http://{host}:{site.server_port}/", follow=True, headers=["Cookie: theme=dark"])
    assert [seen.headers["Cookie"] for seen in site.seen] == ["theme=dark", "theme=dark; sid=1"]


def test_a_secure_cookie_is_not_sent_elsewhere_in_the_clear():
    jar, elsewhere = cookie_jar(), httpx.Request("GET", "http://shop.example/")
    jar.extract_cookies(httpx.Response(200, headers={"Set-Cookie": "sid=1; Secure"}, request=elsewhere))
    jar.set_cookie_header(elsewhere)
    assert len(jar) == 1 and "cookie" not in elsewhere.headers


def test_localhost_is_also_the_ipv6_address(site):
    with contextlib.ExitStack() as stack:
        try:
            other = stack.enter_context(serve(address="::1"))
        except OSError:
            pytest.skip("this machine has no IPv6")
        assert fetch(f"http://localhost:{other.server_port}/")[h.STATUS] == 200


def test_what_is_expected_may_span_two_chunks_or_be_compressed(site):
    site.pages["/"] = chunked(lambda: [b'{"tot', b'al": 1}'], 0.01)
    site.pages["/zip"] = Page(gzip.compress(b'"total"' * 100), headers={"Content-Encoding": "gzip"})
    assert h.PROBLEM not in fetch(site.url, expect='"total"')
    assert fetch(site.url, expect='"sum"')[h.ERROR_TYPE] == "expect"
    zipped = fetch(site.url + "zip", expect='"total"', compressed=True)
    assert h.PROBLEM not in zipped and zipped[h.SIZE_BYTES] == len(site.pages["/zip"].body)
