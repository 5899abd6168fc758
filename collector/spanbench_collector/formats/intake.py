"""The one way into the log for spans that others made: measure the call, then drop the content."""

import functools
import os
from collections.abc import Iterable

from msgspec.structs import replace

from spanbench_collector.log.spans import Attributes, Span
from spanbench_collector.measure.tools import ToolRules, tool_attributes
from spanbench_collector.privacy import content
from spanbench_collector.privacy.masking import mask
from spanbench_collector.runs.identity import LlmCall, Run
from spanbench_core import vocabulary as v
from .dialects import DIALECTS
from .dialects.contract import CUT, Sighting, count, is_cut_json, unread
from .model_apis.addresses import is_model_url, shown_url

_PREFIXES = tuple(prefix for dialect in DIALECTS for prefix in dialect.PREFIXES)
_LIMIT_VARIABLES = ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
# Attributes that always hold whole JSON, so that one which does not shows where the limit is.
_ALWAYS_JSON = (
    "gen_ai.input.messages",
    "gen_ai.tool.definitions",
    "logfire.json_schema",
    "pydantic_ai.all_messages",
    "ai.prompt.messages",
    "traceloop.entity.input",
    "gcp.vertex.agent.llm_request",
)
_MAYBE_CUT = "a tool result has the round length of an attribute length limit, and may have been cut"
_KINDS = (v.OPERATION, "openinference.span.kind", "llm.request.type", "ai.operationId")
_EMBEDDED_TOKENS = ("gen_ai.usage.prompt_tokens", "llm.token_count.prompt", "ai.usage.tokens", v.INPUT_TOKENS)
_URLS = ("url.full", "url.path", "http.url", "http.target")
_RUN_NAMES = (v.RUN_ID, v.SCENARIO_ID, v.MODE, v.REVISION)


def normalise(span: Span, run: Run | None, length_limit: int | None = None) -> Span:
    """The span as the log holds it, under its own ids. The given one is not changed.

    A result as long as `length_limit`, or as the limit in this process's OTEL variables, was cut.
    A `length_limit` of 0 says that the sender has already taken out any cut result.
    """
    if span.end_ns < span.start_ns:  # The clock was set back, so the call counts but its length is unknown.
        mended = normalise(replace(span, end_ns=span.start_ns), run, length_limit)
        return replace(mended, attributes={**mended.attributes, v.TIMING: "start"})
    given = span.attributes
    if v.KIND in given:
        return masked(span if run is None else replace(span, attributes={v.RUN_ID: run.run_id, **given}))
    is_framework = _is_framework(span.scope, tuple(given))
    keep: content.Keep = "all" if run and run.rules.keep_content else "listed" if is_framework else "short"
    attributes = content.clean_attributes(given, keep)
    for name in _URLS:
        if isinstance(url := attributes.get(name), str) and is_model_url(url):
            attributes[name] = shown_url(url)
    cleaned = replace(span, attributes=attributes)
    cleaned.name = content.clean_name(span.name)
    cleaned.resource = _clean_resource(span.resource)
    cleaned.events = span.events and content.clean_events(span.events, keep)
    cleaned.status_message = mask(span.status_message) if span.status_message and keep == "all" else None
    if is_framework and (sighting := _sighting(span)):
        _measure(sighting, span, cleaned, run, length_limit)
    if run:
        for name in _RUN_NAMES:  # The run's own span says these, and must be the only one that does.
            attributes.pop(name, None)
        attributes[v.RUN_ID] = run.run_id
    return cleaned


def masked(span: Span) -> Span:
    """A span in the log's own form, which anyone may have written."""
    return replace(
        span,
        name=mask(span.name),
        attributes=content.masked_values(span.attributes),
        resource=content.masked_values(span.resource),
        events=content.clean_events(span.events, "all"),
        status_message=span.status_message and mask(span.status_message),
    )


def find_length_limit(spans: Iterable[Span]) -> int | None:
    """The attribute length limit that these spans were written under, when one of them shows it."""
    values = (span.attributes.get(name) for span in spans for name in _ALWAYS_JSON)
    return next((len(value) for value in values if value and is_cut_json(value)), None)


@functools.lru_cache(maxsize=512)
def _is_framework(scope: str, names: tuple[str, ...]) -> bool:
    return any(name.startswith(_PREFIXES) for name in (scope, *names))


@functools.cache
def _limit_in_environment() -> int | None:
    limit = next(filter(None, map(os.environ.get, _LIMIT_VARIABLES)), "").strip()
    return int(limit) if limit.isdecimal() else None


def _sighting(span: Span) -> Sighting | None:
    dialect = next((dialect for dialect in DIALECTS if dialect.claims(span)), None)
    return (dialect.read(span) if dialect else None) or _embedding(span.attributes)


def _embedding(given: Attributes) -> Sighting | None:
    """It is billed, and is no part of a conversation."""
    kind = next((given[name] for name in _KINDS if "embed" in str(given.get(name)).lower()), None)
    return unread(str(kind)) if kind and count(given, *_EMBEDDED_TOKENS) else None


def _measure(sighting: Sighting, span: Span, cleaned: Span, run: Run | None, limit: int | None) -> None:
    call, caveat = sighting.call, sighting.caveat
    if call is None:
        measured: Attributes = {v.UNREAD: True}
    elif isinstance(call, LlmCall):
        measured = call.attributes()
    else:
        size = len(call.result or "")
        if size and (size == limit or size == _limit_in_environment()):
            call.result, caveat = None, CUT
        elif limit is None and size >= 1000 and (size % 1000 == 0 or size & (size - 1) == 0):
            caveat = caveat or _MAYBE_CUT  # Or the tool's own cap, and then the size is right.
        measured = run.tool_attributes(call) if run else tool_attributes(call, _DEFAULT_RULES, None, ())
        cleaned.is_error = call.is_error
    measured[v.RECORDER] = sighting.recorder
    measured[v.OBSERVER] = f"{span.scope} {sighting.layer}".strip()
    measured[v.CAVEATS] = [caveat] if caveat else None
    attributes = cleaned.attributes
    for name, value in measured.items():
        if value is None:
            attributes.pop(name, None)
        else:
            attributes[name] = value


_DEFAULT_RULES = ToolRules()
_last_resource: tuple[Attributes, Attributes] = ({}, {})


def _clean_resource(resource: Attributes) -> Attributes:
    """A process sends the same resource with every span, so the last answer is nearly always right."""
    global _last_resource
    given, cleaned = _last_resource
    if resource != given:
        cleaned = content.clean_attributes(resource, "short")
        _last_resource = dict(resource), cleaned
    return cleaned.copy()
