"""Builders for transcripts in each agent's own format, with fixed times."""

import contextlib
import json
import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 1, 31, 9, tzinfo=UTC)


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def save(path, records):
    """A list is written as JSON Lines, and anything else as one JSON value."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(records, list):
        text = "".join(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n" for line in records)
    else:
        text = json.dumps(records, indent=2)
    path.write_bytes(text.encode())
    return path


class Claude:
    """One line a second. Ids are as long as the real ones, and unique to the session."""

    def __init__(self, session="s1", agent=None, second=0, model="opus"):
        self.model = model
        self.session, self.agent, self.second, self.lines = session, agent, second, []

    def id(self, prefix, name):
        return f"{prefix}_{self.session}{self.agent or ''}_{name}".ljust(28, "0" if prefix == "msg" else "x")

    def line(self, kind, message, **more):
        self.lines.append(
            {
                "parentUuid": self.lines[-1]["uuid"] if self.lines else None,
                "isSidechain": self.agent is not None,
                "userType": "external",
                "cwd": "/repo",
                "sessionId": self.session,
                "version": "2.1.17",
                **({"agentId": self.agent} if self.agent else {}),
                "type": kind,
                "message": {"role": kind, **message},
                "uuid": f"{self.session}-{self.agent}-{self.second}",
                "timestamp": at(self.second),
                **more,
            }
        )
        self.second += 1
        return self

    def prompt(self, text="Why does the login loop?"):
        return self.line("user", {"content": text})

    def reply(self, name, fresh=100, output=10, read=0, written=0, block=None, text="Looking.", **more):
        usage = {
            "input_tokens": fresh,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": read,
            "output_tokens": output,
        }
        content = [block or {"type": "text", "text": text}]
        message = {"model": self.model, "id": self.id("msg", f"{name}_"), "content": content, "usage": usage}
        return self.line("assistant", message, **{"requestId": self.id("req", f"{name}_")} | more)

    def call(self, name, tool="Read", arguments=None, **usage):
        arguments = arguments or {"file_path": "/repo/a.py"}
        block = {"type": "tool_use", "id": self.id("toolu", name), "name": tool, "input": arguments}
        return self.reply(name, block=block, **usage)

    def result(self, name, content="x" * 40, is_error=False, **more):
        block = {"tool_use_id": self.id("toolu", name), "type": "tool_result", "content": content}
        return self.line("user", {"content": [{**block, "is_error": is_error}]}, **more)

    def fork(self, session, style="rewritten"):
        """Versions copy history under the new session's id, under the old one, or with a note."""
        fork = Claude(session, second=self.second + 60)
        changes = {
            "rewritten": {"sessionId": session},
            "kept": {},
            "noted": {"sessionId": session, "forkedFrom": {"sessionId": self.session}},
        }
        fork.lines = [{**line, **changes[style]} for line in self.lines]
        return fork


class Codex:
    def __init__(self, session="c1", second=0, **meta):
        self.session, self.second, self.lines, self.total = session, second, [], (0, 0, 0)
        self.line("session_meta", id=session, timestamp=at(second), cwd="/repo", **meta)

    def line(self, kind, step=1, **payload):
        self.second += step
        self.lines.append({"timestamp": at(self.second), "type": kind, "payload": payload})
        return self

    def prompt(self, text="Why does the login loop?"):
        return self.line("event_msg", type="user_message", message=text)

    def tokens(self, fresh=100, output=10, cached=0):
        used = (fresh + cached, cached, output)
        self.total = tuple(map(sum, zip(self.total, used, strict=True)))
        names = ("input_tokens", "cached_input_tokens", "output_tokens")
        total, last = (dict(zip(names, counts, strict=True)) for counts in (self.total, used))
        info = {"total_token_usage": total, "last_token_usage": last}
        return self.line("event_msg", type="token_count", info=info)

    def shell(self, name, command="cat a.py", output="x" * 40, step=1):
        arguments = json.dumps({"command": ["bash", "-lc", command], "workdir": "/repo"})
        self.line("response_item", type="function_call", name="shell", arguments=arguments, call_id=name)
        return self.line("response_item", step, type="function_call_output", call_id=name, output=output)

    def replay(self, parent, restamp=True):
        self.lines += [{**line, "timestamp": at(self.second)} if restamp else line for line in parent.lines]
        self.total = parent.total
        return self


def gemini_header(session="g1", **more):
    return {"sessionId": session, "projectHash": "0" * 64, "startTime": at(0), **more}


def gemini_prompt(name, second, text="Why does the login loop?"):
    return {"id": name, "timestamp": at(second), "type": "user", "content": [{"text": text}]}


def gemini_reply(name, second, tokens=100, reads=(), result="x" * 40):
    calls = [
        {
            "id": f"{name}-{path}",
            "name": "read_file",
            "args": {"file_path": path},
            "result": [{"functionResponse": {"name": "read_file", "response": {"output": result}}}],
            "status": "success",
            "timestamp": at(second + 0.5),
        }
        for path in reads
    ]
    used = {"input": tokens, "output": 10, "cached": 0, "thoughts": 5, "tool": 0}
    return {"id": name, "timestamp": at(second), "type": "gemini", "content": "Ok.", "tokens": used} | (
        {"toolCalls": calls} if calls else {}
    )


def atif(*steps, **more):
    opening = {"source": "user", "message": "Why does the login loop?"}
    head = {"schema_version": "ATIF-v1.7", "session_id": "same", "agent": {"name": "Terminus"}}
    return {**head, "steps": [opening, *steps], **more}


def atif_step(tokens, path="a.py", **more):
    return {
        "source": "agent",
        "message": "Looking.",
        "tool_calls": [{"tool_call_id": "1", "function_name": "read_file", "arguments": {"path": path}}],
        "observation": {"results": [{"source_call_id": "1", "content": "x" * 40}]},
        "metrics": {"prompt_tokens": tokens, "completion_tokens": 10},
        **more,
    }


def swe_agent(*actions, exit_status="submitted", **step):
    state = {"open_file": "/repo/a.py", "working_dir": "/repo"}
    stats = {"tokens_sent": 700, "tokens_received": 20, "api_calls": len(actions)}
    return {
        "trajectory": [{"action": act, "observation": "x" * 40, "state": state, **step} for act in actions],
        "history": [{"role": "user", "content": "Why does the login loop?"}],
        "info": {"exit_status": exit_status, "model_stats": stats},
    }


def pi(session="p1", parent=None, second=0):
    usage = {"input": 100, "output": 10, "cacheRead": 50, "cacheWrite": 5, "totalTokens": 165}
    ask = {"type": "toolCall", "id": "t", "name": "read", "arguments": {"path": "a.py"}}
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Why?"}]},
        {"role": "assistant", "model": "m", "provider": "p", "content": [ask], "usage": usage},
        {"role": "toolResult", "toolCallId": "t", "content": [{"type": "text", "text": "x" * 40}]},
    ]
    head = {
        "type": "session",
        "id": session,
        "timestamp": at(second),
        "cwd": "/repo",
        "parentSession": parent,
    }
    return [
        head,
        *(
            {"type": "message", "id": f"e{n}", "timestamp": at(n), "message": m}
            for n, m in enumerate(messages, 1)
        ),
    ]


def copilot(*totals):
    """A session that is resumed for each total after the first: a reply, a call and a shutdown each."""
    events = [("session.start", {"sessionId": "k1", "context": {"cwd": "/repo"}})]
    for n, total in enumerate(totals, 1):
        usage = {"inputTokens": total, "outputTokens": 10 * n, "cacheReadTokens": 20 * n}
        events += [
            ("user.message", {"content": "Why?"}),
            ("assistant.message", {"model": "m", "content": "Ok.", "outputTokens": 10}),
            (
                "tool.execution_start",
                {"toolCallId": f"t{n}", "toolName": "view", "arguments": {"path": "a.py"}},
            ),
            (
                "tool.execution_complete",
                {
                    "toolCallId": f"t{n}",
                    "success": True,
                    "result": {"content": "x" * 40, "detailedContent": "y" * 99},
                },
            ),
            ("session.shutdown", {"modelMetrics": {"m": {"requests": {"count": n}, "usage": usage}}}),
        ]
    return [
        {"type": kind, "data": data, "id": f"e{n}", "timestamp": at(n)}
        for n, (kind, data) in enumerate(events)
    ]


def opencode(session="ses_1", parent=None, second=0, born=None):
    """What `opencode export` prints."""
    ms = int(START.timestamp() + second) * 1000
    tokens = {"total": 170, "input": 100, "output": 10, "reasoning": 5, "cache": {"read": 50, "write": 5}}
    state = {"status": "completed", "input": {"filePath": "/repo/a.py"}, "output": "x" * 40}
    parts = [
        {
            "type": "tool",
            "tool": "read",
            "callID": "t",
            "state": state | {"time": {"start": ms + 1100, "end": ms + 1200}},
        },
        {"type": "step-finish", "tokens": tokens},
    ]
    created = ms if born is None else ms + born * 1000
    return {
        "info": {"id": session, "parentID": parent, "directory": "/repo", "time": {"created": created}},
        "messages": [
            {"info": {"role": "user", "time": {"created": ms}}, "parts": [{"type": "text", "text": "Why?"}]},
            {
                "info": {
                    "role": "assistant",
                    "modelID": "m",
                    "providerID": "p",
                    "time": {"created": ms + 1000},
                    "tokens": tokens,
                },
                "parts": parts,
            },
        ],
    }


def save_opencode(path, *exports):
    """Gives the open connection, so that the rows stay in the write-ahead log."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("""
        PRAGMA journal_mode = WAL;
        CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, time_created);
        CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, data);
        CREATE TABLE IF NOT EXISTS part (id, message_id, session_id, data);
    """)
    for export in exports:
        own = export["info"]
        row = own["id"], own["parentID"], own["directory"], own["time"]["created"]
        database.execute("INSERT INTO session VALUES (?, ?, ?, ?)", row)
        for n, message in enumerate(export["messages"]):
            name, info = f"{own['id']}-{n}", message["info"]
            database.execute(
                "INSERT INTO message VALUES (?, ?, ?, ?)",
                (name, own["id"], info["time"]["created"], json.dumps(info)),
            )
            parts = [
                (f"{name}-{k}", name, own["id"], json.dumps(part)) for k, part in enumerate(message["parts"])
            ]
            database.executemany("INSERT INTO part VALUES (?, ?, ?, ?)", parts)
    return database


def jaeger():
    def span(number, parent, tags):
        return {
            "traceID": "abc",
            "spanID": str(number),
            "operationName": "step",
            "references": [{"refType": "CHILD_OF", "traceID": "abc", "spanID": "1"}] * parent,
            "startTime": int(START.timestamp()) * 10**6 + number * 1000,
            "duration": 500 if parent else 9000,
            "tags": [{"key": key, "value": value} for key, value in tags.items()],
            "processID": "p1",
        }

    reply = {
        "gen_ai.operation.name": "chat",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
    }
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "grep",
        "gen_ai.tool.call.result": "x" * 40,
    }
    spans = [span(1, 0, {}), span(2, 1, reply), span(3, 1, tool | {"error": True})]
    return {"data": [{"traceID": "abc", "spans": spans, "processes": {"p1": {"serviceName": "agent"}}}]}


def opencode_2(session="ses_1", second=0, born=None, **info):
    """The same turn as `opencode` gives, as version 2 exports it."""
    ms = int(START.timestamp() + second) * 1000
    tokens = {"input": 100, "output": 10, "reasoning": 5, "cache": {"read": 50, "write": 5}}
    state = {
        "status": "completed",
        "input": {"path": "/repo/a.py"},
        "content": [{"type": "text", "text": "x" * 40}],
    }
    time = {"created": ms + 1050, "ran": ms + 1100, "completed": ms + 1200}
    content = [{"type": "tool", "id": "t", "name": "read", "state": state, "time": time}]
    reply = {"model": {"id": "m", "providerID": "p"}, "content": content, "tokens": tokens}
    created = ms if born is None else ms + born * 1000
    return {
        "info": {"id": session, "location": {"directory": "/repo"}, "time": {"created": created}, **info},
        "messages": [
            {"id": f"msg_{session}_{ms}a", "type": "user", "text": "Why?", "time": {"created": ms}},
            {"id": f"msg_{session}_{ms}b", "type": "assistant", "time": {"created": ms + 1000}, **reply},
        ],
    }


def save_opencode_2(path, *exports, table="session_v2"):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(f"""
            CREATE TABLE IF NOT EXISTS {table} (id, parent_id, directory, time_created, fork_session_id,
                tokens_input, tokens_output, tokens_reasoning, tokens_cache_read, tokens_cache_write);
            CREATE TABLE IF NOT EXISTS session_message (id, session_id, type, seq, time_created, data);
        """)
        for export in exports:
            own, none = (
                export["info"],
                {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}},
            )
            *counts, cache = own.get("tokens", none).values()
            fork = own.get("fork", {}).get("sessionID")
            row = (
                own["id"],
                own.get("parentID"),
                "/repo",
                own["time"]["created"],
                fork,
                *counts,
                *cache.values(),
            )
            if table == "session_v2":
                database.execute("INSERT INTO session_v2 VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            for seq, message in enumerate(export["messages"]):
                data = json.dumps({key: value for key, value in message.items() if key not in ("id", "type")})
                row = message["id"], own["id"], message["type"], seq, message["time"]["created"], data
                database.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?)", row)
    return path
