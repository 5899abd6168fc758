"""A request to OpenAI's or Anthropic's API as its prefix cache sees it: the tools, the system prompt, the messages."""

import os
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from spanbench_collector.formats.loose import Json, dig, mapping, mappings, text
from spanbench_collector.log.spans import as_text, compact
from spanbench_collector.measure.results import result_text

Part = Literal["tools", "system", "messages"]

_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_ANSWER_SCHEMAS = (("response_format",), ("text", "format"), ("output_config", "format"))


class Block(NamedTuple):
    part: Part
    text: str
    lifetime: str | None = (
        None  # Of the cache's breakpoint at its end: "1h" or the like, or "" for the usual.
    )


def blocks_of(request: Json) -> list[Block]:
    """A tool that is loaded on demand is in none. An image or a sound has no text."""
    tools = [tool for tool in mappings(request.get("tools")) if not tool.get("defer_loading")]
    tools += [schema for path in _ANSWER_SCHEMAS if (schema := mapping(dig(request, *path)))]
    blocks = [
        Block("tools", compact({k: v for k, v in t.items() if k not in _MARKERS}), _lifetime(t))
        for t in tools
    ]
    blocks += _blocks("system", request.get("system") or request.get("instructions"))
    given, has_begun = request.get("messages", request.get("input")), False
    for item in [{"content": given}] if isinstance(given, str) else mappings(given):
        has_begun |= item.get("role") not in ("system", "developer")
        blocks += _blocks(
            "messages" if has_begun else "system", item.get("content", [item] * ("type" in item))
        )
        blocks += _blocks("messages", [call.get("function") for call in mappings(item.get("tool_calls"))])
    return blocks


def _blocks(part: Part, content: Any) -> Iterator[Block]:
    for block in [{"text": content}] if isinstance(content, str) else mappings(content):
        arguments = block.get("arguments", block.get("input"))
        asked = "" if arguments is None else text(block.get("name")) + as_text(arguments)
        held = [block] if "source" in block else block.get("content") or block.get("output")
        yield Block(part, text(block.get("text")) + asked + (result_text(held) or ""), _lifetime(block))


def _lifetime(block: Json) -> str | None:
    inner = [block, *mappings(block.get("content")), *mappings(block.get("output"))]
    return next((text(dig(own, key, "ttl")) for own in inner for key in _MARKERS if own.get(key)), None)


class Prefix(NamedTuple):
    """What the next request of a conversation should begin with."""

    tools: str
    system: str
    messages: list[int]  # Hashes.

    @classmethod
    def of(cls, request: Json) -> "Prefix":
        blocks = blocks_of(request)
        tools, system = ("".join(b.text for b in blocks if b.part == part) for part in ("tools", "system"))
        is_whole = not (request.get("previous_response_id") or request.get("conversation"))
        return cls(tools, system, [hash(b.text) for b in blocks if b.part == "messages" and is_whole])

    def broken_by(self, later: "Prefix") -> tuple[Part, int] | None:
        """Where they first differ: at which character, or in which block of the messages. Both count from 1."""
        parts: tuple[Part, ...] = ("tools", "system")
        for part, was, now in zip(parts, self, later, strict=False):
            if was != now:
                return part, len(os.path.commonprefix([str(was), str(now)])) + 1  # noqa: RUF071
        pairs = enumerate(zip(self.messages, later.messages, strict=False), 1)
        return next((("messages", number) for number, (was, now) in pairs if was != now), None)
