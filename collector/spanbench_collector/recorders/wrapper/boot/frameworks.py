"""Switches on a framework's spans when the agent first uses it, unless the app has done so itself.

Not at import: by first use the app has set up its own telemetry, and no module is half loaded.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from .channel import guarded, note

_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def pydantic_ai(module: Any) -> None:
    def switch_on() -> None:
        from .tracer import Provider

        if not module.Agent._instrument_default:
            settings = importlib.import_module("pydantic_ai.models.instrumented").InstrumentationSettings
            module.Agent.instrument_all(settings(tracer_provider=Provider()))

    _before_first_call(module.Agent, "__init__", "pydantic-ai", switch_on)


def openai_agents(module: Any) -> None:
    choices = {"openinference.instrumentation.openai_agents": "OpenAIAgentsInstrumentor"}
    # By default this instrumentor removes the app's trace processors.
    switch_on = functools.partial(_instrument, "openai-agents", choices, exclusive_processor=False)
    _before_first_call(module.DefaultTraceProvider, "create_trace", "openai-agents", switch_on)


def langchain(module: Any) -> None:
    choices = {
        "opentelemetry.instrumentation.langchain": "LangchainInstrumentor",
        "openinference.instrumentation.langchain": "LangChainInstrumentor",
    }

    def switch_on() -> None:
        manager = module.BaseCallbackManager
        create = manager.__init__
        # OpenLLMetry's uninstrument leaves its wrapper on, and that would keep the app's handler out.
        _instrument("LangChain", choices, undo=lambda: setattr(manager, "__init__", create))

    _before_first_call(module, "_configure", "LangChain", switch_on)


def smolagents(module: Any) -> None:
    choices = {"openinference.instrumentation.smolagents": "SmolagentsInstrumentor"}
    switch_on = functools.partial(_instrument, "smolagents", choices)
    _before_first_call(module.MultiStepAgent, "__init__", "smolagents", switch_on)


def google_adk(module: Any) -> None:
    """Its spans are always on, but hold tool results only on request."""
    from opentelemetry import trace

    configured = getattr(module, "_read_content_capturing_mode", None)
    if configured is None:  # Older versions record results by default.
        return
    on_spans = module.ContentCapturingMode.SPAN_ONLY

    def mode() -> Any:
        # Only while the spans come to us alone: content must not reach the app's backend unasked.
        is_ours = isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        return on_spans if is_ours and _CONTENT_VARIABLE not in os.environ else configured()

    module._read_content_capturing_mode = mode


def _before_first_call(owner: Any, name: str, framework: str, switch_on: Callable[[], None]) -> None:
    original = getattr(owner, name)
    lock = threading.RLock()  # Other threads wait, or their first calls would go unseen.
    started = finished = False

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal started, finished
        if not finished:
            with lock:
                if not started:
                    started = True
                    with guarded(f"switch on the spans of {framework}"):
                        switch_on()
                    finished = True
        return original(*args, **kwargs)

    setattr(owner, name, call)


def _instrument(
    framework: str, choices: dict[str, str], undo: Callable[[], None] | None = None, **options: Any
) -> None:
    """Use the first of the instrumentors that is installed. Two would report each call twice."""
    for module, name in choices.items():
        known = getattr(sys.modules.get(module), name, None)
        # Not by calling the class, which would reset the options that the app gave it.
        if getattr(getattr(known, "_instance", None), "is_instrumented_by_opentelemetry", False):
            return
    for module, name in choices.items():
        try:
            kind = getattr(importlib.import_module(module), name)
        except ModuleNotFoundError as error:
            if f"{module}.".startswith(f"{error.name}."):
                continue
            raise
        from .tracer import Provider

        instrumentor = getattr(kind, "_instance", None) or kind()
        instrumentor.instrument(tracer_provider=Provider(), raise_exception_on_conflict=True, **options)
        _give_way(instrumentor, undo)
        return
    package = next(iter(choices)).replace(".", "-").replace("_", "-")
    note("hint", f"{framework} makes no spans without an instrumentor: install {package} beside it.")


def _give_way(instrumentor: Any, undo: Callable[[], None] | None) -> None:
    """An instrumentor takes only its first `instrument` call, and the app's must still count."""

    def instrument(**options: Any) -> Any:
        del instrumentor.instrument
        with guarded("hand an instrumentor over to the app"):
            instrumentor.uninstrument()
            if undo:
                undo()
        return instrumentor.instrument(**options)

    instrumentor.instrument = instrument
