"""What the user says of the runs that are imported. The hook and the readers share it."""

from dataclasses import dataclass, field
from typing import Protocol, Self

from spanbench_collector.log.spans import Attributes
from spanbench_collector.measure.tools import ToolRules
from spanbench_core import vocabulary as v
from spanbench_core.fields import mode_name
from spanbench_core.settings import load_settings
from spanbench_core.vocabulary.imports import GIVEN
from spanbench_scenarios.scenario import Expect, Scenario, resolve_scenario
from .identity import Run
from .logged import LoggedRun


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

    @classmethod
    def of(cls, scenario: str | None, mode: str | None, label: str | None, keep_content: bool) -> Self:
        """From a command's options, under this folder's settings."""
        named = None if scenario is None else resolve_scenario(scenario)
        rules = ToolRules.of(load_settings(), keep_content)
        return cls(named, None if mode is None else mode_name(mode), label, rules)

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
