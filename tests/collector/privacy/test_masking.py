import json
import sys
from pathlib import Path

import pytest

from spanbench_collector.privacy.masking import is_secret_name, mask, mask_command
from spanbench_core import vocabulary as v
from support.otlp import message, span
from support.product import only_run, spanbench


@pytest.mark.parametrize(
    "template",
    [
        "postgres://app:{}@db.test/shop",
        "https://{}@git.test/repo",
        "https://example.test/?page=2&access_token={}&x=1",
        "https://example.test/?key={}",
        "https://example.test/cb?code={}",
        "https://example.test/?sid={}#top",
        "https://example.test/?X-Amz-Signature={}",
        "curl -H 'Authorization: {}' example.test",
        "curl -H 'Cookie: {}' example.test",
        "curl -H 'X-Api-Key: {}' example.test",
        "curl -u me:{} example.test",
        "curl --user me:{} example.test",
        "sent BEARER {}",
        "OPENAI_API_KEY={} python agent.py",
        "STRIPE_KEY={} make",
        "mysql --password={}",
        "login --token {} --verbose",
        '{{"client_secret": "{}", "n": 1}}',
        "curl -H 'apikey: {}' example.test",
        "curl -H 'Ocp-Apim-Subscription-Key: {}' example.test",
        "DB_PASS={} make",
        "password = '{}'",
        "password: {}",
        "secret_key = {}",
        "{{'api_key': '{}', 'n': 1}}",
        'env["API_KEY"] = "{}"',
        'curl -d "{{\\"api_key\\": \\"{}\\", \\"n\\": 1}}"',
        "vault login -token {} -v",
        "mysql -u me -p{} shop",
        "Server=db;AccountKey={}",
        "https://hooks.slack.com/services/{}",
        "https://discord.com/api/webhooks/{}",
        "https://chat.example.test/hooks/{}",
        "-----BEGIN RSA PRIVATE KEY-----{}-----END",
    ],
)
def test_a_credential_is_masked_and_the_rest_stays(template):
    assert mask(template.format("0123456789abcdefXYZ")) == template.format("REDACTED")


@pytest.mark.parametrize(
    "start",
    [
        "sk-",
        "ghp_",
        "github_pat_",
        "glpat-",
        "xoxb-",
        "AIza",
        "sk_live_",
        "hf_",
        "gsk_",
        "xai-",
        "npm_",
        "SG.",
        "eyJ12345678.12345678.",
    ],
)
def test_well_known_shapes_need_no_name(start):
    assert mask(f"echo {start}{'a1' * 16} done") == "echo REDACTED done"


@pytest.mark.parametrize(
    "text",
    [
        "https://example.test:8443/orders?page=2&sort=name",
        "grep -rn token src/auth.py",
        "if token == expected",
        "max_tokens=100",
        "git@git.test:team/repo.git",
        "sort -u names.txt",
        "def login(token: str, password: Optional[str] = None)",
        "password = read_password(2)",
        'grep "password: " settings.yaml',
        "src/hooks/use_the_2nd_longest_name.ts",
        "hf_hub_download_with_retry npm_config_registry_url sk-learn-pipeline-notes",
        "bypass=1 compass=2",
        "pytest -k test_pass tests",
        "mysql -P3306 shop",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_a_secret_after_its_flag_is_masked():
    command = ["agent", "--api-key", "abc", "-u", "me:abc", "--max-tokens", "9"]
    masked = ["agent", "--api-key", "REDACTED", "-u", "REDACTED", "--max-tokens", "9"]
    assert mask_command(command, keep_content=True) == masked


def test_token_counts_are_not_secrets():
    assert is_secret_name("http.request.header.x-api-key") and is_secret_name("db.password")
    assert not is_secret_name("gen_ai.usage.input_tokens") and not is_secret_name("llm.token_count.prompt")


def test_no_way_in_lets_a_secret_reach_the_store_or_a_report(store):
    import spanbench as api

    secret = "DB_PASS=hunter2"
    Path("s.json").write_text(
        json.dumps({"scenario_id": "s", "question": secret, "vault": {"password": "hunter2"}})
    )
    spanbench("run", "s.json", "--notes", secret, "--internal", secret, "--", "true", "-token", "hunter2")
    spanbench("mark", "good-answer", "--run", only_run()["run_id"], "--notes", secret)
    with api.run("s", notes=secret), api.tool("bash", target=secret):
        pass
    events = [{"tool_name": "grep", "query": secret, "api_key": "hunter2", "more": [secret]}]
    Path("events.json").write_text(json.dumps(events))
    spanbench("record", "s.json", "--mode", "m", "--events", "events.json", "--notes", secret)
    Path("run.json").write_text(
        json.dumps({"scenario_id": "s", "mode": "m", "notes": secret, "events": events})
    )
    ours = span(secret, {v.KIND: "tool", v.RUN_ID: "a" * 16, v.TARGET: secret}, resource={v.FORMAT: 1})
    Path("log.jsonl").write_text(json.dumps(message(ours)))
    spanbench("import", "run.json", "log.jsonl")
    spanbench("analyze", "summarize", "--html")
    assert [
        path for path in store.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ] == []


def test_the_wrapper_takes_no_span_of_another_run():
    foreign = [span("run", {v.KIND: kind, v.RUN_ID: "a" * 16}) for kind in ("run", "tool")]
    post = f"""import httpx, os
httpx.post(os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces", json={message(*foreign)}).raise_for_status()"""
    spanbench("run", "--", sys.executable, "-c", post)
    assert only_run()["tool_calls"] is None
