"""Treats localhost as curl and browsers do: it is both loopback addresses, and it is secure."""

from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import urlsplit
from urllib.request import Request

import httpcore
import httpx

ADDRESSES = ("127.0.0.1", "::1")


def is_localhost(host: str) -> bool:
    return f".{host.removesuffix('.')}".endswith(".localhost")


def is_loopback(host: str) -> bool:
    return is_localhost(host) or host in ADDRESSES


class _BothAddresses(httpcore.SyncBackend):
    """A hosts file often gives localhost only one, and Node may listen on the other."""

    def connect_tcp(self, host: str, port: int, *others: Any, **options: Any) -> httpcore.NetworkStream:
        if not is_localhost(host):
            return super().connect_tcp(host, port, *others, **options)
        try:
            return super().connect_tcp(ADDRESSES[0], port, *others, **options)
        except httpcore.ConnectError as refusal:
            try:
                return super().connect_tcp(ADDRESSES[1], port, *others, **options)
            except httpcore.ConnectError:
                raise refusal from None  # The second may only say that there is no IPv6.


def try_both_addresses(client: httpx.Client) -> None:
    """httpx has no option for it, and a transport of our own would switch off its use of HTTP_PROXY."""
    client._transport._pool._network_backend = _BothAddresses()  # type: ignore[attr-defined]


class _SecureOnLoopback(DefaultCookiePolicy):
    def return_ok_secure(self, cookie: Cookie, request: Request) -> bool:
        host = urlsplit(request.full_url).hostname or ""
        return is_loopback(host) or super().return_ok_secure(cookie, request)


def cookie_jar() -> httpx.Cookies:
    return httpx.Cookies(CookieJar(_SecureOnLoopback()))
