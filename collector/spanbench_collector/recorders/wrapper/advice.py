"""What to try when nothing at all was heard from a program."""

import re
import shutil
from collections.abc import Sequence
from contextlib import suppress

_PYTHON = re.compile(r"(?:^|[/\\ ])(?:python[\d.]*|pypy\d*|uvx?|pytest)(?:\.exe)?$|\.py$")
_GATEWAY = "Add --gateway to record model calls in any language, or put `spanbench proxy` in front of its MCP server."


def for_silence(command: Sequence[str], has_gateway: bool) -> str:
    if has_gateway:
        return (
            "No request came to the gateway. The program must take its base URL from OPENAI_BASE_URL, "
            "ANTHROPIC_BASE_URL or GOOGLE_GEMINI_BASE_URL, and not from its code or its own settings."
        )
    if _is_python(command):
        return (
            "No Python process imported httpx, boto3 or OpenTelemetry with our hook in place (python -I or -E, "
            f"or a replaced PYTHONPATH, leaves it out), and no spans came over OTLP. {_GATEWAY}"
        )
    return f"No spans came over OTLP, and only Python is recorded from inside. {_GATEWAY}"


def _is_python(command: Sequence[str]) -> bool:
    with suppress(OSError, IndexError, ValueError), open(shutil.which(command[0]) or "", "rb") as program:
        if re.match(rb"#!.*python", program.read(200)):
            return True
    return any(map(_PYTHON.search, command))
