"""What a model is sent of the tools that an MCP server lists."""

from collections.abc import Mapping, Sequence
from typing import Any

from spanbench_collector.log.spans import Attributes, compact
from spanbench_core.vocabulary.tools import UNSENT_CHARS

# The rest, such as icons, annotations and outputSchema, is for the client.
_SENT = ("name", "description", "inputSchema")


def as_sent(listed: Sequence[Mapping[str, Any]]) -> tuple[list[dict[str, Any]], Attributes]:
    """The tools without their other fields, and the attribute that says how much those were."""
    sent = [{key: tool[key] for key in _SENT if key in tool} for tool in listed]
    return sent, {UNSENT_CHARS: len(compact(listed)) - len(compact(sent))}
