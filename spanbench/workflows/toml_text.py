"""Values as TOML on one line, so that one # comments them out."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple


class WrittenEntries(NamedTuple):
    """The calls of a plan, or the routes of a service."""

    file: Path
    active: int
    commented: int
    has_command: bool  # The file says how to start its server, if it needs one.


def inline(value: Any) -> str:
    """Its texts and numbers are written as JSON's are. TOML has no null, so a key with one is left out."""
    if isinstance(value, dict):
        pairs = (f"{key_of(key)} = {inline(item)}" for key, item in value.items() if item is not None)
        return "{ " + ", ".join(pairs) + " }" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(inline(item) for item in value if item is not None)}]"
    if isinstance(value, str):
        quoted = json.dumps(value.encode(errors="replace").decode(), ensure_ascii=False)
        return quoted.replace("\x7f", "\\u007f")
    return str(value).lower()


def key_of(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else inline(name)
