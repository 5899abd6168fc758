"""Sees to it that each side of a check installs its own packages and builds its own assets."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.checkouts.dependencies import (
    DependencyChange,
    differences,
    keep_apart,
    with_installs,
)
from spanbench_collector.drivers.experiments.job import Job
from spanbench_collector.drivers.gate.terms import Terms
from spanbench_collector.privacy.masking import mask

Commands = list[list[str]]


def copied_paths(terms: Terms, is_whole: bool) -> list[Path]:
    return [terms.folder / name for name in (*terms.settings.check.copy, *terms.service.copy * is_whole)]


def lent_scripts(ours: Terms, theirs: Terms, base: Checkout) -> list[Path]:
    """A base that borrows the change's `setup` also needs the new files that it names."""
    words = (
        re.findall(r"[\w./-]+\.\w+", " ".join(ours.service.setup))
        if theirs.service.setup == ours.service.setup
        else []
    )
    paths = (ours.folder / word for word in words if not word.startswith(("/", "..")))
    return [path for path in paths if path.is_file() and not base.place(path).exists()]


def built_paths(terms: Terms) -> list[Path]:
    """What `copy` must leave out, since old bundles would be weighed with the side's own."""
    return [terms.folder / terms.service.assets] if terms.service.assets and terms.service.build else []


def copied_assets(terms: Terms) -> str | None:
    """The problem, if both sides would weigh the files that the user once built."""
    if terms.service.assets and not terms.service.build:
        assets = Path(os.path.normpath(terms.folder / terms.service.assets))
        for path in (Path(os.path.normpath(path)) for path in copied_paths(terms, True)):
            if path.is_relative_to(assets) or assets.is_relative_to(path):
                return (
                    f'{terms.file}: `copy` gives both sides the same "{os.path.relpath(path, terms.folder)}", so '
                    "their assets cannot differ. Take it out of `copy`, and let each side make its own, as by "
                    'this line under [service]: build = ["npm", "run", "build"]'
                )
    return None


@dataclass
class Installs:
    """The base takes the change's `build` or `setup` if only that installs. Or no change could add the line."""

    sides: Sequence[Checkout]
    terms: list[Terms]  # The base's, then the change's, as are the jobs.
    jobs: list[list[Job]]
    has_service: bool
    notes: list[str] = field(default_factory=list)

    def problem(self) -> str | None:
        """Why the sides would not each run their own versions."""
        ours = self.terms[1]
        commands = [words for terms in self.terms for words in _of_service(terms) if self.has_service] + [
            words for jobs in self.jobs for job in jobs for words in _of_job(job)
        ]
        found = differences(self.sides, ours.folder, commands) if any(commands) else []
        keep_apart(self.sides, found)
        return next(self._problems(found), None)

    def _problems(self, found: Sequence[DependencyChange]) -> Iterator[str]:
        theirs, ours = self.terms
        if self.has_service:
            lacking = self._lacking(found, 1, ours.folder, _of_service(ours))
            is_unbuilt = copied_assets(theirs) or self._lacking(found, 0, theirs.folder, _of_service(theirs))
            if is_unbuilt and ours.service.build and ours.service.build != theirs.service.build:
                service = structs.replace(theirs.service, build=ours.service.build)
                theirs = self.terms[0] = replace(
                    theirs, settings=structs.replace(theirs.settings, service=service)
                )
                self._note("build")
            if lacking := lacking or self._lacking(found, 0, theirs.folder, _of_service(theirs)):
                yield self._told(
                    lacking, ours.folder, f"[service] in {ours.file.name}", "build", ours.service.build
                )
            # The scenarios run after the service, among the same packages.
            left = [
                self._lacking(found, n, one.folder, [one.service.build]) for n, one in enumerate(self.terms)
            ]
            found = [one for one in found if one in left[0] + left[1]]
        own = {(job.run.scenario.scenario_id, job.run.mode): job for job in self.jobs[1]}
        for number in (1, 0):
            for index, job in enumerate(self.jobs[number]):
                new = own.get((job.run.scenario.scenario_id, job.run.mode), job)
                if self._lacks(found, number, job) and new.mode.setup != job.mode.setup:
                    job = self.jobs[0][index] = replace(
                        job, mode=structs.replace(job.mode, setup=new.mode.setup)
                    )
                    self._note("setup")
                if lacking := self._lacks(found, number, job):
                    where = f'[modes.{job.run.mode}] of the scenario "{job.run.scenario.scenario_id}"'
                    yield self._told(lacking, job.home, where, "setup", job.mode.setup or [])

    def _lacks(self, found: Sequence[DependencyChange], number: int, job: Job) -> list[DependencyChange]:
        return self._lacking(found, number, job.home, _of_job(job)) if any(_of_job(job)) else []

    def _lacking(
        self, found: Sequence[DependencyChange], number: int, folder: Path, commands: Commands
    ) -> list[DependencyChange]:
        return [one for one in found if not one.is_installed(self.sides[number], folder, commands)]

    def _note(self, key: str) -> None:
        note = f"{self.sides[0].name} runs this change's `{key}`, since its own would leave it the change's files."
        self.notes += [note] * (note not in self.notes)

    def _told(
        self, lacking: Sequence[DependencyChange], folder: Path, where: str, key: str, given: list[str]
    ) -> str:
        files = " and ".join(one.told(self.sides[0].origin) for one in lacking)
        line = json.dumps(with_installs(given, [one.advice(folder) for one in lacking]), ensure_ascii=False)
        return (
            f"the sides' dependencies differ in {files}, and nothing installs each side's own. "
            f"Put `{key} = {mask(line)}` under {where}"
        )


def _of_service(terms: Terms) -> Commands:
    return [terms.service.build, terms.service.setup, terms.service.start]


def _of_job(job: Job) -> Commands:
    """A mode that only greps, or that calls a server at a URL, runs none of the side's packages."""
    mode = job.mode
    return [mode.setup or [], mode.command or [], [] if mode.url else mode.server or []]
