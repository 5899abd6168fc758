"""Python runs this at start-up, because `spanbench run` or the gate puts its folder on PYTHONPATH.

It installs the hook, takes itself off sys.path, and runs the sitecustomize that it stood in front of.
Every Python that the agent starts reads this file, so it keeps to syntax that 2.7 knows.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_PACKAGE = "_spanbench_boot"
_HERE = os.path.dirname(os.path.abspath(__file__))


def _load(name, folder):
    # type: (str, str) -> Any
    """Load a package under a private name, so that none of our other modules become importable."""
    from importlib.machinery import ModuleSpec, SourceFileLoader

    loader = SourceFileLoader(name, os.path.join(folder, "__init__.py"))
    package = sys.modules[name] = type(sys)(name)
    package.__spec__ = ModuleSpec(name, loader, is_package=True)
    package.__path__ = [folder]
    loader.exec_module(package)
    return package


def _report(reason):
    # type: (str) -> None
    """Tell the wrapper. This process may be a tool, whose stderr is part of a measured result."""
    import json

    hook = json.loads(os.environ["SPANBENCH_HOOK"])
    client = __import__("http.client" if sys.version[0] != "2" else "httplib", fromlist=["HTTPConnection"])
    connection = client.HTTPConnection(hook["host"], hook["port"], timeout=5)
    text = "could not attach to Python " + sys.version.split()[0] + ": " + reason
    connection.request("POST", str(hook["path"] + "note"), json.dumps({"caveat": text}))
    connection.getresponse().read()
    connection.close()


def _attach():
    # type: () -> None
    if sys.hexversion < 0x03080000:
        _report("3.8 or newer is needed")
    elif _PACKAGE not in sys.modules:
        try:
            _load(_PACKAGE, os.path.dirname(_HERE)).install()
        except Exception as error:
            _report(repr(error))


def _attach_to_service():
    # type: () -> None
    boot = sys.modules.get(_PACKAGE) or _load(_PACKAGE, os.path.dirname(_HERE))
    hook = _load("_spanbench_service", os.environ["SPANBENCH_SERVICE_HOOK"])
    boot.watch(hook.WATCHED, hook.on_import)


def _chain():
    # type: () -> None
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    ours = sys.modules.pop("sitecustomize")
    # Python 2 clears the globals of a module that nothing refers to.
    globals()["_ours"] = ours
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ == "sitecustomize":
    try:
        if "SPANBENCH_HOOK" in os.environ:
            _attach()
        if "SPANBENCH_SERVICE_HOOK" in os.environ and sys.hexversion >= 0x03080000:
            _attach_to_service()
    except Exception:  # Not even the wrapper can be told, and the agent runs on.
        pass
    _chain()
