"""The gate on a whole service: against another revision, side by side, or against stored baselines."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from spanbench_analyzer.findings.http.service import ServiceBaseline, ServiceCheck
from spanbench_analyzer.forge.files import Subject
from spanbench_analyzer.metrics import HTTP_KEYS
from spanbench_collector.children.signals import ending_politely
from spanbench_collector.drivers import checkouts
from spanbench_collector.drivers.probe.measurement import Measurement, Stored
from spanbench_collector.drivers.probe.request import Request
from spanbench_collector.drivers.service.routes import ASSETS, Definition
from spanbench_collector.drivers.service.server import Breakdown, Side
from spanbench_collector.drivers.service.survey import Survey
from spanbench_collector.log.spans import Attributes, Span
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError, remark
from spanbench_core.settings import read_settings, settings_file
from spanbench_core.settings.http import Rules
from spanbench_core.settings.service import UNNAMED
from spanbench_core.vocabulary import http as h
from .gate import Gate

_DEPENDENCIES = re.compile(
    r"(?:^|/)(?:package-lock\.json|(?:yarn|bun|uv|poetry|Pipfile|Gemfile)\.lock|pnpm-lock\.yaml|requirements[^/]*\.txt)$"
)
_INSTALLS = re.compile(r"\b(?:install|ci|sync|uv|docker)\b")


def define(options: Request, overrides: dict[str, Any], given: Path | None) -> Definition:
    """From the settings in force, or from a given file, whose paths then count from the current folder."""
    file = given or settings_file()
    settings = read_settings(file) if file else None
    if file is None or settings is None or settings.service is None:
        raise InputError(
            f"give a URL, or describe a service under [service] in {file or 'spanbench.toml'}. "
            "`spanbench init` writes an example."
        )
    folder = (Path.cwd() if given else file.parent).resolve()
    definition = Definition(
        settings.service, settings.http, file, folder, options, overrides, is_given=bool(given)
    )
    definition.rules()
    definition.check(list(HTTP_KEYS))
    return definition


class ServiceGate:
    def __init__(self, gate: Gate, definition: Definition) -> None:
        self._gate, self._definition = gate, definition
        self._own = checkouts.working_tree(definition.folder, gate.store.root, gate.label)
        place = definition.folder.relative_to(self._own.root)
        self._name = definition.service.name or (place.as_posix() if place.parts else UNNAMED)
        self._notes: list[str] = []

    def baseline(self) -> tuple[ServiceBaseline, Path]:
        survey = self._survey("baseline")
        try:
            _run(survey, [Side(self._own, self._definition)], {})
        except Breakdown as error:
            raise InputError(f"{error}, so no baseline was taken.\n{error.output}".rstrip()) from None
        parts = {name: own[-1] for name, own in survey.measured.items()}
        if refused := [f"{name}: {part.problem}" for name, part in parts.items() if part.problem]:
            raise InputError("\n".join([*refused, "So no baseline was taken. Mend that, then try again."]))
        self._gate.log([survey.span({h.REVISION: self._own.revision}), *_spans_of(survey)])
        result, text = self._gate.load(survey.id)
        assert isinstance(result, ServiceBaseline)
        return result, self._gate.file(result, text)

    def check(self) -> tuple[ServiceCheck, Path]:
        """Against the stored baselines."""
        survey, names = self._survey("check"), self._definition.names
        found = self._gate.baselines(
            [Subject(url=name, name=name, url_key=name, service=self._name) for name in names]
        )
        baselines = {name: baseline for name, baseline in zip(names, found, strict=True) if baseline}
        try:
            if not baselines:
                raise Breakdown(
                    "there is no baseline. Compare with a revision by --base main, or run: spanbench baseline"
                )
            self._notes += _dropped(self._last_baselines_names(), names, "the baseline")
            _run(
                survey, [Side(self._own, self._definition)], {name: b.stored for name, b in baselines.items()}
            )
        except Breakdown as error:
            return self._conclude(survey, error, {})
        pairs = [
            (own[-1], baselines[name][:2] if name in baselines else (None, None))
            for name, own in survey.measured.items()
        ]
        return self._conclude(survey, [part.check_span(*baseline) for part, baseline in pairs], {})

    def check_against(self, ref: str) -> tuple[ServiceCheck, Path]:
        survey, definition, commit = self._survey("check"), self._definition, checkouts.base_commit(ref)
        if definition.service.url:
            raise InputError(
                f"{definition.file}: --base starts both sides itself. Give [service] a `start` in place of `url`."
            )
        copied = [Path(os.path.normpath(definition.folder / name)) for name in definition.service.copy]
        if missing := [path for path in copied if not path.exists()]:
            raise InputError(
                f"{definition.file}: service.copy names {missing[0]}, which does not exist. Make it first."
            )
        facts: Attributes = {h.BASE_NAME: ref, h.BASE_REVISION: commit}
        try:
            with (
                ending_politely(),
                checkouts.side_by_side(ref, self._own, self._gate.store.root, copied) as (base, head),
            ):
                theirs = self._definition_at(base)
                self._notes += self._differences(theirs, ref, commit)
                _run(survey, [Side(base, theirs), Side(head, definition)], {})
        except Breakdown as error:
            return self._conclude(survey, error, facts)
        checks = [
            own[-1].check_span(own[0].id if own[1:] else None, None) for own in survey.measured.values()
        ]
        return self._conclude(survey, checks, facts)

    def _survey(self, purpose: str) -> Survey:
        return Survey(
            self._name,
            self._gate.task.name,
            purpose,
            lambda step: remark(f"{step}…") if sys.stderr.isatty() else None,
        )

    def _conclude(
        self, survey: Survey, outcome: list[Span] | Breakdown, facts: Attributes
    ) -> tuple[ServiceCheck, Path]:
        facts = {**facts, h.REVISION: self._own.revision, v.CAVEATS: self._notes or None}
        if isinstance(outcome, Breakdown):
            self._gate.log(
                [survey.span({**facts, h.PROBLEM: str(outcome), h.OUTPUT: outcome.output or None})]
            )
        else:
            self._gate.log(
                [survey.span({**facts, h.CHECK_COUNT: len(outcome)}), *_spans_of(survey), *outcome]
            )
        result, text = self._gate.load(survey.id)
        assert isinstance(result, ServiceCheck)
        return result, self._gate.file(result, text)

    def _definition_at(self, base: checkouts.Checkout) -> Definition:
        """A revision is built and started as its own settings say. One that has none takes ours."""
        ours = self._definition
        if ours.is_given:
            return ours
        try:
            file = base.place(ours.folder / ours.file.name)
            settings = read_settings(file) if file.is_file() else None
            if settings and settings.service and (settings.service.start or not ours.service.start):
                theirs = replace(ours, service=settings.service, http=settings.http)
                theirs.check(list(HTTP_KEYS))
                return theirs
        except InputError:
            self._notes.append(f"The settings of {base.name} cannot be used, so it was started by ours.")
            return ours
        return replace(ours, service=structs.replace(ours.service, accept=[]))

    def _differences(self, theirs: Definition, ref: str, commit: str) -> Iterator[str]:
        """What a reviewer should know, since it could let a bad change through."""
        ours = self._definition
        yield from _dropped(theirs.names, ours.names, ref)
        changed: dict[str, None] = {}
        for name in set(ours.names) & set(theirs.names):
            before, after = (side.rules(side.routes.get(name)) for side in (theirs, ours))
            steps = [(key, getattr(before, key), getattr(after, key)) for key in Rules.__struct_fields__]
            if name != ASSETS:
                keys = ("expect", "status", "concurrency")
                steps += [
                    (key, getattr(theirs.routes[name], key), getattr(ours.routes[name], key)) for key in keys
                ]
            changed |= {
                f"{key} from {_shown(old)} to {_shown(new)}": None for key, old, new in steps if old != new
            }
        if changed:
            yield f"This change alters the gate's own settings: {', '.join(sorted(changed))}."
        if self._own.revision == commit:
            yield f"Both sides are the same code: this checkout is at {ref}, with no change. Work on a branch."
        if checkouts.is_behind(commit):
            yield f"{ref} has commits that this checkout lacks, and what they changed counts too. Merge it first."
        locks = [
            name for name in checkouts.changed_files(commit, self._own.root) if _DEPENDENCIES.search(name)
        ]
        if locks and not _INSTALLS.search(" ".join(ours.service.build + ours.service.start)):
            yield f"{locks[0]} changed, but both sides use the packages installed now. Let `build` install them."

    def _last_baselines_names(self) -> list[str]:
        rows = self._gate.replay().sql(
            """SELECT name FROM measurements WHERE service_report_id = (
                SELECT arg_max(report_id, start_ns) FROM _service_reports
                WHERE purpose = 'baseline' AND task = ? AND service = ?
            ) AND name IS NOT NULL ORDER BY start_ns""",
            [self._gate.task.name, self._name],
        )
        return [row["name"] for row in rows]


def _run(survey: Survey, sides: Sequence[Side], stored: dict[str, Stored]) -> None:
    """A reply may echo a secret, so its start goes to the terminal and into no file."""
    try:
        with ending_politely():
            survey.run(sides, stored)
    except Breakdown as error:
        if error.excerpt:
            remark(f"The reply began: {sides[-1].masked(error.excerpt)}")
        raise
    for name, own in survey.measured.items():
        if own[-1].excerpt:
            remark(f"{name}: a failed reply began: {sides[-1].masked(own[-1].excerpt)}")


def _spans_of(survey: Survey) -> Iterator[Span]:
    measurements: list[Measurement] = [measurement for own in survey.measured.values() for measurement in own]
    return (span for measurement in measurements for span in measurement.spans())


def _dropped(before: list[str], now: list[str], other: str) -> list[str]:
    return [f"{name} is no longer gated: only {other} has it." for name in before if name not in now]


def _shown(value: object) -> str:
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
