"""Values to send: a parameter's example in the form that it has in a URL, and a body."""

from typing import Any
from urllib.parse import quote

from spanbench_collector.formats.loose import Json, listed, mapping
from .documents import Documents

_MAX_DEPTH = 4
_MAX_STEPS = 1000  # For one value.
_BLANKS = {"string": "text", "integer": 1, "number": 1, "boolean": True}
# What stands between the items of a list, by OpenAPI's `style` or Swagger's `collectionFormat`.
_SEPARATORS = {
    **dict.fromkeys(("form", "simple", "csv", "multi"), ","),
    **dict.fromkeys(("spaceDelimited", "ssv"), "%20"),
    **dict.fromkeys(("pipeDelimited", "pipes"), "%7C"),
    "tsv": "%09",
}


class Examples:
    def __init__(self, documents: Documents) -> None:
        self._object = documents.object
        self._room = _MAX_STEPS

    def in_url(self, parameter: Json, place: str, name: str) -> str | None:
        """Its part of the path or of the query, if it has an example and a style that we can write."""
        self._room = _MAX_STEPS
        schema = self._schema(parameter.get("schema", parameter))
        example = self._given(parameter, schema)
        if example is None and (item := self._given(self._schema(schema.get("items")))) is not None:
            example = [item]
        usual = "csv" if "type" in parameter else "form" if place == "query" else "simple"
        style = str(parameter.get("style") or parameter.get("collectionFormat") or usual)
        explodes = place == "query" and parameter.get("explode", style in ("form", "multi")) is True
        if place == "query" and isinstance(example, dict) and (explodes or style == "deepObject"):
            is_deep = style == "deepObject"
            pairs = [(f"{name}[{key}]" if is_deep else key, own) for key, own in example.items()]
        elif style in _SEPARATORS or (style == "deepObject" and not isinstance(example, list)):
            pairs = [(name, own) for own in (example if isinstance(example, list) else [example])]
        else:
            return None
        if not pairs or not all(isinstance(own, str | int | float) for _, own in pairs):
            return None
        if explodes or style == "deepObject":
            return "&".join(f"{_quoted(key)}={_quoted(own)}" for key, own in pairs)
        joined = _SEPARATORS[style].join(_quoted(own) for _, own in pairs)
        return joined if place == "path" else f"{_quoted(name)}={joined}"

    def body(self, media: Json) -> Any:
        """An example, else the least that the schema asks for."""
        self._room = _MAX_STEPS
        return self._value(media.get("schema"), 0, media)

    def _value(self, described: Any, depth: int, media: Json | None = None) -> Any:
        schema = self._schema(described)
        kind = next((own for own in listed(schema.get("type")) if own != "null"), schema.get("type"))
        if (example := self._given(media or {}, schema)) is not None:
            is_number_for_text = kind == "string" and isinstance(example, int | float)
            return _text(example) if is_number_for_text else self._plain(example)
        if depth > _MAX_DEPTH or self._room < 0:
            return None
        if kind == "array":
            return [] if (item := self._value(schema.get("items"), depth + 1)) is None else [item]
        required = {name for name in listed(schema.get("required")) if isinstance(name, str)}
        properties = mapping(schema.get("properties"))
        values = {name: self._value(own, depth + 1) for name, own in properties.items() if name in required}
        return _BLANKS.get(str(kind), {name: value for name, value in values.items() if value is not None})

    def _schema(self, described: Any, depth: int = 0) -> Json:
        """As one schema: with all of `allOf`, and the first choice of `anyOf` or `oneOf` that is not null."""
        self._room -= 1
        schema = self._object(described) if self._room >= 0 else {}
        choices = listed(schema.get("anyOf") or schema.get("oneOf"))
        chosen = [own for own in choices if mapping(own).get("type") != "null"][:1]
        parts = listed(schema.get("allOf")) + chosen
        if not parts or depth > _MAX_DEPTH:
            return schema
        pieces = [*(self._schema(part, depth + 1) for part in parts[:_MAX_STEPS]), schema]
        whole = {key: own for piece in pieces for key, own in piece.items()}
        properties = [own for piece in pieces if (own := mapping(piece.get("properties")))]
        whole["properties"] = {name: own for some in properties for name, own in some.items()}
        whole["required"] = [name for piece in pieces for name in listed(piece.get("required"))]
        if len(properties) > 1:  # One part's example lacks the others' fields.
            whole |= {key: schema.get(key) for key in ("example", "examples", "default")}
        return whole

    def _given(self, *holders: Json) -> Any:
        for holder in holders:
            examples = holder.get("examples")
            named = [self._object(entry).get("value") for entry in mapping(examples).values()]
            given = [holder.get(key) for key in ("example", "x-example", "const", "default")]
            for value in (*given[:2], *named, *listed(examples), *given[2:], *listed(holder.get("enum"))):
                if value is not None:
                    return value
        return None

    def _plain(self, value: Any, depth: int = 0) -> Any:
        """As TOML can hold it, which has no null. A YAML alias may repeat a part without end."""
        self._room -= 1
        if self._room < 0 or depth > 50:
            return None
        if isinstance(value, dict):
            entries = ((str(key), self._plain(item, depth + 1)) for key, item in value.items())
            return {key: own for key, own in entries if own is not None}
        if isinstance(value, list):
            return [own for item in value if (own := self._plain(item, depth + 1)) is not None]
        return value if value is None or isinstance(value, str | int | float) else str(value)


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _quoted(value: Any) -> str:
    return quote(_text(value), safe="", errors="replace")
