"""A preview of any Herdr method: the request, and how much harm it could do. Nothing here sends it."""

from herdr_mcp.contract.effects import method_effect
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.browser.calls import call_tool
from herdr_mcp.runtime.tool import Arguments

_DESTRUCTIVE = (".close", ".remove", ".stop", ".uninstall")


class Preview(Arguments):
    """The method to preview, and the pane that it would act on."""

    method: str
    pane_id: str | None = None


async def names(runtime: Runtime, _: Arguments) -> Json:
    return {"methods": [row["method"] for row in (await call_tool(runtime, "herdr_methods"))["methods"]]}


async def preview(runtime: Runtime, given: Preview) -> Json:
    rows = (await call_tool(runtime, "herdr_methods", query=given.method))["methods"]
    row = next((row for row in rows if row["method"] == given.method), None)
    if row is None:
        raise ToolError("unknown_method", f"Herdr has no method {given.method[:100]}.")
    pinned = {"pane_id": given.pane_id, "target": given.pane_id}
    params = {name: pinned.get(name) or about for name, about in row.get("params", {}).items()}
    return {"risk": _risk(given.method), "request": {"method": given.method, "params": params}}


def _risk(method: str) -> str:
    scope, changes, _ = method_effect(method)
    if changes:
        return "destructive" if method.endswith(_DESTRUCTIVE) else "change"
    return "read" if scope == "read" else "screen"
