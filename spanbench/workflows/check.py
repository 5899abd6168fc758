"""The one gate: a service and scenarios against another revision, or a service against its stored baselines."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spanbench_analyzer.engine.replay import open_store
from spanbench_analyzer.findings.gate.result import Baseline, Check
from spanbench_analyzer.findings.gate.revisions import PatchOptions, PatchResult, Revision, judge_patch
from spanbench_analyzer.findings.gate.scenarios import judge_logged
from spanbench_analyzer.forge.files import Subject
from spanbench_collector.children.signals import ending_politely
from spanbench_collector.drivers import checkouts
from spanbench_collector.drivers.experiments.job import Job
from spanbench_collector.drivers.experiments.schedule import Experiment, scenario_jobs, server_jobs
from spanbench_collector.drivers.gate.failure import ServiceFailed
from spanbench_collector.drivers.gate.rules import (
    HeldRoute,
    held_routes,
    looser_settings,
    terms_at,
    without_acceptances,
)
from spanbench_collector.drivers.gate.scenarios import HeldScenario, base_jobs, held_scenarios, run_scenarios
from spanbench_collector.drivers.gate.server import ServiceSide
from spanbench_collector.drivers.gate.service import CheckRecord, measure_service
from spanbench_collector.drivers.gate.terms import Terms
from spanbench_collector.drivers.probe.probe import Probe
from spanbench_collector.drivers.probe.request import Request
from spanbench_collector.drivers.probe.sampler import Readings
from spanbench_collector.log.spans import Attributes, Span
from spanbench_collector.privacy.masking import mask
from spanbench_core import vocabulary as v
from spanbench_core.errors import InputError, remark
from spanbench_core.git import branch_name
from spanbench_core.settings import FILE_NAME, Settings, load_settings, read_settings, settings_file
from spanbench_core.settings.service import UNNAMED
from spanbench_core.vocabulary import http as h
from .gate import Gate
from .own_builds import Installs, built_paths, copied_assets, copied_paths, lent_scripts

REPEAT, RUN_SECONDS = 5, 3600
_NOTHING_TO_GATE = (
    "give a URL, or describe a service under [service], scenarios under [check] or a server under [modes] in {}. "
    "`spanbench init` writes an example."
)


def read_terms(options: Request, overrides: dict[str, Any], given: Path | None) -> Terms:
    """From the settings in force, or from a given file, whose paths then count from the current folder."""
    file = given or settings_file()
    folder = (file.parent if file and not given else Path.cwd()).resolve()
    terms = Terms(
        read_settings(file) if file else Settings(),
        file or Path(FILE_NAME),
        folder,
        options,
        overrides,
        bool(given),
    )
    terms.refuse_if_unusable()
    return terms


class Checker:
    def __init__(self, gate: Gate, terms: Terms, purpose: str = "check") -> None:
        self._gate, self._terms = gate, terms
        self._own = checkouts.working_tree(terms.folder, gate.store.root, gate.label)
        place = terms.folder.relative_to(self._own.root)
        name = terms.service.name or (place.as_posix() if place.parts else UNNAMED)
        self._record = CheckRecord(name, gate.task.name, purpose)
        self._facts: Attributes = {
            h.REVISION: self._own.revision,
            v.BRANCH: mask(branch_name() or "") or None,
        }
        self._notes: list[str] = []
        self._spans: list[Span] = []

    def baseline(self) -> tuple[Baseline, Path]:
        self._refuse_unless_stored_works()
        try:
            probes = self._measure([ServiceSide(self._own, self._terms)], held_routes(self._terms), {})
        except ServiceFailed as error:
            raise InputError(f"{error}, so no baseline was taken.\n{error.output}".rstrip()) from None
        if refused := [f"{name}: {own[-1].problem}" for name, own in probes.items() if own[-1].problem]:
            raise InputError("\n".join([*refused, "So no baseline was taken. Mend that, then try again."]))
        self._gate.log([self._record.span(self._facts), *self._spans])
        result, text = self._gate.load(self._record.id)
        assert isinstance(result, Baseline)
        return result, self._gate.file(result, text)

    def against_stored(self) -> tuple[Check, Path]:
        self._refuse_unless_stored_works()
        service, cases = self._record.service, held_routes(self._terms)
        last = self._gate.newest_baselines_routes(service)
        gone = [name for name in last if name not in self._terms.names]
        cases += [
            HeldRoute(name, name, self._terms, None, None, self._terms.rules(), frozenset(), "route")
            for name in gone
        ]
        found = self._gate.baselines(
            [Subject(url=c.name, name=c.name, url_key=c.name, service=service) for c in cases]
        )
        baselines = {case.name: baseline for case, baseline in zip(cases, found, strict=True) if baseline}
        self._notes += ["The scenarios under [check] are gated only with --base."] * bool(
            self._terms.settings.check.scenarios
        )
        with self._noting_failure():
            if not baselines:
                raise ServiceFailed(
                    "there is no baseline. Compare with a revision by --base main, or run: spanbench baseline"
                )
            stored = {name: baseline.samples for name, baseline in baselines.items()}
            for name, own in self._measure([ServiceSide(self._own, self._terms)], cases, stored).items():
                self._spans.append(
                    own[-1].check_span(*(baselines[name][:2] if name in baselines else (None, None)))
                )
        self._log([])
        return self._filed()

    def against(self, ref: str) -> tuple[Check, Path]:
        ours = self._terms
        if ours.service.url:
            raise InputError(
                f"{ours.file}: --base starts both sides itself. Give [service] a `start` in place of `url`."
            )
        repeat = ours.overrides.get("samples") or REPEAT
        experiment = Experiment(
            ours.settings.check.scenarios, repeat=repeat, timeout_s=RUN_SECONDS, label=self._gate.label
        )
        with contextlib.chdir(ours.folder):
            self.log_against(ref, experiment, [], is_whole=True)
        return self._filed()

    def log_against(self, ref: str, experiment: Experiment, copied: Sequence[Path], is_whole: bool) -> str:
        """Unless `is_whole`, just the experiment's scenarios are gated. Gives the id of the check."""
        ours, commit, store = self._terms, checkouts.base_commit(ref), self._gate.store
        groups = scenario_jobs(experiment, ours.settings) if experiment.scenarios or not is_whole else []
        jobs: list[list[Job]] = [[], [job for group in groups for job in group]]
        jobs[1] += server_jobs(experiment, ours.settings) if is_whole else []
        if missing := [
            path for path in [*map(Path.absolute, copied), *copied_paths(ours, is_whole)] if not path.exists()
        ]:
            raise InputError(f"{missing[0]} is to be copied to each side, and does not exist. Make it first.")
        if is_whole and (refusal := copied_assets(ours)):
            raise InputError(refusal)
        self._facts |= {h.BASE_NAME: ref, h.BASE_REVISION: commit}
        with ending_politely(), checkouts.side_by_side(ref, self._own, store.root) as sides:
            theirs = without_acceptances(ours)
            with self._noting_unusable(sides[0], "settings"):
                theirs = terms_at(sides[0], ours)
            paths = [*copied, *copied_paths(ours, is_whole), *copied_paths(theirs, is_whole)]
            checkouts.copy_to(sides, paths, but=built_paths(ours) * is_whole)
            checkouts.copy_to(sides[:1], lent_scripts(ours, theirs, sides[0]) * is_whole)
            routes = held_routes(ours, theirs, ref) if is_whole else []
            with self._noting_unusable(sides[0], "scenarios"):
                jobs[0] = base_jobs(experiment, theirs, sides[0], is_whole)
            # A server may write its index into the repository, so each side needs its own, even if git ignores it.
            folders = {Path(f).resolve() for job in jobs[1] for f in (job.run.repo or ".", job.scenario_dir)}
            for side in sides:
                checkouts.copy_to([side], [folder for folder in folders if not side.place(folder).exists()])
            installs = Installs(sides, [theirs, ours], jobs, bool(routes))
            uninstalled = installs.problem()
            scenarios = held_scenarios(jobs, ours, theirs, sides)
            if not (routes or scenarios):
                raise InputError(_NOTHING_TO_GATE.format(ours.file))
            if is_whole:
                new = [
                    entry for entry in ours.settings.acceptances if entry not in theirs.settings.acceptances
                ]
                names = [case.head.job.run.scenario.scenario_id for case in scenarios]
                ours.refuse_unknown_names(
                    new, [*{**ours.routes, **theirs.routes}], list(dict.fromkeys(names))
                )
            self._notes += self._about_the_change(theirs, ref, commit, is_whole)
            self._notes += installs.notes
            if uninstalled:
                self._facts[h.PROBLEM], routes, scenarios = uninstalled, [], []
            with self._noting_failure():
                pair = [ServiceSide(sides[0], installs.terms[0]), ServiceSide(sides[1], ours)]
                for own in self._measure(pair, routes, {}).values():
                    self._spans.append(own[-1].check_span(own[0].id if own[1:] else None, None))
            if scenarios:
                run_scenarios(scenarios, experiment, store, lambda: self._in_doubt(scenarios))
        self._log(scenarios)
        return self._record.id

    def _refuse_unless_stored_works(self) -> None:
        terms = self._terms
        if not terms.settings.service:
            needs_base = f"{terms.file}: scenarios are gated against a revision. Add --base main."
            raise InputError(
                needs_base
                if terms.settings.check.scenarios or terms.settings.modes
                else _NOTHING_TO_GATE.format(terms.file)
            )
        # An entry that let a route go may stay behind.
        terms.refuse_unknown_names(
            [entry for entry in terms.settings.acceptances if not entry.allow], terms.names, None
        )

    @contextlib.contextmanager
    def _noting_unusable(self, base: checkouts.Checkout, what: str) -> Iterator[None]:
        """The change that mends them must be able to pass."""
        try:
            yield
        except InputError as error:
            reason = str(error).replace(f"{base.root}{os.sep}", "")
            self._notes.append(
                f"The {what} of {base.name} cannot be used, so ours hold for both sides: {reason}"
            )

    @contextlib.contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except ServiceFailed as error:
            self._facts |= {h.PROBLEM: str(error), h.OUTPUT: error.output or None}

    def _measure(
        self, sides: Sequence[ServiceSide], cases: Sequence[HeldRoute], stored: Mapping[str, Readings]
    ) -> dict[str, list[Probe]]:
        """A reply may echo a secret, so its start goes to the terminal and into no file."""
        try:
            with ending_politely():
                probes = measure_service(self._record, sides, cases, stored)
        except ServiceFailed as error:
            if error.excerpt:
                remark(f"The reply began: {sides[0].masked(sides[-1].masked(error.excerpt))}")
            raise
        finally:
            self._notes += dict.fromkeys(note for side in sides for note in side.notes)
        for name, own in probes.items():
            self._spans += [span for probe in own for span in probe.spans()]
            if own[-1].excerpt:
                remark(f"{name}: a failed reply began: {sides[-1].masked(own[-1].excerpt)}")
        return probes

    def _in_doubt(self, scenarios: Sequence[HeldScenario]) -> set[str]:
        cases = judge_logged(open_store(self._gate.store), [case.row() for case in scenarios])
        is_failed = any(not change.is_in_doubt for case in cases for change in case.reasons)
        names = {
            case.name or "" for case in cases if not is_failed and any(c.is_in_doubt for c in case.metrics)
        }
        if names:
            remark("Times or memory moved, which chance can fake, so those scenarios run again.")
        return names

    def _log(self, scenarios: Sequence[HeldScenario]) -> None:
        spans = [*self._spans, *(case.span(self._record) for case in scenarios)]
        count = sum(span.attributes[v.KIND] in ("http_check", "run_check") for span in spans)
        self._gate.log(
            [self._record.span(self._facts | {v.CAVEATS: self._notes or None, h.CHECK_COUNT: count}), *spans]
        )

    def _filed(self) -> tuple[Check, Path]:
        result, text = self._gate.load(self._record.id)
        assert isinstance(result, Check)
        return result, self._gate.file(result, text)

    def _about_the_change(self, theirs: Terms, ref: str, commit: str, is_whole: bool) -> Iterator[str]:
        """What a reviewer should know."""
        ours = self._terms
        looser = looser_settings(theirs.settings.compare, ours.settings.compare)
        for name in theirs.names if is_whole else ():
            if name in ours.names:
                looser += looser_settings(*(side.rules(side.routes.get(name)) for side in (theirs, ours)))
            else:
                yield f"{name} will no longer be gated once this is merged: only {ref} has it."
        if looser:
            yield f"This change loosens {', '.join(sorted(set(looser)))}, which holds only once it is merged."
        keys = (
            ("build", "setup", "start", "database", "env", "login", "headers")
            if is_whole and ours.settings.service
            else ()
        )
        if started := [key for key in keys if getattr(ours.service, key) != getattr(theirs.service, key)]:
            yield f"Each side runs as its own settings say, and this change alters {', '.join(started)}."
        if self._own.revision == commit:
            yield f"Both sides are the same code: this checkout is at {ref}, with no change. Work on a branch."
        if checkouts.is_behind(commit):
            yield f"{ref} has commits that this checkout lacks, and what they changed counts too. Merge it first."


def run_against(
    gate: Gate, ref: str, experiment: Experiment, copied: Sequence[Path], must_improve: bool
) -> PatchResult:
    """The same check for just some scenarios, told as a comparison of the two revisions."""
    settings = load_settings()
    terms = Terms(settings, settings_file() or Path(FILE_NAME), Path.cwd().resolve())
    base, head = Revision(ref, checkouts.base_commit(ref)), Revision(gate.label or "the working tree", None)
    options = PatchOptions(base, head, settings.compare, must_improve)
    options.check_id = Checker(gate, terms, "compare").log_against(ref, experiment, copied, is_whole=False)
    result = judge_patch(open_store(gate.store), options)
    base.runs += dict.fromkeys(run for case in result.scenarios for run in case.base_runs)
    head.runs += dict.fromkeys(run for case in result.scenarios for run in case.head_runs)
    return result
