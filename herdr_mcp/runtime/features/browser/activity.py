"""The audit log's latest calls; and undoing one, as the first release's extension asks for it."""

import asyncio

from herdr_mcp.contract.results import Json
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.browser.calls import EXTENSION, call_method
from herdr_mcp.runtime.tool import Arguments

MAX_SHOWN = 12
_LOOK_BACK = 300
_UNDO = "herdr_mcp.change.undo"
_SHOWN_FIELDS = ("id", "at_ms", "connector", "tool", "target", "outcome", "change_id")
# The rest of the extension's own calls only look, and would crowd out everything else.
_OWN_DEEDS = ("herdr_prompt", "herdr_mcp.agent.steer", "pane.send_input", _UNDO)


class ActivityUndo(Arguments):
    """A request to undo one change from the audit log."""

    change_id: str
    key: str
    confirm_busy: bool = False


async def recent(runtime: Runtime, _: Arguments) -> Json:
    entries = (await asyncio.to_thread(runtime.audit.entries, limit=_LOOK_BACK))[::-1]
    undone = {
        entry["target"] for entry in entries if entry["tool"].endswith(_UNDO) and entry["outcome"] == "ok"
    }
    shown = [
        {name: entry[name] for name in _SHOWN_FIELDS} | {"undone": entry["change_id"] in undone}
        for entry in entries
        if entry["connector_id"] != EXTENSION.id or entry["tool"].endswith(_OWN_DEEDS)
    ]
    return {"entries": shown[:MAX_SHOWN]}


async def undo(runtime: Runtime, given: ActivityUndo) -> Json:
    params = {"change_id": given.change_id, "confirm_busy": given.confirm_busy}
    return await call_method(runtime, _UNDO, params, given.key)
