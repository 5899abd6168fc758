"""A check, and a service's history, in a store with a year of checks in it.

The earlier checks are copies of one real check, log and report, each under new ids and at another time.
"""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from timing import SPANBENCH, in_turns, row, timed

from support.gate import Page, serve


def gate(store, *words, cold=False):
    if cold:
        shutil.rmtree(store / "cache")
    return timed(*SPANBENCH, *words, SPANBENCH_STORE=str(store))


def with_checks(store, count, *target):
    gate(store, "baseline", *target)
    gate(store, "check", *target)
    (log,), (report,) = store.glob("log/*/check-*"), store.glob("brain/prds/*/benchmarks/*-check.md")
    lines, text = log.read_text(), report.read_text()
    own = set(re.findall(r'"(?:spanId|traceId)":"(\w{16})', lines))
    for n in range(1, count):

        def renamed(text, n=n):
            return re.sub(
                r"\b[0-9a-f]{16}", lambda id: f"{id[0][:11]}{n:05x}" if id[0] in own else id[0], text
            )

        moved = re.sub(
            r'(?<=UnixNano":")\d+', lambda time, n=n: str(int(time[0]) - n * 10**12), renamed(lines)
        )
        log.with_name(f"check-{n:08x}.jsonl").write_text(moved)
        report.with_name(f"{2025 - n // 60}0101-0000{n % 60:02}-check.md").write_text(renamed(text))
    gate(store, "check", *target)
    return store


def main(folder):
    with serve() as site:
        site.pages["/"] = site.pages["/orders"] = Page(delay_s=0.02)
        many, few = (with_checks(folder / f"page-{count}", count, site.url) for count in (3000, 1))
        for what, cold in (("`check` after 3,000 checks", False), ("the same with no cache", True)):
            ours, peer = in_turns(
                5, *(lambda s=s, cold=cold: gate(s, "check", site.url, cold=cold) for s in (many, few))
            )
            row(what, ours, "after 2", peer)
        os.chdir(folder)
        routes = '[[service.routes]]\npath = "/"\n[[service.routes]]\npath = "/orders"\n'
        Path("spanbench.toml").write_text(f'[service]\nurl = "{site.url}"\n{routes}')
        stores = [with_checks(folder / f"service-{count}", count) for count in (3000, 300)]
    for words in (["history"], ["analyze", "trends"]):
        ours, peer = in_turns(1, *(lambda s=s, words=words: gate(s, *words, cold=True) for s in stores))
        row(f"`{words[-1]}` of a service with 3,000 checks, with no cache", ours, "with 300", peer)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
