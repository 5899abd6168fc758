"""Which edits give the sides different dependencies, and which commands install them."""

import json
import shlex
from pathlib import Path

import pytest

from spanbench_collector.drivers.checkouts import Checkout
from spanbench_collector.drivers.checkouts.dependencies import differences, with_installs
from support.installed import write
from support.manifests import LISTS
from support.shop import git


@pytest.fixture
def compare(project, tmp_path):
    """Gives the differences between a base and a change that have these files."""
    (project / "node_modules").mkdir()
    sides = [Checkout(name, None, tmp_path / name, project) for name in ("base", "head")]
    for side in sides:
        git("init", "--quiet", "--template=", side.root)

    def compare(*files, folder=project):
        for side, own in zip(sides, files, strict=True):
            write({side.root / name: text for name, text in own.items()})
        return differences(sides, folder, [])

    compare.head = sides[1]
    return compare


def at(files, run, dev):
    return {name: text.replace("RUN", run).replace("DEV", dev) for name, text in files.items()}


@pytest.mark.parametrize(("package", "advice", "files"), LISTS)
def test_only_what_runs_is_a_difference(compare, project, package, advice, files):
    assert compare(at(files, "1", "1"), at(files, "1", "2")) == []
    (found,) = compare(at(files, "1", "1"), at(files, "2", "1"))
    assert ([*found.packages], found.advice(project)) == ([package], advice.split())
    assert found.is_installed(
        compare.head, project, [with_installs(["npm", "run", "build"], [advice.split()])]
    )
    assert not found.is_installed(compare.head, project, [["npm", "run", "build"], ["uvicorn", "sync:app"]])


def test_order_spelling_and_the_file_that_lists_them_are_no_difference(compare):
    base = {"requirements.txt": "Web_App>=1,<2\nb==1\nc==1"}
    head = {
        "requirements.txt": "b == 1\n\nweb-app<2, >=1",
        "pyproject.toml": '[project]\ndependencies = ["c==1"]',
    }
    assert compare(base, head) == []


def test_a_neighbour_in_a_monorepo_is_no_difference(compare, project):
    files = {"worker/requirements.txt": "a==RUN", "api/requirements.txt": "b==DEV"}
    assert compare(at(files, "1", "1"), at(files, "2", "1"), folder=project / "api") == []
    assert compare(at(files, "1", "1"), at(files, "1", "2"), folder=project / "api")


@pytest.mark.parametrize(
    ("command", "installs"),
    [
        ("python -m pip install -q -r requirements.txt", True),
        ("uv pip sync requirements-dev.txt", True),
        ("./build.sh", True),
        ("make", True),
        ("npm run prepare", True),
        ("docker compose up --build", True),
        ("make site", False),
        ("npm ci", False),
        ("pip install gunicorn", False),
        ("pip install -e .", False),
    ],
)
def test_a_command_must_install_from_the_file_that_differs(compare, project, command, installs):
    line = "pip install -r requirements.txt"
    files = {
        "requirements.txt": "web==RUN",
        "requirements-dev.txt": "-r requirements.txt",
        "build.sh": f"set -e\n{line}",
        "Makefile": f"all: packages site\nsite:\n\tcp a b\npackages:\n\t{line}\n",
        "package.json": json.dumps({"scripts": {"prepare": line}}),
    }
    (found,) = compare(at(files, "1", "1"), at(files, "2", "1"))
    assert found.is_installed(compare.head, project, [shlex.split(command)]) == installs


def test_a_list_that_cannot_be_read_differs_whenever_it_changes(compare):
    (found,) = compare({"uv.lock": "<<<<<<< a"}, {"uv.lock": "<<<<<<< b"})
    assert found.told(Path.cwd()).startswith("uv.lock")
