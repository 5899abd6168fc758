"""How small a rise in CPU time the service gate catches, with another process competing for each core.

bench_cpu.py caught [CHECKS] [PERCENT...]   a function adds so much to a route, in Flask and in Express
bench_cpu.py unchanged [CHECKS]             false alarms in those two and in Go, which must be on PATH with lib/pq
"""

import contextlib
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench_service import findings, gate

from support import shop
from support.busy import busy_machine
from support.product import ROOT

SERVICES = ROOT / "tests" / "service"
STARTS = {"Python": ["python", "app.py"], "Node": ["node", "app.cjs"]}
TRIAL_EXTRA = 1000


@contextlib.contextmanager
def repository(language):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(
            SERVICES / ("catalog" if language in STARTS else "ledger"), folder, dirs_exist_ok=True
        )
        if language in STARTS:
            settings = f'[service]\nstart = {STARTS[language]}\nroutes = [{{ path = "/items" }}]'
            (folder / "spanbench.toml").write_text(settings)
        shop.git("init", "--quiet", "--initial-branch", "main", folder=folder)
        shop.commit(folder)
        own = {
            "PATH": f"{shop.PYTHON_FOLDER}{os.pathsep}{os.environ['PATH']}",
            "NODE_PATH": str(ROOT / "tests" / "node" / "node_modules"),
            "SPANBENCH_STORE": str(folder / ".spanbench"),
        }
        yield {"cwd": folder, "env": os.environ | own}


def check(place, language=None, extra=0):
    if language:
        source = (SERVICES / "catalog" / STARTS[language][1]).read_text()
        (place["cwd"] / STARTS[language][1]).write_text(source.replace("EXTRA = 0", f"EXTRA = {extra}"))
    result, seconds = gate(place, "check", "--base", "main")
    return (
        result,
        [c for route in result["routes"] for c in route["metrics"] if c["metric"] == "cpu"],
        seconds,
    )


def caught(checks=20, *percents):
    for language in STARTS:
        with repository(language) as place:
            # What the function costs is found before the competitors start, so nothing else should run.
            trial_pct = statistics.fmean(
                check(place, language, TRIAL_EXTRA)[1][0]["delta_pct"] for _ in range(3)
            )
            for percent in percents or (20, 15, 10, 5):
                with busy_machine():
                    found = [
                        check(place, language, round(TRIAL_EXTRA * percent / trial_pct))
                        for _ in range(checks)
                    ]
                cpus, times = [own[0] for _, own, _ in found], [seconds for *_, seconds in found]
                named = sum(cpu["causes"][0]["key"] == "audit" for cpu in cpus if cpu["causes"])
                print(
                    f"{language}, {percent}% more (measured {statistics.fmean(c['delta_pct'] for c in cpus):.1f}%): "
                    f"{sum(cpu['verdict'] == 'REGRESSION' for cpu in cpus)} of {checks} caught, {named} with the "
                    f"function first, in {statistics.median(times):.0f} s and at most {max(times):.0f} s",
                    flush=True,
                )


def unchanged(checks=100):
    languages = [*STARTS, "Go"]
    for number, language in enumerate(languages):
        with repository(language) as place, busy_machine():
            found = [check(place) for _ in range(number, checks, len(languages))]
        others = [
            findings(result) or result["problem"] for result, *_ in found if result["verdict"] != "PASS"
        ]
        intervals = [cpu["interval_pct"] for _, own, _ in found for cpu in own]
        print(
            f"{language}: {len(others)} of {len(found)} did not pass {others}, in "
            f"{statistics.median(seconds for *_, seconds in found):.0f} s. "
            f"{sum(low <= 0 <= high for low, high in intervals)} of {len(intervals)} intervals hold 0.",
            flush=True,
        )


if __name__ == "__main__":
    {"caught": caught, "unchanged": unchanged}[sys.argv[1]](*map(int, sys.argv[2:]))
