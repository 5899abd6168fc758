"""A PostgreSQL server that lives as long as one side, from the programs that are installed."""

import contextlib
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from spanbench_collector.children import processes
from spanbench_collector.children.signals import undisturbed
from spanbench_collector.drivers.gate.failure import ServiceFailed
from spanbench_collector.drivers.leftovers import owned_folder
from spanbench_core.reading import decode
from . import statement_log

_USER = "spanbench"
_NOBODY = 65534
_SECONDS = 60
_LONGEST_SOCKET_PATH = 100
# Where Debian, Red Hat and Homebrew keep the server's programs, which is off PATH.
_HOMES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
)
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "fsync": "off",  # A disk's pauses and a vacuum would fall on one side alone.
    "autovacuum": "off",
    "dynamic_shared_memory_type": "mmap",  # In its own folder, so that a kill leaves none behind.
    "shared_preload_libraries": "pg_stat_statements",
    **statement_log.SETTINGS,
}


def programs_folder() -> Path | None:
    if found := shutil.which("initdb"):
        return Path(found).resolve().parent
    installed = [home for pattern in _HOMES for home in Path("/").glob(pattern) if (home / "initdb").exists()]
    return max(installed, key=lambda home: [*map(int, re.findall(r"\d+", str(home)))], default=None)


@contextlib.contextmanager
def throwaway_server(scratch: Path, output: IO[bytes]) -> Iterator[str]:
    """Gives its URL. It also answers in `scratch`, on the socket that a client looks for when it knows no port."""
    if (programs := programs_folder()) is None:
        raise ServiceFailed(
            'database = "postgres" needs PostgreSQL\'s initdb on PATH. Install it, as by '
            "`apt install postgresql` or `brew install postgresql`, or set `database` to the URL of a server"
        )
    is_root, password = os.name == "posix" and os.geteuid() == 0, secrets.token_hex(16)
    with owned_folder(is_for_other_user=is_root) as owned:
        (owned.path / "password").write_text(password)
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        if is_root:  # PostgreSQL refuses to run as root.
            options |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (owned.path, owned.path / "password"):
                os.chown(path, _NOBODY, _NOBODY)

        def start(program: str, *words: str) -> processes.Child:
            environment = {"PATH": os.defpath, "LC_ALL": "C", **owned.mark}
            command = [str(programs / program), "-D", "data", *words]
            try:
                child = processes.start(
                    command, environment, cwd=owned.path, start_new_session=True, **options
                )
            except processes.CannotStart as error:
                advice = " As root, we run it as the user nobody, who must be able to read it." * is_root
                raise ServiceFailed(f"PostgreSQL: {error}{advice}".rstrip(".")) from None
            owned.watch(child)
            return child

        def failure(step: str) -> ServiceFailed:
            said = decode(processes.tail(output, 2000)).replace(str(owned.path), "")
            return ServiceFailed(f"{step} failed. Mend PostgreSQL, or set `database` to a server's URL", said)

        # MD5 and not SCRAM, whose hashing would outweigh the request of an app that connects each time.
        initdb = start(
            "initdb", "--no-sync", "-U", _USER, "--pwfile=password", "--auth=md5", "-E", "UTF8", *_locale()
        )
        if not processes.wait(initdb, _SECONDS) or initdb.returncode:
            raise failure("PostgreSQL's initdb")
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        plug = owned.path / f".s.PGSQL.{port}"
        has_socket = os.name == "posix" and len(os.fsencode(plug)) < _LONGEST_SOCKET_PATH
        settings = _SETTINGS | {"port": port, "unix_socket_directories": owned.path if has_socket else ""}
        server = start("postgres", *(f"--{name}={value}" for name, value in settings.items()))
        try:
            deadline, state = time.monotonic() + _SECONDS, owned.path / "data" / "postmaster.pid"
            while not (state.exists() and b"\nready" in state.read_bytes()):  # As pg_ctl waits.
                if server.poll() is not None or time.monotonic() > deadline:
                    raise failure("the start of PostgreSQL")
                time.sleep(0.02)
            if has_socket:
                (scratch / ".s.PGSQL.5432").symlink_to(plug)
            yield f"postgresql://{_USER}:{password}@127.0.0.1:{port}/postgres?sslmode=disable"
        finally:
            with undisturbed(), contextlib.suppress(subprocess.TimeoutExpired):
                server.send_signal(getattr(signal, "SIGQUIT", signal.SIGTERM))  # Nothing need be saved.
                server.wait(_SECONDS)


def _locale() -> list[str]:
    """One that knows the case of letters outside ASCII, where there is one."""
    return ["--locale=C.UTF-8" if Path("/usr/lib/locale/C.utf8").exists() else "--locale=C"]
