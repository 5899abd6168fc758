"""What two servers make up differently, even from the same code and the same requests: times, ids and tokens."""

import re
import time

_NEAR_S = 400 * 86_400
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_UNIT = r"(?:second|sec|minute|min|hour|day)s?"
_NOISE = re.compile(
    rf"""(?<![A-Za-z\d])(?:
        (?P<year>\d{{4}})-\d\d-\d\d[T\ ]\d\d(?::|%3A)\d\d(?:(?::|%3A)\d\d(?:[.,]\d+)?)?
        |(?:(?:\d\d?\ {_MONTH}\ \d{{4}}|{_MONTH}\ \d\d?,\ \d{{4}}),?\ )?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?!\d)
        |(?:(?:\d+|an?|a\ few)\s{_UNIT},?\s){{1,3}}ago\b|just\ now\b
        |(?P<unix>[12]\d{{9}})(?:\d{{3}}){{0,3}}(?:\.\d+)?(?!\d)
        |[\da-fA-F]{{8}}(?:-[\da-fA-F]{{4}}){{3}}-[\da-fA-F]{{12}}
        |eyJ[\w-]++(?:\.[\w-]++){{2,4}}
        |(?=[a-f]{{0,11}}\d|[a-f]{{12}})(?=\d{{0,11}}[a-f]|(?<=-)\d{{12}})[\da-f]{{8,}}+(?![A-Za-z])
    )
    |(?<![\w+/])[A-Za-z\d+/]{{20,}}+==?(?!\w)
    |(?<![\w+-])(?P<run>[\w+-]{{16,}}+=*)""",
    re.X,
)
_TURNS = re.compile(r"(?<=[A-Za-z])\d|(?<=\d)[A-Za-z]|(?<=[a-z])[A-Z](?![a-z]{2})|(?<=[A-Z]{2})[a-z]")
_PIECE = re.compile(r"[\da-fA-F]{8}(?:-[\da-fA-F]{4}){3}-[\da-fA-F]{12}|[\da-f]{12,}+")


def is_about_now(number: float) -> bool:
    """Whether it is a Unix time within a year or so, in any unit. Data is often seeded with such."""
    now = time.time()
    return any((now - _NEAR_S) * unit < number < (now + _NEAR_S) * unit for unit in (1, 1e3, 1e6, 1e9))


def without_noise(text: str) -> str:
    return _NOISE.sub(_plain, text)


def _plain(match: re.Match[str]) -> str:
    """A long word is random if it often turns between digits, small letters and capitals, as a name does not."""
    if match["year"] and abs(int(match["year"]) - time.gmtime().tm_year) > 1:
        return match[0]
    if match["unix"] and not is_about_now(int(match["unix"])):
        return match[0]
    if not match["run"]:
        return "*"
    word = _PIECE.sub("*", match["run"])
    return "*" if len(_TURNS.findall(word)) * 8 >= len(word) else word
