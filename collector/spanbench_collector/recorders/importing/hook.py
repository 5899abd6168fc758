"""Records a Claude Code session from its hook payloads.

A tool's payload becomes a span at once. When a turn ends, the transcript is imported: it has the tokens and
the exact results, and its spans replace the hook's.
"""

import os
from pathlib import Path
from typing import Any

from msgspec import Struct

from spanbench_collector.log.files import log_path, read_spans, write_whole
from spanbench_collector.log.spans import Attributes, encode_line
from spanbench_collector.measure.results import result_text
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.runs import sessions
from spanbench_collector.runs.identity import Run
from spanbench_collector.runs.imports import ImportOptions
from spanbench_collector.runs.sessions import CLAUDE_CODE, session_name
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError
from spanbench_core.fields import Amount, Name, convert
from spanbench_core.reading import decode, parse_json
from spanbench_core.store import Store, replace_file
from spanbench_core.vocabulary.imports import GIVEN, SESSION

_PLACE = "the hook's payload"
_TURN_ENDS = ("Stop", "SubagentStop", "SessionEnd")
_PATIENCE_S = 5  # The agent waits for us, and its next turn's end will catch up.
_INEXACT = "sizes from the hook are inexact or unknown: import the transcript"


class _Payload(Struct):
    session_id: Name
    hook_event_name: str = "PostToolUse"
    transcript_path: str | None = None
    cwd: str | None = None
    tool_name: str | None = None
    tool_input: Any = None
    tool_response: Any = None
    tool_use_id: str | None = None
    duration_ms: Amount | None = None
    error: Any = None


def record_hook(data: bytes, store: Store, options: ImportOptions, now_ns: int) -> None:
    """Record one payload. Events that say nothing about a run are passed over."""
    payload = convert(parse_json(decode(data), _PLACE), _Payload, _PLACE)
    if payload.hook_event_name in ("PostToolUse", "PostToolUseFailure"):
        _record_call(payload, store, options, now_ns)
    elif payload.hook_event_name in _TURN_ENDS and payload.transcript_path:
        _import_transcript(payload.transcript_path, payload, store, options, now_ns)


def _record_call(payload: _Payload, store: Store, options: ImportOptions, now_ns: int) -> None:
    if not payload.tool_name or not payload.tool_use_id:
        # Without the id, a later import could not tell that it has the same call.
        raise InputError(f"{_PLACE} lacks tool_name or tool_use_id. Import the transcript instead.")
    session = session_name(CLAUDE_CODE, payload.session_id)
    start_ns = now_ns - round((payload.duration_ms or 0) * 1e6)
    run = _wrapping_run(store) or _own_run(session, payload, store, options, start_ns)
    failed = payload.hook_event_name == "PostToolUseFailure"
    text, is_exact = (result_text(payload.error), True) if failed else _response_text(payload.tool_response)
    call = ToolCall(payload.tool_name, payload.tool_input, text, failed, payload.tool_use_id, payload.cwd)
    timing = v.timing(True, payload.duration_ms is not None)
    attributes: Attributes = {v.RECORDER: "hook", SESSION: session, v.TIMING: timing}
    attributes[v.CAVEATS] = None if is_exact else [_INEXACT]
    span = run.tool_span(call, start_ns, now_ns, attributes, sessions.call_key(payload.tool_use_id))
    write_whole(store, run.run_id, [span])


def _response_text(response: Any) -> tuple[str | None, bool]:
    """The text that the model was handed, as far as the payload shows it, and whether that is exact."""
    if not isinstance(response, dict):
        return result_text(response), response is not None
    if isinstance(response.get("content"), list):
        return result_text(response["content"]), False
    if isinstance(response.get("stdout"), str):
        return "\n".join(str(response[name]) for name in ("stdout", "stderr") if response.get(name)), False
    if isinstance(response.get("file"), dict):
        return result_text(response["file"].get("content")), False
    if isinstance(response.get("filenames"), list):
        return result_text(response.get("content")) or "\n".join(map(str, response["filenames"])), False
    return None, False  # An edit's response holds the whole file, of which the model sees little or none.


def _wrapping_run(store: Store) -> Run | None:
    """The run of `spanbench run -- COMMAND`, when the agent was started by that."""
    run_id = os.environ.get("SPANBENCH_RUN_ID")
    if not run_id:
        return None
    from spanbench_collector.runs.recording import join_run

    return join_run(store, run_id).run


def _own_run(session: str, payload: _Payload, store: Store, options: ImportOptions, start_ns: int) -> Run:
    """The session's run. Its start has a fixed file name, so that each call finds it without a search."""
    run_id = sessions.session_run_id(session)
    path = log_path(store, start_ns, run_id, "start")
    for span in read_spans(store.log.glob(f"*/{path.name}*")):
        return Run.from_span(span)
    repo = os.environ.get("CLAUDE_PROJECT_DIR") or payload.cwd
    run = options.run(run_id, sessions.own_scenario(CLAUDE_CODE, run_id), CLAUDE_CODE, "live", repo=repo)
    attributes = {SESSION: session, GIVEN: options.given({}), v.SOURCE: "Claude Code", v.TIMING: "start"}
    replace_file(path, encode_line(run.start_span(start_ns, attributes)))
    return run


def _import_transcript(
    name: str, payload: _Payload, store: Store, options: ImportOptions, now_ns: int
) -> None:
    from .batch import import_paths

    try:
        path = Path(name).expanduser()
        path.stat()  # From Python 3.14, `exists` hides every fault.
    except FileNotFoundError:
        return  # A session that ends before its first prompt has no file.
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{_PLACE}: cannot open transcript_path {name!r:.200}. Import the file.") from None
    if run := _wrapping_run(store):
        # Tells this import, and every later one, where the session's calls belong.
        link = {SESSION: session_name(CLAUDE_CODE, payload.session_id)}
        write_whole(store, run.run_id, [run.span("session", now_ns, now_ns, link)])
    if errors := import_paths([path], store, options, patience_s=_PATIENCE_S).errors:
        raise InputError(errors[0])
