"""The routes that `spanbench init --openapi` writes for the awkward parts of real descriptions."""

import json
import re
import tomllib
from pathlib import Path

import pytest

from support.gate import Page, site
from support.product import spanbench

__all__ = ["site"]


def written(description, source="api.yaml"):
    """The paths that are switched on, and the whole file."""
    if description:
        Path(source).write_text(description if isinstance(description, str) else json.dumps(description))
    spanbench("init", "--openapi", source)
    text = Path("spanbench.toml").read_text()
    return [route["path"] for route in tomllib.loads(text)["service"].get("routes", [])], text


def body_in(text):
    return tomllib.loads(re.search("^# (json = .*)", text, re.M)[1])["json"]


def query(name="q", **more):
    return {"in": "query", "name": name, "required": True, **more}


@pytest.mark.parametrize(
    "scalar",
    ["NO", "on", "y", "14:30", "2026-05-04", "02134", "0x1F", "1_000", "1.10", "1e3", "=", "7", "true"],
)
def test_a_plain_scalar_is_sent_as_it_was_written(scalar):
    parameter = f"in: path\n        name: p\n        example: {scalar}"
    paths, _ = written(f"paths:\n  /a/{{p}}:\n    get:\n      parameters:\n      - {parameter}\n")
    assert paths == [f"/a/{scalar}".replace(":", "%3A").replace("=", "%3D")]


def test_a_body_keeps_jsons_types_and_merged_keys():
    example = "{<<: {a: NO}, on: 1.50, c: 12, d: false, e: null, f: 2026-05-04}"
    _, text = written(
        f"paths: {{/a: {{post: {{requestBody: {{content: {{json: {{example: {example}}}}}}}}}}}}}"
    )
    assert body_in(text) == {"a": "NO", "on": 1.5, "c": 12, "d": False, "f": "2026-05-04"}


def test_the_innermost_servers_hold_and_another_hosts_route_is_off():
    def on(*urls):
        return {"servers": [{"url": url} for url in urls]}

    described = {
        "/a": {"get": {}},
        "/b": {"get": {}, **on("/v2")},
        "/c": {"get": on("/"), **on("/v2")},
        "/d": {"get": on("https://files.example/x", "https://shop.example/v3")},
        "/e": {"get": on("https://me:pw@files.example/x")},
    }
    paths, text = written({"paths": described, **on("https://shop.example/v1")})
    assert paths == ["/v1/a", "/v2/b", "/c", "/v3/d"]
    assert "it is on another server, files.example." in text


@pytest.mark.parametrize(
    ("parameter", "expected"),
    [
        (query(example=["a b", "c,d"]), "q=a%20b&q=c%2Cd"),
        (query(example=["a", "c,d"], explode=False), "q=a,c%2Cd"),
        (query(example=[1, 2], style="pipeDelimited"), "q=1%7C2"),
        (query(schema={"type": "array", "items": {"enum": ["x"]}}), "q=x"),
        (query(example={"a": 1, "b": True}), "a=1&b=true"),
        (query(example={"a": 1}, style="deepObject"), "q%5Ba%5D=1"),
        (query(schema={"anyOf": [{"type": "null"}, {"allOf": [{"enum": ["x"]}]}]}), "q=x"),
        (query(type="array", default=[1, 2]), "q=1,2"),
        (query(type="array", default=[1, 2], collectionFormat="multi"), "q=1&q=2"),
        (query(example=[[1]]), None),
        (query(example=1, style="matrix"), None),
    ],
)
def test_a_parameter_is_written_in_its_style(parameter, expected):
    paths, text = written({"paths": {"/a": {"get": {"parameters": [parameter]}}}})
    assert paths == ([f"/a?{expected}"] if expected else [])
    assert ("it needs a value for q" in text) == (not expected)


def test_references_are_followed_from_the_file_that_holds_them():
    Path("my paths").mkdir()
    Path("my paths/a.yaml").write_text("get: {parameters: [$ref: '#/x-own', $ref: '../all.json#/list/0']}\n")
    with Path("my paths/a.yaml").open("a") as file:
        file.write("x-own: {in: query, name: own, required: true, schema: {$ref: b.yaml}}")
    Path("my paths/b.yaml").write_text("enum: [NO]")
    Path("all.json").write_text(json.dumps({"list": [query(example=2)]}))
    described = {
        "/a": {"$ref": "my%20paths/a.yaml"},
        "/b": {"get": {"parameters": [{"$ref": "#/shared/list/0"}]}},
    }
    assert written({"paths": described, "shared": {"$ref": "all.json"}})[0] == ["/a?own=NO&q=2", "/b?q=2"]


@pytest.mark.parametrize("reference", ["absent.yaml", "#/absent", "#/loop", ".", "SITE/p.json"])
def test_a_route_whose_reference_is_not_followed_is_off_and_names_it(site, reference):
    site.pages["/p.json"] = Page(json.dumps(query(example=1)).encode())
    link = {"$ref": reference.replace("SITE/", site.url)}
    described = {"/a": link, "/b": {"get": {"parameters": [link]}}, "/c": {"get": {}}}
    paths, text = written({"paths": described, "loop": {"$ref": "#/loop"}})
    assert paths == ["/c"] and text.count(f"as {link['$ref']} could not be followed") == 2


def test_a_downloaded_description_reads_no_local_file(site):
    Path("p.json").write_text(json.dumps(query(example="private")))
    links = ["p.json", str(Path("p.json").absolute()), Path("p.json").absolute().as_uri()]
    described = {f"/{n}": {"get": {"parameters": [{"$ref": link}]}} for n, link in enumerate(links)}
    site.pages["/api"] = Page(json.dumps({"paths": described}).encode())
    paths, text = written(None, site.url + "api")
    assert paths == [] and "q=private" not in text and text.count("could not be followed") == 3


def test_a_broken_file_that_is_referred_to_is_named():
    Path("b.yaml").write_text("get:\n  a: b: c")
    Path("api.yaml").write_text("paths: {/a: {$ref: b.yaml}}")
    assert "b.yaml:2: not valid YAML" in spanbench("init", "--openapi", "api.yaml", code=2).stderr


def test_a_login_gets_a_remark_and_a_stream_is_off():
    def replies(*kinds):
        return {"get": {"security": [], "responses": {"200": {"content": {kind: {} for kind in kinds}}}}}

    described = {
        "/private": {"get": {}},
        "/optional": {"get": {"security": [{"key": []}, {}]}},
        "/events": replies("text/event-stream"),
        "/either": replies("application/json", "text/event-stream"),
    }
    paths, text = written({"paths": described, "security": [{"key": []}]})
    assert paths == ["/private", "/optional", "/either"] and "its reply is a stream" in text
    assert re.findall(r'needs a login.*\n.*\npath = "(.*)"', text) == ["/private"]
    assert written(None)[1] == text


def test_a_body_has_the_fields_of_all_its_parts():
    first = {"properties": {"a": {"type": ["null", "string"]}}, "example": {"a": "alone"}}
    second = {
        "required": ["b", "c"],
        "properties": {"b": {"type": "integer"}, "c": {"type": "string", "example": 5}},
    }
    schema = {"allOf": [first, second, {"required": ["a"]}]}
    _, text = written({"paths": {"/a": {"post": {"requestBody": {"content": {"json": {"schema": schema}}}}}}})
    assert body_in(text) == {"a": "text", "b": 1, "c": "5"}


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("own-servers", ["/api/v1/loaves", "/api/v2/ovens", "/health"]),
        ("yaml-scalars", ["/shops/NO", "/slots?from=14%3A30", "/orders?day=2026-05-04"]),
        (
            "awkward",
            [
                "/v1/zip/02134",
                "/v1/country/NO",
                "/v1/day?d=2024-01-31",
                "/v1/tags?t=a&t=b",
                "/health",
                "/v1/private",
            ],
        ),
    ],
)
def test_the_reported_descriptions(shared_data, case, expected):
    assert written(None, shared_data / f"reports/openapi-{case}/openapi.yaml")[0] == expected
