"""What a shell command did, judged from the programs it ran: its kind and the files it read."""

import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

_SHELLS = {"sh", "bash", "zsh", "dash", "fish", "pwsh", "powershell", "cmd"}
_PREFIXES = {"sudo", "env", "time", "timeout", "command", "nice", "nohup", "exec", "xargs"}
_KEYWORDS = {"if", "then", "else", "elif", "do", "while", "until", "!", "{"}
_SEARCHERS = {"grep", "egrep", "fgrep", "rg", "ag", "ack", "find", "fd", "findstr", "select-string"}
_EDITORS = {"apply_patch", "applypatch", "patch", "tee"}
# Each reader with its options that take a value, which is then no file.
_READERS = {
    "cat": (),
    "tac": (),
    "less": (),
    "more": (),
    "bat": ("-r", "--line-range", "-l", "--language"),
    "head": ("-n", "-c", "--lines", "--bytes"),
    "tail": ("-n", "-c", "--lines", "--bytes"),
    "nl": ("-b", "-w", "-s", "-n", "-v", "-i"),
    "sed": ("-e", "--expression", "-f"),
    "awk": ("-F", "-v", "-f"),
    "get-content": ("-TotalCount", "-Tail", "-Head", "-Encoding"),
}
_HEREDOC = re.compile(
    r"(?<!<)<<-?[ \t]*(['\"]?)(\w++)\1([^\n]*+)(\n.*?(?:^[ \t]*\2[ \t]*$|\Z))?", re.S | re.M
)
_TOKEN = re.compile(
    r"""\#[^\n]*|(?P<redirect>\d?(?:&?>>?|<{1,3})&?)|(?P<separator>[|&;()\n])"""
    r"""|(?P<word>(?:"(?:\\.|[^"\\])*+"|'[^']*'|\\.|[^\s|&;()<>"'\\]++)++)""",
    re.S,
)
_QUOTING = re.compile(r"""["']|\\\W""")
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\]++)*+)"|\\(.)""", re.S)
_ESCAPED = re.compile(r'\\(["\\])')
_ASSIGNMENT = re.compile(r"\w+=")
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
    return _inner_script(words) or shlex.join(words)


def is_file_name(text: str) -> bool:
    """Whether a path looks like one file's, rather than a folder's or a pattern."""
    return _FILE_NAME.fullmatch(text) is not None


def read_command(command: str) -> ShellUse:
    use = ShellUse()
    _read_script(command, use, 0)
    return use


def _read_script(script: str, use: ShellUse, depth: int) -> None:
    for words, inputs, writes in _simple_commands(script):
        words = _without_prefixes(words)
        if not words:
            continue
        program, arguments = _program(words[0]), words[1:]
        if inner := _inner_script(words):
            if depth < _MAX_DEPTH:
                _read_script(inner, use, depth + 1)
        elif program == "cd" and arguments:
            use.folder = posixpath.join(use.folder, arguments[-1])[:_MAX_PATH_CHARS]
        elif program in _SEARCHERS or (program == "git" and "grep" in arguments[:3]):
            use.searches = True
            operands = [argument for argument in arguments if argument[:1] != "-"]
            if program not in ("find", "fd") and len(operands) == 2 and is_file_name(operands[1]):
                use.searched.append(posixpath.join(use.folder, operands[1]))
        elif program in _EDITORS or (program == "sed" and any(map(_is_in_place, arguments))):
            use.edits = True
        elif writes:
            use.edits = use.edits or program in ("cat", "echo", "printf")
        elif program in _READERS and (files := _operands(program, arguments) + inputs):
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
    for operator, separator, word in _TOKEN.findall(script + "\n"):
        if separator:
            yield words, inputs, writes
            words, inputs, writes, redirect = [], [], False, None
        elif operator:
            redirect = operator
        elif word and redirect:
            inputs += [_unquote(word)] if redirect == "<" else []
            writes = writes or redirect in (">", ">>", "1>", "&>")
            redirect = None
        elif word:
            words.append(_unquote(word))


def _unquote(word: str) -> str:
    if not _QUOTING.search(word):  # Backslashes before letters are a Windows path's.
        return word
    # Not shlex.split, whose time grows with the square of a word's length.
    return _QUOTED.sub(lambda part: part[1] or part[3] or _ESCAPED.sub(r"\1", part[2] or ""), word)


def _without_prefixes(words: list[str]) -> list[str]:
    after_prefix = False
    for index, word in enumerate(words):
        if word in _PREFIXES or word in _KEYWORDS or _ASSIGNMENT.match(word):
            after_prefix = True
        elif not (after_prefix and re.match(r"[-\d]|\{\}", word)):
            return words[index:]
    return []


def _program(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def _inner_script(words: list[str]) -> str | None:
    if len(words) >= 3 and _program(words[0]) in _SHELLS:
        for flag, script in itertools.pairwise(words[1:]):
            if re.fullmatch(r"-[a-z]*c|-command|/c", flag, re.I):
                return script
    return None


def _is_in_place(argument: str) -> bool:
    return re.match(r"-[a-zA-Z]*i|--in-place", argument) is not None


def _operands(program: str, arguments: list[str]) -> list[str]:
    operands = [
        argument
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if argument and argument[0] not in "-+" and previous not in _READERS[program]
    ]
    script_comes_first = program in ("sed", "awk") and not {"-e", "--expression", "-f"} & set(arguments)
    return operands[1:] if script_comes_first else operands
