"""Turns argument models into the flat, plain schemas that every client accepts."""

from pydantic import BaseModel

from herdr_mcp.contract.results import Json
from herdr_mcp.runtime.tool import Tool, declared_tools

# Lower bounds and lengths are enforced too, but listing them would cost a model tokens for nothing.
_KEPT = ("type", "enum", "maximum", "maxItems", "description")


def schema_of(model: type[BaseModel]) -> Json:
    source = model.model_json_schema()
    return _plain(source, source.get("$defs", {}))


def _plain(schema: Json, definitions: Json) -> Json:
    """Inline each `$ref` and combinator: one that ChatGPT dislikes removes the whole catalog."""
    if "$ref" in schema:
        return _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if "anyOf" in schema:
        (chosen,) = (option for option in schema["anyOf"] if option != {"type": "null"})
        return _plain(chosen | {key: value for key, value in schema.items() if key != "anyOf"}, definitions)
    if "properties" in schema:
        required = schema.get("required", [])
        names = sorted(schema["properties"], key=lambda name: name not in required)
        properties = {name: _plain(schema["properties"][name], definitions) for name in names}
        return {"type": "object", "properties": properties} | ({"required": required} if required else {})
    plain = {key: schema[key] for key in _KEPT if key in schema}
    if schema.get("default"):
        plain["default"] = schema["default"]
    if "items" in schema:
        plain["items"] = _plain(schema["items"], definitions)
    return plain


def describe(tool: type[Tool]) -> Json:
    changes = tool.effect.changes
    return {
        "name": tool.tool_name,
        "title": tool.tool_title,
        "description": " ".join((tool.__doc__ or "").split()),
        "inputSchema": schema_of(tool),
        "annotations": {
            "readOnlyHint": not changes,
            "destructiveHint": changes,
            "openWorldHint": tool.open_world,
        },
    }


def build_catalogs() -> dict[str, list[Json]]:
    """Describe the tools of each endpoint, as clients list them."""
    tools = declared_tools()
    return {
        catalog: [describe(tool) for tool in tools if tool.catalog == catalog]
        for catalog in ("workstation", "agents")
    }
