"""`spanbench init --openapi`"""

import json
import re

import pytest
import yaml

from spanbench_core.settings import load_settings
from support.gate import Page, site
from support.openapi import SHOP
from support.product import spanbench

__all__ = ["site"]

ACTIVE = ["/v1/orders?state=open", "/v1/orders/a%2F7"]


def paths():
    return [route.path for route in load_settings().service.routes]


@pytest.mark.parametrize("dump", [json.dumps, lambda value: yaml.safe_dump(value, sort_keys=False)])
def test_safe_routes_are_written_and_the_rest_are_comments_that_work(project, dump):
    (project / "api").write_text(dump(SHOP))
    assert "Added 2 routes to spanbench.toml, and 4 more" in spanbench("init", "--openapi", "api").stdout
    text = (project / "spanbench.toml").read_text()
    assert paths() == ACTIVE and load_settings().service.url is None
    assert "it needs a value for name" in text and "it may end the session" in text
    assert "Added 0 routes to spanbench.toml, and 0 more" in spanbench("init", "--openapi", "api").stdout
    (project / "spanbench.toml").write_text(re.sub(r"^# (?=\[\[|path|method|json)", "", text, flags=re.M))
    (post,) = (route for route in load_settings().service.routes if route.verb == "POST")
    assert post.json == {"items": [{"count": 1, "note": 'a "b"\n[x]'}]}


def test_from_a_running_server_into_the_settings_that_exist(site, project):
    site.pages["/openapi.json"] = Page(json.dumps(SHOP).encode())
    (project / "pyproject.toml").write_text('[tool.spanbench]\nbaseline_mode = "plain"')
    spanbench("init", "--openapi", site.url + "openapi.json")
    settings = load_settings()
    assert (paths(), settings.baseline_mode, settings.service.url) == (ACTIVE, "plain", site.url[:-1])
    assert "status 404" in spanbench("init", "--openapi", site.url + "docs", code=2).stderr


def test_swagger_2(project):
    parameter = {"in": "path", "name": "id", "x-example": 3}
    described = {"basePath": "/api", "paths": {"/a/{id}": {"parameters": [parameter], "get": {}}}}
    (project / "api").write_text(json.dumps(described))
    spanbench("init", "--openapi", "api")
    assert paths() == ["/api/a/3"]


def test_a_parameters_place_may_have_capitals_and_one_with_no_name_is_never_sent(project):
    given = {"in": "Query", "required": True, "example": 3}
    routes = {"/a": {"get": {"parameters": [given | {"name": "n"}]}}, "/b": {"get": {"parameters": [given]}}}
    (project / "api").write_text(json.dumps({"paths": routes}))
    spanbench("init", "--openapi", "api")
    assert paths() == ["/a?n=3"]
    assert "a parameter that has no name" in (project / "spanbench.toml").read_text()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<html>", 'has no "paths"'),
        ("paths:\n  a: b: c", "api:2: not valid YAML"),
        ("```\npaths: {}\n```", "Remove the ``` lines"),
        ("paths:\n\t/a: {}", "Indent with spaces"),
        ("[" * 100_000, "nesting depth"),
    ],
    ids=["page", "yaml", "fence", "tab", "deep"],
)
def test_what_is_no_description_is_refused(project, text, words):
    (project / "api").write_text(text)
    assert words in spanbench("init", "--openapi", "api", code=2).stderr
    assert not (project / "spanbench.toml").exists()
