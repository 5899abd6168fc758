"""What one step takes from its reply, and how {name} gives it to the steps that follow."""

import contextlib
import html
import json
import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import jmespath
import msgspec
from jmespath.exceptions import JMESPathError

from spanbench_core.errors import InputError

Values = Mapping[str, Any]  # By name. None is one that is to be captured, and has not been.

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_FORMS = 'a JMESPath such as "order.id", or header:NAME, cookie:NAME or regex:PATTERN'


@dataclass(frozen=True)
class CaptureSource:
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)  # By their names in lower case.
    cookies: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def document(self) -> Any:
        with contextlib.suppress(msgspec.DecodeError, ValueError, RecursionError):
            return msgspec.json.decode(self.text)
        return None

    def find(self, expression: str) -> Any:
        """None where it finds nothing."""
        kind, rest = _parts(expression)
        found: Any = None
        if kind == "header":
            found = self.headers.get(rest.strip().lower())
        elif kind == "cookie":  # Decoded, as the browser libraries that send one back in a header do.
            found = unquote(self.cookies.get(rest.strip(), ""))
        elif kind == "regex" and (match := re.search(rest, self.text)):
            found = match[bool(match.re.groups)] or ""
            found = html.unescape(found) if "html" in self.headers.get("content-type", "") else found
        elif not kind:
            with contextlib.suppress(JMESPathError):
                found = jmespath.search(rest, self.document)
        return None if found in ("", [], {}) else found


def refuse_bad_capture(name: str, expression: str, taken: Container[str] = ("unique",)) -> None:
    if not re.fullmatch(r"[^\W\d]\w*", name) or name in taken:
        raise InputError(f'a capture cannot be named "{name}". Use letters, digits and _, as in order_id.')
    kind, rest = _parts(expression)
    try:
        if kind == "regex":
            re.compile(rest)
        elif not kind:
            jmespath.compile(rest)
    except (re.error, JMESPathError, RecursionError, OverflowError) as error:
        advice = f"Correct the pattern ({error})" if kind else f"Write {_FORMS}"
        raise InputError(f'the capture {name} = "{expression}" cannot be read. {advice}.') from None


def found_nothing(name: str, expression: str) -> str:
    return f'the capture {name} = "{expression}" finds nothing in the reply, so correct it or the request'


def filled(template: Any, values: Values, quoted: Callable[[str], str] | None = None) -> Any:
    """Braces around another name stay. Unless it is `quoted`, a text that is just {name} takes the value's type."""
    if isinstance(template, dict):
        return {key: filled(item, values, quoted) for key, item in template.items()}
    if isinstance(template, list):
        return [filled(item, values, quoted) for item in template]
    if not isinstance(template, str):
        return template
    if not quoted and (whole := _PLACEHOLDER.fullmatch(template)) and values.get(whole[1]) is not None:
        return values[whole[1]]
    return _PLACEHOLDER.sub(
        lambda match: (
            match[0] if values.get(match[1]) is None else (quoted or str)(as_text(values[match[1]]))
        ),
        template,
    )


def names_in(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield from (match[1] for match in _PLACEHOLDER.finditer(re.sub(r"\$\{\w+\}", "", template)))
    elif isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            yield from names_in(item)


def lacking(template: Any, values: Values) -> str | None:
    """A name that it needs, and that has not been captured."""
    return next((name for name in names_in(template) if values.get(name, "") is None), None)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _parts(expression: str) -> tuple[str, str]:
    match = re.fullmatch(r"(?is)\s*(header|cookie|regex)\s*:(.*)", expression)
    return (match[1].lower(), match[2]) if match else ("", expression.strip())
