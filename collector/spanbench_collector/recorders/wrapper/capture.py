"""Captures an unchanged agent: a receiver in our process, and an environment that leads the agent to it."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from spanbench_collector.formats.intake import normalise
from spanbench_collector.formats.model_apis.formats import MODEL_PATHS
from spanbench_collector.formats.model_apis.observer import Exchange, WireObserver
from spanbench_collector.log.otlp import decode_spans
from spanbench_collector.log.spans import Span, random_id
from spanbench_collector.privacy.masking import mask
from spanbench_collector.recorders.gateway.gateway import Gateway, base_urls
from spanbench_collector.recorders.gateway.script import Script
from spanbench_collector.recorders.mcp.exchanges import ExchangeObserver, via
from spanbench_collector.recorders.otlp.receiver import Handler, Receiver
from spanbench_collector.recorders.serving.server import past_any_proxy
from spanbench_collector.runs.losses import loss_folder
from spanbench_collector.runs.recording import Recording
from spanbench_core import vocabulary as v
from spanbench_core.errors import warn_once
from .advice import for_silence

_HOOK_VARIABLE = "SPANBENCH_HOOK"  # The hook spells it out, as it can import nothing of ours.
_STARTUP = str(Path(__file__).parent / "boot" / "startup")
_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
_DOUBTS = ("caveat", "unread", "dropped")  # The kinds of note that the run's record shows.


class Capture:
    """Start the agent with `environment`. Once it has ended, `caveats` and `likely_cause` are final."""

    def __init__(self, recording: Recording, environ: Mapping[str, str]) -> None:
        self.environment = {**environ, **recording.environment()}
        self._recording = recording
        self._wire = WireObserver(recording.run, base_urls(environ))
        self._lock = threading.Lock()
        self._notes: dict[str, list[str]] = {kind: [] for kind in (*_DOUBTS, "hint", "attached")}
        self._span_ids: set[str] = set()
        self._tools_in_spans: set[str] = set()
        self._mcp = ExchangeObserver(recording.run, {v.RECORDER: "mcp", v.OBSERVER: "http"})
        self._has_own_endpoint = self._has_gateway = False
        self._prefix = f"/{random_id(32)}"  # Only this run's processes are told it.

    @property
    def caveats(self) -> list[str]:
        """What was missed, or could not be attached to."""
        with self._lock:
            noted = [text for kind in _DOUBTS for text in self._notes[kind]]
            return noted + self._wire.caveats(self._tools_in_spans)

    def likely_cause(self, command: Sequence[str]) -> str:
        """Why the command's run may have no tool events, in whole sentences."""
        doubts = [f"{caveat[0].upper()}{caveat[1:]}." for caveat in self.caveats]
        hints = self._notes["hint"]
        if self._wire.model_calls:
            found = f"No tool result was sent to the model in its {self._wire.model_calls} call(s)."
        elif self._wire.failures:
            found = f"Every request to the model failed: {', '.join(self._wire.failures)}."
        elif self._span_ids:
            found = f"None of the agent's {len(self._span_ids)} span(s) is a tool call in a known dialect."
        elif self._notes["attached"] and not self._has_gateway:
            found = (
                "The hook attached, but saw no spans, and no model's traffic over httpx or boto3. Add --gateway, "
                "or wrap the tools in spanbench.tool(), or their MCP server in `spanbench proxy`."
            )
        elif doubts:
            found = ""
        else:
            found = for_silence(command, self._has_gateway)
        if self._has_own_endpoint and not self._notes["attached"]:
            hints = [*hints, "The agent's spans go to the OTLP endpoint that its environment names."]
        return " ".join(filter(None, [found, *doubts, *hints]))

    def _listen(self, stack: ExitStack, has_gateway: bool, script: Script | None) -> None:
        numbered: dict[str, Handler] = {
            "span": lambda body: self._take_spans(decode_spans(json.loads(body)), length_limit=0),
            "request": self._exchange_handler(self._wire.request),
            "response": self._exchange_handler(self._wire.response),
            "mcp": self._exchange_handler(self._mcp_exchange),
        }
        routes = {f"/hook/{name}": self._numbered(handle) for name, handle in numbered.items()}
        routes["/hook/note"] = lambda body: self._take_note(json.loads(body))
        server = Receiver(self._take_spans, routes=routes, prefix=self._prefix, on_loss=self._recording.lose)
        self._point_at(stack.enter_context(server).url + self._prefix)
        if has_gateway or script:
            gateway = Gateway(
                server, self._prefix, self.environment, self._relayed, self._recording.lose, script
            )
            self.environment |= gateway.environment | past_any_proxy(self.environment)
            self._has_gateway = True

    def _point_at(self, url: str) -> None:
        given, address = self.environment, urlsplit(url)
        if _HOOK_VARIABLE in given and f'"{given.get(_ENDPOINT)}"' in given[_HOOK_VARIABLE]:
            del given[_ENDPOINT]  # Not the user's: it belongs to a run around this one.
        hook = {"url": url, "host": address.hostname, "port": address.port, "path": f"{address.path}/hook/"}
        run, store = self._recording.run, self._recording.store
        more = {"model_paths": MODEL_PATHS, "via": via(run), "losses": str(loss_folder(store, run.run_id))}
        given[_HOOK_VARIABLE] = json.dumps(hook | more)
        given |= with_startup(given)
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
            ours = {span.trace_id + span.span_id: span for span in spans if self._is_ours(span)}
            fresh = {key: span for key, span in ours.items() if key not in self._span_ids}
            if self._recording.add(self._measured(span, length_limit) for span in fresh.values()):
                self._span_ids.update(fresh)

    def _is_ours(self, span: Span) -> bool:
        """A span in the log's own form names its run, and must neither start nor add to another."""
        kind, run_id = span.attributes.get(v.KIND), self._recording.run.run_id
        return kind is None or (kind in v.COUNTED_KINDS and span.attributes.get(v.RUN_ID, run_id) == run_id)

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

    def _numbered(self, handle: Handler) -> Handler:
        """The hook's messages begin with its name and their number, and may come twice."""

        def take(body: bytes) -> None:
            head, _, rest = body.partition(b"\n")
            writer, number = head.decode().split()
            if int(number) not in (arrived := self._recording.arrived.setdefault(writer, set())):
                handle(rest)
                arrived.add(int(number))

        return take

    def _mcp_exchange(self, exchange: Exchange, payload: bytes) -> list[Span]:
        size, _, bodies = payload.partition(b"\n")
        return list(self._mcp.observe(exchange, bodies[: int(size)], bodies[int(size) :]))

    def _relayed(self, exchange: Exchange, request: bytes, reply: bytes) -> None:
        with self._lock:
            self._recording.add(self._wire.whole(exchange, request, reply))

    def _settle(self) -> None:
        now_ns, recording = time.time_ns(), self._recording
        recording.add(self._mcp.unanswered(now_ns))
        recording.lose(None, self._wire.uncounted)  # The caveats say why.
        if self._notes["dropped"] and not self._wire.model_calls:  # Else the wire has the calls.
            recording.lose(None)
        if self._notes["unread"]:
            recording.add([recording.run.span("unread calls", now_ns, now_ns, {v.UNREAD: True})])

    def _take_note(self, note: Mapping[str, str]) -> None:
        with self._lock:
            for kind, text in note.items():
                if (line := mask(text)[:300]) not in self._notes[kind]:
                    self._notes[kind].append(line)


@contextmanager
def capture(
    recording: Recording, environ: Mapping[str, str], gateway: bool = False, script: Script | None = None
) -> Iterator[Capture]:
    """Write to `recording` what an agent does while the block lasts. `environ` is not changed."""
    session = Capture(recording, environ)
    with ExitStack() as stack:
        try:
            session._listen(stack, gateway, script)
        except Exception as error:  # The agent runs on, and the API and the proxy can still record it.
            if script:  # It would go to the real model.
                raise
            warn_once(f"cannot capture the agent's spans and traffic: {error} The agent runs on.", "capture")
            session._take_note({"caveat": "capture could not start, so spans and model traffic are missing"})
            recording.lose(None)
        yield session
    session._settle()


def with_startup(environment: dict[str, str]) -> dict[str, str]:
    """A Python that starts in it loads the hooks that its other variables ask for."""
    return environment | {
        "PYTHONPATH": os.pathsep.join(filter(None, [_STARTUP, environment.get("PYTHONPATH")]))
    }
