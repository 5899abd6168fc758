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
    keep_content: KeepContentOption = False,
    store: StoreOption = None,
) -> None:
    """Receive spans over OTLP/HTTP until stopped, and record them as runs. Prints its URL.

    Example: spanbench serve --port 4318
    """
    import contextlib
    import os
    import signal
    import time

    from spanbench_collector.measure.tools import ToolRules
    from spanbench_collector.routes.otlp.receiver import TOKEN_VARIABLE, Receiver
    from spanbench_collector.routes.otlp.sorter import RunSorter
    from spanbench_core.errors import remark
    from spanbench_core.fields import mode_name
    from spanbench_core.settings import load_settings
    from spanbench_core.store import find_store
    from spanbench_scenarios.scenario import resolve_scenario

    target = find_store(store)
    sorter = RunSorter(
        target,
        ToolRules.of(load_settings(), keep_content),
        resolve_scenario(scenario) if scenario else None,
        None if mode is None else mode_name(mode),
        label,
        idle,
        on_run=lambda run: remark(f"Run {run.run_id}: {run.scenario.scenario_id}, {run.mode}."),
    )
    receiver = Receiver(sorter.add, host, port, os.environ.get(TOKEN_VARIABLE))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.closing(sorter), receiver, contextlib.suppress(KeyboardInterrupt):
        remark(f"Recording to {target.root}. Set OTEL_EXPORTER_OTLP_ENDPOINT to this URL; Ctrl-C stops.")
        print(receiver.url, flush=True)
        while True:
            time.sleep(3600)  # Unlike waiting on a lock, Ctrl-C interrupts this on Windows too.
