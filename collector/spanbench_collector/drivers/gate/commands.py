"""What one side's commands are given: a port, a scratch folder, a database and an environment of its own."""

import contextlib
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import quote

from dotenv import dotenv_values, set_key

from spanbench_collector.children import processes, signals
from spanbench_collector.drivers.captures import filled
from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.leftovers import owned_folder
from spanbench_collector.privacy.given import mask_given
from spanbench_core.reading import decode
from spanbench_core.settings.variables import variables_in, with_variables
from .failure import ServiceFailed
from .terms import Terms

if TYPE_CHECKING:
    from .databases.postgres import SideDatabase

_OUTPUT_BYTES = 16_000
_OUTPUT_LINES = 30
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_ENV_FILES_IN_USE = (".env", ".env.development", ".env.local", ".env.development.local")
_OUTRANK_PGHOST = ("PGHOSTADDR", "PGSERVICE")
_NEWEST_SECRETS = 20
_BYTES = "latin-1"  # It leaves every byte of a file as it is.


class SideCommands:
    def __init__(self, checkout: Checkout, terms: Terms, side: str, stack: contextlib.ExitStack) -> None:
        """All that it is given lasts as long as the stack."""
        self.checkout, self.terms, self.folder = checkout, terms, checkout.place(terms.folder)
        self.secrets: dict[str, str] = {}  # What was captured from its replies, each with its name.
        self.database: SideDatabase | None = None
        self._owned = stack.enter_context(owned_folder())
        # Held until the server starts, so that nobody else is handed the same port.
        self.reserved = stack.enter_context(socket.socket())
        self.reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reserved.bind(("127.0.0.1", 0))
        self.places = {
            "side": side,
            "port": str(self.reserved.getsockname()[1]),
            "scratch": str(self._owned.path),
        }
        setting = terms.service.database
        if setting and setting != "shared":
            from .databases.postgres import own_database

            url = None if setting == "postgres" else with_variables(setting)
            self.database = stack.enter_context(own_database(url, self._owned.path))
        self._correct_env_files()

    def environment(self, more: Mapping[str, str] | None = None) -> dict[str, str]:
        inherited = self.checkout.environment(self.terms.folder)
        if self.database:
            inherited = {name: text for name, text in inherited.items() if name not in _OUTRANK_PGHOST}
        # Else the order of a Python set, and all that follows from it, would differ between the sides.
        given = {"PYTHONHASHSEED": "0", **inherited, **self._owned.mark, "PYTHONUNBUFFERED": "1"}
        return given | {"PORT": self.places["port"], **(more or {}), **self._own_variables()}

    def command(self, words: Sequence[str]) -> list[str]:
        return self.checkout.command([self._filled(word) for word in words], self.terms.folder)

    def env_file_variables(self) -> dict[str, str]:
        return {name: text or "" for path in self._env_files() for name, text in _read(path).items()}

    @contextlib.contextmanager
    def doing(self, step: str) -> Iterator[None]:
        """Begins `build`, `setup` or `teardown`, and on leaving waits for its end."""
        service = self.terms.service
        with self.running(step, self.command(getattr(service, step)), self.environment()) as (child, output):
            yield
            if not processes.wait(child, service.build_timeout_s):
                how = f"took over {service.build_timeout_s:g} s (the setting build_timeout_s)"
            elif child.returncode:
                how = f"failed with exit code {processes.exit_code(child)}. Correct service.{step}, or what it runs"
            else:
                return
            raise ServiceFailed(f"the {step} of {self.checkout.name} {how}", self.last_lines(output))

    @contextlib.contextmanager
    def running(
        self, what: str, command: list[str], environment: dict[str, str]
    ) -> Iterator[tuple[processes.Child, IO[bytes]]]:
        if not self.folder.is_dir():
            raise ServiceFailed(f"{self.checkout.name} has no folder {self.terms.folder.name}")
        # A file and not a pipe, which would stall a server that logs, or need a thread beside our clock.
        with tempfile.TemporaryFile("a+b") as output:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            try:
                child = processes.start(
                    command, environment, cwd=self.folder, start_new_session=True, **streams
                )
            except processes.CannotStart as error:
                raise ServiceFailed(f"the {what} of {self.checkout.name}: {str(error).rstrip('.')}") from None
            try:
                self._owned.watch(child)
                yield child, output
            finally:
                with signals.undisturbed():
                    processes.end_tree(child)
                    child.wait()

    def masked(self, text: str) -> str:
        service, newest = (
            self.terms.service,
            [*self.secrets][-_NEWEST_SECRETS:],
        )  # These also where they are cut short.
        given = [*variables_in(service), *service.env.items(), *self.checkout.env_values]
        given += [
            (self.secrets[own], own) for own in self.secrets if own in text or quote(own, safe="") in text
        ]
        given += [(self.secrets[own], own) for own in newest]
        given += [("password", self.database.environment["PGPASSWORD"])] if self.database else []
        return mask_given(text, given)

    def last_lines(self, output: IO[bytes]) -> str:
        size = output.seek(0, os.SEEK_END)
        output.seek(max(0, size - _OUTPUT_BYTES))
        # A line that was cut may hold a secret without the name that gives it away.
        lines = _COLOUR.sub("", decode(output.read())).splitlines()[size > _OUTPUT_BYTES :]
        text = "\n".join(lines).replace(f"{self.checkout.root}{os.sep}", "")
        text = self.masked(text.replace(self.places["scratch"], "{scratch}"))
        return "\n".join(text.split("\n")[-_OUTPUT_LINES:]).strip("\n")

    def _filled(self, text: str) -> str:
        return str(filled(text, self.places, str))

    def _own_variables(self) -> dict[str, str]:
        given = dict(self.database.environment) if self.database else {}
        # The app may well read the variable that names the server.
        named = variables_in(self.terms.service.database)
        given |= {name: given["DATABASE_URL"] for name, text in named if "://" in text}
        texts: dict[str, str] = with_variables(self.terms.service.env, given)
        return given | {name: self._filled(self.checkout.own_text(text)) for name, text in texts.items()}

    def _env_files(self) -> list[Path]:
        """The weakest first."""
        homes = [
            home for home in (self.folder, *self.folder.parents) if home.is_relative_to(self.checkout.root)
        ]
        return [path for home in homes[::-1] for name in _ENV_FILES_IN_USE if (path := home / name).is_file()]

    def _correct_env_files(self) -> None:
        """An app that lets its .env outrank the environment would else go back to the user's database."""
        own = self._own_variables()
        for path in self._env_files() if self.checkout.root != self.checkout.origin else ():
            for name in own.keys() & _read(path).keys():
                quotes = (
                    "never" if re.fullmatch(r"[\w:/@.%+,=-]*", own[name]) else "always"
                )  # Docker keeps them.
                set_key(path, name, os.fsencode(own[name]).decode(_BYTES), quotes, encoding=_BYTES)


def _read(path: Path) -> dict[str, str | None]:
    return dotenv_values(path, encoding=_BYTES)
