"""The example MCP server as a git repository with a plan, and patches that make it worse."""

import json
import shutil
from pathlib import Path

from support.product import ROOT
from support.shop import commit, git

SERVER = ROOT / "tests" / "agents" / "index_server.py"
SCENARIO = """scenario_id = "callers"

[modes.index_warm]
server = ["{python}", "server.py"]
reuse = true
calls = [
  { tool = "callers", arguments = { name = "charge" }, expect = ["src/user_3.py"] },
  { tool = "source", arguments = { name = "charge" } },
]
"""
_SOURCE = """    return f"def {name}(order):\\n" + "    total += order.price\\n" * 30"""

# By name: what the server's file says, and what the patch makes of that.
PATCHES = {
    "larger_results": (" * 30", " * 50"),
    "failing_tool": (_SOURCE, "    raise KeyError(name)"),
    "empty_tool": (_SOURCE, '    return ""'),
    "larger_schemas": ('"""A symbol\'s definition."""', f'"""{"Look it up. " * 10_000}"""'),
    "long_instructions": ('"Ask for a symbol\'s callers first."', '"Ask first." * 4_000'),
    "lost_expect": ("range(20)", "range(3)"),
    "shorter_unchecked": ("    total += order.price\\n", "t"),
}


def write_scenario(fields=(), **modes):
    Path("s.json").write_text(json.dumps({"scenario_id": "s", "modes": modes, **dict(fields)}))
    return "s.json"


def copy_server(folder, on_sdk):
    shutil.copy(SERVER, folder / "server.py")
    if not on_sdk:
        shutil.copy(SERVER.with_name("plain_mcp.py"), folder)
        patch(folder, "from mcp.server", "sys.dont_write_bytecode = True\nfrom plain_mcp")


def make_index(folder, on_sdk=True, **more_scenarios):
    copy_server(folder, on_sdk)
    (folder / "scenarios").mkdir()
    for name, text in {"callers": SCENARIO, **more_scenarios}.items():
        (folder / "scenarios" / f"{name}.toml").write_text(text)
    git("init", "--quiet", "--initial-branch", "main", folder=folder)
    commit(folder)
    git("switch", "--quiet", "--create", "patch", folder=folder)


def patch(folder, old, new):
    text = (folder / "server.py").read_text()
    assert text.count(old) == 1
    (folder / "server.py").write_text(text.replace(old, new))
