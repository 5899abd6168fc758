import pytest

from spanbench_collector.privacy.masking import is_secret_name, mask, mask_command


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
    ],
)
def test_a_credential_is_masked_and_the_rest_stays(template):
    assert mask(template.format("0123456789abcdefXYZ")) == template.format("REDACTED")


@pytest.mark.parametrize(
    "start", ["sk-", "ghp_", "github_pat_", "glpat-", "xoxb-", "AIza", "eyJ12345678.12345678."]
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
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_a_secret_after_its_flag_is_masked():
    command = ["agent", "--api-key", "abc", "-u", "me:abc", "--max-tokens", "9"]
    assert mask_command(command) == ["agent", "--api-key", "REDACTED", "-u", "REDACTED", "--max-tokens", "9"]


def test_token_counts_are_not_secrets():
    assert is_secret_name("http.request.header.x-api-key") and is_secret_name("db.password")
    assert not is_secret_name("gen_ai.usage.input_tokens") and not is_secret_name("llm.token_count.prompt")
