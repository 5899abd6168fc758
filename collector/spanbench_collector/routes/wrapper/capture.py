"""Captures an unchanged agent: a receiver in our process, and an environment that leads the agent to it."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from spanbench_collector.formats.intake import normalise
from spanbench_collector.formats.model_apis.formats import MODEL_PATHS
from spanbench_collector.formats.model_apis.observer import Exchange, WireObserver
from spanbench_collector.log.otlp import decode_spans
from spanbench_collector.log.spans import Span
from spanbench_collector.privacy.masking import mask
from spanbench_collector.routes.otlp.receiver import Handler, Receiver
from spanbench_collector.runs.recording import Recording
from spanbench_core import vocabulary as v
from spanbench_core.errors import warn_once

_HOOK_VARIABLE = "SPANBENCH_HOOK"  # The hook spells it out, as it can import nothing of ours.
_STARTUP = str(Path(__file__).parent / "boot" / "startup")
_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"


class Session:
    """Start the agent with `environment`. Once it has ended, `caveats` and `likely_cause` are final."""

    def __init__(self, recording: Recording, environ: Mapping[str, str]) -> None:
        self.environment = {**environ, **recording.environment()}
        self._recording = recording
        self._wire = WireObserver(recording.run)
        self._lock = threading.Lock()
        self._notes: dict[str, list[str]] = {"caveat": [], "hint": [], "attached": []}
        self._span_ids: set[str] = set()
        self._tools_in_spans: set[str] = set()
        self._has_own_endpoint = False
        # With the run's id in it, a process left over from an earlier run cannot reach this one.
        self._path = f"/hook/{recording.run.run_id}/"

    @property
    def caveats(self) -> list[str]:
        """What was missed, or could not be attached to."""
        with self._lock:
            return [*self._notes["caveat"], *self._wire.caveats(self._tools_in_spans)]

    @property
    def likely_cause(self) -> str:
        """Why the run may have no tool events, in whole sentences."""
        doubts = [f"{caveat[0].upper()}{caveat[1:]}." for caveat in self.caveats]
        hints = self._notes["hint"]
        if self._wire.model_calls:
            found = f"No tool result was sent to the model in its {self._wire.model_calls} call(s)."
        elif self._wire.failures:
            found = f"Every request to the model failed: {', '.join(self._wire.failures)}."
        elif self._span_ids:
            found = f"None of the agent's {len(self._span_ids)} span(s) is a tool call in a known dialect."
        elif self._notes["attached"]:
            found = (
                "The hook attached, but saw no spans, and no OpenAI or Anthropic traffic over httpx. "
                "Wrap the tools in spanbench.tool(), or their MCP server in `spanbench proxy`."
            )
        elif doubts:
            found = ""
        else:
            found = (
                "No Python process imported httpx or OpenTelemetry with our hook in place (python -I or -E, "
                "or a replaced PYTHONPATH, leaves it out), and no spans came over OTLP."
            )
        if self._has_own_endpoint and not self._notes["attached"]:
            hints = [*hints, "The agent's spans go to the OTLP endpoint that its environment names."]
        return " ".join(filter(None, [found, *doubts, *hints]))

    def _listen(self, stack: ExitStack) -> None:
        routes = {
            "span": lambda body: self._take_spans(decode_spans(json.loads(body)), length_limit=0),
            "request": self._exchange_handler(self._wire.request),
            "response": self._exchange_handler(self._wire.response),
            "note": lambda body: self._take_note(json.loads(body)),
        }
        receiver = Receiver(self._take_spans, routes={self._path + key: way for key, way in routes.items()})
        self._point_at(stack.enter_context(receiver).url)

    def _point_at(self, url: str) -> None:
        given, address = self.environment, urlsplit(url)
        if _HOOK_VARIABLE in given and f'"{given.get(_ENDPOINT)}"' in given[_HOOK_VARIABLE]:
            del given[_ENDPOINT]  # Not the user's: it belongs to a run around this one.
        hook = {"url": url, "host": address.hostname, "port": address.port, "path": self._path}
        given[_HOOK_VARIABLE] = json.dumps({**hook, "model_paths": MODEL_PATHS})
        given["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, given.get("PYTHONPATH")]))
        protocol = given.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or given.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        # We do not speak gRPC, and whoever asks for it without an endpoint means the default one.
        self._has_own_endpoint = protocol == "grpc" or any(
            given.get(name) for name in (_ENDPOINT, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        )
        if not self._has_own_endpoint:
            given[_ENDPOINT] = url
            given.setdefault("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
            given.setdefault("OTEL_BSP_SCHEDULE_DELAY", "200")  # In ms; a kill loses the batch in hand.

    def _take_spans(self, spans: list[Span], length_limit: int | None = None) -> None:
        with self._lock:
            # The app's own exporter may send again what the hook has sent.
            fresh = {span.trace_id + span.span_id: span for span in spans}
            fresh = {key: span for key, span in fresh.items() if key not in self._span_ids}
            if self._recording.add(self._measured(span, length_limit) for span in fresh.values()):
                self._span_ids.update(fresh)

    def _measured(self, span: Span, length_limit: int | None) -> Span:
        span = normalise(span, self._recording.run, length_limit)
        if span.attributes.get(v.KIND) == "tool":
            self._tools_in_spans.add(str(span.attributes.get(v.TOOL_NAME)))
        return span

    def _exchange_handler(self, observe: Callable[[Exchange, bytes], list[Span]]) -> Handler:
        def handle(body: bytes) -> None:
            facts, _, payload = body.partition(b"\n")
            with self._lock:
                if spans := observe(msgspec.json.decode(facts, type=Exchange), payload):
                    self._recording.add(spans)

        return handle

    def _take_note(self, note: Mapping[str, str]) -> None:
        with self._lock:
            for kind, text in note.items():
                if (line := mask(text)[:300]) not in self._notes[kind]:
                    self._notes[kind].append(line)


@contextmanager
def capture(recording: Recording, environ: Mapping[str, str]) -> Iterator[Session]:
    """Write to `recording` what an agent does while the block lasts. `environ` is not changed."""
    session = Session(recording, environ)
    with ExitStack() as stack:
        try:
            session._listen(stack)
        except Exception as error:  # The agent runs on, and the API and the proxy can still record it.
            warn_once(f"cannot capture the agent's spans and traffic: {error} The agent runs on.", "capture")
            session._take_note({"caveat": "capture could not start, so spans and model traffic are missing"})
        yield session
