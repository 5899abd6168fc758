"""Tells why a text that a result held is no evidence, and what to write instead."""

import contextlib
from collections.abc import Iterator, Sequence

from spanbench_collector.log.files import files_of_run, read_spans
from spanbench_collector.measure.paths import repo_path
from spanbench_collector.runs.identity import Run
from spanbench_core import vocabulary as v
from spanbench_core.settings.modes import Call
from spanbench_core.store import Store
from spanbench_core.vocabulary.tools import ECHOED, TEXT_ONLY

ECHO = (
    "is in the call's own arguments. A tool that only repeats them would pass, so it is no evidence. "
    "Expect a text that only a right result holds, such as a line of the source or a file that it finds."
)
TEXT_ALONE = (
    "is in the result's text but not in its structuredContent, which some clients hand the model instead. "
    "Expect a text that both hold, or make the server send it in both."
)
_REASONS = {TEXT_ONLY: TEXT_ALONE, ECHOED: ECHO}


def about_key(store: Store, run: Run, calls: Sequence[Call] = ()) -> Iterator[str]:
    """On the answer key's facts and files that no call proved. What `calls` expect has remarks of its own."""
    planned, key = {text for call in calls for text in call.expect}, run.scenario.expect
    facts = [fact for fact in key.facts if fact not in planned]
    proven: set[str] = set()
    void: dict[str, str] = {}
    with contextlib.suppress(OSError):
        for span in read_spans(files_of_run(store, run.run_id) if facts or key.files else (), v.TOOL_NAME):
            given = span.attributes
            own = {text: why for name, why in _REASONS.items() for text in given.get(name) or ()}
            shown = [*given.get(v.FACTS_FOUND, ()), *given.get(v.SURFACED_FILES, ())]
            proven.update({*shown} - own.keys(), given.get(v.OPENED_FILES, ()))
            void |= own
    files = {repo_path(name, run.repo) for name in key.files}
    proven |= files.intersection(ending for text in proven for ending in _endings(text))
    void |= {ending: why for text, why in void.items() for ending in _endings(text) if ending in files}
    for text in [*facts, *sorted(files)]:
        if text in void and text not in proven:
            yield f'[expect] has "{text}", which {void[text]}'


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
