"""baseline, check and history, as a team uses them."""

import itertools
import json
import re
import shutil
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from spanbench_analyzer.engine.replay import replay
from support.gate import (
    Page,
    front_matter,
    gate,
    html,
    redirect,
    report_text,
    script_baseline,
    serve,
    site,
    stalled,
    task,
)
from support.product import log_text, spanbench, summary

__all__ = ["site", "task"]


@pytest.fixture(autouse=True)
def high_ceilings(project):
    """A busy machine must not decide a verdict."""
    (project / "spanbench.toml").write_text("[http]\nttfb_ms = 60000\ntotal_ms = 60000\n")


def test_a_regression_fails_twice_and_every_report_says_so(site, store, task, project):
    baseline = gate("baseline", site.url, "--label", "v1")
    assert gate("check", site.url)["verdict"] == "PASS"
    assert not (task / "conductor.log").exists()
    site.pages["/"] = Page(b"x" * 1251)
    for _ in range(2):
        check = gate("check", site.url, "--markdown", "pr.md", "--junit", "out/gate.xml", code=1)
        assert (check["regressed"], check["baseline_file"]) == (["size"], Path(baseline["file"]).name)
    site.pages["/"] = Page(b"x" * 600)
    assert "Verdict: IMPROVEMENT" in spanbench("check", site.url, "--samples", 3, "--noise-floor", 400).stdout

    stamp = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
    assert re.fullmatch(
        rf"({stamp} \[BENCHMARK-REGRESSION] task_id=default metric=size delta=25.1%\n){{2}}"
        rf"{stamp} \[BENCHMARK-IMPROVEMENT] task_id=default metric=size delta=-40.0%\n",
        (task / "conductor.log").read_text(),
    )
    assert (
        "Verdict: REGRESSION" in (project / "pr.md").read_text()
        and "at v1" in (project / "pr.md").read_text()
    )
    assert "heavier" in ElementTree.parse(project / "out/gate.xml").find(".//failure").get("message")
    lines = spanbench("history").stdout.splitlines()
    verdicts = [re.fullmatch(r"\d{8}-\d{6}-check.md — (\w+)  http.+", line)[1] for line in lines]
    assert verdicts == ["IMPROVEMENT", "REGRESSION", "REGRESSION", "PASS"]

    # Neither today's settings nor the cache have a say in yesterday's reports.
    (project / "spanbench.toml").write_text("[http]\nsize_ratio = 9\n")
    shutil.rmtree(store.cache)
    history, files = replay(store), list((task / "benchmarks").iterdir())
    assert len({front_matter(path)["evidence"] for path in files}) == 5
    for path in files:
        assert report_text(history, front_matter(path)["report_id"]).encode() == path.read_bytes()
    assert history.sql("SELECT count(DISTINCT trace_id) AS n, count(run_id) AS runs FROM spans") == [
        {"n": 5, "runs": 0}
    ]


def test_a_slower_server_is_a_regression_and_a_slow_baseline_warns(site, project):
    script_baseline(
        project.parent / "store/brain/prds/default/benchmarks", site.url, ttfb="0.001", total="0.001"
    )
    site.pages["/"] = Page(delay_s=0.02)
    done = spanbench("check", site.url, "--samples", 1, "--noise-floor", 0, "--json", code=1)
    assert (json.loads(done.stdout)["regressed"], len(site.seen)) == (["ttfb", "total"], 1)
    (project / "spanbench.toml").write_text("[http]\nttfb_ms = 10\nmax_samples = 7\n")
    done = spanbench("baseline", site.url)
    assert "over its ceiling of 10 ms" in done.stderr
    assert "95% interval" in done.stdout and len(site.seen) == 1 + 2 + 7


@pytest.mark.thorough
def test_a_broken_page_is_never_a_baseline_and_never_passes(site, task):
    site.pages["/"] = Page(status=500)
    assert "status 500" in spanbench("baseline", site.url, code=2).stderr
    assert not task.exists()
    assert "spanbench baseline" in gate("check", site.url, code=2)["problem"]
    site.pages["/"] = Page()
    gate("baseline", site.url)
    site.pages["/"] = redirect("/login")
    moved = gate("check", site.url, code=2)
    assert moved["problem"] == "status 302, where the baseline has 200"
    assert any("--follow" in caveat for caveat in moved["caveats"])
    for pages, words in (
        ([Page()] * 3 + [Page(status=503)], "503"),
        ([Page()] * 3 + [Page(status=201)], "changed"),
    ):
        site.pages["/"] = lambda handler, pages=pages: pages.pop(0)(handler)
        assert words in gate("check", site.url, code=2)["problem"]
    site.pages["/"] = Page()
    assert "--compressed" in gate("check", site.url, "--compressed", code=2)["problem"]
    assert "POST" in gate("check", site.url, "--data", "a=1", code=2)["problem"]
    assert not (task / "conductor.log").exists()


def test_a_timeout_is_a_regression_and_ends_the_sampling(site, task):
    script_baseline(task / "benchmarks", site.url)
    site.pages["/"] = stalled
    check = gate("check", site.url, "--timeout", 0.5, code=1)
    assert (check["problem"], check["current"]["total_ms"], len(site.seen)) == (
        "timed out after 0.5 s",
        None,
        1,
    )
    assert (task / "conductor.log").read_text().endswith("metric=total delta=n/a\n")


@pytest.mark.thorough
def test_the_baseline_is_the_tasks_newest_for_that_url_or_name(site):
    site.pages["/big"] = Page(b"x" * 5000)
    gate("baseline", site.url, "--task", "t1")
    site.pages["/"] = Page(b"x" * 2000)
    gate("baseline", site.url)
    gate("baseline", site.url, "--name", "home")
    gate("baseline", site.url + "big")
    check = gate("check", site.host)
    assert (check["verdict"], check["current"]["task"], check["baseline"]["size_bytes"]) == (
        "PASS",
        "t1",
        2000,
    )
    assert gate("check", site.url + "big", "--name", "home", code=1)["regressed"] == ["size"]
    gate("check", site.url, "--task", "t2", code=2)
    assert len(json.loads(spanbench("history", site.url, "--task", "t1", "--json").stdout)) == 1
    assert spanbench("history", "--name", "home", "--task", "t1").stdout.endswith(
        " — REGRESSION  home (size)\n"
    )


@pytest.mark.thorough
def test_two_servers_that_slow_down_alike_pass_against_each_other(site):
    count = itertools.count()

    def tiring(handler):
        time.sleep(0.02 + next(count) * 0.002)
        Page()(handler)

    with serve() as other:
        site.pages["/"] = other.pages["/"] = tiring
        check = json.loads(
            spanbench("check", site.url, "--against", other.url, "--samples", 15, "--json").stdout
        )
        assert (check["verdict"], len(site.seen), len(other.seen)) == ("PASS", 17, 17)
        site.pages["/"], other.pages["/"] = Page(), Page(b"x" * 10)
        assert gate("check", site.url, "--against", other.url, code=1)["regressed"] == ["size"]
        other.pages["/"] = stalled
        check = gate("check", site.url, "--against", other.url, "--timeout", 0.3, code=2)
        assert check["problem"].startswith("the other URL failed")
    assert "no baseline" in gate("check", other.url, code=2)["problem"]


@pytest.mark.thorough
def test_a_bundle_names_the_assets_that_grew(site):
    def deploy(sizes):
        site.pages = {f"/{name}": Page(b"x" * size) for name, size in sizes.items()}
        site.pages["/"] = html("".join(f"<script src={name}></script>" for name in sizes).ljust(500))

    deploy({"app.1a2b3c4d.js": 1000, "vendor.js": 3000})
    assert gate("baseline", site.url, "--bundle")["bundle_bytes"] == 4000
    deploy({"app.9f8e7d6c.js": 1900, "vendor.js": 3000, "chart.js": 101})
    check = gate("check", site.url, "--bundle", code=1)
    assert check["regressed"] == ["bundle"]
    assert [tuple(asset.values()) for asset in check["grown_assets"]] == [
        ("/app.*.js", 1000, 1900),
        ("/chart.js", None, 101),
    ]
    assert "| /chart.js | new | 101 bytes |" in Path(check["file"]).read_text()
    del site.pages["/vendor.js"]
    assert "vendor.js" in gate("check", site.url, "--bundle", code=2)["problem"]


def test_no_token_is_written_and_a_rotated_one_keeps_its_baseline(site, store, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_HTTP_CAPTURE_HEADERS_CLIENT_REQUEST", ".*")
    site.pages = {
        "/": redirect("/home?session_id=hunter2"),
        "/home": html("<script src='/a.js?sig=hunter2'></script>"),
        "/a.js": Page(),
    }
    said = []
    for command, token, code in (
        ("baseline", "hunter2a", 0),
        ("check", "hunter2b", 0),
        ("check", "hunter2c", 2),
    ):
        if code:
            del site.pages["/a.js"]
            monkeypatch.setenv("OTEL_PYTHON_HTTPX_EXCLUDED_URLS", ".*")
        url = f"http://ann:{token}@{site.host}/?access_token={token}"
        options = ["-H", f"X-Team: {token}", "--data", f"x={token}", "--follow", "--bundle"]
        said.append(gate(command, url, *options, code=code))
    assert "masked part" in said[1]["caveats"][-1] and "404" in said[2]["problem"]
    assert site.seen[0].headers["X-Team"] == "hunter2a"
    written = log_text(store) + "".join(path.read_text() for path in store.brain.rglob("*.md"))
    assert "access_token=REDACTED" in written
    assert "hunter2" not in written + str(said) and "YW5uOm" not in written


@pytest.mark.skipif(not shutil.which("awk"), reason="awk is not installed")
@pytest.mark.thorough
def test_grep_and_yaml_read_every_check_file(site, task):
    url, name = site.url + "?q=a: b #c", 'verdict: "x"\nverdict: PASS | <b>'
    checks = [gate("check", url, "--name", name, code=2)]
    gate("baseline", url, "--name", name, "--label", "1.10")
    checks.append(gate("check", url, "--name", name, "--label", "no"))
    site.pages["/"] = stalled
    checks.append(gate("check", url, "--name", name, "--timeout", 0.3, code=1))
    for check in checks:
        script = "grep '^verdict:' \"$0\" | awk '{print $2}'"
        found = subprocess.run(["sh", "-c", script, check["file"]], capture_output=True, text=True).stdout
        fields = front_matter(Path(check["file"]))
        assert (found, fields["verdict"]) == (check["verdict"] + "\n", check["verdict"])
        assert (fields["url"], fields["name"]) == (url, name)
    assert len(spanbench("history", "--name", name).stdout.splitlines()) == 3


def test_thresholds_can_be_set_per_url(site, project, task):
    site.pages["/api/a"] = site.pages["/"] = Page(b"x" * 2000)
    script_baseline(task / "benchmarks", site.url)
    script_baseline(task / "benchmarks", site.url + "api/a", "20260131-090001")
    with open(project / "spanbench.toml", "a") as settings:
        settings.write(
            f'[http.urls."/api/*"]\nsize_ratio = 1.5\n[http.urls."{site.url}api/a"]\nsize_ratio = 2\n'
        )
    gate("check", site.url + "api/a")
    gate("check", site.url, code=1)


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ("ttfb = 1", [], 'Did you mean "ttfb_ms"'),
        ('urls."/".size_ratio = 0.5', [], "size_ratio"),
        ("", ["--samples", 0], "samples"),
        ("", ["--noise-floor", "nan"], "noise_floor"),
        ("", ["--task", "../x"], "not a folder name"),
        ("", ["--against", "ftp://x"], "not an http"),
    ],
)
def test_bad_input_sends_and_writes_nothing(site, store, project, settings, options, words):
    (project / "spanbench.toml").write_text(f"[http]\n{settings}\n")
    assert words in spanbench("check", site.url, *options, code=2).stderr
    assert not site.seen and not store.root.exists()


@pytest.mark.thorough
def test_results_appear_in_the_summary(site):
    gate("baseline", site.url)
    gate("check", site.url)
    (entry,) = summary()["http"]
    assert (entry["url"], entry["verdict"], entry["size_bytes"]) == (site.url, "PASS", 1000)


@pytest.mark.thorough
def test_a_name_or_another_method_makes_another_page(site, store):
    sizes = {"plain": 1000, "admin": 5000, "POST": 9000}

    def page(handler):
        Page(b"x" * sizes["POST" if handler.command == "POST" else handler.headers["Role"] or "plain"])(
            handler
        )

    site.pages["/"] = page
    for options in ([], ["--name", "admin", "-H", "Role: admin"], ["-d", "a=1"]):
        gate("baseline", site.url, *options)
    sizes["plain"] = 3000
    for _ in ("from the log", "from the files alone"):
        assert gate("check", site.url, code=1)["baseline"]["size_bytes"] == 1000
        assert gate("check", site.url, "-d", "a=1")["baseline"]["size_bytes"] == 9000
        shutil.rmtree(store.log)


@pytest.mark.thorough
def test_history_outlives_the_brain(site, store):
    gate("baseline", site.url, "--task", "t1")
    site.pages["/"] = Page(b"x" * 3000)
    gate("check", site.url, code=1)
    before = spanbench("history").stdout
    shutil.rmtree(store.brain)
    after = spanbench("history")
    assert after.stdout == before and "REGRESSION" in before and "from the log" in after.stderr


def test_a_redirect_to_the_login_page_is_no_improvement(site):
    site.pages |= {"/": html("x" * 5000), "/login": html("x" * 1000)}
    gate("baseline", site.url, "-L")
    for page, words in (
        (redirect("/login?next=/"), "ends at /login, where that of the baseline ended at /"),
        (Page(b"x" * 1000, headers={"Content-Type": "application/json"}), "content type is application/json"),
        (html("x" * 499), "from 5,000 to 499 bytes"),
    ):
        site.pages["/"] = page
        assert words in gate("check", site.url, "-L", code=2)["problem"]
    site.pages["/"] = html("x" * 500)
    assert gate("check", site.url, "-L")["verdict"] == "IMPROVEMENT"


def test_a_baselines_bundle_is_checked_unasked(site):
    site.pages = {
        "/": html("<script src=a.js></script><script nomodule src=old.js></script>"),
        "/a.js": Page(),
    }
    assert gate("baseline", site.url, "--bundle")["bundle_bytes"] == 1000
    site.pages["/a.js"] = Page(b"x" * 1600)
    assert gate("check", site.url, code=1)["regressed"] == ["bundle"]


@pytest.mark.thorough
def test_one_slow_reply_in_ten_fails_a_page_also_by_its_baseline_file(site, store):
    spanbench("baseline", site.url)
    count = itertools.count()
    site.pages["/"] = lambda handler: Page(delay_s=0.15 * (next(count) % 10 == 0))(handler)
    shutil.rmtree(store.log)
    done = spanbench("check", site.url, "--noise-floor", 60, "--json", code=1)
    assert json.loads(done.stdout)["regressed"] == ["tail"] and len(site.seen) <= 2 * 102


def test_a_refusal_shows_the_reply_and_writes_none_of_it(site, store):
    site.pages["/"] = Page(b'{"detail": "email is missing", "input": "hunter2"}\x1b[2J', 422)
    said = spanbench("baseline", site.url, code=2).stderr
    assert "email is missing" in said and "\x1b" not in said and "hunter2" not in log_text(store)


@pytest.mark.thorough
def test_a_steps_summary_keeps_its_earlier_report_and_junit_has_the_reason_twice(site, project, monkeypatch):
    gate("baseline", site.url)
    site.pages["/"] = Page(b"x" * 2000)
    for name in ("summary", "comment.md"):
        (project / name).write_text("# Earlier")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project / "summary"))
    for name in ("summary", "comment.md"):
        gate("check", site.url, "--markdown", name, "--junit", "gate.xml", code=1)
    assert (project / "summary").read_text().startswith("# Earlier\n\n# Check")
    assert (project / "comment.md").read_text().startswith("# Check")
    failure = ElementTree.parse("gate.xml").find(".//failure")
    assert "heavier" in failure.text and failure.text == failure.get("message")
