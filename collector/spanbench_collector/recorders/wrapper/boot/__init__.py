"""The hook inside the agent's Python. It copies what it sees to the wrapper, and interprets none of it.

This package runs in the agent's environment under another name: only the standard library of
Python 3.8 and relative imports may be used. Until a watched module is imported, only this file loads.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # Importing typing would take longer than all the rest.
if TYPE_CHECKING:
    from collections.abc import Callable, Collection
    from typing import Any

# Once the agent has imported the key, the function in this package that the value names is given it.
_WATCHED = {
    "httpx": "traffic.watch",
    "httpx2": "traffic.watch",
    "botocore.client": "bedrock.watch",
    "opentelemetry.trace": "providers.supply",
    "opentelemetry.sdk.trace": "providers.join",
    "pydantic_ai.agent": "frameworks.pydantic_ai",
    "agents.tracing.provider": "frameworks.openai_agents",
    "langchain_core.callbacks.manager": "frameworks.langchain",
    "smolagents.agents": "frameworks.smolagents",
    "google.adk.telemetry.context": "frameworks.google_adk",
}


def install() -> None:
    watch(_WATCHED, _attach)


def watch(names: Collection[str], on_import: Callable[[str], None]) -> None:
    sys.meta_path.insert(0, _Finder(names, on_import))
    for name in names:
        if name in sys.modules:  # A .pth file was there before us.
            on_import(name)


def _attach(name: str) -> None:
    from .channel import guarded

    with guarded(f"attach to {name}"):
        module, function = _WATCHED[name].split(".")
        getattr(__import__(module, globals(), level=1), function)(sys.modules[name])


class _Finder:
    """Finds nothing itself. It has the other finders' watched modules tell us when they have loaded."""

    def __init__(self, names: Collection[str], on_import: Callable[[str], None]) -> None:
        self._names, self._on_import = names, on_import
        self._finding: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._names:
            return None
        from _thread import get_ident

        key = (get_ident(), name)
        if key in self._finding:  # Import hooks like this one ask each other.
            return None
        self._finding.add(key)
        try:
            for finder in list(sys.meta_path):
                spec: Any = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec.loader, name, self._on_import)
                    return spec
            return None
        finally:
            self._finding.discard(key)


class _Loader:
    def __init__(self, loader: Any, name: str, on_import: Callable[[str], None]) -> None:
        self._loader = loader
        self._name, self._on_import = name, on_import

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        if module.__spec__.loader is self:
            module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._on_import(self._name)
