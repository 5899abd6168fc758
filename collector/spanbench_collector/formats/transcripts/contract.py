"""What a format's module is given, and how it says where an agent keeps its files."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from spanbench_collector.log.spans import Attributes
from spanbench_collector.measure.tools import ToolRules
from spanbench_collector.runs.identity import Run
from spanbench_collector.runs.logged import LoggedRun
from spanbench_core import vocabulary as v
from spanbench_core.fields import mode_name
from spanbench_core.vocabulary.imports import GIVEN
from spanbench_scenarios.scenario import Expect, Scenario


class LoggedRuns(Protocol):
    """What the store holds already."""

    def run(self, run_id: str) -> LoggedRun: ...

    def run_id_for(self, session: str, steps: list[str]) -> str: ...


@dataclass(frozen=True)
class ImportOptions:
    """What the user said about the runs. It overrides an earlier import, which overrides the files."""

    scenario: Scenario | None = None
    mode: str | None = None
    label: str | None = None
    rules: ToolRules = field(default_factory=ToolRules)
    ledger: LoggedRuns | None = None

    def run(
        self,
        run_id: str,
        scenario: Scenario,
        mode: str,
        origin: v.Origin = "imported",
        label: str | None = None,
        commit: str | None = None,
        repo: str | None = None,
    ) -> Run:
        """The run that a file describes, under the user's labels."""
        logged = self.ledger.run(run_id).attributes if self.ledger else {}
        chosen = logged.get(GIVEN, ())
        return Run(
            self.scenario or (_logged_scenario(logged) if "scenario" in chosen else scenario),
            mode_name(self.mode or (logged[v.MODE] if "mode" in chosen else mode)),
            run_id,
            origin,
            label=self.label or (logged[v.REVISION] if "label" in chosen else label),
            commit=commit,
            repo=repo,
            rules=self.rules,
        )

    def unlabelled(self) -> "ImportOptions":
        return ImportOptions(rules=self.rules, ledger=self.ledger)

    def given(self, logged: Attributes) -> list[str] | None:
        """The labels that the user has chosen for a run, now or earlier."""
        names = ("scenario", "mode", "label")
        return [name for name in names if getattr(self, name) or name in logged.get(GIVEN, ())] or None


def _logged_scenario(logged: Attributes) -> Scenario:
    return Scenario(
        logged[v.SCENARIO_ID],
        logged.get(v.SCENARIO_NAME),
        logged.get(v.QUESTION),
        tags=logged.get(v.TAGS, []),
        internal=logged.get(v.INTERNAL),
        expect=Expect(*(logged.get(key, []) for key in (v.EXPECT_FILES, v.EXPECT_FACTS, v.EXPECT_ANSWER))),
        extra={key.removeprefix(v.EXTRA): value for key, value in logged.items() if key.startswith(v.EXTRA)},
    )


class Folder(NamedTuple):
    """Where an agent keeps its transcripts: below its home, which a variable may move."""

    variable: str
    home: str
    pattern: str

    def found(self) -> list[Path]:
        return sorted(
            Path(os.path.expanduser(os.environ.get(self.variable) or self.home)).absolute().glob(self.pattern)
        )


class Named(NamedTuple):
    """A further file or folder of transcripts, which is there only if a variable names it."""

    variable: str
    relative_to: Folder | None = None  # By default, the working folder.

    def found(self) -> list[Path]:
        given = os.environ.get(self.variable)
        bases = self.relative_to.found() if self.relative_to else [Path.cwd()]
        paths = [base / os.path.expanduser(given) for base in bases or [Path.cwd()]] if given else []
        return list(filter(os.path.exists, paths))
