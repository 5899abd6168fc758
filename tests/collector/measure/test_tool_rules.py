"""Kinds, targets and files of tool calls, which every way of capturing shares."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbench_collector.measure.paths import repo_path
from spanbench_collector.measure.shell import read_command
from spanbench_collector.measure.tools import ToolCall, ToolRules, tool_attributes
from spanbench_core import vocabulary as v
from spanbench_core.settings import ToolRule
from support.product import only_run, pick, rows, spanbench
from support.transcripts import Claude, save


def measured(name, arguments=None, result=None, **more):
    return tool_attributes(ToolCall(name, arguments, result, cwd="/repo", **more), ToolRules(), "/repo", [])


@pytest.mark.parametrize(
    ("name", "arguments", "kind", "target"),
    [
        ("Read", {"file_path": "a.py", "limit": 5}, "read", "a.py"),
        ("readFile", '{"path": "a.py"}', "read", "a.py"),
        ("Grep", {"path": "src", "pattern": "loop"}, "search", "loop"),
        ("m1nd.surgical_context_v2", {"file_path": "a.py"}, "other", "a.py"),
        ("mcp__search__overview", {}, "other", None),
        ("mcp__index__find_symbol", {"name": "loop"}, "search", "loop"),
        ("MultiEdit", {"file_path": "a.py"}, "edit", "a.py"),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, "read", "a.py"),
        ("apply_patch", "*** Add File: a.py\n+secret\n*** Update File: b.py\n", "edit", "a.py, b.py"),
        ("write_note", {"text": "secret"}, "edit", None),
        ("TodoWrite", {"todos": []}, "other", None),
        ("TaskCreate", {"subject": "x"}, "other", None),
        ("write_stdin", {"chars": "y"}, "other", None),
        ("search_tasks", {"query": "x"}, "search", "x"),
        ("search_and_replace", {"path": "a.py", "search": "x"}, "edit", "a.py"),
        ("open_pull_request", {"title": "Fix the bug"}, "other", None),
        ("order", {"action": "search_text", "args": {"query": "x"}}, "search", "x"),
        ("order", {"action": "read_file", "args": '{"path": "a.py"}'}, "read", "a.py"),
        ("shell", {"command": ["zsh", "-lc", "rg x"]}, "search", "rg x"),
        ("Bash", {"command": "cat b.py > a.py"}, "edit", "cat b.py > a.py"),
    ],
)
def test_kind_and_target(name, arguments, kind, target):
    assert pick(measured(name, arguments), v.TOOL_KIND, v.TARGET) == (kind, target)


@pytest.mark.parametrize(
    ("command", "kind", "opened"),
    [
        ("cat a.py 'b c.py' \"d.py\" 2>/dev/null", "read", ["a.py", "b c.py", "d.py"]),
        ("cd src && sed -n '1,200p' a.py", "read", ["src/a.py"]),
        ("nl -ba a.py | sed -n 1,9p", "read", ["a.py"]),
        ("head -n 5 a.py; tail -20 b.py", "read", ["a.py", "b.py"]),
        ("cat *.py $FILE", "read", []),
        ("FOO=1 timeout 5 /usr/bin/rg -n x | head", "search", []),
        ("git grep x", "search", []),
        ("bash -c 'find . -name x'", "search", []),
        ("echo 'grep x; cat a.py'", "other", []),
        ("pytest | tail -5  # then grep", "other", []),
        ("python - <<'E'\ngrep = 1\ncat a.py\nE", "other", []),
        ("sed -i s/a/b/ a.py", "edit", []),
        (r"Get-Content src\a.py", "read", [r"src\a.py"]),
    ],
)
def test_shell_command_is_judged_by_the_programs_it_ran(command, kind, opened):
    use = read_command(command)
    assert (use.kind, use.opened) == (kind, opened)


@given(st.lists(st.sampled_from([*"'\"\\|&;<>()\n #", "cat", "sed", "cd", "rg", "sh -c", "<<E", "a.py"])))
def test_any_command_gets_a_kind_and_named_files(pieces):
    found = measured("Bash", {"command": " ".join(pieces)}, "1:x")
    assert found[v.TOOL_KIND] in ("read", "search", "edit", "other")
    assert all(found[v.OPENED_FILES] or ())


@pytest.mark.parametrize(
    ("name", "arguments", "result", "surfaced"),
    [
        ("Grep", {"pattern": "x"}, "/repo/a.py:1:x\n/repo/a.py:2:x\nb.py:1:x", ["a.py", "b.py"]),
        ("Grep", {"pattern": "x", "path": "/repo/a.py"}, "12:x", ["a.py"]),
        ("Grep", {"pattern": "x", "path": "/repo/a.py"}, "No matches found", None),
        ("Bash", {"command": "cd src; rg -n x a.py"}, "12:x", ["src/a.py"]),
        ("Bash", {"command": "cd src; rg -n x"}, "a.py:12:x", ["src/a.py"]),
        ("Bash", {"command": "make"}, "/opt/env.sh: line 18: ps: not permitted", None),
        ("Read", {"file_path": "list.txt"}, "src/a.py", None),
        ("find_symbol", {}, '[{"name_path": "Client/send", "relative_path": "src/a.py"}]', ["src/a.py"]),
        (
            "find_references",
            {},
            '{"src/a.py": {"Method": []}, "b.py": {}, "os.path": {}}',
            ["src/a.py", "b.py"],
        ),
    ],
)
def test_files_that_a_result_surfaces(name, arguments, result, surfaced):
    assert measured(name, arguments, result)[v.SURFACED_FILES] == surfaced


def test_files_are_unknown_only_when_the_arguments_are():
    assert measured("Read")[v.FILES_UNKNOWN] and measured("Bash", '{"command": "cat a')[v.FILES_UNKNOWN]
    assert not measured("BashOutput", {"bash_id": "1", "filter": "error"})[v.FILES_UNKNOWN]
    assert measured("read_file", {"path": "a.py"}, opened=["b.py"])[v.OPENED_FILES] == ["b.py"]
    assert measured("open", {"path": "https://example.com/a"})[v.OPENED_FILES] is None


@pytest.mark.parametrize(
    ("path", "repo", "cwd", "expected"),
    [
        ("./src/../a.py", None, None, "a.py"),
        ("../a.py", "/repo", "/repo/src", "a.py"),
        ("file:///repo/a.py", "/repo/", None, "a.py"),
        ("/repo-2/a.py", "/repo", None, "/repo-2/a.py"),
        (r"c:\Repo\src\é.py", "C:/Repo", None, "src/é.py"),
    ],
)
def test_each_file_has_one_spelling(path, repo, cwd, expected):
    assert repo_path(path, repo, cwd) == expected


def test_settings_override_names_and_apply_to_an_import_done_before():
    claude = Claude().call("a", "mcp__index__locate", {"needle": "loop", "why": "x"}).result("a")
    spanbench("import", save("s.jsonl", claude.call("b", "mcp__index__warm_up").result("b").lines))
    assert only_run()["search_iterations"] == 0
    Path("spanbench.toml").write_text(
        'setup_tools = ["warm_*"]\n[tools."loc*"]\nkind = "search"\ntarget = "needle"'
    )
    spanbench("import", "s.jsonl")
    first, second = rows("FROM tool_events ORDER BY seq")
    assert (pick(first, "kind", "target", "is_setup"), second["is_setup"]) == (
        ("search", "loop", False),
        True,
    )


@pytest.mark.parametrize("name", ["open_pull_request", "open"])
def test_a_title_is_no_file(name):
    assert measured(name, "Fix the bug")[v.OPENED_FILES] is None


@pytest.mark.parametrize(
    ("result", "is_empty"),
    [
        ("[]", True),
        ('{"hits": []}', True),
        ("No matches found.\n", True),
        ("0", None),
        ("No files were harmed", None),
    ],
)
def test_a_result_that_says_nothing_is_empty(result, is_empty):
    assert measured("find", {}, result)[v.IS_EMPTY] is is_empty


def test_a_rule_reaches_into_a_dispatchers_arguments():
    rules = ToolRules(tools={"code": ToolRule(action="request.op", target="request.file")})
    call = ToolCall("code", {"request": {"op": "view", "file": "a.py"}})
    found = tool_attributes(call, rules, "/repo", [])
    assert pick(found, v.TOOL_KIND, v.TARGET, v.OPENED_FILES) == ("read", "a.py", ["a.py"])


def test_a_later_rule_mends_the_kind_of_past_calls_and_earlier_reports_still_verify(log, project):
    log.add_run(tool="lookup")
    spanbench("analyze", "summarize", "--out", "before")
    assert rows("SELECT kind FROM tool_events") == [{"kind": "other"}]
    (project / "spanbench.toml").write_text('[tools.lookup]\nkind = "search"')
    assert rows("SELECT kind FROM tool_events") == [{"kind": "search"}]
    assert only_run()["search_iterations"] == 1
    spanbench("analyze", "verify", "before/summary.json")
