"""What a session's start is made of, and how it differs between projects and over time."""

from msgspec import Struct

from spanbench_analyzer.engine.replay import Replay

_LISTED = 12
_STARTS = """(
    SELECT run_id, thread, timestamp, start_part, project, coalesce(agent, mode) AS agent
    FROM _turns JOIN _run_labels USING (run_id) WHERE turn = 1 AND thread = 'main' AND is_selected(timestamp, branch)
)"""


class StartSize(Struct):
    name: str | None
    agent: str
    sessions: int  # That have it.
    tokens: int  # Their median.
    # Of a server: those that no selected run of the mode called, the largest first.
    unused_tools: list[str] = []


class StartSizes(Struct):
    whole: list[StartSize]  # By agent.
    parts: list[StartSize]
    projects: list[StartSize]
    months: list[StartSize]  # The newest, in UTC.


def start_sizes(replay: Replay) -> StartSizes:
    groups = {
        "NULL::VARCHAR": "sessions DESC",
        "project": "sessions DESC",
        "strftime(timestamp, '%Y-%m')": "name DESC",
    }
    whole, projects, months = (
        replay.structs(
            StartSize,
            f"""
            SELECT {name} AS name, agent, count(*) AS sessions, median(start_part)::BIGINT AS tokens FROM {_STARTS}
            GROUP BY ALL ORDER BY {order}, tokens DESC, name, agent LIMIT {_LISTED}
            """,
        )
        for name, order in groups.items()
    )
    parts = replay.structs(
        StartSize,
        f"""
        SELECT part AS name, agent, count(*) AS sessions, median(own.tokens)::BIGINT AS tokens,
            coalesce(arg_max(own.unused_tools, (own.spare_tokens, run_id)), []) AS unused_tools
        FROM _start_parts AS own JOIN {_STARTS} USING (run_id, thread)
        GROUP BY part, agent ORDER BY sum(own.tokens) DESC, name, agent LIMIT {_LISTED}
        """,
    )
    return StartSizes(whole, parts, projects, months)
