"""What a format's module provides, and what it is given."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from spanbench_collector import vocabulary as v
from spanbench_collector.runs import Run
from spanbench_collector.spans import Span
from spanbench_collector.tools import ToolRules
from spanbench_scenarios.fields import mode_name
from spanbench_scenarios.scenario import Scenario


@dataclass(frozen=True)
class ImportOptions:
    """What the user said about the runs. It overrides what the files say."""

    scenario: Scenario | None = None
    mode: str | None = None
    label: str | None = None
    rules: ToolRules = field(default_factory=ToolRules)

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
        return Run(
            self.scenario or scenario,
            mode_name(self.mode or mode),
            run_id,
            origin,
            label=self.label or label,
            commit=commit,
            repo=repo,
            rules=self.rules,
        )


class Format(Protocol):
    NAME: str

    def detect(self, head: str) -> bool:
        """Whether a file that starts with this text is ours. The text may end anywhere."""

    def read(self, path: Path, options: ImportOptions) -> Iterator[list[Span]]:
        """All the spans of each run in the file, the same ones each time. Raises InputError."""
