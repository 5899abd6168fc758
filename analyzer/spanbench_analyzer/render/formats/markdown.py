"""Markdown with front matter that grep, awk and a YAML parser all read alike."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from msgspec.structs import replace

from spanbench_core.errors import printable
from .data import seal_of
from .document import Block, Bullets, Code, Heading, Paragraph, Table

MAX_COMMENT_BYTES = 65_000  # GitHub refuses a comment of over 65,536 characters.
# An underscore inside a word is plain text already, and ids are full of them.
_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?=[\s#=-]|$)|(?<=\s)#+$")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?=\s|$)")
_PLAIN_YAML = re.compile(r"[A-Za-z0-9_/][A-Za-z0-9_./:@%+=?&~,;-]*(?<!:)")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
# Text that a YAML parser would take for a number, a date, a truth value or null.
_OTHER_TYPE = re.compile(
    r"[\d_.:eE+-]+|0[xob]\w+|\d{4}-\d\d?-\d\d?[Tt].*|y|n|yes|no|on|off|true|false|null", re.I
)


def escape(text: str) -> str:
    escaped = _LIST_NUMBER.sub(r"\1\\\2", _SYNTAX.sub(r"\\\g<0>", printable(text).strip()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def front_matter(fields: Mapping[str, object]) -> str:
    """One `key: value` line each. Text is quoted only where a parser would misread it."""
    return "---\n" + "".join(f"{key}: {_scalar(value)}\n" for key, value in fields.items()) + "---\n"


def _scalar(value: object) -> str:
    if isinstance(value, float | Decimal):
        return format(Decimal(str(value)), "f")  # YAML 1.1 reads 1e-05 as text.
    if not isinstance(value, str):
        return json.dumps(value)
    if _TIMESTAMP.fullmatch(value) or (_PLAIN_YAML.fullmatch(value) and not _OTHER_TYPE.fullmatch(value)):
        return value
    return printable(json.dumps(value, ensure_ascii=False))


def to_markdown(blocks: Iterable[Block], fields: Mapping[str, object] | None = None) -> str:
    body = "\n\n".join(map(_block, blocks)) + "\n"
    if fields is None:
        return body
    seal = seal_of(f"{front_matter(fields)}{body}".split())
    return f"{front_matter({**fields, 'seal': seal})}\n{body}"


def to_comment(blocks: Sequence[Block]) -> str:
    """Short enough for a pull request. Lists, tables and texts lose their ends, where the least is wrong."""
    most = MAX_COMMENT_BYTES
    while True:
        text = to_markdown(short for block in blocks for short in _cut(block, most))
        if len(text.encode()) <= MAX_COMMENT_BYTES:
            return text
        most = most * 3 // 4


def _cut(block: Block, most: int) -> list[Block]:
    """With about so many characters of a text, and a hundredth as many entries of a list."""

    def short(text: str) -> str:
        return text if len(text) <= most else f"{text[:most]}…"

    count, left = most // 100, 0
    match block:
        case Bullets(items):
            block, left = Bullets([*map(short, items[:count])]), len(items) - count
        case Table(columns, rows, align):
            block = Table(columns, [[*map(short, row)] for row in rows[:count]], align)
            left = len(rows) - count
        case Code(text):
            entries = text.split("\n\n")
            block, left = Code("\n\n".join(map(short, entries[:count]))), len(entries) - count
        case _:
            block = replace(block, text=short(block.text))
    return [block, Paragraph(f"{left:,} more are in the full report.")] if left > 0 else [block]


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {escape(text)}"
        case Paragraph(text):
            return escape(text)
        case Bullets(items):
            return "\n".join(f"- {escape(item)}" for item in items)
        case Code(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            # Indented, so that no line passes for front matter with a program that greps for it.
            lines = (printable(line.expandtabs()) for line in text.split("\n"))
            return "\n".join(f" {line}" for line in (f"{fence}text", *lines, fence))
        case Table(columns, rows):
            rule = "|" + "|".join("--:" if block.is_right(i) else "---" for i in range(len(columns))) + "|"
            head, *body = ("| " + " | ".join(map(escape, row)) + " |" for row in (columns, *rows))
            return "\n".join([head, rule, *body])
