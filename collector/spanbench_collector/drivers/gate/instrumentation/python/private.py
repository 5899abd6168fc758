"""Imports the pinned packages as modules of this one, where they see each other and the service never sees them."""

import builtins
import os
import sys
from importlib import import_module
from importlib.machinery import FileFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from . import settings

__path__ = [settings()["packages"]["python"]]
_PINNED = {"opentelemetry", "wrapt", "asgiref", "packaging", "typing_extensions"}
_os = ModuleType("os")  # The service's OTEL_* variables are meant for its own SDK.
vars(_os).update(vars(os), environ={}, getenv={}.get)


def load(name: str) -> Any:
    return import_module(f"{__name__}.opentelemetry.{name}")


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    top = name.partition(".")[0]
    if level == 0 and name == "os":
        return _os
    if level or top not in _PINNED:
        return __import__(name, globals, locals, fromlist, level)
    module = __import__(f"{__name__}.{name}", globals, locals, fromlist)
    return module if fromlist else sys.modules[f"{__name__}.{top}"]


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
        super().exec_module(module)


def _finder(path: str) -> FileFinder:
    if not path.startswith(__path__[0]):
        raise ImportError
    return FileFinder(path, (_Loader, [".py"]))


sys.path_hooks.insert(0, _finder)
