"""Decides what of someone else's span may be written: never credentials, and content only on request.

A framework's span can hold a prompt or a file under any name, so it keeps only the text that is
listed here. Any other span keeps its short, one-line text, unless the name suggests content.
"""

import functools
import re
from typing import Any, Literal

from spanbench_collector.log.spans import Attributes, Event
from .commands import looks_like_command
from .masking import MASK, is_secret_name, mask, mask_command, mask_script, mask_words

# Which text stays: "listed" for a framework's span, "short" for any other, "all" on request.
Keep = Literal["listed", "short", "all"]

MAX_TEXT_CHARS = 256
_MAX_ITEMS = 32
_MAX_DEPTH = 16

_HARMLESS = re.compile(
    r"gen_ai\.(?:system|provider\.name|operation\.name|output\.type|(?:request|response)\.model"
    r"|response\.(?:id|finish_reasons)|(?:agent|conversation)\.(?:id|name)|tool\.(?:name|type|status|call\.id))"
    r"|(?:llm|ai)\.(?:system|provider|model_name|request\.type|finish_reason|operationId|model\.(?:id|provider))"
    r"|(?:openinference|traceloop)\.span\.kind|traceloop\.(?:workflow|entity)\.name|(?:tool|agent)\.name"
    r"|mcp\.(?:method\.name|protocol\.version)|jsonrpc\.request\.id|(?:error|exception)\.type"
    r"|(?:server|network)\.[\w.]+|url\.(?:scheme|path|full)|http\.(?:request\.method|method|route|url)"
    r"|spanbench\..+"
)
# By the name's last word, so that "http.request.body.size" and "prompt.id" are not content.
_CONTENT = re.compile(
    r"(?:^|[._-]|(?<=[a-z])(?=[A-Z]))"
    r"(?i:prompts?|completions?|contents?|body|messages?|msg|text|payload|inputs?|outputs?|results?"
    r"|request|response|arguments|args|stacktrace|traceback|statement|instructions?|question|answer)"
    r"(?:[._-](?:value|\d+))?$"
)
_COMMAND = re.compile(r"(?:^|[._-]|(?<=[a-z])(?=[A-Z]))(?i:(?:command|cmd)(?:s|_?line|_?args)?|argv|script)$")


def clean_attributes(attributes: Attributes, keep: Keep) -> Attributes:
    cleaned = {}
    verdicts = _verdicts(tuple(attributes), keep)
    for (name, value), (is_secret, keeps_text, is_command) in zip(attributes.items(), verdicts, strict=True):
        kind = type(value)
        if kind is bool or kind is float or (kind is int and not is_secret):
            cleaned[name] = value
        elif is_secret:
            cleaned[name] = MASK
        elif keep == "all":
            cleaned[name] = _masked(value, 0, False, False)
        elif not keeps_text:
            continue
        elif kind is str:
            if len(value) <= MAX_TEXT_CHARS and "\n" not in value:
                cleaned[name] = mask_script(value) if is_command else _mask_short(value)
        elif _is_short(value):
            cleaned[name] = _masked(value, 0, True, is_command)
    return cleaned


def masked_values(attributes: Attributes) -> Attributes:
    """All of them, without credentials and the values in commands. An agent's session has an id that is none."""
    return {name: _masked_value(name, value) for name, value in attributes.items()}


def _masked_value(name: str, value: Any) -> Any:
    is_secret, _, is_command = _verdict(name, "all")
    if value and isinstance(value, str) and is_secret and "session" not in name.lower():
        return MASK
    return _masked(value, 0, True, is_command)


def clean_events(events: list[Event], keep: Keep) -> list[Event]:
    """A framework's events are its messages; all that stays of them is the type of an exception."""
    return [
        Event(clean_name(event.name), event.time_ns, clean_attributes(event.attributes, keep))
        for event in events
        if keep != "listed" or event.name == "exception"
    ]


@functools.lru_cache(maxsize=1024)
def clean_name(name: str) -> str:
    return _mask_short(name.partition("\n")[0][: 4 * MAX_TEXT_CHARS])[:MAX_TEXT_CHARS]


@functools.lru_cache(maxsize=4096)
def _mask_short(text: str) -> str:
    return mask_script(text) if looks_like_command(text) else mask(text)


@functools.lru_cache(maxsize=512)
def _verdicts(names: tuple[str, ...], keep: Keep) -> list[tuple[bool, bool, bool]]:
    return [_verdict(name, keep) for name in names]


@functools.lru_cache(maxsize=4096)
def _verdict(name: str, keep: Keep) -> tuple[bool, bool, bool]:
    """Whether an attribute of this name is a credential, whether its text may stay, and whether it is a command."""
    harmless = _HARMLESS.fullmatch(name) is not None
    # In the conventions, session.id groups a conversation's spans; it is no login cookie.
    is_secret = not harmless and not name.endswith("session.id") and is_secret_name(name)
    is_secret = is_secret and not name.endswith("first_token")  # A time.
    keeps_text = harmless or (keep == "short" and not _CONTENT.search(name))
    return is_secret, keeps_text, _COMMAND.search(name) is not None


def _is_short(value: Any) -> bool:
    if isinstance(value, list | tuple):
        flat = not any(isinstance(item, list | tuple) for item in value)
        return flat and len(value) <= _MAX_ITEMS and all(map(_is_short, value))
    if isinstance(value, str):
        return len(value) <= MAX_TEXT_CHARS and "\n" not in value
    return isinstance(value, int | float)


def _masked(value: Any, depth: int, cuts_commands: bool, is_command: bool) -> Any:
    if isinstance(value, str):
        return mask_script(value) if is_command else mask(value)
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, list | tuple):
        if all(isinstance(item, str) for item in value):
            return mask_command(value) if is_command else mask_words(value)
        return [_masked(item, depth + 1, cuts_commands, is_command) for item in value]
    if hasattr(value, "items"):
        return {
            key: MASK
            if is_secret_name(str(key))
            else _masked(item, depth + 1, cuts_commands, cuts_commands and _verdict(str(key), "all")[2])
            for key, item in value.items()
        }
    return value
