"""An OpenAPI description with each kind of operation."""

SHOP = {
    "openapi": "3.1.0",
    "servers": [{"url": "https://shop.example/{version}", "variables": {"version": {"default": "v1"}}}],
    "paths": {
        "/orders": {
            "get": {
                "parameters": [
                    {"in": "query", "name": "state", "required": True, "schema": {"enum": ["open", "paid"]}},
                    {"in": "query", "name": "page", "example": 2},
                ]
            },
            "post": {
                "requestBody": {
                    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Order"}}}
                }
            },
        },
        "/orders/{id}": {"parameters": [{"$ref": "#/components/parameters/id"}], "get": {}, "delete": {}},
        "/users/{name}": {"get": {}},
        "/logout": {"get": {}},
    },
    "components": {
        "parameters": {"id": {"in": "path", "name": "id", "examples": {"one": {"value": "a/7"}}}},
        "schemas": {
            "Order": {
                "required": ["items"],
                "properties": {
                    "items": {"type": "array", "items": {"$ref": "#/components/schemas/Item"}},
                    "parent": {"$ref": "#/components/schemas/Order"},
                },
            },
            "Item": {
                "required": ["count", "note"],
                "properties": {"count": {"type": "integer"}, "note": {"example": 'a "b"\n[x]'}},
            },
        },
    },
}

_LIST = {
    "in": "query",
    "name": "t",
    "required": True,
    "style": "form",
    "explode": False,
    "example": ["a", 1.5],
}
_BOTH = {
    "allOf": [{"required": ["a"], "properties": {"a": {"type": ["string", "null"]}}}, {"$ref": "#/both"}]
}
# It refers to a copy of itself, in parts.json.
AWKWARD = {
    "security": [{"key": []}],
    "both": _BOTH,
    "paths": {
        "/split": {"$ref": "parts.json#/paths/~1own"},
        "/own": {
            "servers": [{"url": "/v2"}],
            "get": {"parameters": [_LIST], "responses": {"200": {"content": {"text/event-stream": {}}}}},
            "put": {"requestBody": {"content": {"application/json": {"schema": _BOTH}}}},
        },
        "/list": {"get": {"parameters": [{"$ref": "parts.json#/paths/~1own/get/parameters/0"}]}},
    },
}
