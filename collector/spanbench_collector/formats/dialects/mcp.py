"""The MCP conventions. A call may have a span in the client and another in the server."""

from spanbench_collector.log.spans import Span
from spanbench_core import vocabulary as v
from .contract import Sighting, take_result, text, tool_call

PREFIXES: tuple[str, ...] = ("mcp.", "mcp-")

_METHOD = "mcp.method.name"
_CALL = "tools/call"


def claims(span: Span) -> bool:
    return _METHOD in span.attributes


def read(span: Span) -> Sighting | None:
    given = span.attributes
    if given[_METHOD] != _CALL:
        return None
    prefix, _, named = span.name.partition(_CALL)  # The Python client writes "MCP send tools/call grep".
    call = tool_call(span, text(given, v.TOOL_NAME) or named.strip(), given.get(v.ARGUMENTS))
    take_result(call, given.get(v.RESULT))
    sent = span.otlp_kind == 3 or prefix == "MCP send "
    return Sighting(call, "client" if sent else "server", recorder="mcp")
