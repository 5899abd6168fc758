"""Masks credentials in URLs, headers and commands before they are written anywhere."""

import re
from collections.abc import Sequence

MASK = "REDACTED"

_SECRET_WORD = (
    r"(?:token|secret|passw(?:or)?d|passphrase|pwd|api[_-]?key|access[_-]?key|private[_-]?key"
    r"|credentials?|signature|authorization|auth|jwt|session[_-]?id|cookie)"
)
_NAME = rf"(?<![\w.-])[\w.-]{{0,60}}?{_SECRET_WORD}(?:[_-](?:key|id|value))?"
_SHORT_NAME = r"(?:key|sig|pass|code|session|sid|[\w.-]{1,60}[_-](?:key|sig|pass|bypass))"
_VALUE = r"""(?:"[^"]*"|'[^']*'|[^\s&;"']+)"""
_SECRET_NAME = re.compile(rf"(?:{_NAME}|[\w.-]{{0,60}}[_-]key)$", re.I)
# Most text holds no credential, and a quick search of its lower case says so before the slow ones run.
_SECRET_HINT = "token|secret|pass|pwd|key|credential|sig|auth|jwt|session|cookie|code=|sid="
_KNOWN_HINT = "sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|akia|aiza|eyj"
_RULES = [
    (re.compile(hint).search, re.compile(pattern, re.I).sub)
    for hint, pattern in (
        ("@", r"(://[^\s/:@]*:)[^\s/?#]+(?=@)"),  # A URL's password.
        ("@", r"(://)[^\s/:@?#]{16,}(?=@)"),  # A token in the place of its user.
        ("=", rf"([?&;#](?:{_NAME}|{_SHORT_NAME})=)[^\s&#\"']+"),
        ("authorization:|cookie:", r"(\b(?:authorization|cookie):[ \t]*)[^\r\n\"']+"),
        ("bearer", r"(\bbearer\s+)[\w.~+/=-]{8,}"),
        ("=", rf"((?:{_NAME}|\b(?-i:[A-Z_]{{1,60}}_KEY))=)(?!=){_VALUE}"),
        (
            ":",
            rf"(\b(?:x-(?=[\w-]{{1,80}}+:)[\w-]{{0,60}}?(?:{_SECRET_WORD}|key)|api-key|private-token):[ \t]*){_VALUE}",
        ),
        ('"', rf"(\"{_NAME}\"\s*:\s*\")[^\"]+"),
        ("--", rf"((?<!\S)(?=--){_NAME}\s+)(?!-){_VALUE}"),
        ("-u", r"((?<!\S)(?:-u|--user)[ =][\"']?[^\s:]+:)[^\s\"']+"),
        (
            _KNOWN_HINT,
            r"()\b(?-i:sk-[\w-]{16,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
            r"|xox[a-z]-[\w-]{10,}|AKIA[A-Z0-9]{16}|AIza[\w-]{30,}"
            # A JWT. Its header stops at the next place where one could start, so no text is scanned twice.
            r"|eyJ(?:\w|-(?!eyJ)){8,}+\.[\w-]{8,}+\.[\w-]+)",
        ),
    )
]
_is_suspect = re.compile(f"{_SECRET_HINT}|{_KNOWN_HINT}|@|bearer|-u").search


def mask(text: str) -> str:
    """Mask what is named like a credential, or shaped like a well-known one."""
    if _is_suspect(lowered := text.lower()):
        for applies, substitute in _RULES:
            if applies(lowered):
                text = substitute(rf"\g<1>{MASK}", text)
    return text


def is_secret_name(name: str) -> bool:
    """Whether a header, flag or attribute of this name holds a credential."""
    return _SECRET_NAME.search(name) is not None


def mask_command(arguments: Sequence[str]) -> list[str]:
    masked = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        secret = previous in ("-u", "--user") and ":" in argument
        masked.append(
            MASK if secret or (previous[:2] == "--" and is_secret_name(previous)) else mask(argument)
        )
    return masked
