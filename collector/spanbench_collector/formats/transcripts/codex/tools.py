"""Codex's tool calls and their outputs, in the shapes that its versions have given them."""

import re
from typing import Any

from spanbench_collector.formats.loose import dig, mapping, parsed, text
from spanbench_collector.formats.transcripts.records import text_of
from spanbench_collector.measure.tools import ToolCall

_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.M)
_REFUSAL = re.compile(
    r"apply_patch verification failed|failed (?:to parse function arguments|in sandbox)|execution error"
    r"|(?:exec command|patch) rejected|unsupported call|aborted|\w+ failed: |Script (?:failed|terminated)"
)
_SCRIPT_CALL = re.compile(r"\btools\.(\w+)\s*\(")
_SCRIPT_COMMAND = re.compile(
    r"""\b(?:cmd|command)["']?\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`)"""
)


def tool_call(
    kind: str, name: object, namespace: object, arguments: Any, call_id: str, cwd: str | None
) -> ToolCall:
    own = str(name or ("tool_search" if kind == "tool_search_call" else "shell"))
    prefix = f"{server}__" if (server := text(namespace).rstrip("_")).startswith("mcp__") else ""
    call = ToolCall(prefix + own, arguments, call_id=call_id, cwd=cwd)
    if kind == "tool_search_call":
        call.kind = "other"  # It finds tools, and nothing in the repository.
    elif kind == "custom_tool_call" and own == "exec" and isinstance(arguments, str):
        _read_script(call, arguments)
    return call


def _read_script(call: ToolCall, script: str) -> None:
    """In code mode the model writes JavaScript that calls tools, and is handed what that prints: one call."""
    tools = list(dict.fromkeys(_SCRIPT_CALL.findall(script)))
    commands = [text(parsed(quoted)) or quoted[1:-1] for quoted in _SCRIPT_COMMAND.findall(script)]
    if tools and commands:
        call.arguments = {"cmd": "; ".join(commands), "script": script}
    else:
        call.kind, call.target = "edit" if "apply_patch" in tools else "other", ", ".join(tools)


def has_failed(kind: str, result: Any, success: Any, item: Any) -> bool:
    """Whether an event about a call says that it failed, which its output may not."""
    if kind == "mcp_tool_call_end":
        return "Err" in mapping(result) or dig(result, "Ok", "isError") is True
    if kind == "item_completed":
        status = text(dig(item, "status")).lower()
        return status in ("failed", "declined") or dig(item, "result", "isError") is True
    return success is False


def unwrap(output: Any) -> tuple[str, bool, int | None]:
    """A result's text, whether it failed, and the duration that it states."""
    value = parsed(output) if isinstance(output, str) and output.startswith(("{", "[{")) else output
    if isinstance(value, dict) and isinstance(value.get("metadata"), dict) and "output" in value:
        seconds = value["metadata"].get("duration_seconds")
        # It is rounded to tenths, so 0.0 is no measurement.
        stated_ns = round(seconds * 1e9) if isinstance(seconds, int | float) and 0 < seconds < 1e7 else None
        return text_of(value["output"]), value["metadata"].get("exit_code") not in (0, None), stated_ns
    if isinstance(output, dict) and ("content" in output or "output" in output):
        failed = output.get("success") is False or bool(output.get("isError"))
        return text_of(output.get("content", output.get("output"))), failed, None
    is_blocks = isinstance(value, list) and all(dig(block, "type") == "text" for block in value)
    said = text_of(value if is_blocks else output)
    code = _EXIT_CODE.search(said[:200].partition("Output:")[0])
    return said, code[1] != "0" if code else _REFUSAL.match(said) is not None, None
