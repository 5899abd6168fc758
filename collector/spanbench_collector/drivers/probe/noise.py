"""What two servers make up differently, even from the same code and the same requests: times, ids and tokens."""

import re

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_UNIT = r"(?:second|sec|minute|min|hour|day)s?"
_NOISE = re.compile(
    rf"""(?<![A-Za-z\d])(?:
        \d{{4}}-\d\d-\d\d[T\ ]\d\d(?::|%3A)\d\d(?:(?::|%3A)\d\d(?:[.,]\d+)?)?
        |(?:(?:\d\d?\ {_MONTH}\ \d{{4}}|{_MONTH}\ \d\d?,\ \d{{4}}),?\ )?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?!\d)
        |(?:(?:\d+|an?|a\ few)\s{_UNIT},?\s){{1,3}}ago\b|just\ now\b
        |[12]\d{{9}}(?:\d{{3}}){{0,3}}(?:\.\d+)?(?!\d)
        |[\da-fA-F]{{8}}(?:-[\da-fA-F]{{4}}){{3}}-[\da-fA-F]{{12}}
        |eyJ[\w-]++(?:\.[\w-]++){{2,4}}
        |[\da-f]{{12,}}+(?![A-Za-z])
    )
    |(?<![\w+-])(?P<run>[\w+-]{{16,}}+=*)""",
    re.X,
)
_TURNS = re.compile(r"(?<=[A-Za-z])\d|(?<=\d)[A-Za-z]|(?<=[a-z])[A-Z](?![a-z]{2})|(?<=[A-Z]{2})[a-z]")
_PIECE = re.compile(r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}|[\da-f]{12,}+")


def without_noise(text: str) -> str:
    return _NOISE.sub(_plain, text)


def _plain(match: re.Match[str]) -> str:
    """A long word is random if it often turns between digits, small letters and capitals, as a name does not."""
    if not match["run"]:
        return "*"
    word = _PIECE.sub("*", match["run"])
    return "*" if len(_TURNS.findall(word)) * 8 >= len(word) else word
