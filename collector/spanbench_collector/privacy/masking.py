"""Masks credentials before they are written anywhere.

Text that is kept loses what looks like a credential. A command keeps only what is known to be none.
"""

import functools
import os
import re
from collections.abc import Sequence

from .commands import kept_script, kept_words
from .shapes import PATTERNS, PREFIXES

MASK = "REDACTED"

_SECRET_WORD = (
    r"(?:token|secret|passw(?:or)?d|passphrase|pwd|(?<![a-z])(?<=[_.-])pass|credentials?|signature|authorization|auth"
    r"|(?:api|access|private|secret|subscription|account|licen[cs]e|master|signing|encryption)[_-]?key"
    r"|jwt|session[_-]?id|cookie)"
)
_NAME = rf"(?<![\w.-])[\w.-]{{0,60}}?{_SECRET_WORD}(?:[_-](?:key|id|value))?"
_VARIABLE = r"\b(?-i:[A-Z_]{1,60}_KEY|PASS)"
_SHORT_NAME = r"(?:key|sig|pass|code|session|sid|[\w.-]{1,60}[_-](?:key|sig|pass|bypass))"
_VALUE = r"""(?:"[^"]*"|'[^']*'|(?:\\"[^"]*"|[^\s&;"']+))"""
_QUOTE = r"""\\{0,7}["']"""  # Escaped once for each JSON string that it lies in.
_LIKE_A_SECRET = r"(?=[^\s\"',;]{0,80}\d)[\w+/=.~!@#$%^*-]{6,}+(?![(\[])"  # Unlike a type or a variable.
_SECRET_NAME = re.compile(rf"(?:{_NAME}|[\w.-]{{0,60}}[_-]key)$", re.I)
# Most text holds no credential, and a quick search of its lower case says so before the slow ones run.
_NAME_HINT = "token|secret|pass|pwd|key|credential|sig|auth|jwt|session|cookie"
_BY_NAME = [
    ("@", r"(://[^\s/:@]*:)[^\s/?#]+(?=@)"),  # A URL's password.
    ("@", r"(://)[^\s/:@?#]{16,}(?=@)"),  # A token in the place of its user.
    (f"{_NAME_HINT}|code=|sid=", rf"([?&;#](?:{_NAME}|{_SHORT_NAME})=)[^\s&#\"']+"),
    ("authorization:|cookie:", r"(\b(?:authorization|cookie):[ \t]*)[^\r\n\"']+"),
    ("bearer", r"(\bbearer\s+)[\w.~+/=-]{8,}"),
    (_NAME_HINT, rf"((?:{_NAME}|{_VARIABLE})=)(?![=>]){_VALUE}"),
    (
        _NAME_HINT,
        rf"(\b(?:x-(?=[\w-]{{1,80}}+:)[\w-]{{0,60}}?(?:{_SECRET_WORD}|key)|api-?key|subscription-key|private-token)"
        rf":[ \t]*)(?![\"']|str(?:ing)?\b){_VALUE}",
    ),
    # In JSON, YAML or code.
    (
        _NAME_HINT,
        rf"((?:{_NAME}|{_VARIABLE})(?:{_QUOTE}]?)?\s{{0,9}}(?::=|=>|[:=])\s{{0,9}}({_QUOTE}))"
        r"(?!\s)(?:(?!\2)(?:\\.|.)){1,8192}+(?=\2|\Z)",
    ),
    (_NAME_HINT, rf"((?:{_NAME}|{_VARIABLE})(?::| {{1,9}}=)[ \t]{{1,9}}){_LIKE_A_SECRET}"),
    (_NAME_HINT, rf"((?<!\S)(?=-){_NAME}\s+)(?!-){_VALUE}"),
    ("-u", r"((?<!\S)(?:-u|--user)[ =][\"']?[^\s:]+:)[^\s\"']+"),
    ("mysql|mariadb|sshpass", r"(\b(?:(?:mysql|mariadb)\w*[^\n|;&]{0,200}? (?-i:-p)|sshpass -p ?))[^\s]+"),
]
_ANY_PREFIX = "|".join(map(re.escape, PREFIXES))
# Its first hundred characters have a digit or both cases, which a name such as npm_config_registry_url lacks.
_RANDOM = r"(?=[\w.-]{0,100}?(?:\d|[a-z][A-Z]|[A-Za-z]{20}))[\w+=.-]{16,}(?:/[\w+=.-]{8,})*"
_LONG_WORD = r"(?<![\w+=.-])[\w+=.-]{18}"
_BY_PREFIX = [(_LONG_WORD, rf"()(?:\b|(?<=\\n))(?:{_ANY_PREFIX}){_RANDOM}", re.NOFLAG)]
_RULES = [
    *((hint, pattern, re.I) for hint, pattern in _BY_NAME),
    *_BY_PREFIX,
    *((hint, pattern, re.NOFLAG) for hint, pattern in PATTERNS),
]
_HINTS = dict.fromkeys(word for hint, _, _ in _RULES for word in hint.split("|"))
_is_suspect = re.compile("|".join(word for word in _HINTS if word != _LONG_WORD)).search
_has_long_word = re.compile(_LONG_WORD).search
_PLACEHOLDER = re.compile(r"\$?\{\w+\}(?:/[\w./-]*)?")
_SERVER_URL = re.compile(r"(https?://)(?:.*@)?([\w.:\[\]-]*)(/?(?:mcp|sse)?/?$)?", re.I | re.S)
# Some gateways take their key in the path, in front of the API's own part.
_API_VERSION = r"/v\d\w{0,6}"
_API_PATH = rf"(?:{_API_VERSION})?/(?:(?:chat/)?completions|responses|messages|embeddings)\b"
_API_BASE = rf"{_API_VERSION}(?:/models/|/?(?![^\s\"']))"
_MODEL_URL = rf"(://[^\s/]++)(/[^\s\"'?]{{1,500}}?)??(?={_API_PATH}|{_API_BASE})"


def mask(text: str) -> str:
    """Mask what is named like a credential, or shaped like a well-known one."""
    is_suspect = _is_suspect(lowered := text.lower())
    for hint, pattern, flags in _RULES if is_suspect else _BY_PREFIX if _has_long_word(text) else ():
        if _compiled(hint).search(lowered):
            text = _compiled(pattern, flags).sub(rf"\g<1>{MASK}", text)
    return text


_compiled = functools.cache(re.compile)  # Most processes need few of them, and start on an agent's clock.


def is_secret_name(name: str) -> bool:
    """Whether a header, flag or attribute of this name holds a credential."""
    return _SECRET_NAME.search(name) is not None


def mask_script(script: str) -> str:
    """The first line of a shell script, with an ellipsis for each value that is not known to be safe."""
    return "".join(map(mask, kept_script(script)))


def mask_command(arguments: Sequence[str], keep_content: bool = False) -> list[str]:
    """A program's arguments, or a server's URL, with MASK for each value that is not known to be safe."""
    masked = mask_words(arguments)
    if keep_content:
        return [re.sub(_MODEL_URL, lambda url: url[1] + f"/{MASK}" * bool(url[2]), word) for word in masked]
    if masked and (url := _SERVER_URL.match(masked[0])):  # Hosted servers take a key in their path.
        return [url[1] + url[2] + (f"/{MASK}" if url[3] is None else url[3]), *[MASK] * len(masked[1:])]
    return [
        word if _PLACEHOLDER.fullmatch(word) or os.path.exists(word) else kept
        for word, kept in zip(masked, kept_words(masked, MASK), strict=True)
    ]


def mask_words(arguments: Sequence[str]) -> list[str]:
    """Texts that are kept. They may be a command's, with a secret after its flag."""
    masked = []
    for previous, argument in zip(["", *arguments], arguments, strict=False):
        is_login = previous in ("-u", "--user") and ":" in argument
        is_secret = is_login or (previous[:1] == "-" and is_secret_name(previous))
        masked.append(MASK if is_secret else mask(argument))
    return masked
