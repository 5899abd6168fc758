"""One transcript as a format reads it. Calls are measured as they come, so no result is held."""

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


class Part(Struct, omit_defaults=True):
    """What one transcript says of its run. It is logged, since the run's other parts may come later."""

    name: str
    is_subagent: bool = False
    session: str = ""
    is_fork: bool = False  # May hold calls that were copied from another session.
    is_excerpt: bool = False  # History of this session, found in another session's file.
    born_ns: int = 0  # Of two forks that share calls, the older one made them.
    records: int = 0  # With end_ns, tells an older copy from a newer one.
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
        part: Part,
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
        part.records += 1
        if time_ns is not None:
            if part.start_ns is None or time_ns < part.start_ns:
                part.start_ns = time_ns
            if part.end_ns is None or time_ns > part.end_ns:
                part.end_ns = time_ns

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
    ) -> Span:
        """`position` is where the call was made among the records; by default, at the latest."""
        elapsed_ns = None if elapsed_ns is None or elapsed_ns < 0 else elapsed_ns
        begin, end, attributes = self._placed(start_ns, elapsed_ns, position)
        span = self.spans[key] = self.run.tool_span(call, begin, end, attributes, key)
        return span

    def llm(self, key: str, call: LlmCall, time_ns: int | None, position: int | None = None) -> Span:
        """No format says when a request was sent, so a reply has a time and no length."""
        begin, end, attributes = self._placed(time_ns, None, position)
        span = self.spans[key] = self.run.llm_span(call, begin, end, attributes, key)
        return span

    def caveat(self, text: str) -> None:
        if text not in self.part.caveats:
            self.part.caveats.append(text)

    def start_over(self) -> None:
        """Forget all so far: it was another session's history."""
        self.spans.clear()
        self.prompt_times.clear()
        self.part.start_ns = self.answer = self._first_prompt = None

    def finish(self) -> "Transcript":
        part = self.part
        part.answer_key = answer_key(self.run)
        if not part.is_subagent:
            part.attributes.update(self.run.answer_attributes(self.answer))
            if self._first_prompt and not self.run.scenario.question:
                part.attributes[v.QUESTION] = self._first_prompt
        self.answer = None
        return self

    def _placed(
        self, start_ns: int | None, elapsed_ns: int | None, position: int | None
    ) -> tuple[int, int, Attributes]:
        # A call with no time is laid after the one before, and marked so that nothing reads that time.
        begin = self._cursor if start_ns is None else start_ns
        self._cursor = begin + (elapsed_ns or 0)
        position = self.part.records if position is None else position
        attributes = {
            v.ROUTE: "transcript",
            PART: self.part.name,
            # Only times can place a subagent's calls among its parent's.
            v.POSITION: None if self.part.is_subagent else position,
            v.TIMING: v.timing(start_ns is not None, elapsed_ns is not None),
        }
        return begin, self._cursor, attributes


def answer_key(run: Run) -> str:
    expect = run.scenario.expect
    return derived_id(expect.facts, expect.answer, digits=8) if expect.facts or expect.answer else ""
