"""What a result proves. A text is no evidence if the call itself held it, or if only some clients would see it."""

import contextlib
import functools
import json
import re
from collections.abc import Sequence
from typing import Any

from spanbench_collector.log.spans import Attributes
from spanbench_core import vocabulary as v
from spanbench_core.vocabulary.tools import ECHOED, TEXT_ONLY
from .results import structured_of

_WORD = re.compile(r"[\w@+~-]+(?:\.[\w@+~-]+)*")
_SHOWN_LINE = re.compile(r"^([^\n:]+):\d+:", re.M)
_MAX_PARTS = 1_000_000  # An agent's own arguments may hold themselves.
_FEW_FACTS = 200  # Up to here, one search for each is quicker than one pass for all.
_START_CHARS = 8


class Spellings:
    """A value's texts and its dumps as JSON or Python, in any letter case and spacing."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __contains__(self, text: str) -> bool:
        return _squeezed(text) in self._plain or _squeezed(text) in self._dumped

    def has_name_of(self, file: str) -> bool:
        """Whether a file's own name is among its words, which takes no search."""
        return self._words.issuperset(_WORD.findall(file.casefold())[-1:])

    @functools.cached_property
    def _texts(self) -> str:
        parts, texts = [self._value], []
        for part in parts:
            if isinstance(part, str):
                texts.append(part)
            elif isinstance(part, dict | list | tuple) and len(parts) < _MAX_PARTS:
                parts += [*part.values(), *part] if isinstance(part, dict) else part
        return "\n".join(texts)

    @functools.cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(self._texts.casefold()))

    @functools.cached_property
    def _plain(self) -> str:
        return _squeezed(self._texts)

    @functools.cached_property
    def _dumped(self) -> str:
        dumps = []
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            dumps += [json.dumps(self._value, ensure_ascii=flag, default=str) for flag in (False, True)]
            dumps.append(repr(json.loads(dumps[0])))
        return _squeezed("\0".join(dumps))


def _squeezed(text: str) -> str:
    return "".join(text.casefold().split())


def echoes(texts: Sequence[str], asked: Any) -> list[str]:
    """Those that a tool could give back knowing only what it was asked."""
    own = Spellings(asked)
    return [text for text in texts if text in own]


def text_only(texts: Sequence[str], result: str) -> list[str]:
    """Those that a client would lose by handing on the result's structuredContent in place of its text."""
    if (structured := structured_of(result)) is None:
        return []
    own = Spellings(structured)
    return [text for text in texts if text not in own]


def evidence_attributes(
    result: str, asked: Any, facts: Sequence[str], named: Sequence[tuple[str, str]]
) -> Attributes:
    """`named` has each file that the result names: as it is written there, and relative to the repo."""
    held = _held(facts, result)
    if not held and not named:
        return {}
    echoed, lacking = echoes(held, asked), text_only(held, result)
    void = {*echoed, *lacking}
    found = [fact for fact in held if fact not in void]
    own = Spellings(asked)
    back = [pair for pair in named if own.has_name_of(pair[0]) and (pair[0] in own or pair[1] in own)]
    if back and not found:  # With a fact, or a numbered line of it, a file is more than named back.
        shown = set(_SHOWN_LINE.findall(result))
        echoed += [path for name, path in back if name not in shown]
    if (structured := structured_of(result)) is not None:
        other = Spellings(structured)
        lacking += [path for name, path in named if not other.has_name_of(name)]
    return {v.FACTS_FOUND: found or None, ECHOED: echoed or None, TEXT_ONLY: lacking or None}


class _Index:
    """Finds any number of facts in one pass over a text."""

    def __init__(self, facts: Sequence[str]) -> None:
        self.facts = facts
        self._places = {fact: place for place, fact in enumerate(facts)}
        self._width = min(_START_CHARS, *map(len, facts))
        self._lengths: dict[str, set[int]] = {}  # Of the facts that start alike.
        for fact in facts:
            self._lengths.setdefault(fact[: self._width], set()).add(len(fact))

    def held_by(self, text: str) -> list[str]:
        found = {
            piece
            for at in range(len(text))
            for length in self._lengths.get(text[at : at + self._width], ())
            if (piece := text[at : at + length]) in self._places
        }
        return sorted(found, key=self._places.__getitem__)


_last_index: _Index | None = None


def _held(facts: Sequence[str], text: str) -> list[str]:
    if len(facts) <= _FEW_FACTS:
        return [fact for fact in facts if fact in text]
    global _last_index
    index = _last_index
    if index is None or index.facts is not facts:  # Each call of a run brings the same list.
        index = _last_index = _Index(facts)
    return index.held_by(text)
