"""Writes the scenarios of one trial from the plans, whose reads all have line ranges.

derive.py PLANS FOLDER PERCENT [long]

About PERCENT of the baseline's reads keep a range. With `long`, the tasks are one conversation.
"""

import json
import sys
import tomllib
from collections import Counter
from pathlib import Path


def with_whole_reads(calls, ranged, whole):
    """Only a read after a grep loses its range, since a server says where a symbol ends. A whole file is read once."""
    has_searched = False
    for call in calls:
        has_searched |= call["tool"] == "grep"
        path = call["tool"] == "read_file" and call["arguments"]["path"]
        if path in whole:
            continue
        if path and has_searched and path not in ranged:
            whole.add(path)
            call = call | {"arguments": {"path": path}}
        yield call


def ranged_files(task, share, reads):
    """File by file, in the plans' order, whichever keeps the baseline's `reads` so far nearer to the share."""
    paths = {
        name: [call["arguments"]["path"] for call in mode["calls"] if call["tool"] == "read_file"]
        for name, mode in task["modes"].items()
    }
    for path in dict.fromkeys(path for own in paths.values() for path in own):
        count = paths["manual"].count(path)
        if reads["ranged"] + count / 2 <= share * (reads.total() + (count + 1) / 2) and share:
            reads["ranged"] += count
            yield path
        else:
            reads["whole"] += bool(count)


def main(plans, folder, percent, long=False):
    tasks = [tomllib.loads(file.read_text()) for file in sorted(Path(plans).glob("*.toml"))]
    reads, read_whole = Counter(), {}
    for task in tasks:
        ranged = set(ranged_files(task, int(percent) / 100, reads))  # The same in every mode.
        for name, mode in task["modes"].items():
            whole = read_whole.setdefault(name, set()) if long else set()
            mode["calls"] = list(with_whole_reads(mode["calls"], ranged, whole))
    if long:
        expect = {
            key: sorted({text for task in tasks for text in task["expect"].get(key, ())})
            for key in ("files", "facts")
        }
        asked = {
            name: [call for task in tasks for call in task["modes"][name]["calls"]] for name in read_whole
        }
        # What a call gave is still in the context, so nobody makes it again.
        modes = {
            name: {"calls": [c for n, c in enumerate(own) if c not in own[:n]]} for name, own in asked.items()
        }
        tasks = [tasks[0] | {"scenario_id": "conversation", "expect": expect, "modes": modes}]
    Path(folder).mkdir(parents=True)
    for task in tasks:
        Path(folder, f"{task['scenario_id']}.json").write_text(json.dumps(task))


if __name__ == "__main__":
    main(*sys.argv[1:])
