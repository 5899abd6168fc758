"""The agents' two tools. Each call adds what really happened to calls.jsonl in the current folder."""

import json
from pathlib import Path

QUESTION = "Where is the haystack's secret?"
PARAMETERS = {"grep": "pattern", "read_file": "path"}
SCHEMAS = {
    name: {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
    for name, key in PARAMETERS.items()
}


def grep(pattern: str) -> str:
    """Find the lines that hold a text."""
    found = [
        f"{path.as_posix()}:{number}:{line}\n"
        for path in sorted(Path("src").glob("*.py"))
        for number, line in enumerate(path.read_text("utf-8").split("\n"), 1)
        if pattern in line
    ]
    return _counted("grep", pattern, "".join(found))


def read_file(path: str) -> str:
    """Read a file."""
    if not Path(path).exists():
        _counted("read_file", path, None)
        raise FileNotFoundError(f"no file {path}")
    return _counted("read_file", path, Path(path).read_text("utf-8"))


def call(name, arguments):
    """The text for the model, and whether the call failed."""
    try:
        return {"grep": grep, "read_file": read_file}[name](**arguments), False
    except OSError as error:
        return f"Error: {error}", True


def _counted(name, target, result):
    with open("calls.jsonl", "a") as calls:
        calls.write(json.dumps([name, target, None if result is None else len(result)]) + "\n")
    return result
