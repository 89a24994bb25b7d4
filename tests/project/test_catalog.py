import jsonschema
import pytest

from herdr_mcp.contract.catalog import public_tools, public_tools_json, tool_names
from herdr_mcp.contract.effects import PRIVATE_EFFECTS
from herdr_mcp.core.settings import Settings
from herdr_mcp.runtime.server import run_runtime
from tests.generated import FILES
from tests.support.home import CHECKOUT

PLAIN_KEYWORDS = {
    "type",
    "properties",
    "required",
    "items",
    "enum",
    "default",
    "maximum",
    "maxItems",
    "description",
}


@pytest.mark.parametrize("path", FILES)
def test_generated_files_are_current(path):
    assert (CHECKOUT / path).read_text() == FILES[path](), "run bin/generate"


def keywords(schema):
    inner = [*schema.get("properties", {}).values(), *([schema["items"]] if "items" in schema else [])]
    assert isinstance(schema["type"], str) and (schema["type"] != "array" or "items" in schema)
    return set(schema).union(*map(keywords, inner))


@pytest.mark.parametrize(
    "tool", public_tools("workstation") + public_tools("agents"), ids=lambda tool: tool["name"]
)
def test_a_schema_is_flat_and_plain_and_a_tool_that_changes_things_says_so(tool):
    schema = tool["inputSchema"]
    jsonschema.Draft202012Validator.check_schema(schema)
    assert keywords(schema) <= PLAIN_KEYWORDS
    assert (
        tool["title"] and tool["description"] and tool["securitySchemes"] == tool["_meta"]["securitySchemes"]
    )
    assert tool["annotations"]["readOnlyHint"] is ("idempotency_key" not in schema["properties"])


def undescribed(schema):
    for name, inner in schema.get("properties", {}).items():
        if not inner.get("description") or "\n" in inner["description"]:
            yield name
        yield from (f"{name}.{part}" for part in undescribed(inner.get("items", inner)))


@pytest.mark.parametrize("catalog", ["workstation", "agents"])
def test_every_parameter_has_a_line_of_description(catalog):
    lacking = {tool["name"]: list(undescribed(tool["inputSchema"])) for tool in public_tools(catalog)}
    assert {name: parameters for name, parameters in lacking.items() if parameters} == {}


@pytest.mark.parametrize("catalog", ["workstation", "agents"])
def test_every_tool_has_the_hints_that_clients_read(catalog):
    for tool in public_tools(catalog):
        hints = tool["_meta"]
        assert all(0 < len(hints[f"openai/toolInvocation/{when}"]) <= 64 for when in ("invoking", "invoked"))
        if tool["name"] in tool_names(catalog):
            assert hints["anthropic/alwaysLoad"] is True and hints["anthropic/maxResultSizeChars"] > 50_000


def test_the_public_listing_fits_30_kb():
    assert len(public_tools_json("workstation").encode()) < 30_000


async def test_everything_that_is_listed_has_a_handler(home):
    settings = Settings(
        home=home.config, socket_path=home.env["HERDR_SOCKET_PATH"], bin=home.env["HERDR_BIN"]
    )
    async with run_runtime(settings, http=False) as running:
        registry = running.runtime.registry
    assert tool_names("workstation") | tool_names("agents") <= set(registry.tools)
    assert set(registry.methods) == set(PRIVATE_EFFECTS)
