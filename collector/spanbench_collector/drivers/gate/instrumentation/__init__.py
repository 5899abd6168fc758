"""Puts a hook into a server's Python or Node, which traces the sampled requests with OpenTelemetry's instrumentation.

A hook tells `Exports` when it finds a web server around it. Only then are its packages installed, so nothing is
guessed from a command. It loads them at the first sampled request, apart from any that the service has.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from spanbench_collector.recorders.wrapper.capture import with_startup
from .packages import HOOKS, folder_of

PORT_VARIABLE = "SPANBENCH_EXPORTS_PORT"
ATTACHED = "attached"  # The scope of a hook's spans, which tells them from the service's own.


def attach(
    environment: dict[str, str], command: Sequence[str], folder: Path, root: Path
) -> tuple[dict[str, str], list[str]]:
    """The server's environment, and notes. What goes wrong once it runs is in `Exports.notes`."""
    if environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return environment, ["no tracing was attached, since OTEL_SDK_DISABLED is true"]
    settings = {
        "port": int(environment[PORT_VARIABLE]),
        "pid": os.getpid(),
        "root": os.path.realpath(root),
        "packages": {runtime: str(folder_of(runtime)) for runtime in ("python", "node")},
    }
    preload = json.dumps(str(HOOKS / "node" / "hook.cjs"), ensure_ascii=False)
    return with_startup(environment) | {
        "SPANBENCH_ATTACH": json.dumps(settings),
        "SPANBENCH_SERVICE_HOOK": str(HOOKS / "python"),
        "NODE_OPTIONS": f"--require {preload} {environment.get('NODE_OPTIONS', '')}".strip(),
    }, []
