"""Patches to the official filesystem server, at the version that tests/node pins."""

import json
import shutil

import pytest

from support.product import ROOT, accept_as_printed, spanbench
from support.shop import commit, git

MODULES = ROOT / "tests" / "node" / "node_modules"
pytestmark = pytest.mark.skipif(not MODULES.is_dir(), reason="`make test` installs the server, given npm")

SETTINGS = '[modes.files_warm]\nserver = ["node", "server.mjs", "{repo}"]\n'
PLAN = """scenario_id = "read"
[modes.files_warm]
calls = [
  { tool = "list_directory", arguments = { path = "{repo}/docs" }, expect = ["long.txt"] },
  { tool = "read_text_file", arguments = { path = "{repo}/docs/long.txt" }, expect = ["line 3 of"] },
  { tool = "search_files", arguments = { path = "{repo}", pattern = "**/*.txt" }, expect = ["long.txt"] },
]
"""
READ, STRUCTURED = "content = await readFileContent(validPath);", "structuredContent: { content }\n    };\n};"
START, CHECKED = "// Start server\n", "await validatePath(args.path)"
HEAD = 'head: z.number().optional().describe("If provided, returns only the first N lines of the file")'
SEARCH = "pattern: z.string(),"
LEAK = "(globalThis.kept ??= []).push(Buffer.alloc(8e6, 1)) && "
UNDESCRIBED = "for (const tool of Object.values(server._registeredTools)) delete tool.description;\n"
# By name: what the server's source says, what the patch makes of that, and what the comment must say.
BAD = {
    "cut": (READ, f"{READ} content = content.slice(0, 6000);", "A result of read_text_file is cut short"),
    "optional renamed": (HEAD, HEAD.replace("head", "first"), "Parameter head of read_text_file is gone"),
    "required renamed": (SEARCH, "glob: z.string(),", "Parameter glob of search_files is now required"),
    "deleted": (START, "server._registeredTools.move_file.remove();\n", "Tool move_file is gone"),
    "undescribed": (START, UNDESCRIBED, "Tool write_file has lost a description"),
    "over the cap": (READ, f"{READ} content += content.slice(0, 12000);", "clients refuse one over 25,000"),
    "quadrupled": (
        STRUCTURED,
        STRUCTURED.replace("content }", "content: content.repeat(4) }"),
        "Structured proxy: ",
    ),
    "emptied": (
        STRUCTURED,
        STRUCTURED.replace("content }", 'content: "" }'),
        "structuredContent of read_text_file is gone",
    ),
    "slow start": (START, "await new Promise((done) => setTimeout(done, 4000));\n", "Start: "),
    "leak": (CHECKED, LEAK + CHECKED, "Memory that the calls add: "),
    "stdout": (READ, f'{READ} console.log("read", validPath);', "The server prints text on stdout"),
}
GOOD = [
    (START, 'server.registerTool("ping", { description: "Says pong." }, () => ({ content: [] }));\n' + START),
    (
        'title: "Read Text File",',
        f'title: "Read Text File", icons: [{{ src: "data:image/png;base64,{"A" * 9000}" }}],',
    ),
    ("Read the complete contents of a file from the file system as text. ", "Gives a file's whole text. "),
]


@pytest.fixture
def server(project, tmp_path):
    """Gates some patches, and gives the comment."""

    def use(name, patches):
        folder = shutil.copytree(MODULES / "@modelcontextprotocol" / "server-filesystem", tmp_path / name)
        (folder / "node_modules").exists() or (folder / "node_modules").symlink_to(MODULES)
        source = (file := folder / "dist" / "index.js").read_text()
        for old, new, *_ in patches:
            assert old in source
            source = source.replace(old, new)
        file.write_text(source.replace("args.pattern", "(args.pattern ?? args.glob)"))
        (project / "server.mjs").write_text(f"import {json.dumps(str(file))};\n")

    def gate(patches, code, plan=PLAN, edited=None, samples=2):
        (project / "docs").mkdir()
        (project / "docs" / "long.txt").write_text("".join(f"line {n} of a long file\n" for n in range(3800)))
        (project / "spanbench.toml").write_text(
            SETTINGS + '[check]\nscenarios = ["read.toml"]\n' * bool(plan)
        )
        (project / "read.toml").write_text(plan)
        use("before", [])
        git("init", "--quiet", "--initial-branch", "main")
        commit(project)
        use("after", patches)
        (project / "read.toml").write_text(edited or plan)
        return check(code, samples)

    def check(code, samples=1):
        spanbench(
            "check", "--base", "main", "--samples", samples, "--markdown", tmp_path / "pr.md", code=code
        )
        return (tmp_path / "pr.md").read_text().replace("\\", "")

    gate.again = check
    return gate


@pytest.mark.parametrize("name", BAD)
@pytest.mark.thorough_cases
def test_a_bad_patch_fails_with_its_cause(server, name):
    edited = PLAN.replace("pattern =", "glob =") if name == "required renamed" else None
    comment = server([BAD[name]], 1, edited=edited, samples=1 if name == "slow start" else 2)
    assert BAD[name][2] in comment and "IMPROVEMENT" not in comment


def test_a_new_tool_an_icon_and_other_words_pass_with_a_line_for_each_tool(server):
    rows = [
        line for line in server(GOOD, 0, samples=5).partition("Tokens by tool")[2].splitlines() if "→" in line
    ]
    assert [row.split(" | ")[0] for row in rows] == ["| ping", "| read_text_file"] and "| new → " in rows[0]


def test_a_server_with_no_plan_is_held_to_its_contract_until_the_loss_is_accepted(server, project):
    comment = server([BAD["deleted"], BAD["optional renamed"]], 1, plan="", samples=1)
    assert "| move_file | " in comment and " → gone |" in comment and "No plan calls its tools" in comment
    accept_as_printed(project, comment)
    assert "Tool move_file is gone. Accepted: Meant." in server.again(0, 3)
