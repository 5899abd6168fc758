"""The keys by which `allow` accepts a loss that is no figure. Settings hold them, so they never change."""

from spanbench_core.settings.service import ASSETS

OTHER_REPLY = "reply has changed"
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


def tool(name: str) -> str:
    return f"tool {name} is gone"


def scan(table: str) -> str:
    return f"table {table} is scanned"


def figure(metric: str) -> str:
    return f"{metric} is no longer measured"
