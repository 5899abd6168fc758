"""The API formats that we read, and the way from a body's bytes to one of them."""

import re
from collections.abc import Iterator

from spanbench_collector.formats.loose import Json, parsed
from . import anthropic_messages, openai_chat, openai_responses
from .contract import Format, Reply

FORMATS = (openai_chat.FORMAT, openai_responses.FORMAT, anthropic_messages.FORMAT)
MODEL_PATHS = tuple(path for known in FORMATS for path in known.paths)

_STREAM_START = re.compile(r"\s*(?:data|event|id|retry)?:|\s*$")
_LINE_END = re.compile(r"\r\n|\r|\n")  # Not splitlines, which also splits at characters inside JSON text.


def format_of(url: str) -> Format | None:
    return next((known for known in FORMATS if url.endswith(known.paths)), None)


def read_reply(api: Format, body: bytes) -> Reply | None:
    """A reply, streamed or not, or as much of it as came. None when it is neither JSON nor events."""
    content = body.decode("utf-8-sig", errors="replace")
    if _STREAM_START.match(content):
        return api.read_reply(api.assemble(list(_events(content))))
    whole = parsed(content)
    return api.read_reply(whole) if isinstance(whole, dict) else None


def _events(stream: str) -> Iterator[Json]:
    """The JSON objects among server-sent events. That leaves out comments, [DONE] and a cut last one."""
    data: list[str] = []
    for line in [*_LINE_END.split(stream), ""]:
        if line.startswith("data:"):
            data.append(line[5:])
        elif not line and data:
            if isinstance(event := parsed("\n".join(data)), dict):
                yield event
            data = []
