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
from .evidence import evidence_attributes
from .paths import repo_path
from .results import files_named, is_empty, structured_chars
from .shell import command_text, is_file_name, read_command
from .targets import target_attributes

_WORDS_OF_KIND = {
    "search": {"search", "seek", "grep", "rg", "glob", "find"},
    "read": {"read", "view", "cat", "open"},
    "edit": {"edit", "write", "patch", "replace", "apply", "create", "insert"},
    "shell": {"shell", "bash", "sh", "zsh", "exec", "terminal", "powershell", "command", "cmd"},
}
_PATH_KEYS = ("file_path", "path", "filePath", "absolute_path", "file", "filename", "file_name")
_PATH_KEYS_RARE = ("filepath", "target_file", "relative_path", "notebook_path", "paths", "files")
_SYMBOL_KEYS = ("symbol", "name_path_pattern", "name_path")
_QUERY_KEYS = ("pattern", "query", "q", "regex", "search_term", *_SYMBOL_KEYS, "substring_pattern")
_TARGET_KEYS = {
    "search": (*_QUERY_KEYS, *_PATH_KEYS, "name", "target"),
    "shell": ("command", "cmd", "script", "keystrokes"),
    "other": (*_PATH_KEYS, *_PATH_KEYS_RARE, *_QUERY_KEYS, "target", "url", "uri", "name", "command"),
}
# Editors that do several things take the verb as an argument: str_replace_editor(command="view").
_EDITOR_WORDS = {"editor", "edit"}
# TodoWrite, write_stdin and open_pull_request touch no file.
_TRACKER_WORDS = {"todo", "todos", "task", "issue", "pull", "pr", "ticket", "branch"}
_NOT_FILE_WORDS = _TRACKER_WORDS | {"stdin", "browser", "tab"}
# A dispatcher is one tool for many, called as {"action": "search_text", "args": {...}}.
_ACTION_KEYS = ("action", "tool", "tool_name", "operation", "method", "command", "name")
_INNER_KEYS = ("args", "arguments", "params", "parameters", "input")
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.+)$", re.M)
_SHELL_COMPLAINT = re.compile(r"^\S+: line \d+: .*", re.M)
_NUMBERED_HIT = re.compile(r"\d+[:-]")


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
    given = _parsed(call.arguments)
    name, arguments = _dispatched(call.name, given, rule)
    if name != call.name and (inner := rules.rule_for(name)) is not _NO_RULE:
        rule = inner
    is_asked_to_view = isinstance(arguments, dict) and arguments.get("command") == "view"
    kind = rule.kind or call.kind or _kind(name, is_asked_to_view)
    target = call.target
    if target is None:
        target = _ruled_target(given, arguments, rule.target) if rule.target else _target(arguments, kind)
    cwd, opened, searched = call.cwd, [], []
    if is_shell := kind == "shell":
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
            is_named = bool(rule.kind or call.target or _has_path(arguments))
            opened = [name for name in names if isinstance(name, str) and _may_be_file(name, is_named)]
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
    named = [(name, repo_path(name, repo, result_cwd)) for name in surfaced if name]
    measured = None if call.result is None else len(call.result)
    # A rule or a source may give a shell's call another kind, and any tool may take a command.
    commands = map(arguments.get, _TARGET_KEYS["shell"]) if isinstance(arguments, dict) else ()
    is_command = is_shell or _kind(name, False) == "shell" or target in commands
    attributes: Attributes = {
        v.KIND: "tool",
        v.OPERATION: "execute_tool",
        v.TOOL_NAME: call.name,
        v.CALL_ID: call.call_id,
        v.TOOL_KIND: kind,
        v.ACTION: None if name == call.name else mask(name),
        **target_attributes(target, is_command, rules.keep_content),
        v.PAYLOAD_CHARS: measured if call.payload_chars is None else call.payload_chars,
        v.STRUCTURED_CHARS: structured_chars(call.result),
        v.OPENED_FILES: [repo_path(name, repo, cwd) for name in opened if name] or None,
        v.SURFACED_FILES: [path for _, path in named] or None,
        v.FILES_UNKNOWN: files_unknown or None,
        v.IS_EMPTY: True if call.result and is_empty(call.result) else None,
        v.IS_SETUP: True if rules.is_setup(call.name) else call.is_setup,
    }
    if call.result and (facts or named):
        # Files that the source lists, or that a search showed lines of, were not read off the result's words.
        is_read_off = call.surfaced is None and surfaced is not searched
        asked = call.arguments if given is None else given
        asked = asked if call.target is None else [asked, call.target]
        attributes |= evidence_attributes(call.result, asked, facts, named if is_read_off else ())
    if rules.keep_content:
        attributes[v.ARGUMENTS] = None if given is None else mask(as_text(given))
        attributes[v.RESULT] = None if call.result is None else mask(call.result)
    return attributes


@functools.lru_cache(maxsize=1024)
def _words(name: str) -> frozenset[str]:
    """The words of a tool's own name. Its MCP server's name is no part of that."""
    own = name.rpartition("__")[2] if name.startswith("mcp__") else name
    return frozenset(word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", own))


@functools.lru_cache(maxsize=1024)
def _matches(name: str, glob: str) -> bool:
    forms = name, re.split(r"__|\.", name)[-1]
    return any(fnmatch.fnmatchcase(form.lower(), glob.lower()) for form in forms)


@functools.lru_cache(maxsize=1024)
def _is_listed(name: str, *entries: str) -> bool:
    return any(entry.lower() in _words(name) or _matches(name, entry) for entry in entries)


@functools.lru_cache(maxsize=1024)
def _kind(name: str, is_asked_to_view: bool) -> str:
    words = _words(name)
    if words & _EDITOR_WORDS:
        return "read" if is_asked_to_view else "edit"
    kind = next((kind for kind, known in _WORDS_OF_KIND.items() if words & known), "other")
    if kind == "search" and "replace" in words:
        return "edit"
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


def _reach(arguments: Any, key: str) -> Any:
    """An argument by its name, or by a dotted path."""
    for step in [key] if isinstance(arguments, dict) and key in arguments else key.split("."):
        arguments = _parsed(arguments)
        arguments = arguments.get(step) if isinstance(arguments, dict) else None
    return arguments


def _dispatched(name: str, arguments: Any, rule: ToolRule) -> tuple[str, Any]:
    """The action that a dispatcher is asked for, and its arguments. Any other tool stands for itself."""
    if not isinstance(arguments, dict) or not (rule.action or _kind(name, False) in ("other", "shell")):
        return name, arguments
    inner = next((own for key in _INNER_KEYS if isinstance(own := _parsed(arguments.get(key)), dict)), None)
    if inner is not None or rule.action:
        for key in (rule.action,) if rule.action else _ACTION_KEYS:
            if isinstance(action := _reach(arguments, key), str) and re.fullmatch(r"[\w.-]{1,100}", action):
                others = {own: value for own, value in arguments.items() if own != key}
                return action, others if inner is None else inner
    return name, arguments


def _ruled_target(given: Any, arguments: Any, key: str) -> Any:
    found = (_reach(given, key), _reach(arguments, key)) if isinstance(given, dict) else (given,)
    return next((value for value in found if value and isinstance(value, str | list)), None)


def _target(arguments: Any, kind: str) -> Any:
    if kind == "edit":
        patch = arguments.get("input") or arguments.get("patch") if isinstance(arguments, dict) else arguments
        if isinstance(patch, str) and (files := _PATCHED_FILE.findall(patch)):
            return files
    if not isinstance(arguments, dict):
        return arguments if kind != "edit" and isinstance(arguments, str | list) else None
    for known in _TARGET_KEYS.get(kind, _TARGET_KEYS["other"]):
        if arguments.get(known) and isinstance(arguments[known], str | list):
            return arguments[known]
    texts = [value for value in arguments.values() if isinstance(value, str)]
    # The lone text argument of an edit or of an unknown tool may well be content.
    return texts[0] if len(texts) == 1 and kind in ("read", "search", "shell") else None


def _has_path(arguments: Any) -> bool:
    return isinstance(arguments, dict) and any(map(arguments.get, _PATH_KEYS + _PATH_KEYS_RARE))


def _may_be_file(name: str, is_named_so: bool) -> bool:
    """Unless its argument or a rule says that it is a path, a text with spaces needs a file's ending."""
    if "://" in name and not name.startswith("file://"):
        return False
    return is_named_so or " " not in name.strip() or re.search(r"\w\.[A-Za-z]\w{0,9}$", name) is not None
