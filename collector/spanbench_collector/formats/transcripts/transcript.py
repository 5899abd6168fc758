"""One transcript as a format reads it. Calls are measured as they come, so no result is held."""

import re
from typing import Any

from msgspec import Struct

from spanbench_collector.log.spans import Attributes, Span, derived_id
from spanbench_collector.measure.tools import ToolCall
from spanbench_collector.privacy.masking import mask
from spanbench_collector.runs.identity import LlmCall, Run
from spanbench_collector.runs.sessions import own_scenario, session_name, session_run_id
from spanbench_core import vocabulary as v
from spanbench_core.vocabulary.imports import PART
from .contract import ImportOptions
from .records import Lines

# Raise it when a reader comes to count fewer records in the same file, so that its reading still replaces the old one.
READER = 2
NO_RESULT = "a call has no result, so its size is unknown"
NO_CALL = 'a result whose call is not in the file counts under the tool "unknown"'
HIDDEN_COMPACTION = "tokens are too low: the transcript leaves out the request that compacted the context"

_WORK = re.compile(
    r'"(?:\w*usage|tokens|(?:input|output|prompt|completion)_?tokens|tool_?calls?|function_?call|(?:tool_?)?(?:call|use)_?id)"'
    r'\s*:\s*(?:[{\[]\s*["{]|["1-9])|"type"\s*:\s*"(?:\w*tool_?use|\w*call)"',
    re.I,
)
_MAX_NAMED_KINDS = 5
_GAP = "(not in the file)"


class RunPart(Struct, omit_defaults=True):
    """What one transcript says of its run. It is logged, since the run's other parts may come later."""

    name: str
    is_subagent: bool = False
    session: str = ""
    is_fork: bool = False  # May hold calls that were copied from another session.
    is_excerpt: bool = False  # History of this session, found in another session's file.
    is_warm_up: bool = False  # A request that the agent's program sends at launch, before any prompt.
    born_ns: int = 0  # Of two forks that share calls, the older one made them.
    reader: int = 1
    records: int = 0  # With last_ns, tells an older copy from a newer one.
    last_ns: int | None = None  # Of any record, also one that is no part of the conversation.
    lost: int = 0  # Lines that could not be read.
    # What holds usage or calls that are not counted: unknown kinds of record, and gaps.
    unread: list[str] = []
    start_ns: int | None = None
    end_ns: int | None = None
    status: v.Status = "ok"
    repo: str | None = None
    commit: str | None = None
    subagents: list[str] = []  # The parts that it refers to.
    steps: list[str] = []  # Digests that tell runs apart, for a format whose ids do not.
    answer_key: str = ""  # A digest of the `expect` that it was checked against.
    attributes: dict[str, Any] = {}  # For the run's span.
    caveats: list[str] = []


class Transcript:
    """Collects the calls of one part of a run. A later call with the same key replaces the earlier."""

    def __init__(
        self,
        options: ImportOptions,
        source: str,
        agent: str,
        session_id: str,
        part: RunPart,
        parent_id: str | None = None,
    ) -> None:
        """A subagent that has a session id of its own names its parent's in `parent_id`."""
        self.options = options
        self.source = source
        self.part = part
        self.session = part.session = session_name(agent, session_id)
        self.spans: dict[str, Span] = {}
        self.prompt_times: list[int | None] = []
        self.answer: str | None = None
        self._first_prompt: str | None = None
        self._cursor = 0
        self.waiting: dict[str, tuple[str, ToolCall, int | None, int, str | None]] = {}  # By call id.
        self._heard: dict[str | None, int] = {}
        self._prompt_parts: dict[str | None, dict[str, int]] = {}
        self._summaries: dict[str | None, int] = {}
        self.branch: str | None = None  # Git's, for the model calls that follow.
        self._thread = part.name if part.is_subagent else None
        part.reader = READER

        ledger, home = options.ledger, session_name(agent, parent_id or session_id)
        run_id = ledger.run_id_for(home, part.steps) if ledger else session_run_id(home)
        logged = ledger.run(run_id) if ledger else None
        if logged and part.is_subagent:
            part.repo = logged.attributes.get(v.REPO, part.repo)
        if logged and logged.is_wrapped:
            self.run = Run.from_span(logged.root())
        else:
            self.run = options.run(run_id, own_scenario(agent, run_id), agent, repo=part.repo)

    def saw(self, time_ns: int | None) -> None:
        """Note a record of the conversation. Idle time before the first and after the last is left out."""
        part = self.part
        self.passed(time_ns)
        if time_ns is not None:
            part.start_ns = time_ns if part.start_ns is None else min(part.start_ns, time_ns)
            part.end_ns = max(part.end_ns or 0, time_ns)

    def passed(self, time_ns: int | None) -> None:
        """Note any other record, which shows only how far the file goes."""
        part = self.part
        part.records += 1
        if time_ns is not None and time_ns > (part.last_ns or 0):
            part.last_ns = time_ns

    def heard(self, chars: int, thread: str | None = None, part: str | None = None) -> None:
        """Text that is no tool's result entered the context. `part` names it, if the user can switch it off."""
        self._heard[thread] = self._heard.get(thread, 0) + chars
        if part and chars:
            parts = self._prompt_parts.setdefault(thread, {})
            parts[part] = parts.get(part, 0) + chars

    def compacted(self, summary_chars: int, thread: str | None = None) -> None:
        self._summaries[thread] = self._summaries.get(thread, 0) + summary_chars
        self._heard.pop(thread, None)
        self._prompt_parts.pop(thread, None)

    def turn(self, call: LlmCall) -> LlmCall:
        """Give a model call what has entered its thread since the one before."""
        call.prompt_chars = self._heard.pop(call.thread, None)
        call.prompt_parts = self._prompt_parts.pop(call.thread, None)
        call.summary_chars = self._summaries.pop(call.thread, None)
        call.branch = self.branch
        return call

    def prompt(self, text: str, time_ns: int | None) -> None:
        self.prompt_times.append(time_ns)
        if self._first_prompt is None:
            self._first_prompt = mask(text) if self.run.rules.keep_content else ""

    def tool(
        self,
        key: str,
        call: ToolCall,
        start_ns: int | None,
        elapsed_ns: int | None = None,
        position: int | None = None,
        thread: str | None = None,
    ) -> Span:
        """`position` is where the call was made among the records; by default, at the latest."""
        elapsed_ns = None if elapsed_ns is None or elapsed_ns < 0 else elapsed_ns
        begin, end, attributes = self._placed(start_ns, elapsed_ns, position)
        attributes[v.THREAD] = thread or self._thread
        if call.result is None:
            self.caveat(NO_RESULT)
        span = self.spans[key] = self.run.tool_span(call, begin, end, attributes, key)
        return span

    def asked(self, key: str, call: ToolCall, time_ns: int | None, thread: str | None = None) -> None:
        """A call whose result is in a later record, under its call id. It counts even if that never comes."""
        self._settle(call.call_id or "", key)
        if key not in self.spans:
            self.waiting.setdefault(call.call_id or "", (key, call, time_ns, self.part.records, thread))

    def answered(self, key: str, call_id: str, text: str, is_error: bool, time_ns: int | None) -> None:
        """`key` is for a result whose call is not in the file."""
        if call_id in self.waiting:
            key, call, start_ns, position, thread = self.waiting.pop(call_id)
            call.result, call.is_error = text, is_error
            elapsed_ns = time_ns - start_ns if time_ns and start_ns else None
            self.tool(key, call, start_ns, elapsed_ns, position, thread)
        elif key not in self.spans:
            self.caveat(NO_CALL)
            self.tool(key, ToolCall("unknown", None, text, is_error, call_id), time_ns)

    def llm(self, key: str, call: LlmCall, time_ns: int | None, position: int | None = None) -> Span:
        """No format says when a request was sent, so a reply has a time and no length."""
        begin, end, attributes = self._placed(time_ns, None, position)
        call.thread, call.branch = call.thread or self._thread, call.branch or self.branch
        span = self.spans[key] = self.run.llm_span(call, begin, end, attributes, key)
        return span

    def caveat(self, text: str | None) -> None:
        if text and text not in self.part.caveats:
            self.part.caveats.append(text)

    def lacks(self, caveat: str) -> None:
        """Tokens were spent that the file does not state, so its totals are lower bounds."""
        self.caveat(caveat)
        if _GAP not in self.part.unread:
            self.part.unread.append(_GAP)

    def unknown(self, kind: object, raw: str | bytes) -> None:
        """A record that its reader neither reads nor ignores on purpose. It may be the format's next change."""
        name, unread = mask(str(kind)[:60]), self.part.unread
        if name in unread or len(unread) >= _MAX_NAMED_KINDS:
            return
        if _WORK.search(raw if isinstance(raw, str) else raw.decode(errors="replace")):
            unread.append(name)
            self.caveat(
                f'records of the unknown kind "{name}" hold usage or a tool call, and are not counted'
            )

    def start_over(self) -> None:
        """Forget all so far: it was another session's history."""
        self.spans.clear()
        self.prompt_times.clear()
        self._heard.clear()
        self._prompt_parts.clear()
        self._summaries.clear()
        self.part.start_ns = self.answer = self._first_prompt = None

    def finish(self, lines: Lines[Any] | None = None) -> "Transcript":
        part = self.part
        self.settle_all()
        if lines and lines.lost:
            part.lost = len(lines.lost)
            self.caveat(lines.caveat)
        part.answer_key = answer_key(self.run)
        if not part.is_subagent:
            part.attributes.update(self.run.answer_attributes(self.answer))
            if self._first_prompt and not self.run.scenario.question:
                part.attributes[v.QUESTION] = self._first_prompt
        self.answer = None
        return self

    def settle_all(self) -> None:
        for call_id in list(self.waiting):
            self._settle(call_id)

    def _settle(self, call_id: str, unless_key: str | None = None) -> None:
        """Log a waiting call without its result."""
        if call_id in self.waiting and self.waiting[call_id][0] != unless_key:
            key, call, start_ns, position, thread = self.waiting.pop(call_id)
            self.tool(key, call, start_ns, None, position, thread)

    def _placed(
        self, start_ns: int | None, elapsed_ns: int | None, position: int | None
    ) -> tuple[int, int, Attributes]:
        # A call with no time is laid after the one before, and marked so that nothing reads that time.
        begin = self._cursor if start_ns is None else start_ns
        self._cursor = begin + (elapsed_ns or 0)
        position = self.part.records if position is None else position
        attributes = {
            v.RECORDER: "transcript",
            PART: self.part.name,
            # Only times can place a subagent's calls among its parent's.
            v.POSITION: None if self.part.is_subagent else position,
            v.TIMING: v.timing(start_ns is not None, elapsed_ns is not None),
        }
        return begin, self._cursor, attributes


def answer_key(run: Run) -> str:
    expect = run.scenario.expect
    return derived_id(expect.facts, expect.answer, digits=8) if expect.facts or expect.answer else ""
