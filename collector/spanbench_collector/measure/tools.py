"""The rules that turn a tool call, from any source, into a kind, a target, a size and files."""

import fnmatch
import functools
import json
import posixpath
import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from spanbench_collector.log.spans import Attributes, as_text
from spanbench_collector.privacy.masking import mask
from spanbench_core import vocabulary as v
from spanbench_core.settings import Settings, ToolRule
from .paths import repo_path
from .results import files_named
from .shell import command_text, is_file_name, read_command

_WORDS_OF_KIND = {
    "search": {"search", "seek", "grep", "rg", "glob", "find"},
    "read": {"read", "view", "cat", "open"},
    "edit": {"edit", "write", "patch", "replace", "apply", "create", "insert"},
    "shell": {"shell", "bash", "sh", "zsh", "exec", "terminal", "powershell", "command", "cmd"},
}
_PATH_KEYS = ("file_path", "path", "filePath", "absolute_path", "file", "filename", "file_name")
_PATH_KEYS_RARE = ("filepath", "target_file", "relative_path", "notebook_path", "paths", "files")
_QUERY_KEYS = ("pattern", "query", "q", "regex", "search_term", "symbol")
_TARGET_KEYS = {
    "search": (*_QUERY_KEYS, *_PATH_KEYS, "name", "target"),
    "shell": ("command", "cmd", "script", "keystrokes"),
    "other": (*_PATH_KEYS, *_PATH_KEYS_RARE, *_QUERY_KEYS, "target", "url", "uri", "name", "command"),
}
# Editors that do several things take the verb as an argument: str_replace_editor(command="view").
_EDITOR_WORDS = {"editor", "edit"}
# These keep a plan or feed a running program: TodoWrite, TaskCreate and write_stdin touch no file.
_NOT_FILE_WORDS = {"todo", "todos", "task", "stdin"}
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.M)
_SHELL_COMPLAINT = re.compile(r"^\S+: line \d+: .*", re.M)
_NUMBERED_HIT = re.compile(r"\d+[:-]")
_MAX_TARGET_CHARS = 500


class ToolCall(Struct):
    """What a source knows of one call. None is unknown."""

    name: str
    arguments: Any = None  # A mapping, JSON text of one, or a lone value.
    result: str | None = None  # The text that the model was handed.
    is_error: bool = False
    call_id: str | None = None
    cwd: str | None = None
    # The rest is worked out from the above, unless the source gives it.
    target: str | None = None
    kind: str | None = None
    payload_chars: int | None = None
    opened: Sequence[str] | None = None
    surfaced: Sequence[str] | None = None
    is_setup: bool | None = None


class ToolRules(Struct, omit_defaults=True):
    """The settings that shape tool events. A run logs them, and its other processes read them back."""

    setup_tools: list[str] = field(default_factory=lambda: Settings().setup_tools)
    tools: dict[str, ToolRule] = {}
    keep_content: bool = False

    @classmethod
    def of(cls, settings: Settings, keep_content: bool = False) -> "ToolRules":
        return cls(settings.setup_tools, settings.tools, keep_content or settings.keep_content)

    def rule_for(self, name: str) -> ToolRule:
        if not self.tools:
            return _NO_RULE
        return next((rule for glob, rule in self.tools.items() if _matches(name, glob)), _NO_RULE)

    def is_setup(self, name: str) -> bool:
        return _is_listed(name, *self.setup_tools)


_NO_RULE = ToolRule()


def tool_attributes(call: ToolCall, rules: ToolRules, repo: str | None, facts: Sequence[str]) -> Attributes:
    """Measure a call. Its arguments and result are dropped unless the rules keep content."""
    rule = rules.rule_for(call.name)
    arguments = _parsed(call.arguments)
    is_asked_to_view = isinstance(arguments, dict) and arguments.get("command") == "view"
    kind = rule.kind or call.kind or _kind(call.name, is_asked_to_view)
    target = call.target if call.target is not None else _target(arguments, kind, rule.target)
    cwd, opened, searched = call.cwd, [], []
    if kind == "shell":
        target = None if target is None else command_text(target)
        use = read_command(target or "")
        kind, opened, searched = use.kind, use.opened, use.searched
        workdir = arguments.get("workdir") or arguments.get("cwd") if isinstance(arguments, dict) else None
        cwd = posixpath.join(cwd or "", workdir) if isinstance(workdir, str) else cwd
        result_cwd = repo_path(use.folder, None, cwd) if use.folder else cwd
        files_unknown = target is None and not isinstance(arguments, dict)
    else:
        if kind == "read" and target:
            names = target if isinstance(target, list) else [target]
            opened = [name for name in names if isinstance(name, str) and not _is_url(name)]
        elif kind == "search" and isinstance(arguments, dict):
            searched = [path for path in [str(arguments.get("path"))] if is_file_name(path)]
        result_cwd = cwd
        files_unknown = kind == "read" and target is None and arguments is None and call.opened is None

    if call.opened is not None:
        opened = list(call.opened)
    surfaced = call.surfaced or ()
    if call.surfaced is None and call.result and kind in ("search", "other") and not call.is_error:
        text = _SHELL_COMPLAINT.sub("", call.result) if ": line " in call.result else call.result
        surfaced = files_named(text, kind == "search")
        if not surfaced and len(searched) == 1 and _NUMBERED_HIT.match(text):
            surfaced, result_cwd = searched, cwd
    measured = None if call.result is None else len(call.result)
    attributes: Attributes = {
        v.KIND: "tool",
        v.OPERATION: "execute_tool",
        v.TOOL_NAME: call.name,
        v.CALL_ID: call.call_id,
        v.TOOL_KIND: kind,
        v.TARGET: None if target is None else _label(target, rules.keep_content),
        v.PAYLOAD_CHARS: measured if call.payload_chars is None else call.payload_chars,
        v.OPENED_FILES: [repo_path(name, repo, cwd) for name in opened if name] or None,
        v.SURFACED_FILES: [repo_path(name, repo, result_cwd) for name in surfaced if name] or None,
        v.FILES_UNKNOWN: files_unknown or None,
        v.IS_SETUP: True if rules.is_setup(call.name) else call.is_setup,
    }
    if facts and call.result:
        attributes[v.FACTS_FOUND] = [fact for fact in facts if fact in call.result] or None
    if rules.keep_content:
        attributes[v.ARGUMENTS] = None if arguments is None else mask(as_text(arguments))
        attributes[v.RESULT] = None if call.result is None else mask(call.result)
    return attributes


@functools.lru_cache(maxsize=1024)
def _words(name: str) -> frozenset[str]:
    """The words of a tool's own name. Its MCP server's name is no part of that."""
    own = name.rpartition("__")[2] if name.startswith("mcp__") else name
    return frozenset(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", own))


@functools.lru_cache(maxsize=1024)
def _matches(name: str, glob: str) -> bool:
    return any(
        fnmatch.fnmatchcase(form.lower(), glob.lower()) for form in (name, re.split(r"__|\.", name)[-1])
    )


@functools.lru_cache(maxsize=1024)
def _is_listed(name: str, *entries: str) -> bool:
    return any(entry.lower() in _words(name) or _matches(name, entry) for entry in entries)


@functools.lru_cache(maxsize=1024)
def _kind(name: str, is_asked_to_view: bool) -> str:
    words = _words(name)
    if words & _EDITOR_WORDS:
        return "read" if is_asked_to_view else "edit"
    kind = next((kind for kind, known in _WORDS_OF_KIND.items() if words & known), "other")
    if kind in ("read", "edit") and words & _NOT_FILE_WORDS:
        return "other"
    if kind == "shell" and "." in name and not _words(name.rpartition(".")[2]) & _WORDS_OF_KIND["shell"]:
        return "other"  # In "shell.notes" the shell is only a namespace.
    return kind


def _parsed(arguments: Any) -> Any:
    if isinstance(arguments, str) and arguments.lstrip()[:1] == "{":
        try:
            return json.loads(arguments)
        except (ValueError, RecursionError):
            return None  # Cut short, so whatever it named is unknown.
    return arguments


def _target(arguments: Any, kind: str, key: str | None) -> Any:
    if kind == "edit" and not key:
        patch = arguments.get("input") or arguments.get("patch") if isinstance(arguments, dict) else arguments
        if isinstance(patch, str) and (files := _PATCHED_FILE.findall(patch)):
            return files
    if not isinstance(arguments, dict):
        return arguments if kind != "edit" and isinstance(arguments, str | list) else None
    for known in (key,) if key else _TARGET_KEYS.get(kind, _TARGET_KEYS["other"]):
        if arguments.get(known) and isinstance(arguments[known], str | list):
            return arguments[known]
    texts = [value for value in arguments.values() if isinstance(value, str)]
    # The lone text argument of an edit or of an unknown tool may well be content.
    return texts[0] if len(texts) == 1 and kind in ("read", "search", "shell") else None


def _is_url(name: str) -> bool:
    return "://" in name and not name.startswith("file://")


def _label(target: Any, keep_content: bool) -> str:
    text = ", ".join(map(as_text, target)) if isinstance(target, list) else str(target)
    if keep_content:
        return mask(text)
    # Later lines of a command are usually a file's content, in a here-document or a patch.
    first_line, _, rest = text.strip().partition("\n")
    label = mask(first_line[: 4 * _MAX_TARGET_CHARS])
    return label[:_MAX_TARGET_CHARS] + (" …" if rest or len(label) > _MAX_TARGET_CHARS else "")
