"""A key that was meant as a known one is refused, and a user's own is kept."""

from pathlib import Path

import pytest

from spanbench_core.errors import InputError
from spanbench_scenarios.scenario import load_scenario


def load(text):
    Path("s.toml").write_text(f'scenario_id = "s"\n{text}')
    return load_scenario(Path("s.toml"))


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ('[expects]\nfacts = ["x"]', '"expect"'),
        ('[Expected]\nfacts = ["x"]', '"expect"'),
        ('[expectations]\nfacts = ["x"]', '"expect"'),
        ('qestion = "Why?"', '"question"'),
        ('repoPaht = "src"', '"repo_path"'),
        ('interal = "a trial"', '"internal"'),
        ('expect.fatcs = ["x"]', '"facts"'),
        ('expect.file = "a.py"', '"files"'),
        ('expect.expected_answer = "x"', '"answer" under [expect]'),
        ('expected_files = ["a.py"]', '"files" under [expect]'),
        ('[modes.m]\nset_upp = ["make"]', '"setup"'),
        ('[modes.m]\ntool = ["grep"]', '"tools"'),
        ('[modes.m]\nexpect = ["x"]', '"expect" in a call'),
        ('[modes.m]\ninternal = "a trial"', '"internal" at the top'),
        ('[modes.m]\ncalls = [{ tool = "t", expects = ["x"] }]', '"expect"'),
    ],
)
def test_a_near_miss_is_refused_with_the_right_key(text, meant):
    with pytest.raises(InputError) as refusal:
        load(text)
    assert str(refusal.value).startswith("s.toml: unknown key") and f"Did you mean {meant}" in str(
        refusal.value
    )


def test_a_users_own_keys_are_kept_at_every_depth():
    own = dict.fromkeys(
        ["owner", "notes", "comment", "question_id", "scenario_kind", "expected_cost", "team"], "x"
    )
    lines = "".join(f'{key} = "x"\n' for key in own)
    scenario = load(f"{lines}[expect]\n{lines}[modes.m]\n{lines}")
    assert scenario.extra == scenario.expect.extra == scenario.modes["m"].extra == own
