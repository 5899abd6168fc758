import pytest

from spanbench_collector.privacy.given import env_file_values, mask_given


@pytest.mark.parametrize(
    ("line", "printed", "shown"),
    [
        ("A=plain-words # ours", "got plain-words.", "got REDACTED."),
        ("export A='with space'", "with space", "REDACTED"),
        ('A="first line\\nsecond line"', "'first line\\nsecond line', second line", "'REDACTED', REDACTED"),
        ("A=back\\slash", "'back\\\\slash'", "'REDACTED'"),
        ("A=db://app:p%40ssw0rd@host/db", "no login with p@ssw0rd", "no login with REDACTED"),
        ("A=abcdefghijklmnop", "{'a': 'abcde...lmnop'}", "{'a': 'REDACTED...REDACTED'}"),
        ("A=abcdef\nB=defghi", "abcdefghi", "REDACTED"),
        ("DB_PASSWORD=1234", "tried 1234", "tried REDACTED"),
        ("A=debug\nB=8080080\nC=false", "debug 8080080 false", "debug 8080080 false"),
    ],
)
def test_a_value_is_masked_however_it_is_printed(project, line, printed, shown):
    (project / ".env.local").write_text(line, encoding="utf-16")
    assert mask_given(printed, env_file_values([project])) == shown
