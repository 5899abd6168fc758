"""What an MCP server promised its clients on the base and no longer does: tools, parameters and output."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, validators
from referencing import Registry

from spanbench_collector.drivers.experiments.job import ServerSeen
from spanbench_collector.formats.loose import Json, dig, mapping, mappings, text
from spanbench_collector.measure.results import structured_of

_CHOICES = ("anyOf", "oneOf")
_MOST_PARAMETERS = 2000  # References can make a small schema stand for a huge one.
_SHORTEST_DESCRIPTION = 10


class ToolDifference(NamedTuple):
    kind: str  # A key of `losses.IN_A_CONTRACT` or of `losses.IN_A_RESULT`, or "differs".
    tool: str = ""
    place: str = ""  # A parameter, or a JSON path.


class _Parameter(NamedTuple):
    parent: str
    required_in: int  # So many of its parent's forms.
    choices: int  # Between which its parent offers a choice.
    description: str
    types: set[str]  # Empty where it takes any, like the next.
    values: set[str]
    takes_any_key: bool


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
        elif was and not place.endswith("[*]") and (not was.parent or was.parent in after):
            yield from [ToolDifference("parameter_gone", name, place)] * (
                not was.parent or not after[was.parent].takes_any_key
            )
        if (
            now
            and now.required_in > (was.required_in if was else 0)
            and (not now.parent or now.parent in before)
        ):
            # What only a new choice requires binds nobody yet.
            choices = max((own.choices for own in before.values() if own.parent == now.parent), default=0)
            yield from [ToolDifference("required", name, place)] * (now.choices <= max(choices, 1))
    if any(len(now.strip()) < _SHORTEST_DESCRIPTION <= len(was.strip()) for was, now in descriptions):
        yield ToolDifference("undescribed", name)


def _takes_less(was: _Parameter, now: _Parameter) -> bool:
    types = now.types | ({"integer"} if "number" in now.types else set())
    # Schema libraries differ in whether they spell out that an optional one may be null.
    types |= set() if was.required_in else {"null"}
    return bool(now.types and was.types - types) or bool(
        now.values and (was.values - now.values or not was.values)
    )


def _parameters(root: Json) -> dict[str, _Parameter]:
    """By a place such as `edits[*].path`. A schema that holds itself counts once."""
    found: dict[str, _Parameter] = {}
    waiting: list[tuple[str, list[Json], list[int]]] = [("", _forms(root, root), [])]
    for parent, forms, above in waiting:
        fresh = [form for form in forms if id(form) not in above and len(found) < _MOST_PARAMETERS]
        inner: dict[str, list[Json]] = {}
        required = Counter(
            f"{parent}.{key}".lstrip(".") for form in fresh for key in _listed(form.get("required"))
        )
        for form in fresh:
            parts = {
                f"{parent}.{key}".lstrip("."): own for key, own in mapping(form.get("properties")).items()
            }
            for place, schema in (
                parts | ({f"{parent}[*]": form["items"]} if "items" in form else {})
            ).items():
                inner.setdefault(place, []).extend(_forms(mapping(schema), root))
        choices = sum(
            dig(own, "type") != "null"
            for form in fresh
            for key in _CHOICES
            for own in mappings(form.get(key))
        )
        for place, own in inner.items():
            found[place] = _Parameter(parent, required[place], choices, *_about(own))
            waiting.append((place, own, [*above, *map(id, forms)]))
    return found


def _about(forms: list[Json]) -> tuple[str, set[str], set[str], bool]:
    description = next(filter(None, (text(form.get("description")) for form in forms)), "")
    types = {text(kind) for form in forms for kind in _listed(form.get("type"))}
    ends = [
        form
        for form in forms
        if not form.keys() & {"$ref", "allOf", *_CHOICES} and form.get("type") != "null"
    ]
    lists = [_listed(form.get("enum", form.get("const"))) for form in ends]
    values = {
        repr(value).removesuffix(".0") for own in lists if all(lists) for value in own if value is not None
    }
    return description, types, values, any(mapping(form.get("additionalProperties")) for form in forms)


def _forms(schema: Json, root: Json) -> list[Json]:
    """The schema, and each that it refers to or offers as a choice."""
    forms = [schema]
    for form in forms:
        reference = text(form.get("$ref"))
        others = [mapping(dig(root, *reference.split("/")[1:]))] if reference.startswith("#") else []
        others += [other for key in (*_CHOICES, "allOf") for other in mappings(form.get(key))]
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
