"""A mode: one way to try a scenario. The settings may give each mode its defaults."""

from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from spanbench_core.fields import Count, Name
from .http import Seconds

KINDS = ("command", "calls", "model")  # A mode has one of them.
MAX_CALLS = 10_000


class Call(Struct):
    tool: Name
    arguments: dict[str, Any] = {}
    expect: list[Name] = []  # Each must be in its result.


class Mode(Struct):
    """None is a key that is not given."""

    command: list[str] | None = None
    calls: Annotated[list[Call], Meta(max_length=MAX_CALLS)] | None = None
    calls_from: Name | None = None  # Another mode of the scenario, whose calls follow its own.
    model: Name | None = None
    setup: list[str] | None = None
    env: dict[str, str] | None = None
    gateway: bool | None = None  # Lead the command's model calls through the recording gateway.
    server: list[str] | None = None  # A command, or one URL.
    headers: dict[str, str] | None = None  # For a URL.
    tools: list[Name] | None = None  # Offer only these of the server's.
    reuse: bool | None = None  # One setup and one server for all of a warm mode's runs.
    start_timeout_s: Seconds | None = None
    call_timeout_s: Seconds | None = None
    base_url: Name | None = None
    api_key_env: Name | None = None
    max_turns: Annotated[int, Meta(ge=1, le=MAX_CALLS)] | None = None
    token_budget: Count | None = None
    extra: dict[str, Any] = {}

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in KINDS if getattr(self, kind) or (kind == "calls" and self.calls_from)]

    @property
    def url(self) -> str | None:
        is_url = self.server and self.server[0].lower().startswith(("http://", "https://"))
        return self.server[0] if self.server and is_url else None

    def over(self, defaults: "Mode | None") -> "Mode":
        """Its own keys win, and so does its own kind."""
        if defaults is None:
            return self
        given = {name: value for name, value in structs.asdict(self).items() if value is not None}
        given = (dict.fromkeys((*KINDS, "calls_from")) if self.kinds else {}) | given
        tables = {
            name: (getattr(defaults, name) or {}) | (getattr(self, name) or {}) for name in ("env", "headers")
        }
        return structs.replace(defaults, **given | tables)


def is_warm(mode: str) -> bool:
    """Whether a mode of this name leaves its setup out of every time and count."""
    return mode == "warm" or mode.endswith("_warm")
