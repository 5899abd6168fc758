"""Writes the docs' reference tables from the code, and adds new public names to their list."""

import inspect
import typing
from collections import Counter

import msgspec
import typer

import spanbench
from spanbench import cli
from spanbench_analyzer.findings.gate.measurements import Measurement
from spanbench_analyzer.findings.gate.result import Baseline, Check, RouteCase
from spanbench_analyzer.findings.gate.revisions import PatchResult
from spanbench_analyzer.findings.summary import Summary
from spanbench_analyzer.findings.trends import Trends
from spanbench_analyzer.forge.history import PastCheck
from spanbench_core.settings import Settings
from spanbench_scenarios.scenario import Scenario
from spanbench_sql import queries, views
from support.product import ROOT

SURFACE = ROOT / "tests" / "data" / "public_surface.txt"


def commands():
    groups = {"spanbench": cli.spanbench_app(), "analyze": cli.analyze_app()}
    return {
        f"{program} {name}": command
        for program, app in groups.items()
        for name, command in typer.main.get_command(app).commands.items()
        if name != "analyze"
    }


def _spellings(parameter):
    return [flag for flag in parameter.opts if flag.startswith("-")] or [parameter.name.upper()]


def _table(columns, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (columns, *rows)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def commands_text():
    """An argument that three commands or more have, with one meaning, is explained once."""
    rows = {
        name: [(", ".join(f"`{flag}`" for flag in _spellings(p)), p.help) for p in command.params]
        for name, command in commands().items()
    }
    shared = [row for row, count in Counter(row for own in rows.values() for row in own).items() if count > 2]
    sections = ["## Arguments that commands share", _table(["argument", "meaning"], sorted(shared))]
    for name, command in commands().items():
        about = " ".join(command.help.partition("\n\n")[0].split())
        also, own = (
            [row[0] for row in rows[name] if row in shared],
            [row for row in rows[name] if row not in shared],
        )
        sections += [f"## {name}", about + f" Shared arguments: {', '.join(also)}." * bool(also)]
        sections += [_table(["argument", "meaning"], own)] * bool(own)
    return "\n\n".join(sections)


def sql_text():
    named = [[f"`{name}`", question] for name, (question, _) in queries().items()]
    sections = ["## Ready-made queries", _table(["name", "answers"], named), "## Views"]
    for view in views().values():
        if view.is_public:
            rows = [[f"`{column}`", note] for column, note in view.column_notes.items()]
            sections += [
                f"### {view.name}",
                view.about.replace("*_", "\\*_"),
                _table(["column", "meaning"], rows),
            ]
    return "\n\n".join(sections)


def pages():
    for name, text in (("commands.md", commands_text()), ("sql.md", sql_text())):
        path = ROOT / "docs" / name
        yield path, "".join(path.read_text().partition("-->\n")[:2]) + f"\n{text}\n"


def _fields(kind, place):
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        for field in msgspec.structs.fields(kind):
            if field.name != "extra":
                yield f"{place}.{field.encode_name}"
                yield from _fields(field.type, f"{place}.{field.encode_name}")
    for inner in typing.get_args(kind):
        yield from _fields(inner, place)


def public_names():
    names = set()
    for name, command in commands().items():
        names |= {f"command {name} {flag}" for p in command.params for flag in _spellings(p)}
    for name in spanbench.__all__:
        names |= {
            f"api {name}",
            *(f"api {name} {p}" for p in inspect.signature(getattr(spanbench, name)).parameters),
        }
    for view in views().values():
        names |= {f"view {view.name}.{column}" for column in view.column_notes if view.is_public}
    outputs = {"summary": Summary, "compare": PatchResult, "trends": Trends}
    outputs |= {"baseline": Measurement, "check": RouteCase, "history": PastCheck}
    outputs |= {"service-baseline": Baseline, "service-check": Check}
    for name, kind in outputs.items():
        names |= set(_fields(kind, f"json {name}"))
    names |= {"json summary.seal", "json compare.seal"}
    names |= {*_fields(Scenario, "file scenario"), *_fields(Settings, "file settings")}
    return names | {f"query {name}" for name in queries()}


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text)
    promised = SURFACE.read_text().splitlines() if SURFACE.exists() else []
    SURFACE.write_text("\n".join(sorted({*promised, *public_names()})) + "\n")
