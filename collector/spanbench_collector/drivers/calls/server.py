"""An MCP server, over stdio or Streamable HTTP, through the official SDK."""

import contextlib
import logging
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, Self, TypeVar, cast

import anyio
import httpx2
import psutil
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp_types import Implementation, ToolListChangedNotification

from spanbench_collector.children.processes import last_line
from spanbench_collector.children.signals import undisturbed
from spanbench_collector.children.usage import ProcessTree
from spanbench_collector.drivers.probe.loopback import is_loopback
from spanbench_collector.measure.results import mcp_text

T = TypeVar("T")

_MAX_PAGES = 1_000
_LOOPING_LIST = "the server's tool list gave the same nextCursor twice, so it may lack some tools"


class RunFailed(Exception):
    """Ends one run, and says why. The experiment goes on."""


class Answer(NamedTuple):
    text: str | None
    is_error: bool
    start_ns: int
    end_ns: int
    media_count: int = 0  # Its images and sounds.


class Address(NamedTuple):
    words: Sequence[str]  # A command, or one URL.
    headers: Mapping[str, str] | None  # None for a command.
    environment: Mapping[str, str]
    folder: Path


class Server:
    """Started by entering it. The SDK runs on a thread of its own, so one server can outlast a run."""

    def __init__(self, address: Address, start_timeout_s: float) -> None:
        self.tools: dict[str, dict[str, Any]] = {}  # By name.
        self.has_new_tools = False  # It said so, and has not been asked for them.
        self.fault: str | None = None  # One that a client can work around.
        self.about: dict[str, Any] = {}
        self.instructions: str | None = None
        self.is_broken = False
        self.has_stray_output = False  # It sent something that is no message.
        self.start_ms: float | None = None  # Of one that we started, like the next.
        self.processes: ProcessTree | None = None
        self._address, self._start_timeout_s = address, start_timeout_s
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        for name in ("mcp", "client"):  # The SDK logs a traceback for each stray line of a server's.
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            self._stderr = self._stack.enter_context(tempfile.TemporaryFile("a+", errors="replace"))
            self._portal = self._stack.enter_context(start_blocking_portal())
            self._stop = self._portal.call(anyio.Event)
            others, began = psutil.Process().children(), time.perf_counter()
            self._session, self._client = self._portal.start_task(self._serve)
            if self._address.headers is None:  # The SDK keeps the process to itself.
                self.start_ms = round((time.perf_counter() - began) * 1000, 3)
                new = (child for child in psutil.Process().children() if child not in others)
                self.processes = next((ProcessTree(child.pid) for child in new), None)
        except BaseException as error:
            problem = self._explain(error, "as it started", self._start_timeout_s, "start_timeout_s")
            self.__exit__(type(error), error, None)
            raise problem from None
        return self

    def __exit__(self, *failure: Any) -> None:
        with undisturbed():
            if hasattr(self, "_session"):
                self._portal.call(self._stop.set)
                self._session.exception()
            # Told of a failure, the portal cancels what still runs, and the SDK then ends the server.
            self._stack.__exit__(*failure)

    def call(self, name: str, arguments: dict[str, Any], timeout_s: float) -> Answer:
        """A tool's failure is an answer. The server's is a RunFailed."""

        async def call() -> Answer:
            start_ns = time.time_ns()
            try:
                with anyio.fail_after(timeout_s):
                    result = await self._client.call_tool(name, arguments)
            except ConnectionClosedError:
                raise
            except MCPError as error:
                return Answer(error.message, True, start_ns, time.time_ns())
            end_ns = time.time_ns()
            media_count = sum(block.type in ("image", "audio") for block in result.content)
            return Answer(mcp_text(_plain(result)), bool(result.is_error), start_ns, end_ns, media_count)

        return self._ask(call, f"in {name}", timeout_s)

    def list_again(self, timeout_s: float) -> None:
        async def listing() -> None:
            with anyio.fail_after(timeout_s):
                await self._list(self._client)

        self._ask(listing, "as it listed its tools again", timeout_s)

    def _ask(self, work: Callable[[], Awaitable[T]], when: str, timeout_s: float) -> T:
        try:
            return self._portal.call(work)
        except Exception as error:
            self.is_broken = True
            raise self._explain(error, when, timeout_s, "call_timeout_s") from None

    async def _list(self, client: Client) -> None:
        self.has_new_tools, cursor = False, None
        tools: dict[str, dict[str, Any]] = {}
        cursors: set[str] = set()
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools |= {tool.name: _plain(tool) for tool in page.tools}
            if (cursor := page.next_cursor) in cursors:
                self.fault = _LOOPING_LIST
            if cursor is None or cursor in cursors:
                self.tools = tools
                return
            cursors.add(cursor)
        raise ValueError(f"its tool list had no end after {_MAX_PAGES:,} pages")

    async def _note(self, message: object) -> None:
        self.has_new_tools |= isinstance(message, ToolListChangedNotification)
        self.has_stray_output |= isinstance(message, ValueError) and self._address.headers is None

    async def _listen(self, client: Client) -> None:
        """Since the revision of 2026-07-28, a server tells of new tools only on request."""
        with contextlib.suppress(Exception):  # It is older, or will not. Its calls work all the same.
            async with client.listen(tools_list_changed=True) as changes:
                async for _ in changes:
                    self.has_new_tools = True

    async def _serve(self, *, task_status: Any) -> None:
        with anyio.fail_after(self._start_timeout_s) as starting:
            async with self._connected() as client, anyio.create_task_group() as aside:
                if (offer := client.server_capabilities.tools) and offer.list_changed:
                    aside.start_soon(self._listen, client)
                await self._list(client)
                self.about, self.instructions = _plain(client.server_info), client.instructions
                starting.deadline = float("inf")
                task_status.started(client)
                await self._stop.wait()
                aside.cancel_scope.cancel()

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator[Client]:
        (program, *arguments), headers, environment, folder = self._address
        async with contextlib.AsyncExitStack() as stack:
            if headers is None:
                own = StdioServerParameters(
                    command=program, args=arguments, env=dict(environment), cwd=folder
                )
                transport = stdio_client(own, self._stderr)
            else:
                is_remote = not is_loopback(httpx2.URL(program).host)
                http = httpx2.AsyncClient(headers=dict(headers), timeout=None, trust_env=is_remote)
                await stack.enter_async_context(http)
                transport = streamable_http_client(program, http_client=http, max_sse_event_size=None)
            about = Implementation(name="spanbench", version="1")
            # Checking a result against its schema would be our time, and a cached reply no time of the server's.
            plain: dict[str, Any] = {"validate_tool_results": False, "cache": None}
            client = Client(transport, client_info=about, message_handler=self._note, **plain)
            yield await stack.enter_async_context(client)

    def _explain(self, error: BaseException, when: str, timeout_s: float, setting: str) -> BaseException:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if not isinstance(error, Exception):
            return error
        if isinstance(error, TimeoutError):
            problem = f"the server hung {when}, and gave no answer within {timeout_s:g} s (the key {setting})"
        elif isinstance(error, OSError) and self._address.headers is None:
            problem = f'cannot start "{self._address.words[0]}": {error.strerror}. Check the command and PATH'
        elif isinstance(error, ConnectionClosedError):
            problem = f"the server ended or hung up {when}"
        else:
            reason = " ".join(str(error).split())[:200] or type(error).__name__
            problem = f"the server failed {when}: {reason}"
        said = last_line(cast(IO[bytes], self._stderr.buffer)) if hasattr(self, "_stderr") else ""
        return RunFailed(problem + (f' (its last words: "{said}")' if said else ""))


def _plain(model: Any) -> dict[str, Any]:
    """As the server sent it."""
    return {} if model is None else dict(model.model_dump(mode="json", by_alias=True, exclude_unset=True))
