"""Settings from the nearest spanbench.toml, or [tool.spanbench] in the nearest pyproject.toml."""

from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from spanbench_core.errors import InputError
from spanbench_core.fields import Amount, Count, Name, convert, mode_name
from spanbench_core.reading import read_table, read_text
from spanbench_core.settings.check import Acceptance, CheckSettings, CompareSettings
from spanbench_core.settings.http import HttpSettings
from spanbench_core.settings.service import Service
from .modes import Mode

FILE_NAME = "spanbench.toml"

ToolKinds = list[tuple[str, str | None]]


class ToolRule(Struct, omit_defaults=True):
    """Overrides what a tool's name and arguments suggest."""

    kind: Literal["read", "search", "edit", "other", "shell"] | None = None
    target: str | None = None  # The argument that holds the file, query or command, such as "args.query".
    action: str | None = None  # Of a dispatcher: the argument that names what it is to do.


class Price(Struct):
    """Dollars for a million tokens. Without its own price the cache costs as much as other input."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None
    cache_write_1h: Amount | None = None


Prices = dict[str, Price]  # By a model's name, or a pattern.


class Client(Struct):
    """A kind of agent, for which a ranking works out what each mode would cost."""

    prompt_tokens: Count = 0  # Its own prompt and tools, which every turn resends.
    cache: bool = True
    on_demand: bool = False  # It sends just the names of a server's tools, until it searches for them.
    price: Price = field(default_factory=lambda: Price(3, 15, 0.3, 3.75))  # Claude Sonnet 4.5's.


_CODING_PROMPT = 24_086  # The median of 114 public sessions of a coding agent.


def usual_clients() -> dict[str, Client]:
    return {
        "bare": Client(cache=False),
        "coding": Client(_CODING_PROMPT),
        "on_demand": Client(_CODING_PROMPT, on_demand=True),
    }


class Settings(Struct):
    baseline_mode: Name = "manual"
    price_per_million_tokens: Amount | None = None
    keep_content: bool = False
    setup_tools: list[Name] = field(default_factory=lambda: ["ingest"])
    tools: dict[str, ToolRule] = {}
    compare: CompareSettings = field(default_factory=CompareSettings)
    check: CheckSettings = field(default_factory=CheckSettings)
    http: HttpSettings = field(default_factory=HttpSettings)
    service: Service | None = None
    modes: dict[str, Mode] = {}
    prices: Prices = {}
    clients: dict[str, Client] = {}  # Beside the usual ones.

    @property
    def acceptances(self) -> list[Acceptance]:
        return [*self.check.accept, *(self.service.accept if self.service else ())]

    @property
    def tool_kinds(self) -> ToolKinds:
        """Each rule's pattern and kind, in order. A shell's commands can be read only as they are recorded."""
        rules = [(name, None if rule.kind == "shell" else rule.kind) for name, rule in self.tools.items()]
        return [*rules] if any(kind for _, kind in rules) else []


def load_settings() -> Settings:
    """Read the settings that apply in the current folder. An unknown key is an error."""
    path = settings_file()
    return read_settings(path) if path else Settings()


def settings_file(start: Path | None = None) -> Path | None:
    here = start or Path.cwd()
    for folder in (here, *here.parents):
        own, project = folder / FILE_NAME, folder / "pyproject.toml"
        if own.is_file():
            return own
        if (
            project.is_file()
            and "spanbench" in read_text(project)
            and _tool_table(read_table(project)) is not None
        ):
            return project
        if (folder / ".git").exists():
            break
    return None


def read_settings(path: Path) -> Settings:
    shared = _tool_table(table := read_table(path))
    return _parse(table if shared is None else shared, path)


def _tool_table(document: dict[str, object]) -> object:
    tools = document.get("tool")
    return tools.get("spanbench") if isinstance(tools, dict) else None


def _parse(table: object, path: Path) -> Settings:
    def refuse(key: str, likely: str | None) -> None:
        remedy = f'Did you mean "{likely}"?' if likely else "Remove it; docs/settings.md lists the keys."
        raise InputError(f'{path}: unknown setting "{key}". {remedy}')

    settings = convert(table, Settings, str(path), refuse)
    settings.baseline_mode = mode_name(settings.baseline_mode)
    settings.modes = {mode_name(name): mode for name, mode in settings.modes.items()}
    return settings
