"""Installs a hook's pinned packages once, into the user's cache folder.

They cannot be dependencies of ours: each fixes one version of the SDK, in whatever environment holds spanbench.
"""

import functools
import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from spanbench_core.scratch import sweep

HOOKS = Path(__file__).parent
PINS = {"python": HOOKS / "python" / "requirements.txt", "node": HOOKS / "node" / "package.json"}
_TIMEOUT_S = 180
# Wheels of pure Python, since the service's Python need not be ours.
_PIP = (
    "install --target . -r requirements.txt --no-deps --only-binary :all: --platform any --python-version 3.10"
    " --no-compile --no-user --no-cache-dir --no-input --retries 1 --disable-pip-version-check --quiet"
)
_NPM = (
    "npm install --prefix . --cache .npm --ignore-scripts --no-package-lock --no-audit --no-fund"
    " --no-update-notifier --fetch-retries 0 --loglevel error"
)


def folder_of(runtime: str) -> Path:
    cache = os.path.abspath(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(
        cache, "spanbench", f"{runtime}-{hashlib.sha256(PINS[runtime].read_bytes()).hexdigest()[:12]}"
    )


@functools.cache  # If it fails for one side it does for both, and only once.
def install(runtime: str, folder: Path) -> str | None:
    """What went wrong, if anything. The folder appears whole or not at all."""
    if folder.is_dir():
        return None
    command = [sys.executable, *_pip(), *_PIP.split()] if runtime == "python" else _NPM.split()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        sweep(folder.parent, "draft-*")
        with tempfile.TemporaryDirectory(prefix="draft-", dir=folder.parent) as draft:
            shutil.copy(PINS[runtime], draft)
            subprocess.run(
                command,
                cwd=draft,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT_S,
                check=True,
            )
            shutil.rmtree(Path(draft, ".npm"), ignore_errors=True)
            os.rename(draft, folder)
    except subprocess.CalledProcessError as error:
        lines = error.stderr.decode(errors="replace").strip().splitlines() or ["it failed"]
        why = next((line for line in lines if line.lower().startswith(("error", "npm err"))), lines[-1])
    except subprocess.TimeoutExpired:
        why = f"it took over {_TIMEOUT_S} s"
    except OSError as error:
        why = f"{error.strerror}: {error.filename}"
    else:
        return None
    if folder.is_dir():  # Another check was quicker.
        return None
    installer = "pip" if runtime == "python" else "npm"
    return f"{installer} could not install OpenTelemetry into spanbench's cache folder ({why})"


def _pip() -> list[str]:
    """An environment that uv made has no pip, but its Python carries one."""
    carried = sorted(Path(sysconfig.get_path("stdlib"), "ensurepip", "_bundled").glob("pip-*.whl"))
    return ["-m", "pip"] if importlib.util.find_spec("pip") or not carried else [str(carried[-1] / "pip")]
