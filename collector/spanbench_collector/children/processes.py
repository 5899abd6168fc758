"""Child processes: starting one, and ending one with all that it started."""

import contextlib
import os
import shutil
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import IO, Any

from spanbench_core.errors import InputError

TIMED_OUT = 124  # As the `timeout` program exits.

GRACE_S = 2

Child = subprocess.Popen[bytes]


class CannotStart(InputError):
    def __init__(self, program: str, error: Exception) -> None:
        reason = getattr(error, "strerror", None) or error
        if " " in program and not os.path.exists(program):  # A whole command, quoted as one word.
            program = f"{program.partition(' ')[0]} …"
        super().__init__(f'cannot start "{program}": {reason}. Check the command and PATH.')
        self.exit_code = 127 if isinstance(error, FileNotFoundError) else 126  # As a shell exits.


def start(command: Sequence[str], environment: Mapping[str, str], **options: Any) -> Child:
    """Never through a shell. It inherits the descriptors that we did, as in `agent <(cmd) 3>log`."""
    program = command[0]
    if os.name == "nt":  # Only a shell would find npx.cmd from "npx".
        program = shutil.which(program) or program
    try:
        return subprocess.Popen(
            [program, *command[1:]], env=environment, close_fds=os.name == "nt", **options
        )
    except (OSError, ValueError) as error:
        raise CannotStart(command[0], error) from None


def exit_code(child: Child) -> int:
    """A shell's view: 128 plus the signal's number when one ended it."""
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def wait(child: Child, timeout_s: float | None) -> bool:
    """Wait for the child, or end its tree when time is up. Says whether it ended by itself."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        end_tree(child)

    # Popen's own timeout polls, and would add up to 50 ms to the time that we measure.
    timer = threading.Timer(timeout_s, expire) if timeout_s else None
    try:
        if timer:
            timer.start()
        child.wait()
    except BaseException:
        end_tree(child)
        raise
    finally:
        if timer:
            timer.cancel()
            timer.join()
    return not expired.is_set()


def end_tree(child: Child) -> None:
    """Ask the child and its descendants to end, then make them."""
    import psutil

    try:
        root = psutil.Process(child.pid)
        tree = [root, *root.children(recursive=True)]
    except psutil.Error:
        tree = []
    for member in tree:
        with contextlib.suppress(psutil.Error):
            member.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_S)
    for member in tree:
        with contextlib.suppress(psutil.Error):
            member.kill()
    if hasattr(os, "killpg"):
        # If the child leads a group, that also holds the descendants whose parents have gone.
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)


def tail(file: IO[bytes], size: int) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return file.read()


def last_line(file: IO[bytes]) -> str:
    return tail(file, 2000).decode(errors="replace").strip().rpartition("\n")[2]
