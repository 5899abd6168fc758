"""What an MCP server promised its clients on the base and no longer does: tools, parameters and output."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, validators
from referencing import Registry

from spanbench_collector.drivers.experiments.job import ServerSeen
from spanbench_collector.formats.loose import Json, dig, mapping, mappings, text
from spanbench_collector.measure.results import structured_of

_DEEPEST = 6
_MOST_PARAMETERS = 2000  # References can make a small schema stand for a huge one.
_SHORTEST_DESCRIPTION = 10


class ToolDifference(NamedTuple):
    kind: str  # A key of `losses.IN_A_CONTRACT` or of `losses.IN_A_RESULT`, or "differs".
    tool: str = ""
    place: str = ""  # A parameter, or a JSON path.


class _Parameter(NamedTuple):
    parent: str
    is_required: bool
    description: str
    types: set[str]  # Empty where it takes any, like the next.
    values: set[str]


def broken_promises(base: Sequence[ServerSeen], head: Sequence[ServerSeen]) -> Iterator[ToolDifference]:
    """Each side has one entry for each run."""
    old, new = ({name: tool for seen in side for name, tool in seen.tools.items()} for side in (base, head))
    for name, tool in old.items():
        yield from _in_tool(name, tool, new[name]) if name in new else [ToolDifference("tool_gone", name)]
    yield from (ToolDifference("invalid", name) for name in sorted(_invalid(head) - _invalid(base)))
    if any(seen.has_stray_output for seen in head) and not any(seen.has_stray_output for seen in base):
        yield ToolDifference("stray")


def _in_tool(name: str, old: Json, new: Json) -> Iterator[ToolDifference]:
    before, after = (_parameters(mapping(tool.get("inputSchema"))) for tool in (old, new))
    descriptions = [(text(old.get("description")), text(new.get("description")))]
    for place in before | after:
        was, now = before.get(place), after.get(place)
        if was and now:
            descriptions.append((was.description, now.description))
            if _takes_less(was, now):
                yield ToolDifference("narrowed", name, place)
        elif was and (not was.parent or was.parent in after) and not place.endswith("[*]"):
            yield ToolDifference("parameter_gone", name, place)
        if (
            now
            and now.is_required
            and not (was and was.is_required)
            and (not now.parent or now.parent in before)
        ):
            yield ToolDifference("required", name, place)
    if any(len(now.strip()) < _SHORTEST_DESCRIPTION <= len(was) for was, now in descriptions):
        yield ToolDifference("undescribed", name)


def _takes_less(was: _Parameter, now: _Parameter) -> bool:
    types = now.types | ({"integer"} if "number" in now.types else set())
    # Schema libraries differ in whether they spell out that an optional one may be null.
    return bool(now.types and was.types - types - {"null"}) or bool(now.values and was.values - now.values)


def _parameters(root: Json) -> dict[str, _Parameter]:
    """By a place such as `edits[*].path`."""
    found: dict[str, _Parameter] = {}
    waiting: list[tuple[str, list[Json], int]] = [("", _forms(root, root), 0)]
    for parent, forms, depth in waiting:
        inner: dict[str, tuple[list[Json], bool]] = {}
        for form in forms if depth < _DEEPEST and len(found) < _MOST_PARAMETERS else ():
            required = form["required"] if isinstance(form.get("required"), list) else []
            parts = [
                (f"{parent}.{k}" if parent else k, s, k in required)
                for k, s in mapping(form.get("properties")).items()
            ]
            for place, schema, is_required in parts + [(f"{parent}[*]", form.get("items"), False)] * (
                "items" in form
            ):
                others, was_required = inner.get(place, ([], True))
                inner[place] = [*others, *_forms(mapping(schema), root)], was_required and is_required
        is_choice = sum("properties" in form for form in forms) > 1
        for place, (own, is_required) in inner.items():
            description = next(filter(None, (text(form.get("description")) for form in own)), "")
            types = {text(kind) for form in own for kind in _listed(form.get("type"))}
            values = {repr(value) for form in own for value in _listed(form.get("enum", form.get("const")))}
            found[place] = _Parameter(parent, is_required and not is_choice, description, types, values)
            waiting.append((place, own, depth + 1))
    return found


def _forms(schema: Json, root: Json) -> list[Json]:
    """The schema, and each that it refers to or offers as a choice."""
    forms = [schema]
    for form in forms:
        reference = text(form.get("$ref"))
        others = [mapping(dig(root, *reference.split("/")[1:]))] if reference.startswith("#") else []
        others += [other for key in ("anyOf", "oneOf", "allOf") for other in mappings(form.get(key))]
        forms += [other for other in others if all(other is not known for known in forms)]
    return forms


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _invalid(runs: Sequence[ServerSeen]) -> set[str]:
    """The tools of which a result does not meet their `outputSchema`. Clients throw such a result away."""
    return {
        tool
        for seen in runs
        for tool, answer in seen.answers
        if (schema := dig(seen.tools, tool, "outputSchema")) and not answer.is_error
        if not _meets(structured_of(answer.text), mapping(schema))
    }


def _meets(structured: Any, schema: Mapping[str, Any]) -> bool:
    try:  # With a registry of its own, it fetches nothing.
        validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        return structured is not None and bool(validator.is_valid(structured))
    except Exception:  # A schema that is none may raise anything, as it would in a client.
        return False
