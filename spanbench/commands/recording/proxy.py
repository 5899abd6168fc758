"""spanbench proxy"""

import os
from subprocess import PIPE
from typing import Annotated

import typer

from spanbench.commands._options import KeepContentOption, LabelOption, StoreOption

SETTINGS = {"context_settings": {"allow_interspersed_args": False}}


def command(
    server: Annotated[list[str], typer.Argument(metavar="-- SERVER...", help="The MCP server's command.")],
    scenario: Annotated[str, typer.Option(help="Outside a run: the session's scenario id or file.")] = "mcp",
    mode: Annotated[str, typer.Option(help="Outside a run: the session's mode.")] = "mcp",
    label: LabelOption = None,
    keep_content: KeepContentOption = False,
    store: StoreOption = None,
) -> None:
    """Record the tool calls between an MCP client and a stdio server.

    Example: spanbench proxy -- npx @modelcontextprotocol/server-filesystem .
    """
    from spanbench_collector.children import processes
    from spanbench_core.errors import remark

    try:
        child = processes.start(server, os.environ, stdin=PIPE, stdout=PIPE, bufsize=0)
    except processes.CannotStart as error:
        remark(f"spanbench: {error}")
        raise typer.Exit(error.exit_code) from None
    # The rest loads while the server starts, since the client's clock is running.
    from spanbench_collector.routes.mcp.proxy import run_proxy
    from spanbench_collector.runs.recording import new_run
    from spanbench_scenarios.scenario import resolve_scenario

    code = run_proxy(
        child, server, store, lambda: new_run(resolve_scenario(scenario), mode, label, None, keep_content)
    )
    raise typer.Exit(code)
