"""A run's identity, and the spans that every source builds from it."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from spanbench_collector.log.spans import Attributes, Span, compact, derived_id, random_id
from spanbench_collector.measure.paths import repo_path
from spanbench_collector.measure.tools import ToolCall, ToolRules, tool_attributes
from spanbench_collector.privacy.content import masked_values
from spanbench_collector.privacy.masking import mask
from spanbench_core import vocabulary as v
from spanbench_scenarios.scenario import Expect, Scenario


class LlmCall(Struct):
    """One reply of a model. None is unknown."""

    model: str | None = None
    response_id: str | None = None
    input_tokens: int | None = None  # Includes cache reads and writes.
    cached_tokens: int | None = None  # Cache reads.
    output_tokens: int | None = None  # Includes reasoning.
    # The vocabulary explains the rest.
    cache_write_tokens: int | None = None
    hour_write_tokens: int | None = None
    tier: str | None = None
    thread: str | None = None
    prompt_chars: int | None = None
    reply_chars: int | None = None
    summary_chars: int | None = None
    call_count: int | None = None
    provider: str | None = None
    region: str | None = None
    units: dict[str, int] | None = None
    is_cut: bool = False
    system_chars: int | None = None
    broken_prefix: tuple[str, int] | None = None
    prompt_parts: dict[str, int] | None = None
    branch: str | None = None
    asked_tools: list[str] | None = None

    def attributes(self) -> Attributes:
        return {
            v.KIND: "llm",
            v.MODEL: self.model,
            v.RESPONSE_ID: self.response_id,
            v.INPUT_TOKENS: self.input_tokens,
            v.CACHED_TOKENS: self.cached_tokens,
            v.OUTPUT_TOKENS: self.output_tokens,
            v.CACHE_WRITE_TOKENS: self.cache_write_tokens,
            v.HOUR_WRITE_TOKENS: self.hour_write_tokens or None,
            v.TIER: self.tier,
            v.THREAD: self.thread,
            v.PROMPT_CHARS: self.prompt_chars or None,
            v.REPLY_CHARS: self.reply_chars,
            v.SUMMARY_CHARS: self.summary_chars,
            v.CALL_COUNT: self.call_count,
            v.PROVIDER: self.provider and mask(self.provider[:100]),
            v.REGION: self.region,
            v.UNITS: None if self.units is None else compact(self.units),
            v.IS_CUT: self.is_cut or None,
            v.SYSTEM_CHARS: self.system_chars or None,
            v.DIFFERS_IN: self.broken_prefix and self.broken_prefix[0],
            v.DIFFERS_AT: self.broken_prefix and self.broken_prefix[1],
            v.PROMPT_PARTS: compact(self.prompt_parts) if self.prompt_parts else None,
            v.ASKED_TOOLS: None if self.asked_tools is None else compact(self.asked_tools),
            v.BRANCH: _masked_branch(self.branch) if self.branch else None,
        }


class Run(Struct):
    scenario: Scenario
    mode: str
    run_id: str = field(default_factory=random_id)
    origin: v.Origin = "live"
    label: str | None = None
    commit: str | None = None
    repo: str | None = None
    internal: str | None = None
    rules: ToolRules = field(default_factory=ToolRules)
    is_base: bool = False

    def span(
        self,
        name: str,
        start_ns: int,
        end_ns: int,
        attributes: Attributes,
        key: object = None,
        is_error: bool = False,
    ) -> Span:
        """A span of this run. Those made with the same `key` are versions of one span."""
        return Span(
            name,
            trace_id=_trace_id(self.run_id),
            span_id=random_id() if key is None else derived_id(key),
            parent_id=None if key == "run" else _ROOT_ID,
            start_ns=start_ns,
            end_ns=max(start_ns, end_ns),
            attributes={v.RUN_ID: self.run_id, **attributes},
            is_error=is_error,
        )

    def start_span(self, start_ns: int, attributes: Attributes | None = None) -> Span:
        """Logged first, so that a run that is killed still shows."""
        return self._own_span("run_start", start_ns, start_ns, attributes or {})

    def end_span(self, start_ns: int, end_ns: int, status: v.Status, attributes: Attributes) -> Span:
        span = self._own_span("run", start_ns, end_ns, {v.STATUS: status, **attributes})
        span.is_error = status == "failed"
        return span

    def tool_attributes(self, call: ToolCall) -> Attributes:
        return tool_attributes(call, self.rules, self.repo, self.scenario.expect.facts)

    def tool_span(
        self, call: ToolCall, start_ns: int, end_ns: int, attributes: Attributes, key: object = None
    ) -> Span:
        """`attributes` names the recorder, and holds whatever else the source adds."""
        measured = {**self.tool_attributes(call), **attributes}
        return self.span(f"execute_tool {call.name}", start_ns, end_ns, measured, key, call.is_error)

    def llm_span(
        self, call: LlmCall, start_ns: int, end_ns: int, attributes: Attributes, key: object = None
    ) -> Span:
        measured = {v.OPERATION: "chat", **call.attributes(), **attributes}
        return self.span(f"chat {call.model or ''}".strip(), start_ns, end_ns, measured, key)

    def schemas_span(
        self, source: str, tools: Sequence[Mapping[str, Any]] | None, time_ns: int, attributes: Attributes
    ) -> Span:
        """What a server or a model's request offers. `source` tells the run's servers apart."""
        own: Attributes = {v.KIND: "tool_schemas", v.SCHEMA_SOURCE: source, **attributes}
        if tools is not None:
            sizes = {tool_name(tool): len(compact(tool)) for tool in tools}
            own |= {v.SCHEMA_CHARS: len(compact(tools)), v.SCHEMA_TOOLS: compact(sizes)}
        return self.span("tool schemas", time_ns, time_ns, own)

    def mark_span(self, name: str, time_ns: int, answer_quality: str | None, notes: str | None) -> Span:
        attributes = {v.KIND: "mark", v.MARK: name, v.ANSWER_QUALITY: answer_quality}
        return self.span(f"mark {name}", time_ns, time_ns, {**attributes, v.NOTES: notes and mask(notes)})

    def answer_attributes(self, answer: str | None) -> Attributes:
        """Check the final answer against the key. The answer itself is dropped."""
        if answer is None or not self.scenario.expect.answer:
            return {}
        return {v.ANSWER_FOUND: [entry for entry in self.scenario.expect.answer if entry in answer]}

    def _own_span(
        self, kind: Literal["run_start", "run"], start_ns: int, end_ns: int, more: Attributes
    ) -> Span:
        scenario, expect = self.scenario, self.scenario.expect
        attributes = {
            v.KIND: kind,
            v.SCENARIO_ID: scenario.scenario_id,
            v.SCENARIO_NAME: scenario.scenario_name,
            v.QUESTION: scenario.question,
            v.TAGS: scenario.tags or None,
            v.EXPECT_FILES: [repo_path(name, self.repo) for name in expect.files] or None,
            v.EXPECT_FACTS: expect.facts or None,
            v.EXPECT_ANSWER: expect.answer or None,
            v.MODE: self.mode,
            v.REVISION: self.label or self.commit,
            v.COMMIT: self.commit,
            v.IS_BASE: self.is_base or None,
            v.ORIGIN: self.origin,
            v.REPO: self.repo,
            v.INTERNAL: self.internal or scenario.internal,
            v.TOOL_RULES: msgspec.json.encode(self.rules).decode() if self.origin == "live" else None,
            **extra_attributes(scenario.extra),
            **more,
        }
        attributes |= masked_values({name: attributes[name] for name in _FREE_TEXT if attributes.get(name)})
        return self.span(f"{kind} {scenario.scenario_id}", start_ns, end_ns, attributes, key=kind)

    @classmethod
    def from_span(cls, span: Span) -> "Run":
        """As much of a logged run as another process needs to add to it."""
        given = span.attributes
        return cls(
            Scenario(given[v.SCENARIO_ID], expect=Expect(facts=given.get(v.EXPECT_FACTS, []))),
            given[v.MODE],
            given[v.RUN_ID],
            repo=given.get(v.REPO),
            rules=msgspec.json.decode(given.get(v.TOOL_RULES, "{}"), type=ToolRules),
        )


def tool_name(tool: Mapping[str, Any]) -> str:
    """OpenAI's chat API wraps it, and a provider's own tool has only a type."""
    inner = tool.get(str(tool.get("type")))
    return str(tool.get("name") or (isinstance(inner, dict) and inner.get("name")) or tool.get("type"))


def server_attributes(about: Mapping[str, Any], instructions: object) -> Attributes:
    name = " ".join(str(about[key]) for key in ("name", "version") if about.get(key))
    return {
        v.SERVER_NAME: mask(name[:200]) or None,
        v.INSTRUCTION_CHARS: len(instructions) if isinstance(instructions, str) else 0,
    }


_ROOT_ID = derived_id("run")
_FREE_TEXT = (v.SCENARIO_NAME, v.QUESTION, v.NOTES, v.INTERNAL, v.PROBLEM, v.CAVEATS, v.REVISION)


@functools.lru_cache(maxsize=64)
def _masked_branch(name: str) -> str:
    return mask(name[:250])


@functools.lru_cache(maxsize=64)
def _trace_id(run_id: str) -> str:
    return derived_id(run_id, digits=32)


def extra_attributes(fields: Attributes) -> Attributes:
    """Keep a source's unknown fields, for queries."""
    return {v.EXTRA + key: value for key, value in masked_values(fields).items()}
