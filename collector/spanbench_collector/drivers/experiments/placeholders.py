"""Fills {placeholders} in a command, and leaves alone the braces that belong to code."""

import re
from collections.abc import Mapping, Sequence

IN_ARGUMENTS = ("repo", "scratch", "question")  # Not all placeholders, since an argument is often code.

_PLACEHOLDER = re.compile(r"(?<!\$)\{(\{\w+\}|\w+)\}")  # ${name} is a shell's, or JavaScript's.
_INTERPRETER = re.compile(r"(?:.*[/\\])?(?:\{python\}|(?:python|pypy|node|bun|ruby|perl)[\d.]*(?:\.exe)?)")
_SHELL = re.compile(r"(?:.*/)?(?:ba|da|z|k)?sh")
_CODE_FLAG = re.compile(r"-[A-Za-z]{0,4}[ce]|-p|--eval|--print")
_QUOTED = r"""(?P<quote>\"{3}|'{3}|["'])(?:\\.|(?!(?P=quote)).)*+(?P=quote)"""
_STRING = re.compile(rf"(?P<f>\b(?i:r?[ft]r?))?{_QUOTED}(?P<format>\.format)?", re.S)
_F_STRING = re.compile(r"""(\bf(?:\\?"[^"]*"|'[^']*'))""")


def fill(text: str, values: Mapping[str, str]) -> str:
    """{{name}} gives {name}. In one pass, so that braces in a question stay as they are."""

    def value_of(match: re.Match[str]) -> str:
        is_escaped = match[1][0] == "{" and match[1][1:-1] in values
        return match[1] if is_escaped else values.get(match[1], match[0])

    return _PLACEHOLDER.sub(value_of, text)


def fill_command(words: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """In an interpreter's inline code, only plain strings are filled. In a shell's, all but Python's f-strings."""
    filled, program = [], None
    for previous, word in zip(["", *words], words, strict=False):
        if program is _INTERPRETER and _CODE_FLAG.fullmatch(previous):
            filled.append(_STRING.sub(lambda s: s[0] if s["f"] or s["format"] else fill(s[0], values), word))
        elif program is _SHELL and _CODE_FLAG.fullmatch(previous):
            parts = enumerate(_F_STRING.split(word))
            filled.append("".join(part if i % 2 else fill(part, values) for i, part in parts))
        else:
            filled.append(fill(word, values))
        if not word.startswith("-"):  # After its script, flags are no longer the interpreter's.
            program = next((kind for kind in (_INTERPRETER, _SHELL) if kind.fullmatch(word)), None)
    return filled
