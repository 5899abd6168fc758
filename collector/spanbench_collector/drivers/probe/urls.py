"""A URL as it is requested, as it is shown, and as it finds its baseline."""

import re
from urllib.parse import unquote

import httpx

from spanbench_collector.log.spans import derived_id
from spanbench_collector.privacy.masking import MASK, is_secret_name, mask
from spanbench_core.errors import InputError

_USER = re.compile(r"^((?:[a-zA-Z][\w+.-]*://)?)[^/?#]*@")
_PARAMETER = re.compile(r"(?<=[?&;#])(?:([^=&;#?]*)=)?([^&#;]+)")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}")
# Names that hold a credential on one site and choose the page on another: ?key=..., ?code=DE, ?sort_key=age.
_DOUBTFUL_NAME = re.compile(r"code|(?!.*(?:api|access|private|secret|auth))(?:.*[_-])?key", re.I)
_CURSOR_NAME = re.compile(r"(?:page|next|continuation|pagination)[_-]?token", re.I)
_SHORTEST_KEY = 16


def parse_url(text: str) -> httpx.URL:
    """As with curl, a URL without a scheme is http."""
    text = text.strip()
    try:
        url = httpx.URL(text if re.match(r"[a-zA-Z][\w+.-]*://", text) else f"http://{text}")
        url.raw_host.decode().encode("idna")  # The resolver would raise on an empty or overlong label.
        if url.scheme in ("http", "https") and url.host and "%" not in url.host and (url.port or 0) < 2**16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    # A malformed URL may have its password where masking does not look, so nothing before an @ is shown.
    shown = shown_url(text.rpartition("@")[2])
    raise InputError(f'"{shown}" is not an http or https URL. Write it as http://localhost:3000/page.')


def shown_url(text: str) -> str:
    """The URL without its credentials: the only form that is printed or written."""

    def hide(match: re.Match[str]) -> str:
        name, value = match[1], match[2]
        if _is_credential_name(name) or _RANDOM_RUN.search(value):
            return MASK if name is None else f"{name}={MASK}"
        return match[0]

    return mask(_PARAMETER.sub(hide, _USER.sub(rf"\g<1>{MASK}@", text.strip())))


def url_key(text: str) -> str:
    """Equal for two spellings of one page, also after its token was rotated.

    A masked value that may choose the page leaves a short digest, so that two pages stay apart.
    """
    plain = _plain(parse_url(text))
    choices = [
        match[0]
        for match in _PARAMETER.finditer(plain)
        if shown_url(f"?{match[0]}") != f"?{match[0]}" and _may_choose_page(match[1], match[2])
    ]
    return shown_url(plain) + (f"#{_digest(*choices)}" if choices else "")


def url_fingerprint(text: str) -> str:
    url = parse_url(text)
    return _digest(url.userinfo, _plain(url))


def spellings(text: str) -> list[str]:
    """What a pattern in the settings may match: the URL, with or without its query, or its path."""
    url = parse_url(text)
    plain, path = _plain(url), url.raw_path.decode()
    bare = plain.partition("?")[0]
    return [text, plain, bare, bare.removesuffix("/"), path, url.path]


def same_site(page: httpx.URL, other: httpx.URL) -> bool:
    """The same origin, or its step up from http to https."""
    if (page.host, page.port) != (other.host, other.port):
        return False
    return page.scheme == other.scheme or (other.scheme == "https" and other.port is None)


def _plain(url: httpx.URL) -> str:
    usual_port = ":443" if url.scheme == "https" else ":80"
    return f"{url.scheme}://{url.netloc.decode().removesuffix(usual_port)}{url.raw_path.decode()}"


def _is_credential_name(name: str | None) -> bool:
    probe = f"?{unquote(name or '')}=x"
    return name is not None and (is_secret_name(unquote(name)) or mask(probe) != probe)


def _may_choose_page(name: str | None, value: str) -> bool:
    if mask(value) != value:  # Shaped like a well-known token, whatever its name.
        return False
    if name is not None and _DOUBTFUL_NAME.fullmatch(name):
        return len(value) < _SHORTEST_KEY or not re.search(r"\d", value)
    return not _is_credential_name(name) or _CURSOR_NAME.search(name or "") is not None


def _digest(*parts: object) -> str:
    # 16 bits tell pages apart, and are too few to confirm a guess at a token.
    return derived_id(*parts, digits=4)
