"""Which words of a command are known to hold no secret: programs, subcommands, flags, files and search patterns.

Every other word is dropped, so a program that no table here names loses detail and leaks nothing.
"""

import re
import shlex
from collections.abc import Iterator

from . import shell_syntax as syntax

GAP = "…"


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


# How many words after the program name a subcommand, whichever one it is.
_SUBCOMMANDS = {
    **dict.fromkeys(
        _set("""git go cargo pip pip3 poetry pdm hatch uv make just mvn gradle gradlew dotnet bundle gem composer
        deno helm terraform vault apt apt-get brew conda systemctl openssl spanbench ruff"""),
        1,
    ),
    **dict.fromkeys(_set("aws az gcloud gh glab docker podman kubectl npm pnpm yarn bun"), 2),
}
_EVERYDAY_WORDS = _set("go make just bundle vault")
# The next operand is itself a program, a module or a script.
_RUNNERS = re.compile(r"python[\d.]*|\{python\}|node|ruby|perl|php|(?:ba|z)?sh|npx|bunx|uvx|tsx")
_RUNNER_FLAGS = _set("-m -u -y --yes -q -x")  # None takes a value but the program.
_RUNNING = _set("uv poetry pdm hatch")  # With `run`.
# All their arguments are flags and paths.
_OF_PATHS = _set("cd pwd ls tree wc du stat file diff cp mv rm mkdir touch which")
# These also take values, so only what has the form of a path stays.
_WITH_PATHS = _set("pytest ruff mypy black flake8 pylint eslint prettier tsc jest vitest")
_GIT_WITH_PATHS = _set("add blame checkout diff log ls-files restore rm show status")
_RUNS_A_COMMAND = re.compile(r"-exec(?:dir)?|-ok(?:dir)?|--exec.*|--pre(?:=.*)?")

_PROGRAM = re.compile(r"(?:[A-Za-z]:|@)?[\w./\\~+-]+(?:@[\w.-]{1,20})?|\{\w+\}[\w./-]*|[\[{}!]")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]{0,29}")
_FLAG = re.compile(r"-[A-Za-z]?|--(?:[a-z]{1,20}(?:-[a-z]{1,20}){0,5})?")
_NAMED = re.compile(r"(?:--[a-z-]{1,60}|[A-Z_][A-Z_\d]{0,59})=(?!=|$)")
_SHORT_FLAGS = re.compile(r"-[A-Za-z\d]{1,6}")
_PATH = re.compile(r"(?=[^:]*[/.])[\w./\\~*-]+(?:::[\w:]+)?")
_LINES = re.compile(r"\+?(?:[\d,$]++[pqd]?;?)++")  # A count, or sed's 1,20p.
_COMMAND_START = re.compile(r"(?:[A-Z_]+=\S* ){0,9}([a-z./~][\w./~+-]*) \S")
_COMMAND_SIGN = re.compile(r" (?:--?[A-Za-z]|(?:\||&&) [a-z])")
_LEADING_COMMENTS = re.compile(r"(?:\s*+#[^\n]*+)*+\s*")
_MAX_CHARS = 2000
_MAX_DEPTH = 3


def looks_like_command(text: str) -> bool:
    """For a text of which its source does not say so."""
    if not (start := _COMMAND_START.match(text)):
        return False
    is_known = start[1] == "sudo" or (start[1] in _SUBCOMMANDS and start[1] not in _EVERYDAY_WORDS)
    return is_known or _COMMAND_SIGN.search(text.partition("\n")[0]) is not None


def kept_script(script: str, depth: int = 0) -> list[str]:
    """Its first line in pieces, as it was written but for the gaps. Later lines are often a file's content."""
    comments = _LEADING_COMMENTS.match(script)
    script = script[comments.end() if comments else 0 :].rstrip()
    if re.fullmatch(r"[^\s/]+", script) and not _is_known(syntax.program_name(script)):
        return [GAP]  # A lone word may be typed at a password prompt.
    line = script[:_MAX_CHARS].replace("\\\n", " ")
    pieces: list[str] = []
    end = 0
    for command in _commands(line):
        words = [token for token, redirect in command if token["word"] and not redirect]
        plain = [syntax.unquote(word[0]) for word in words]
        kept = dict(zip(words, kept_words(plain, GAP, depth), strict=True))
        for token, redirect in command:
            text = token[0]
            if redirect:
                text = GAP if "<<" in redirect else text
            elif token in kept and kept[token] != syntax.unquote(text):
                text = shlex.quote(kept[token]) if " " in kept[token] else kept[token]
            if not (text == GAP and pieces[-1:] == [GAP]):
                pieces += [line[end : token.start()], text]
            end = token.end()
    if (end < len(line) or len(script) > _MAX_CHARS) and pieces[-1:] != [GAP]:
        pieces += [" " * bool(pieces), GAP]
    return pieces


def _commands(line: str) -> Iterator[list[tuple[re.Match[str], str]]]:
    """Each command's tokens, with the redirection that a word is the object of.

    It stops where we might split the words otherwise than a shell does, and take a value for a program.
    """
    command: list[tuple[re.Match[str], str]] = []
    end, redirect = 0, ""
    for token in syntax.TOKEN.finditer(line):
        text = token[0]
        is_nested = (text[0] != "'" and ("$(" in text or "`" in text)) or (text == "(" and bool(command))
        if text[0] == "#" or "\n" in text or is_nested or line[end : token.start()].strip():
            break
        command.append((token, redirect if token["word"] else ""))
        end, redirect = token.end(), token["redirect"] or ""
        if token["separator"]:
            yield command
            command = []
    yield command


def kept_words(words: list[str], gap: str, depth: int = 0) -> list[str]:
    """One simple command, with `gap` in the place of each value."""
    own = syntax.without_prefixes(words)
    prefixes = words[: len(words) - len(own)]
    before = [word if word.isalpha() or word in "!{" else _flag(word, gap) for word in prefixes]
    if not own or depth > _MAX_DEPTH or not _PROGRAM.fullmatch(own[0]):
        return before + [_flag(word, gap) for word in own]
    return [*before, own[0], *_kept_arguments(own, gap, depth)]


def _kept_arguments(words: list[str], gap: str, depth: int) -> list[str]:
    program, arguments = syntax.program_name(words[0]), words[1:]
    if script := syntax.inner_script(words):
        inner = "".join(kept_script(script, depth + 1)).replace(GAP, gap)
        known = {"-lc": "-lc", script: inner}
        return [known.get(word, _flag(word, gap)) for word in arguments]
    is_run = program in _RUNNING and arguments[:1] == ["run"]
    if is_run or _RUNNERS.fullmatch(program):
        operands = (i for i, word in enumerate(arguments) if i >= is_run and word not in _RUNNER_FLAGS)
        start = next(operands, None)
        if start is not None and not arguments[start].startswith("-"):
            return arguments[:start] + kept_words(arguments[start:], gap, depth + 1)
    if program in syntax.SEARCHERS or (program == "git" and arguments[:1] == ["grep"]):
        runs = (i for i, word in enumerate(arguments) if _runs_a_command(program, word))
        stop = next(runs, len(arguments))
        return arguments[:stop] + [_flag(word, gap) for word in arguments[stop:]]
    if program in _OF_PATHS or program in syntax.READERS or program in ("tee", "patch"):
        files = set(syntax.file_operands(program, arguments) if program in syntax.READERS else arguments)
        safe = {word for word in files if "://" not in word}
        safe.update(word for word in arguments if _SHORT_FLAGS.fullmatch(word) or _LINES.fullmatch(word))
        return [word if word in safe else _flag(word, gap) for word in arguments]
    kept: list[str] = []
    for word in arguments[: _SUBCOMMANDS.get(program, 0)]:
        if not _SUBCOMMAND.fullmatch(word):
            break
        kept.append(word)
    has_paths = program in _WITH_PATHS or (program == "git" and not _GIT_WITH_PATHS.isdisjoint(kept))
    for previous, word in zip(words[len(kept) :], arguments[len(kept) :], strict=False):
        is_value = previous.startswith("--") and previous != "--" and "=" not in previous
        kept.append(word if has_paths and not is_value and _PATH.fullmatch(word) else _flag(word, gap))
    return kept


def _flag(word: str, gap: str) -> str:
    """The name of a flag or a variable. In -pWORD a value cannot be told from more flags."""
    if _FLAG.fullmatch(word):
        return word
    return named[0] + gap if (named := _NAMED.match(word)) else gap


def _runs_a_command(searcher: str, word: str) -> bool:
    return _RUNS_A_COMMAND.fullmatch(word) is not None or (searcher == "fd" and word in ("-x", "-X"))


def _is_known(program: str) -> bool:
    tables = (_SUBCOMMANDS, _OF_PATHS, _WITH_PATHS, syntax.READERS, syntax.SEARCHERS, syntax.EDITORS)
    return any(program in table for table in tables) or _RUNNERS.fullmatch(program) is not None
