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
    capture: dict[str, Name] | None = None  # Values for later calls' arguments.

    def __repr__(self) -> str:
        """A plan's digest is made of this, and must stay the same from one release to the next."""
        more = f", capture={self.capture!r}" if self.capture else ""
        return f"Call(tool={self.tool!r}, arguments={self.arguments!r}, expect={self.expect!r}{more})"


class AskedCall(Struct):
    tool: Name
    arguments: dict[str, Any] = {}


class ScriptedReply(Struct):
    """What a script has the model say."""

    text: str | None = None
    tool: Name | None = None
    arguments: dict[str, Any] = {}
    calls: list[AskedCall] = []  # Several at once.

    def __post_init__(self) -> None:
        if not (self.text or self.all_calls) or (self.arguments and not self.tool):
            raise ValueError('a reply needs a "text", a "tool" with its "arguments", or "calls"')

    @property
    def all_calls(self) -> list[AskedCall]:
        return [AskedCall(self.tool, self.arguments), *self.calls] if self.tool else self.calls


class Mode(Struct):
    """None is a key that is not given."""

    command: list[str] | None = None
    calls: Annotated[list[Call], Meta(max_length=MAX_CALLS)] | None = None
    calls_from: Name | None = None  # Another mode of the scenario, whose calls follow its own.
    model: Name | None = None
    setup: list[str] | None = None
    env: dict[str, str] | None = None
    gateway: bool | None = None  # Lead the command's model calls through the recording gateway.
    # The gateway gives these in the model's place.
    replies: Annotated[list[ScriptedReply], Meta(min_length=1, max_length=MAX_CALLS)] | None = None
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
