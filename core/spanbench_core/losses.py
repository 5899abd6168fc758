"""The keys by which `allow` accepts a loss that is no figure. Settings hold them, so they never change."""

from spanbench_core.settings.service import ASSETS

OTHER_REPLY = "reply has changed"
NEW_PRICES = "prices have changed"
LEAK = "memory grows with each request"
# What a client may rely on, by the kind of difference that the log names.
IN_A_REPLY = {
    "gone": "field {} is gone",
    "type": "{} has another type",
    "cut": "text {} is cut short",
    "uncompressed": "compression is gone",
    "header_gone": "header {} is gone",
    "error": "{} reports an error",
    "refused": "a request that accepts gzip fails",
    "uncached": "caching is off",
}
# What an MCP server promises, and what its results hold, by the kind of difference that the log names.
IN_A_CONTRACT = {
    "tool_gone": "tool {tool} is gone",
    "parameter_gone": "parameter {place} of {tool} is gone",
    "required": "parameter {place} of {tool} is now required",
    "narrowed": "parameter {place} of {tool} takes fewer values",
    "undescribed": "tool {tool} has lost a description",
    "emptied": "structuredContent of {tool} is gone",
    "invalid": "structuredContent of {tool} breaks its schema",
    "stray": "the server prints text on stdout",
    "over_cap": "a result of {tool} is over the cap",
}
IN_A_RESULT = {
    "cut": "a result of {tool} is cut short",
    "gone": "field {place} of {tool} is gone",
    "type": "{place} of {tool} has another type",
}
OTHER_CONTRACT = "contract has changed"
# The ways in which a scenario's runs may do less, by the name of the figure that shows it.
DOING_LESS = {
    "failed_runs": "runs fail",
    "answer_quality": "answers are worse",
    "evidence_pct": "evidence is lost",
    "failed_calls": "tool {} fails",
    "empty_results": "tool {} returns nothing",
    "missed_expect": "tool {} lacks its expect",
}


def route(name: str) -> str:
    return "assets are gone" if name == ASSETS else f"route {name} is gone"


def of_tool(kind: str, tool: str, place: str = "") -> str | None:
    """None for a difference that is no loss."""
    key = (IN_A_CONTRACT | IN_A_RESULT).get(kind)
    return key and key.format(tool=tool, place=place)


def scan(table: str) -> str:
    return f"table {table} is scanned"


def figure(metric: str) -> str:
    return f"{metric} is no longer measured"
