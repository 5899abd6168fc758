"""The tools that a coding agent has anyway. They only read, and only inside the repo."""

import contextlib
import fnmatch
import itertools
import os
import subprocess
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec
import regex
from msgspec import Meta, Struct

from spanbench_core.git import git
from spanbench_core.reading import decode

_MAX_ENTRIES = 200
_MAX_LINE_CHARS = 500
_MAX_FILE_BYTES = 16 * 2**20
_MATCH_SECONDS = 2
_NO_FILES = ("node_modules", "__pycache__")

_Path = Annotated[str, Meta(description="Relative to the repository.")]


class Grep(Struct, forbid_unknown_fields=True):
    """Search the files for a regular expression. Gives path:line:text for up to 200 lines."""

    pattern: str
    path: _Path = "."
    glob: Annotated[str, Meta(description="Only files whose name matches, such as *.py.")] = "*"
    context: Annotated[int, Meta(ge=0, le=100, description="Lines around each match.")] = 0
    ignore_case: bool = False


class ReadFile(Struct, forbid_unknown_fields=True):
    """Read a text file, or some of its lines."""

    path: _Path
    start: Annotated[int, Meta(ge=1, description="The first line.")] = 1
    lines: Annotated[int, Meta(ge=1, le=10**9)] = 2000


class ListFiles(Struct, forbid_unknown_fields=True):
    """List up to 200 files in and below a folder."""

    path: _Path = "."
    glob: str = "*"


_ARGUMENTS: dict[str, Any] = {"grep": Grep, "read_file": ReadFile, "list_files": ListFiles}


def schemas() -> list[dict[str, Any]]:
    """As an MCP server lists its tools."""
    listed = []
    for name, kind in _ARGUMENTS.items():
        own = msgspec.json.schema(kind)["$defs"][kind.__name__]
        schema = {key: own[key] for key in ("type", "properties", "required")}
        listed.append({"name": name, "description": own["description"], "inputSchema": schema})
    return listed


class FileTools:
    def __init__(self, repo: Path, hidden: Collection[Path]) -> None:
        """`hidden` are the files and folders that hold answer keys."""
        self._repo, self._hidden = repo.resolve(), {path.resolve() for path in hidden}

    def call(self, name: str, arguments: dict[str, Any]) -> tuple[str, bool]:
        """The result, and whether it is an error."""
        try:
            match msgspec.convert(arguments, _ARGUMENTS[name], strict=False):
                case Grep() as asked:
                    return _capped(self._grep(asked)) or "No matches.", False
                case ReadFile(path, start, count):
                    lines = regex.split(r"(?<=\n)", _text(self._inside(path)))
                    return "".join(lines[start - 1 :][:count]), False
                case listing:
                    names = map(self._name, self._files(listing.path, listing.glob))
                    return _capped(names) or "No files.", False
        except TimeoutError:
            return "Error: the pattern takes too long to match.", True
        except OSError as error:
            return f"Error: {error.strerror}: {arguments.get('path')}", True
        except (msgspec.ValidationError, ValueError, regex.error, RecursionError) as error:
            return f"Error: {error}", True

    def _grep(self, asked: Grep) -> Iterator[str]:
        search, around = regex.compile(asked.pattern, regex.I * asked.ignore_case).search, asked.context
        for path in self._files(asked.path, asked.glob):
            with contextlib.suppress(PermissionError, ValueError):  # It is binary, or too large.
                lines, name = _text(path).removesuffix("\n").split("\n"), self._name(path)
                hits = {i for i, line in enumerate(lines) if search(line, timeout=_MATCH_SECONDS)}
                shown = {i for hit in hits for i in range(hit - around, hit + around + 1)}
                for i in sorted(i for i in shown if 0 <= i < len(lines)):
                    mark = ":" if i in hits else "-"
                    yield f"{name}{mark}{i + 1}{mark}{lines[i][:_MAX_LINE_CHARS].rstrip()}"

    def _name(self, path: Path) -> str:
        return path.relative_to(self._repo).as_posix()

    def _inside(self, name: str) -> Path:
        path = Path(os.path.realpath(self._repo / name.replace("\\", "/")))
        if not path.is_relative_to(self._repo):
            raise ValueError(f"{name} is outside the repository.")
        if not self._is_open(path):
            raise ValueError(f"{name} is hidden.")
        return path

    def _is_open(self, path: Path) -> bool:
        """A model's provider gets whatever is read, so .env and .git stay shut."""
        parts = path.relative_to(self._repo).parts
        is_private = any(part == ".git" or part == ".env" or part.startswith(".env.") for part in parts)
        return not is_private and self._hidden.isdisjoint([path, *path.parents[: len(parts) - 1]])

    def _files(self, name: str, glob: str) -> Iterator[Path]:
        """Like ripgrep, it passes over links, dot folders and what git ignores."""
        if (start := self._inside(name)).is_file():
            yield start
            return
        start.stat()
        try:
            listed = git("ls-files", "-z", "--cached", "--others", "--exclude-standard", folder=start)
        except (OSError, subprocess.SubprocessError):
            listed = b""
        names = {os.fsdecode(entry) for entry in listed.split(b"\0") if entry}
        pattern = glob.removeprefix("**/")
        for below in sorted(names or _walk(start)):
            path, is_shy = start / below, any(part.startswith(".") for part in below.split("/"))
            is_wanted = any(fnmatch.fnmatchcase(form, pattern) for form in (path.name, below))
            if is_wanted and not is_shy and not path.is_symlink() and path.is_file() and self._is_open(path):
                yield path


def _walk(start: Path) -> Iterator[str]:
    for home, folders, files in os.walk(start):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _NO_FILES]
        yield from (Path(home, name).relative_to(start).as_posix() for name in files)


def _text(path: Path) -> str:
    is_readable = path.stat().st_size <= _MAX_FILE_BYTES and path.is_file()
    if not is_readable or "\0" in (text := decode(path.read_bytes())):
        raise ValueError(f"{path.name} is no text file of up to {_MAX_FILE_BYTES // 2**20} MiB.")
    return text


def _capped(lines: Iterator[str]) -> str:
    first = list(itertools.islice(lines, _MAX_ENTRIES))
    return "\n".join(first if next(lines, None) is None else [*first, "There are more. Narrow the search."])
