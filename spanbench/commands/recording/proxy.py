"""spanbench proxy"""

import os
import time
from subprocess import PIPE
from typing import TYPE_CHECKING, Annotated

import typer

from spanbench.commands._options import KeepContentOption, LabelOption, StoreOption
from spanbench_core.errors import InputError, remark

if TYPE_CHECKING:
    from spanbench_collector.runs.identity import Run

SETTINGS = {"context_settings": {"allow_interspersed_args": False}}


def command(
    server: Annotated[
        list[str] | None, typer.Argument(metavar="-- SERVER...", help="The MCP server's command.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(metavar="UPSTREAM", help="A Streamable HTTP server, in place of a command.")
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="With --url: the port; 0 takes a free one.")
    ] = 0,
    scenario: Annotated[str, typer.Option(help="Outside a run: the session's scenario id or file.")] = "mcp",
    mode: Annotated[str, typer.Option(help="Outside a run: the session's mode.")] = "mcp",
    label: LabelOption = None,
    keep_content: KeepContentOption = False,
    store: StoreOption = None,
) -> None:
    """Record the tool calls between an MCP client and a server. With --url, it prints the URL for the client.

    \b
    Example: spanbench proxy -- npx @modelcontextprotocol/server-filesystem .
             spanbench proxy --url http://localhost:8000/mcp --port 8001
    """
    from spanbench_collector.children import processes, signals

    def own_run() -> "Run":
        from spanbench_collector.runs.recording import new_run
        from spanbench_scenarios.scenario import resolve_scenario

        return new_run(resolve_scenario(scenario), mode, label, None, keep_content)

    if url and not server:
        from spanbench_collector.recorders.mcp.http_proxy import http_proxy

        with http_proxy(url, port, store, own_run) as address, signals.until_stopped():
            remark("Give the MCP client this URL; Ctrl-C stops.")
            print(address, flush=True)
            while True:
                time.sleep(3600)
        return
    if not server or url or port:
        raise InputError("give a server's command after `--`, or else --url and perhaps --port.")
    try:
        child = processes.start(server, os.environ, stdin=PIPE, stdout=PIPE, bufsize=0)
    except processes.CannotStart as error:
        remark(f"spanbench: {error}")
        raise typer.Exit(error.exit_code) from None
    # The rest loads while the server starts, since the client's clock is running.
    from spanbench_collector.recorders.mcp.proxy import run_proxy

    signals.exit_as_child(run_proxy(child, server, store, own_run))
