"""Reads server-sent events, which is how models and MCP servers stream."""

import re
from collections.abc import Iterator

_START = re.compile(r"\s*(?:data|event|id|retry)?:|\s*$")
_LINE_END = re.compile(r"\r\n|\r|\n")  # Not splitlines, which also splits at characters inside JSON text.


def is_stream(content: str) -> bool:
    return _START.match(content) is not None


def event_data(stream: str) -> Iterator[str]:
    data: list[str] = []
    for line in [*_LINE_END.split(stream), ""]:
        if line.startswith("data:"):
            data.append(line[5:])
        elif not line and data:
            yield "\n".join(data)
            data = []
