"""Each side runs its own code, packages and data, and nothing of the user's is changed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from spanbench_collector.drivers import checkouts
from support.installed import Venv, everything_in, wheel, write
from support.product import spanbench
from support.toy import failures, toy

__all__ = ["toy"]

# As setuptools writes one for a project with no `src`.
FINDER = """
import importlib.util, sys
MAPPING = {{'lib': '{}'}}
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py') if name in MAPPING else None
def install():
    sys.meta_path.append(Finder)
"""
MCP_SERVER = """
import json, sys, lib
for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "s", "version": "1"}},
        "tools/list": {"tools": [{"name": "find", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "word " * lib.SIZE}]},
    }
    result = results.get(request["method"])
    reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""
SCENARIO = (
    'scenario_id = "s"\n[modes.m_warm]\nserver = ["my-server"]\ncalls = [{ tool = "find" }]\nreuse = true\n'
)
PRINTS_SIZE = "import lib; print(lib.SIZE)"


@pytest.fixture(autouse=True)
def plain(toy, monkeypatch):
    """No environment is active, Python writes bytecode, and installers stay off the network."""
    for name in ("VIRTUAL_ENV", "PYTHONDONTWRITEBYTECODE", "PYTHONPATH", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    others = [folder for folder in os.get_exec_path() if not Path(folder, "..", "pyvenv.cfg").exists()]
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.base_prefix, "bin")), *others]))
    for name, value in {"PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_OFFLINE": "1"}.items():
        monkeypatch.setenv(name, value)
    write({".gitignore": ".venv\n.env\nnode_modules\ndist\n*.db\ndata\n"})


@pytest.fixture
def venv(project):
    return Venv(project / ".venv")


def on_each_side(*command, copy=()):
    """What the command prints on the base, then on the change."""
    here = Path.cwd()
    with checkouts.side_by_side(
        "main", checkouts.working_tree(here, here / "store", None), here / "store"
    ) as sides:
        checkouts.copy_to(sides, map(Path, copy))
        return [
            subprocess.check_output(
                side.command(command, here), env=side.environment(here), cwd=side.root, text=True
            )
            .strip()
            .replace(str(side.root), "SIDE")
            for side in sides
        ]


def serve_lib(toy, python="python", lines=""):
    """The reply to /a is as large as the module `lib` says."""
    code = (
        Path("toy.py")
        .read_text()
        .replace("SERVED = ", 'import lib\nTOLD["routes"]["/a"]["size"] = lib.SIZE\nSERVED = ')
    )
    write({"toy.py": code})
    toy.configure(lines, routes='{ path = "/a" }')
    write({"spanbench.toml": Path("spanbench.toml").read_text().replace(sys.executable, python)})


def grow_library(toy, venv, style="pth"):
    """Makes a library of the repository larger on the change."""
    source, module = toy.folder / "libs" / "lib", "libs/lib/src/lib/__init__.py"
    write({module: "SIZE = 1000"})
    toy.merge()
    write({module: "SIZE = 25000"})
    files = {
        "pth": {"_lib.pth": f"{source / 'src'}\n"},
        "finder": {
            "__editable__.lib-1.pth": "import __editable___lib_finder; __editable___lib_finder.install()",
            "__editable___lib_finder.py": FINDER.format(source / "src" / "lib"),
        },
        "not editable": {"lib/__init__.py": "SIZE = 25000"},
    }
    venv.install("lib", "1", files[style], source)


def dependency(toy, venv, tmp_path, monkeypatch):
    """The change asks for a later `lib`, which is larger, and which the user has installed."""
    for version, size in (("1", 1000), ("2", 25000)):
        wheel(tmp_path, "lib", version, f"SIZE = {size}")
    for name in ("PIP_FIND_LINKS", "UV_FIND_LINKS"):
        monkeypatch.setenv(name, str(tmp_path))
    write({"requirements.txt": "lib==1\n"})
    toy.merge()
    write({"requirements.txt": "lib==2\n"})
    if venv:
        venv.install("lib", "2", {"lib/__init__.py": "SIZE = 25000"})
        venv.activate(monkeypatch)


def test_an_editable_library_that_grows_fails_the_gate(toy, venv, project):
    serve_lib(toy, ".venv/bin/python")
    grow_library(toy, venv)
    before = everything_in(project)
    assert failures(toy.check(code=1)) == {"GET /a": ["size"]}
    assert everything_in(project) == before


@pytest.mark.parametrize(
    ("style", "place", "command"),
    [
        ("finder", ".venv", ["python", "-c", PRINTS_SIZE]),
        ("not editable", ".venv", ["sh", "-c", ".venv/bin/size"]),
        ("pth", "../a venv", ["size"]),
        ("finder", "../venv", ["sh", "-c", f"{{}}/bin/python -I -c '{PRINTS_SIZE}'"]),
        ("pth", "../pipx", ["sh", "-c", "size"]),
    ],
)
def test_each_side_imports_its_own_library(toy, project, monkeypatch, style, place, command):
    venv = Venv((project / place).resolve())
    venv.add_script("size", PRINTS_SIZE)
    grow_library(toy, venv, style)
    if place == "../a venv":
        venv.activate(monkeypatch)
    elif place == "../pipx":
        (Path.home() / "size").symlink_to(venv.folder / "bin" / "size")
        monkeypatch.setenv("PATH", f"{Path.home()}{os.pathsep}{os.environ['PATH']}")
    before = everything_in(venv.folder)
    assert on_each_side(*(word.format(venv.folder) for word in command)) == ["1000", "25000"]
    assert everything_in(venv.folder) == before


def test_a_python_that_is_in_no_venv_is_each_sides_own_too(toy, project, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    grow_library(toy, Venv(tmp_path / "user"))
    python = os.path.realpath(sys.executable)
    script = f"python3 -c '{PRINTS_SIZE}' && {python} -c '{PRINTS_SIZE}'"
    assert on_each_side("sh", "-c", script) == ["1000\n1000", "25000\n25000"]


def test_a_console_script_starts_each_sides_own_mcp_server(toy, venv, monkeypatch):
    write({"s.toml": SCENARIO, "spanbench.toml": '[check]\nscenarios = ["s.toml"]\n'})
    venv.add_script("my-server", MCP_SERVER)
    venv.activate(monkeypatch)
    grow_library(toy, venv, "finder")
    (case,) = toy.check("--samples", 3, code=1)["scenarios"]
    assert "token_proxy" in [reason["metric"] for reason in case["reasons"]]


def test_other_dependencies_are_an_error_until_the_printed_line_is_added(toy, venv, tmp_path, monkeypatch):
    serve_lib(toy)
    dependency(toy, venv, tmp_path, monkeypatch)
    before, result = everything_in(venv.folder), toy.check(code=2)
    assert result["verdict"] == "ERROR" and "requirements.txt (lib)" in result["problem"]
    line = result["problem"].split("`")[1]
    assert line == 'build = ["pip", "install", "-r", "requirements.txt"]'
    write({"spanbench.toml": f"{Path('spanbench.toml').read_text()}{line}\n"})
    assert failures(toy.check(code=1)) == {"GET /a": ["size"]}
    assert everything_in(venv.folder) == before


@pytest.mark.thorough
def test_scenarios_too_need_their_own_dependencies(toy, venv, tmp_path, monkeypatch):
    write({"s.toml": SCENARIO, "spanbench.toml": '[check]\nscenarios = ["s.toml"]\n'})
    venv.add_script("my-server", MCP_SERVER)
    dependency(toy, venv, tmp_path, monkeypatch)
    problem = spanbench("run", "s.toml", "--base", "main", code=2).stdout
    assert 'under [modes.m_warm] of the scenario "s"' in problem
    write({"s.toml": SCENARIO + problem.split("`")[1]})
    (case,) = toy.check("--samples", 3, code=1)["scenarios"]
    assert "token_proxy" in [reason["metric"] for reason in case["reasons"]]


@pytest.mark.parametrize(
    ("installer", "has_venv"), [("python -m pip", False), ("uv pip", False), ("uv pip", True)]
)
@pytest.mark.thorough_cases
def test_an_installer_reaches_only_its_side(toy, project, tmp_path, monkeypatch, installer, has_venv):
    if not shutil.which(installer.split()[0]):
        pytest.skip("uv is not installed")
    dependency(toy, Venv(project / ".venv") if has_venv else None, tmp_path, monkeypatch)
    before = everything_in(project)
    monkeypatch.setenv("PIP_REQUIRE_VIRTUALENV", "1")  # Or a fault here would change this machine's Python.
    script = f"{installer} install -q -r requirements.txt && python -c '{PRINTS_SIZE}'"
    if installer == "uv pip":
        script += " && uv pip show --system lib >/dev/null"
    assert on_each_side("sh", "-c", script) == ["1000", "25000"]
    assert everything_in(project) == before


def test_a_package_that_the_change_drops_is_gone_from_its_side(toy, venv, tmp_path, monkeypatch):
    """As when a library falls back on slower code."""
    serve_lib(toy, lines='build = ["sh", "-c", ": pip install -r requirements.txt"]')
    write(
        {
            "lib.py": "try:\n    from fast import SIZE\nexcept ImportError:\n    SIZE = 25000",
            "requirements.txt": "fast==1",
        }
    )
    venv.install("fast", "1", {"fast.py": "SIZE = 1000"})
    toy.merge()
    write({"requirements.txt": ""})
    assert failures(toy.check(code=1)) == {"GET /a": ["size"]}


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_workspaces_and_linked_packages_are_each_sides_own(toy, project, tmp_path, monkeypatch):
    def at(version):
        write({f"packages/{name}/index.js": f"module.exports = {version}" for name in "abc"})
        write({"cli.js": "#!/usr/bin/env node\nconsole.log(...['a', 'b', 'c'].map(require))"})
        Path("cli.js").chmod(0o755)

    at(1)
    toy.merge()
    at(2)
    for folder in (project / "node_modules", tmp_path / "global"):
        folder.mkdir()
    links = {
        "node_modules/a": "../packages/a",
        "node_modules/b": project / "packages" / "b",
        "node_modules/c": "../../global/c",  # As `npm link` makes them.
        "../global/c": project / "packages" / "c",
        "../global/my-cli": "../project/cli.js",
    }
    for link, aim in links.items():
        Path(link).symlink_to(aim)
    monkeypatch.setenv("PATH", f"{tmp_path / 'global'}{os.pathsep}{os.environ['PATH']}")
    assert on_each_side("my-cli") == ["1 1 1", "2 2 2"]


def test_copied_assets_are_refused_and_a_build_gets_none(toy):
    write({"dist/app-new.js": os.urandom(9000).hex(), "app.js": "1"})
    toy.configure('assets = "dist"\ncopy = ["dist"]', routes="")
    toy.merge()
    assert '`copy` gives both sides the same "dist"' in spanbench("check", "--base", "main", code=2).stderr
    shutil.copy("dist/app-new.js", "app.js")
    build = 'build = ["sh", "-c", "mkdir dist && cp app.js dist"]'
    toy.configure(f'assets = "dist"\ncopy = ["dist"]\n{build}', routes="")
    assert toy.check(code=1)["assets"]["verdict"] == "REGRESSION"


def test_a_post_route_writes_into_no_database_of_the_users(toy, project, tmp_path):
    code = """
    def do_POST(self):
        for path in (Path(".env").read_text().partition("sqlite:///")[2].strip(), "in.db", "out.db", "data/far.db"):
            assert Path(path).read_text().startswith("rows")
            with open(path, "a") as file:
                file.write("row")
        self.do_GET()"""
    write({"toy.py": Path("toy.py").read_text().replace("\n    do_POST = do_GET", code)})
    outside = tmp_path / "outside"
    write(dict.fromkeys(["dev.db", "other.db", outside / "dev.db", outside / "data" / "far.db"], "rows"))
    write({".env": f"DATABASE_URL=sqlite:///{project}/dev.db\n"})
    for link, aim in {
        "in.db": project / "other.db",
        "out.db": "../outside/dev.db",
        "data": outside / "data",
    }.items():
        Path(link).symlink_to(aim)
    toy.configure('copy = ["in.db", "out.db", "data"]', routes='{ path = "/a", method = "POST" }')
    toy.merge()
    before = everything_in(project), everything_in(outside)
    assert toy.check()["verdict"] == "PASS"
    assert (everything_in(project), everything_in(outside)) == before


def test_links_among_tracked_and_copied_files_lead_into_the_side(toy, project, tmp_path):
    outside = tmp_path / "outside"
    write(
        dict.fromkeys(
            ["dev.db", "dev.db-wal", "kept/seed.db", "kept/tracked", outside / "a", outside / "b"], "1"
        )
    )
    write({outside / "env": f"DB={project}/dev.db"})
    Path("data").mkdir()
    links = {
        "near": project / "dev.db",
        "far": outside / "a",
        "data/b": outside / "b",
        "data/up": "..",
        "data/loop": "loop",
    }
    for link, aim in (links | {".env": outside / "env", "unmade": outside / "c"}).items():
        Path(link).symlink_to(aim)
    toy.merge()
    write({"kept/new": "3"})
    before = everything_in(project), everything_in(outside)
    script = "echo 2 | tee -a near far data/b data/up/kept/seed.db unmade >/dev/null"
    script += "; echo $(cat dev.db* far data/b kept/* .env)"
    assert on_each_side("sh", "-c", script, copy=["data", "kept"]) == [
        "12 112 12 12 1DB=SIDE/dev.db",
        "12 112 12 312 1DB=SIDE/dev.db",
    ]
    assert (everything_in(project), everything_in(outside)) == before


def test_paths_in_variables_and_commands_lead_into_the_side(toy, project, tmp_path, monkeypatch):
    (tmp_path / "alias").symlink_to(project)
    monkeypatch.setenv("HOME", str(tmp_path))
    texts = {
        f"{project}": "SIDE",
        f"sqlite:///{project}/a.db?mode=rw": "sqlite:///SIDE/a.db?mode=rw",
        f"file://{project}/new/": "file://SIDE/new/",
        f"/usr/bin:{project}/bin": "/usr/bin:SIDE/bin",
        f"--db={tmp_path}/alias/a.db -I{project}": "--db=SIDE/a.db -ISIDE",
        "~/project/a.db ${HOME}/project": "SIDE/a.db SIDE",
    }
    others = [
        f"{project}-old/a",
        f"/srv{project}",
        f"http://host{project}",
        f"{project}/../a",
        "a/b //c / ~/x",
    ]
    texts |= {text: text for text in others}
    monkeypatch.setenv("GIVEN", json.dumps([*texts]))
    for printed in on_each_side("sh", "-c", 'echo "[$GIVEN, $0]"', json.dumps([*texts])):
        assert json.loads(printed) == [[*texts.values()]] * 2


def test_what_the_user_built_is_not_run_for_a_side(toy, project):
    write({"dist/app.js": "", "dist/app": ""})
    Path("dist/app").chmod(0o755)
    toy.merge()
    assert on_each_side("sh", "-c", f"ls {project}/dist/app {project}/dist/app.js 2>/dev/null; true") == [
        "",
        "",
    ]
