"""Passes bytes unchanged between our stdio and a server's. No fault in recording stops them."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence

from spanbench_collector.children import processes
from spanbench_collector.children.pump import Pump, Watcher
from spanbench_collector.children.signals import passing_signals
from spanbench_collector.log.spans import Span
from spanbench_collector.privacy.masking import mask_command
from spanbench_collector.privacy.tags import tag_of
from spanbench_collector.runs.identity import Run
from spanbench_collector.runs.recording import RUN_VARIABLE, Recording, join_run
from spanbench_core import vocabulary as v
from spanbench_core.errors import warn_once
from spanbench_core.store import STORE_VARIABLE, find_store
from .framing import MAX_MESSAGE_BYTES, Framer
from .observer import Observer

_STOPPED = (130, 143)  # SIGINT and SIGTERM: how clients end a server, so no failure.


def run_proxy(
    server: processes.Child,
    command: Sequence[str],
    store: str | os.PathLike[str] | None,
    own_run: Callable[[], Run],
) -> int:
    """Join the run around us, or else record the session as a run. Gives the server's exit code."""
    with passing_signals(server):
        try:
            recording = session_recording(command, store, own_run)
        except Exception as error:  # The client needs its server more than we need the record.
            warn_once(f"the proxy records nothing: {error}")
            _relay(server, len, len)
            return processes.exit_code(server)
        observer = Observer(recording.run, tag_of("\0".join(command)))
        _relay(server, _watcher(recording, observer.from_client), _watcher(recording, observer.from_server))
        code = processes.exit_code(server)
        recording.add(observer.unanswered(time.time_ns()))
        end_session(recording, code)
    return code


def end_session(recording: Recording, code: int | None) -> None:
    if recording.start_ns:
        recording.finish("ok" if code in (None, 0, *_STOPPED) else "failed", {v.EXIT_CODE: code})
    else:
        recording.close()


def session_recording(
    command: Sequence[str], store: str | os.PathLike[str] | None, own_run: Callable[[], Run]
) -> Recording:
    for environment in _environments():
        if run_id := environment.get(RUN_VARIABLE):
            joined = join_run(find_store(environment.get(STORE_VARIABLE) or store), run_id)
            now_ns, server = time.time_ns(), mask_command(command, joined.run.rules.keep_content)
            facts = {v.CAVEATS: ["the times include starting the MCP server and its proxy"], v.SERVER: server}
            joined.add([joined.run.span("proxy started", now_ns, now_ns, facts)])
            return joined
    recording = Recording(own_run(), find_store(store))
    server = mask_command(command, recording.run.rules.keep_content)
    caveats = ["only this MCP server's calls were seen"]
    recording.start({v.COMMAND: server, v.SERVER: server, v.CAVEATS: caveats})
    return recording


def _environments() -> Iterator[dict[str, str]]:
    """Ours, then our ancestors': MCP clients hand a server only a few variables of their own choosing."""
    yield dict(os.environ)
    import psutil

    for ancestor in psutil.Process().parents():
        with contextlib.suppress(psutil.Error):
            yield ancestor.environ()


def _watcher(recording: Recording, observe: Callable[[bytes, int], Iterator[Span]]) -> Watcher:
    framer = Framer()

    def spans(data: bytes) -> Iterator[Span]:
        oversized = framer.oversized
        for message in framer.feed(data):
            yield from observe(message, time.time_ns())
        if framer.oversized > oversized:
            recording.lose(f"an MCP message over {MAX_MESSAGE_BYTES // 2**20} MB was passed on unmeasured")

    return lambda data: recording.add(spans(data))


def _relay(server: processes.Child, from_client: Watcher, from_server: Watcher) -> None:
    assert server.stdin is not None and server.stdout is not None
    Pump(0, server.stdin.fileno(), from_client, server.stdin.close).start()
    replies = Pump(server.stdout.fileno(), 1, from_server, server.stdout.close)
    replies.start()
    server.wait()
    replies.finish()
