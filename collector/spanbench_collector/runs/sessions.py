"""An agent's session as a run. The hook and the importers share these rules, so both name one run."""

from spanbench_collector.log.spans import derived_id
from spanbench_scenarios.scenario import Scenario

CLAUDE_CODE = "claude-code"


def session_name(agent: str, session_id: str) -> str:
    return f"{agent}:{session_id}"


def session_run_id(session: str) -> str:
    return derived_id("session", session)


def own_scenario(agent: str, run_id: str) -> Scenario:
    """Sessions are not comparable until the user says so, so each is a scenario of its own."""
    return Scenario(f"{agent}-{run_id[:8]}")


def call_key(call_id: str) -> str:
    """The span key of a tool call, whoever saw it."""
    return f"tool {call_id}"
