"""spanbench serve"""

from typing import Annotated

import typer

from spanbench.commands._options import KeepContentOption, LabelOption, StoreOption


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port; 0 takes a free one.")] = 4318,
    host: Annotated[
        str, typer.Option(help="The address. Any but loopback needs a token in $SPANBENCH_TOKEN.")
    ] = "127.0.0.1",
    scenario: Annotated[
        str | None, typer.Option(help="A scenario id or file, for spans that name none.")
    ] = None,
    mode: Annotated[str | None, typer.Option(help="The mode, for spans that name none.")] = None,
    label: LabelOption = None,
    idle: Annotated[
        int, typer.Option(min=1, metavar="SECONDS", help="The silence that ends a run with no id.")
    ] = 300,
    gateway: Annotated[
        bool,
        typer.Option("--gateway", help="Also stand in for the models' APIs, and record the calls to them."),
    ] = False,
    keep_content: KeepContentOption = False,
    store: StoreOption = None,
) -> None:
    """Receive spans over OTLP/HTTP until stopped, and record them as runs. Prints its URL.

    Example: spanbench serve --port 4318
    """
    import contextlib
    import os
    import time
    from urllib.parse import quote

    from spanbench_collector.children.signals import until_stopped
    from spanbench_collector.recorders.gateway.gateway import Gateway
    from spanbench_collector.recorders.gateway.standing import StandingRuns
    from spanbench_collector.recorders.otlp.receiver import Receiver
    from spanbench_collector.recorders.otlp.sorter import RunSorter
    from spanbench_collector.recorders.serving.server import TOKEN_VARIABLE
    from spanbench_collector.runs.identity import Run
    from spanbench_collector.runs.imports import ImportOptions
    from spanbench_collector.runs.recording import new_run
    from spanbench_core.errors import remark
    from spanbench_core.store import find_store
    from spanbench_scenarios.scenario import resolve_scenario

    def announce(run: Run) -> None:
        remark(f"Run {run.run_id}: {run.scenario.scenario_id}, {run.mode}.")

    target, token = find_store(store), os.environ.get(TOKEN_VARIABLE)
    given = ImportOptions.of(scenario or None, mode, label, keep_content)
    sorter = RunSorter(target, given.rules, given.scenario, given.mode, label, idle, announce)
    pattern = new_run(resolve_scenario(scenario or "gateway"), mode or "manual", label, None, keep_content)
    runs, stand_in = StandingRuns(target, pattern, announce), None
    with contextlib.closing(sorter), Receiver(sorter.add, host, port, token) as server, until_stopped():
        if gateway:
            # A client's Authorization header is its provider's, so the token goes in the path.
            prefix = f"/gateway/{quote(token, safe='')}" if token else "/gateway"
            stand_in = Gateway(server, prefix, os.environ, runs.observe, runs.lose)
            for name, url in stand_in.environment.items():
                remark(f"{name}={url.replace(prefix, f'/gateway/${TOKEN_VARIABLE}') if token else url}")
        remark(f"Recording to {target.root}. Set OTEL_EXPORTER_OTLP_ENDPOINT to this URL; Ctrl-C stops.")
        print(server.url, flush=True)
        while True:
            time.sleep(0.5)  # Unlike waiting on a lock, Ctrl-C interrupts this on Windows too.
            if stand_in and not stand_in.is_busy:
                server.worker.submit(runs.end_after, idle)
    runs.end_after(0)
