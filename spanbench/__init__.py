"""Evidence that a change made your service slower, or your agent cheaper and faster.

with spanbench.run("triage.toml", mode="manual"):
    with spanbench.tool("read_file", target="src/a.py") as call:
        call.result(text)
    spanbench.mark("good-answer")
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spanbench_analyzer.engine.replay import connect
    from spanbench_collector.recorders.api.calls import mark, run, setup, tool
    from spanbench_collector.recorders.api.exporter import JsonlSpanExporter

__all__ = ["JsonlSpanExporter", "connect", "mark", "run", "setup", "tool"]

# Loaded on first use: an agent should not wait for DuckDB, nor a command for the SDK.
_HOMES = {
    "connect": "spanbench_analyzer.engine.replay",
    "JsonlSpanExporter": "spanbench_collector.recorders.api.exporter",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'spanbench' has no attribute {name!r}")
        home = _HOMES.get(name, "spanbench_collector.recorders.api.calls")
        globals()[name] = getattr(importlib.import_module(home), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return list(__all__)
