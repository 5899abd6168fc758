"""What a shell command did, judged from the programs it ran: its kind and the files it read."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from spanbench_collector.privacy import shell_syntax as syntax

_HEREDOC = re.compile(
    r"(?<!<)<<-?[ \t]*(['\"]?)(\w++)\1([^\n]*+)(\n.*?(?:^[ \t]*\2[ \t]*$|\Z))?", re.S | re.M
)
_FILE_NAME = re.compile(r"[^*?$`{|]*\w\.[A-Za-z]\w{0,9}")
_MAX_DEPTH = 3
_MAX_PATH_CHARS = 4096


@dataclass
class ShellUse:
    opened: list[str] = field(default_factory=list)
    searched: list[str] = field(default_factory=list)  # A lone file, whose hits come without its name.
    searches: bool = False
    reads: bool = False
    edits: bool = False
    folder: str = ""  # Where `cd` left it; paths in its output are relative to that.

    @property
    def kind(self) -> str:
        return "search" if self.searches else "edit" if self.edits else "read" if self.reads else "other"


def command_text(command: object) -> str:
    """The script of `["bash", "-lc", script]`, or an argument list as one line."""
    if not isinstance(command, list):
        return str(command)
    words = [str(word) for word in command]
    return syntax.inner_script(words) or shlex.join(words)


def is_file_name(text: str) -> bool:
    """Whether a path looks like one file's, rather than a folder's or a pattern."""
    return _FILE_NAME.fullmatch(text) is not None


def read_command(command: str) -> ShellUse:
    use = ShellUse()
    _read_script(command, use, 0)
    return use


def _read_script(script: str, use: ShellUse, depth: int) -> None:
    for words, inputs, writes in _simple_commands(script):
        words = syntax.without_prefixes(words)
        if not words:
            continue
        program, arguments = syntax.program_name(words[0]), words[1:]
        if inner := syntax.inner_script(words):
            if depth < _MAX_DEPTH:
                _read_script(inner, use, depth + 1)
        elif program == "cd" and arguments:
            use.folder = posixpath.join(use.folder, arguments[-1])[:_MAX_PATH_CHARS]
        elif program in syntax.SEARCHERS or (program == "git" and "grep" in arguments[:3]):
            use.searches = True
            operands = [argument for argument in arguments if argument[:1] != "-"]
            if program not in ("find", "fd") and len(operands) == 2 and is_file_name(operands[1]):
                use.searched.append(posixpath.join(use.folder, operands[1]))
        elif program in syntax.EDITORS or (program == "sed" and any(map(_is_in_place, arguments))):
            use.edits = True
        elif writes:
            use.edits = use.edits or program in ("cat", "echo", "printf")
        elif program in syntax.READERS and (files := syntax.file_operands(program, arguments) + inputs):
            use.reads = True
            # What a glob or a variable stood for is not in the command.
            named = [name for name in files if not re.search(r"[*?$`{]", name)]
            use.opened += [posixpath.join(use.folder, name) for name in named]


def _simple_commands(script: str) -> Iterator[tuple[list[str], list[str], bool]]:
    """Each command's words, the files on its stdin, and whether its stdout goes to a file."""
    if "<<" in script:
        script = _HEREDOC.sub(lambda found: found[3] if found[4] else found[0], script)
    script = script.replace("\\\n", " ")
    words: list[str] = []
    inputs: list[str] = []
    writes, redirect = False, None
    for operator, separator, word in syntax.TOKEN.findall(script + "\n"):
        if separator:
            yield words, inputs, writes
            words, inputs, writes, redirect = [], [], False, None
        elif operator:
            redirect = operator
        elif word and redirect:
            inputs += [syntax.unquote(word)] if redirect == "<" else []
            writes = writes or redirect in (">", ">>", "1>", "&>")
            redirect = None
        elif word:
            words.append(syntax.unquote(word))


def _is_in_place(argument: str) -> bool:
    return re.match(r"-[a-zA-Z]*i|--in-place", argument) is not None
