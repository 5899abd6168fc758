"""The built-in tools, which only read and only inside the repo."""

import pytest

from spanbench_collector.drivers.calls.files import FileTools
from support.index import write_scenario
from support.product import only_run, pick, spanbench


@pytest.fixture
def tools(project):
    (project / "src").mkdir()
    (project / "src" / "a.py").write_text("one\nneedle é\nthree\n")
    (project / "src" / "b.bin").write_bytes(b"needle\0")
    for path in (project.parent / "outside.txt", project / ".env", project / "key.toml"):
        path.write_text("needle")
    (project / "link.txt").symlink_to(project.parent / "outside.txt")
    (project / "up").symlink_to(project.parent)
    return FileTools(project, [project / "key.toml"])


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("grep", {"pattern": "needle"}, "src/a.py:2:needle é"),
        (
            "grep",
            {"pattern": "^ONE", "ignore_case": True, "context": 1},
            "src/a.py:1:one\nsrc/a.py-2-needle é",
        ),
        ("grep", {"pattern": "needle", "glob": "*.js"}, "No matches."),
        ("read_file", {"path": "src\\a.py", "start": "2", "lines": 1}, "needle é\n"),
        ("list_files", {}, "src/a.py\nsrc/b.bin"),
    ],
)
def test_results(tools, name, arguments, result):
    assert tools.call(name, arguments) == (result, False)


@pytest.mark.parametrize(
    "path", ["../outside.txt", "link.txt", "up/outside.txt", "{outside}", ".env", "key.toml"]
)
@pytest.mark.parametrize("name", ["read_file", "grep", "list_files"])
def test_nothing_outside_or_private_is_read(tools, project, name, path):
    arguments = {"path": path.format(outside=project.parent / "outside.txt")}
    text, is_error = tools.call(name, arguments | ({"pattern": "."} if name == "grep" else {}))
    assert is_error and text.endswith(("is outside the repository.", "is hidden."))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("grep", {"pattern": "("}),
        ("grep", {}),
        ("read_file", {"path": "src"}),
        ("read_file", {"path": "none"}),
    ],
)
def test_a_bad_call_is_a_failed_call(tools, name, arguments):
    text, is_error = tools.call(name, arguments)
    assert is_error and text.startswith("Error: ")


def test_a_search_does_not_find_the_answer_key():
    spanbench(
        "run",
        write_scenario(
            manual={"calls": [{"tool": "grep", "arguments": {"pattern": "xyzzy"}, "expect": ["xyzzy"]}]}
        ),
    )
    assert pick(only_run(), "evidence_pct", "empty_results", "answer_quality") == (0, 1, "low")
