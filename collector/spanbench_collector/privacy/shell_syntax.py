"""The words of a shell command, and which of them is the program, a script or a file."""

import itertools
import re

_SHELLS = {"sh", "bash", "zsh", "dash", "fish", "pwsh", "powershell", "cmd"}
_PREFIXES = {"sudo", "env", "time", "timeout", "command", "nice", "nohup", "exec", "xargs"}
_KEYWORDS = {"if", "then", "else", "elif", "do", "while", "until", "!", "{"}
SEARCHERS = {"grep", "egrep", "fgrep", "rg", "ag", "ack", "find", "fd", "findstr", "select-string"}
EDITORS = {"apply_patch", "applypatch", "patch", "tee"}
# Each reader with its options that take a value, which is then no file.
READERS = {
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
TOKEN = re.compile(
    r"""\#[^\n]*|(?P<redirect>\d?(?:&?>>?|<{1,3})&?)|(?P<separator>[|&;()\n])"""
    r"""|(?P<word>(?:"(?:\\.|[^"\\])*+"|'[^']*'|\\.|[^\s|&;()<>"'\\]++)++)""",
    re.S,
)
_QUOTING = re.compile(r"""["']|\\\W""")
_QUOTED = re.compile(r"""'([^']*)'|"((?:\\.|[^"\\]++)*+)"|\\(.)""", re.S)
_ESCAPED = re.compile(r'\\(["\\])')
_ASSIGNMENT = re.compile(r"\w+=")
_NO_FILE = re.compile(r"\w+=|s(\W).*?\1.*\1")  # A variable of awk's, or one more substitution.


def unquote(word: str) -> str:
    if not _QUOTING.search(word):  # Backslashes before letters are a Windows path's.
        return word
    # Not shlex.split, whose time grows with the square of a word's length.
    return _QUOTED.sub(lambda part: part[1] or part[3] or _ESCAPED.sub(r"\1", part[2] or ""), word)


def without_prefixes(words: list[str]) -> list[str]:
    after_prefix = False
    for index, word in enumerate(words):
        if word in _PREFIXES or word in _KEYWORDS or _ASSIGNMENT.match(word):
            after_prefix = True
        elif not (after_prefix and re.match(r"[-\d]|\{\}", word)):
            return words[index:]
    return []


def program_name(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def inner_script(words: list[str]) -> str | None:
    if len(words) >= 3 and program_name(words[0]) in _SHELLS:
        for flag, script in itertools.pairwise(words[1:]):
            if re.fullmatch(r"-[a-z]*c|-command|/c", flag, re.I):
                return script
    return None


def file_operands(program: str, arguments: list[str]) -> list[str]:
    operands = [
        argument
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if argument and argument[0] not in "-+" and previous not in READERS[program]
    ]
    script_comes_first = program in ("sed", "awk") and not {"-e", "--expression", "-f"} & set(arguments)
    files = operands[1:] if script_comes_first else operands
    return [name for name in files if not (program in ("sed", "awk") and _NO_FILE.match(name))]
