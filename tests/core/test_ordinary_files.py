"""Files as people save and type them give the clean file's result, or a message that names the cause."""

import gzip
import json
from pathlib import Path

import pytest

from spanbench_collector.formats.events import read_events
from spanbench_collector.measure.paths import repo_path
from spanbench_core import errors
from spanbench_core.errors import InputError
from spanbench_core.fields import mode_name, parse_time
from spanbench_core.settings import load_settings
from spanbench_scenarios.scenario import load_scenario
from support.product import T0, only_run, pick, spanbench

SAVERS = {
    "plain": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}
SCENARIO = """Scenario-ID = "café"
[Expect]
Files = ['src\\é a.py']
[Modes.Index_Warm]
Command = ["agent", 2]
"""
EVENTS = [
    {"Tool Name": "get", "KIND": "Read", "target": "src\\é a.py", "payloadChars": " 400", "is_error": "No"},
    {"tool_name": "rg", "payload_chars": 40.0, "elapsed_ms": "", "is_error": "TRUE"},
]


def write(name, text, save=str.encode):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(save(text))
    return path


def refusal(read, *arguments):
    with pytest.raises(InputError) as caught:
        read(*arguments)
    return str(caught.value)


@pytest.fixture(params=SAVERS)
def save(request):
    return SAVERS[request.param]


def test_a_scenario_however_it_was_saved(save):
    scenario = load_scenario(write("mes scénarios/a b.toml", SCENARIO, save))
    assert (scenario.scenario_id, scenario.expect.files) == ("café", ["src\\é a.py"])
    assert scenario.modes["index_warm"].command == ["agent", "2"]


def test_settings_however_they_were_saved(save):
    write("spanbench.toml", 'Baseline-Mode = "Plain"\n[HTTP]\nttfb_ms = "250"\n', save)
    settings = load_settings()
    assert (settings.baseline_mode, settings.http.ttfb_ms) == ("plain", 250)


@pytest.mark.parametrize("text", [json.dumps(EVENTS, indent=1), "\n".join(map(json.dumps, EVENTS))])
def test_events_however_they_were_saved(save, text):
    events = [
        (e.kind, e.payload_chars, e.elapsed_ms, e.is_error) for e in read_events(write("e", text, save))
    ]
    assert events == [("read", 400, None, False), (None, 40, None, True)]


def test_a_run_record_is_one_run_however_it_was_saved():
    record = {"Scenario_ID": "s", "Mode": "Manual", "Wall_MS": "12.5", "Events": EVENTS}
    for name, save in SAVERS.items():
        write(f"mes runs/{name}.json", json.dumps(record, indent=1, ensure_ascii=False), save)
    spanbench("import", "mes runs")
    figures = pick(only_run(), "mode", "wall_ms", "token_proxy", "files_opened", "tool_errors")
    assert figures == ("manual", 12.5, 110, 1, 1)


def test_one_name_in_two_unicode_forms_is_one_name():
    assert repo_path("C:\\Rene\u0301\\src\\e\u0301.py", "c:/René") == "src/é.py"
    assert mode_name(" \uff2danual") == "manual" and mode_name("E\u0301co") == "éco"


@pytest.mark.parametrize(
    "value",
    [
        "2026-01-31T09:00:00Z",
        "2026-01-31 09:00",
        "2026-01-31T10:00:00+01:00",
        "2026/01/31 11:00:00 GMT+2",
        "Sat, 31 Jan 2026 09:00:00 GMT",
        "1/31/2026 9:00 AM",
        "31.01.2026 09:00",
        "202601310900",
        20260131090000,
        1769850000,
        " 1769850000000\x1f",
        T0,
    ],
)
def test_spellings_of_a_time(value):
    assert parse_time(value, "here") == T0


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("01/02/2026", "day first or month first"),
        ("09:00", "cannot read"),
        ("31 Jan 2026 09:00 IST", "cannot read"),
        ("31 Jan 2026 09:00 +2600", "cannot read"),
        ("1969-01-31", "before 1970"),
    ],
)
def test_a_time_in_doubt_is_refused(value, said):
    assert said in refusal(parse_time, value, "here")


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('```json\n[{"tool_name": "a"}]\n```', "Remove the ``` lines"),
        ('[{"tool_name": "a"},\n]', "Remove the comma"),
        ('// Mine.\n[{"tool_name": "a"}]', "Remove the comment"),
        ('[{"tool_name": “a”}]', "curly quotes"),
        ('[{"tool_name":\u00a0"a"}]', "no-break spaces"),
        ('[{"tool_name": "a", "target": "C:\\src"}]', "Double each backslash"),
        ('[{"tool_name": " "}]', '"tool_name" is empty'),
        ('[{"tool_name": "a", "kind": "write"}]', "must be one of edit, other, read, search"),
        ('[{"tool_name": "a", "elapsed_ms": NaN}]', '"elapsed_ms" is nan'),
        ('[{"tool_name": "a", "payload_chars": "1,234"}]', "payload_chars"),
        ('[{"tool_name": "a", "toolName": "b"}]', "given twice"),
    ],
)
def test_a_slip_in_events_is_named(text, said):
    message = refusal(read_events, write("events.json", text))
    assert message.startswith("events.json") and said in message


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('question =\u00a0"Why?"', "no-break spaces"),
        ('repo_path = "C:\\src"', "'single quotes'"),
        ('repo_path = "C:\\temp"', "control character"),
        ('expect.files = ["src\\new.py"]', "control character"),
        ("modes = { a = {}, A = {} }", "differ only in letter case"),
        ('modes." " = {}', "a mode has no name"),
    ],
)
def test_a_slip_in_a_scenario_is_named(text, said):
    message = refusal(load_scenario, write("s.toml", f'scenario_id = "s"\n{text}'))
    assert message.startswith("s.toml") and said in message


def test_a_scenario_keeps_unknown_keys_and_warns_of_likely_typos(capsys, monkeypatch):
    monkeypatch.setattr(errors, "_warned", set())
    text = 'scenario_id = "s"\nowner = "search"\nscenario_type = "x"'
    assert load_scenario(write("s.toml", text)).extra == {"owner": "search", "scenario_type": "x"}
    assert capsys.readouterr().err.splitlines() == [
        'spanbench: s.toml: kept the unknown key "scenario_type". Did you mean "scenario_name"?'
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("http.ttfb = 1", 'unknown setting "http.ttfb". Did you mean "ttfb_ms"?'),
        ('http.urls."*".sampels = 1', 'Did you mean "samples"?'),
        ("colour = true", 'unknown setting "colour". Remove it'),
        ("http.samples = 0", '>= 1 at "http.samples"'),
        ("compare.token_increase_pct = '25%'", "compare.token_increase_pct"),
        ("keep_content = 'maybe'", "keep_content"),
        ("tools.lookup.kind = 'serch'", '"tools.lookup.kind" is "serch", and must be one of'),
        ("baseline_mode = ''", '"baseline_mode" is empty'),
    ],
)
def test_an_unknown_or_wrong_setting_stops_the_command(text, said):
    write("spanbench.toml", text)
    message = spanbench("analyze", "summarize", code=2).stderr
    assert "spanbench.toml: " in message and said in message
