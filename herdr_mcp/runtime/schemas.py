"""Turns argument models into the flat, plain schemas that every client accepts."""

from pydantic import BaseModel

from herdr_mcp.contract.results import Json
from herdr_mcp.runtime.tool import Tool, declared_tools

# Lower bounds and lengths are enforced too, but listing them would cost a model tokens for nothing.
_KEPT = ("type", "enum", "maximum", "maxItems", "description")
_CLAUDE_CODE_HINTS = {
    "anthropic/alwaysLoad": True,  # or it hides the tool behind a search
    "anthropic/maxResultSizeChars": 500_000,  # or it replaces a large page that was asked for with a preview
}


def schema_of(model: type[BaseModel]) -> Json:
    """Return a model's JSON schema, with only the keywords that every client accepts."""
    source = model.model_json_schema()
    return _plain(source, source.get("$defs", {}))


def _plain(schema: Json, definitions: Json) -> Json:
    """Inline each `$ref` and combinator: one that ChatGPT dislikes removes the whole catalog."""
    if "$ref" in schema:
        target = _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions)
        return target | ({"description": schema["description"]} if "description" in schema else {})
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
    """Describe a tool as `tools/list` gives it."""
    changes = tool.effect.changes
    hints: Json = dict(_CLAUDE_CODE_HINTS)
    if tool.status_lines:
        hints["openai/toolInvocation/invoking"], hints["openai/toolInvocation/invoked"] = tool.status_lines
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
        "_meta": hints | tool.client_hints,
    }


def build_catalogs() -> dict[str, list[Json]]:
    """Describe the tools of each endpoint, as clients list them."""
    tools = declared_tools()
    return {
        catalog: [describe(tool) for tool in tools if tool.catalog == catalog]
        for catalog in ("workstation", "agents")
    }
