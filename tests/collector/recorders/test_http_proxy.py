"""MCP over Streamable HTTP, between the official clients and a server on the official SDK."""

import os
import socket
import subprocess
import sys
import time

import httpx
import pytest

from agents.harness import AGENTS, node, python_of
from support.gate import Page, serve
from support.index import SERVER
from support.product import SPANBENCH, only_run, pick, rows, runs, spanbench, standing

pytestmark = pytest.mark.usefixtures("quick_start")

FIGURES = (
    "status",
    "tool_calls",
    "tool_errors",
    "chars_surfaced",
    "tool_schema_chars",
    "instruction_chars",
    "servers",
)


@pytest.fixture(scope="module")
def upstream():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with subprocess.Popen([sys.executable, SERVER, str(port)]) as server:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/mcp"
        server.kill()


@pytest.mark.thorough
def test_the_figures_are_those_that_stdio_gives(upstream):
    with standing("proxy", "--url", upstream) as proxy:
        chars = int(subprocess.check_output([*node("mcp_client.mjs"), proxy.url]))
    subprocess.check_output([*node("mcp_client.mjs"), *SPANBENCH, "proxy", "--", sys.executable, SERVER])
    first, second = (pick(run, *FIGURES) for run in runs())
    assert first == second and first[:4] == ("ok", 4, 1, chars) and first[4] > 0
    assert proxy.returncode == 0 or os.name == "nt"


@pytest.mark.parametrize("with_proxy", [False, True])
@pytest.mark.thorough_cases
def test_the_hook_sizes_a_python_clients_calls_and_with_the_proxy_they_count_once(
    upstream, capfd, with_proxy
):
    client = f"{python_of('.venv-agents')} {AGENTS / 'with_mcp_client.py'}"
    proxied = f"""mkfifo url; {" ".join(SPANBENCH)} proxy --url {upstream} > url & read to < url
        {client} "$to"; kill $!; wait"""
    spanbench("run", "--", "sh", "-c", proxied if with_proxy else f"{client} {upstream}")
    assert pick(only_run(), *FIGURES[:4]) == ("ok", 4, 1, int(capfd.readouterr().out))
    assert only_run()["servers"] == ["index 1.2"]
    assert (
        len(
            rows(
                "SELECT DISTINCT attributes['spanbench.schemas.source'] FROM spans WHERE kind = 'tool_schemas'"
            )
        )
        == 1
    )


def test_calls_that_fail_over_http_are_counted_though_they_share_an_id():
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "look"}}
    with (
        serve() as site,
        standing("proxy", "--url", f"{site.url}mcp") as proxy,
        httpx.Client(trust_env=False) as client,
    ):
        site.pages["/mcp"] = Page(b"down", 503)
        assert [client.post(proxy.url, json=call).status_code for _ in range(3)] == [503] * 3
        assert client.post(proxy.url, json=call, headers={"Host": "rebound.test"}).status_code == 403
    assert pick(only_run(), "tool_calls", "tool_errors", "chars_surfaced") == (3, 3, None)


@pytest.mark.parametrize("words", [[], ["--url", "localhost/mcp"], ["--url", "http://127.0.0.1/", "server"]])
def test_it_needs_one_url_or_one_command(words):
    assert "--url" in spanbench("proxy", *words, code=2).stderr
