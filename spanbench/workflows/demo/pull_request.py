"""A pull request with three slips that a review could miss, and the gate's verdict on it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from spanbench.workflows.check import Checker, read_terms
from spanbench.workflows.gate import Gate
from spanbench_analyzer.render.formats.document import Block, Heading, Paragraph
from spanbench_analyzer.render.gate.reasons import reasons_of
from spanbench_analyzer.render.gate.report import answer
from spanbench_analyzer.render.lists import bullets
from spanbench_collector.drivers.probe.request import Request
from spanbench_core.store import Store
from .stage import REFERENCE, TASK

_TITLE = Heading("1. Did this pull request make anything worse?  (spanbench check --base main)", 3)
_SETTINGS = f"""[service]
start = [{json.dumps(sys.executable)}, "shop.py"]
routes = [{{ path = "/orders", expect = "customer 24" }}, {{ path = "/customers" }}]

[check]
scenarios = ["support.toml"]
"""
_SUPPORT = f"""scenario_id = "support"
internal = "the demo is scripted"

[modes.agent]
command = [{json.dumps(sys.executable)}, "desk.py"]
replies = [{'{ tool = "order" }, ' * 4}{{ text = "They have shipped." }}]
"""
_AUDIT = """def audit(rows):
    for _ in range(100):
        sum(ord(letter) for (name,) in rows for letter in name)
    return rows
"""
_SLIPS = [
    ("shop.py", '"/orders": orders,', '"/orders": orders_one_by_one,'),
    (
        "shop.py",
        'render(query("SELECT name FROM customers"))',
        'render(audit(query("SELECT name FROM customers")))',
    ),
    ("shop.py", "def customers(", f"{_AUDIT}\n\ndef customers("),
    ("desk.py", "SYSTEM = plain", "SYSTEM = with_the_time"),
]


def catch_a_pull_request(store: Store) -> list[Block]:
    if not shutil.which("git"):
        return [_TITLE, Paragraph("This part needs git, which is not on PATH.")]
    for name in ("shop.py", "desk.py"):
        shutil.copy(REFERENCE / name, name)
    Path("support.toml").write_text(_SUPPORT)
    Path("spanbench.toml").write_text(_SETTINGS)
    # With none of the user's hooks, signing keys or repositories.
    plain = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
    plain |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    author = "-c user.name=demo -c user.email=demo@example.com"
    for words in (
        "init -q",
        "checkout -q -b main",
        "add .",
        f"{author} commit -q -m shop",
        "checkout -q -b slips",
    ):
        subprocess.run(["git", *words.split()], env=plain, check=True)
    for name, old, new in _SLIPS:
        Path(name).write_text(Path(name).read_text().replace(old, new))
    gate = Gate(store, store.root / "brain", TASK, commit=False)
    check, _ = Checker(gate, read_terms(Request(""), {}, None)).against("main")
    reasons = [f"{part.name}: {reason}" for part in check.cases for reason in reasons_of(part)[:1]]
    return [_TITLE, Paragraph(f"{check.verdict}. {answer(check)}"), *bullets(reasons)]
