"""A folder for the start of a side's PATH, with its own of the programs that would lead to the user's files."""

import contextlib
import os
import shlex
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .checkout import Checkout

# With --system, `uv pip` would pass over the side's environment and install into the user's Python.
_UV = """#!/bin/sh
[ "$1" = pip ] && for word; do shift; [ "$word" = --system ] || set -- "$@" "$word"; done
exec {} "$@"
"""


def own_programs(side: "Checkout") -> Path:
    """Those that `npm link` or pipx took from the checkout, and uv."""
    folder, seen = side.annex / "bin", {"uv"}
    folder.mkdir(parents=True)
    if os.name == "posix" and (uv := shutil.which("uv")):
        (folder / "uv").write_text(_UV.format(shlex.quote(os.path.abspath(uv))))
        (folder / "uv").chmod(0o755)
    for home in map(Path, filter(os.path.isabs, os.get_exec_path())):
        with contextlib.suppress(OSError):
            for entry in os.scandir(home):
                if entry.name not in seen and entry.is_symlink() and not home.is_relative_to(side.origin):
                    real = Path(os.path.realpath(entry))
                    if real.is_relative_to(side.origin) or side.pythons.has_project(real.parent.parent):
                        (folder / entry.name).symlink_to(side.own_path(real))
                seen.add(entry.name)
    return folder
