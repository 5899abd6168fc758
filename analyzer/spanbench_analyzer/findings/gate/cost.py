"""Why a run costs more: its model, its cache, its prompt, its tool list or a result."""

from collections.abc import Iterator

from spanbench_analyzer.engine.replay import Row
from spanbench_core.notes import Note
from .runs import ScenarioSide

_PARTS = {"tools": "differs_in_tools", "system": "differs_in_system", "messages": "differs_in_messages"}
_LEAST_FALL = 0.1  # Of the base's input, in what is read from the cache.
_LEAST_GROWTH = 0.03  # Of the base's input.
_OUTPUT_WEIGHT = 5  # A token of output costs about so many of input.


def cost_causes(base: ScenarioSide, head: ScenarioSide) -> Iterator[Note]:
    """The model and the cache first, and then what grew most."""
    old, new = _usage(base), _usage(head)
    if not (old["input"] and new["input"]):
        return
    if old["models"] != new["models"]:
        yield Note("other_model", before=old["models"], after=new["models"])
    if old["cached"] - new["cached"] > _LEAST_FALL * old["input"]:
        effect = Note(
            "cache_read_less" if new["cached"] else "cache_never_read",
            before=old["cached"],
            after=new["cached"],
        )
        part, place = new["broken"] or (None, None)
        if old["written"] and not (new["written"] or new["cached"]):
            yield Note("cache_unwritten")
        elif part in _PARTS and not (
            old["broken"] and old["broken"][0] == part and (old["broken"][1] or 0) <= (place or 0)
        ):
            yield Note(_PARTS[part], place=place, effect=effect)
        else:
            yield effect
    if new["for_an_hour"] and not old["for_an_hour"]:
        yield Note("hour_cache")
    grown = sorted(_growth(base, head, old, new), key=lambda entry: -entry[0])
    yield from (note for tokens, note in grown if tokens > _LEAST_GROWTH * old["input"])


def _usage(side: ScenarioSide) -> Row:
    """Of a mean run. `broken` is a place at which a request differs from the one before."""
    runs = len(side.cell.ok_run_ids)
    (row,) = side.rows(f"""
        count(*) / {runs} AS calls, sum(input_tokens) / {runs} AS input, sum(output_tokens) / {runs} AS output,
        coalesce(sum(cached_tokens), 0) / {runs} AS cached, coalesce(sum(prompt_chars), 0) / {4 * runs} AS prompt,
        sum(cache_write_tokens) AS written, sum(hour_write_tokens) AS for_an_hour,
        list_sort(list(DISTINCT concat(model, ' (' || tier || ')'))) AS models,
        coalesce(max(system_chars), 0) / 4 AS system,
        min((differs_in, differs_at)) FILTER (differs_in IS NOT NULL) AS broken
        FROM llm_calls
    """)
    return row


def _growth(base: ScenarioSide, head: ScenarioSide, old: Row, new: Row) -> Iterator[tuple[float, Note]]:
    """Each part with the input that its growth adds to a run. A result is resent by about half of the calls."""
    calls, before, after = new["calls"], base.breakdowns(), head.breakdowns()
    schemas = [sum(filter(None, side["schemas"].values())) for side in (before, after)]
    parts = [
        ("system_grew", old["system"], new["system"], calls),
        ("prompt_grew", old["prompt"], new["prompt"], calls),
        ("tools_grew", schemas[0], schemas[1], calls),
        ("output_grew", old["output"] or 0, new["output"] or 0, _OUTPUT_WEIGHT),
        ("calls_grew", old["calls"], calls, old["input"] / old["calls"]),
    ]
    for code, was, now, weight in parts:
        yield (now - was) * weight, Note(code, before=was, after=now)
    for tool, now in after["results"].items():
        was = before["results"].get(tool) or 0
        yield ((now or 0) - was) * calls / 2, Note("results_grew", tool=tool, before=was, after=now or 0)
