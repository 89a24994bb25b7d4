"""`herdr_call` for Herdr's own methods: check the call, apply the limits, and send it once."""

import asyncio
import json
import os
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from herdr_mcp.contract.budget import PAGE_BYTES, fitting_items, fitting_text, json_size
from herdr_mcp.contract.effects import DRIVE_HERDR, method_effect
from herdr_mcp.contract.nesting import check_depth
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.herdr.client import HerdrError, request_line
from herdr_mcp.herdr.program import Printout, ProgramUnavailable
from herdr_mcp.herdr.schema import ApiSchema, suggest
from herdr_mcp.herdr.snapshots import SnapshotReader
from herdr_mcp.herdr.view import PATIENCE_S
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.herdr_limits import VisibleHerdr, folders_changed, require_narrowable, targets
from herdr_mcp.runtime.features.herdr_reference import HerdrReference
from herdr_mcp.runtime.tool import ChangingTool

_WAITS = frozenset({"agent.wait", "events.wait", "pane.wait_for_output"})
_STREAMS = frozenset({"events.subscribe", "pane.graphics.stream"})
_LONGEST_NAME = 200  # characters; a shorter text may be an id, so it is never cut
_WAIT_MARGIN_S = 1.0  # so that Herdr's own `timeout` arrives before we give up on it


def _parse_json_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    return json.loads(check_depth(value)) if value.strip() else {}


# Listed as text, because a strict client can't send an object whose keys the schema doesn't name.
Params = Annotated[dict[str, Any], BeforeValidator(_parse_json_text), WithJsonSchema({"type": "string"})]


class HerdrCall(ChangingTool):
    """Call a Herdr method, or a herdr_mcp.* one (agent.start, change.undo). For one that changes nothing,
    use herdr_inspect."""

    tool_name = "herdr_call"
    tool_title = "Call a method"
    status_lines = ("Calling a method", "Called a method")
    effect = DRIVE_HERDR  # at its worst; `effect_of` looks at the method
    open_world = True

    method: str = Field(max_length=200, description="A name from herdr_methods")
    params: Params = Field(default_factory=dict, description="Its parameters: a JSON object, as text")
    max_bytes: int = Field(PAGE_BYTES, ge=1, le=1048576, description="Most bytes of an answer from Herdr")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        """Call one of Herdr's methods. The registry hands ours to their own classes."""
        return await call_native(runtime, call, self.method, self.params, self.max_bytes)


async def call_native(runtime: Runtime, call: Call, method: str, params: Json, max_bytes: int) -> Json:
    """Check a call to one of Herdr's methods, apply the caller's limits, and send it once."""
    view, schema = runtime.view, runtime.require(HerdrReference).schema
    changes, limited = method_effect(method).changes, call.caller.roots is not None
    call.target = " ".join(wanted[:100] for _, wanted in targets(params)) or None
    if method in _STREAMS:
        raise ToolError("invalid_params", f"{method} opens a stream.", hint="Follow events with herdr_since.")
    if limited:
        require_narrowable(method, params)
    if changes and runtime.settings.readonly:
        runtime.policy.require_writable(None)
    guarded = changes and bool(runtime.settings.write_roots)
    request_line(method, params)  # refuses what is too big to send, before any work is spent on it
    warnings = await _check(runtime, schema, method, params, changes=changes)
    if not changes and isinstance(folder := params.get("cwd"), str):
        place = await asyncio.to_thread(runtime.policy.folder, call.caller, folder)  # as for any other read
        params = params | {"cwd": place.path}
    if "cwd" in params:
        params = await asyncio.to_thread(_with_real_folder, params)
    if limited or guarded:
        await view.require()  # a pane may have changed its directory, which gives no event
    if limited:
        VisibleHerdr(runtime, call.caller).require_targets(params)
    if guarded:
        for changed in folders_changed(view, method, params):
            runtime.policy.require_writable(changed)

    if method == "session.snapshot":
        snapshot, pieced_together = await SnapshotReader(view.herdr).read()
        result = {"type": "session_snapshot", "snapshot": snapshot}
        warnings += pieced_together
    else:
        result = await _send(runtime, call, method, params, changes=changes)

    if limited:
        if method in _WAITS:
            await view.require()
        visible = VisibleHerdr(runtime, call.caller)
        visible.require_targets(params)
        result = visible.narrowed(result)
    answer: Json = {"result": _shortened(result, max_bytes)}
    if answer["result"] != result:
        hint = f"Lists lost their ends and texts their starts. All of it takes max_bytes {json_size(result)}."
        answer |= {"truncated": True, "hint": hint + " Don't repeat the change." * changes}
    return answer | ({"warnings": warnings} if warnings else {})


def _shortened(value: Any, room: int) -> Any:
    """Fit Herdr's answer in `room` bytes. A text keeps its end, since that is a screen's latest lines."""
    if json_size(value) <= room:
        return value
    if isinstance(value, list):
        return fitting_items(value, room)
    if isinstance(value, str) and len(value) > _LONGEST_NAME:
        return fitting_text(value[::-1], room)[::-1]
    if not isinstance(value, dict):
        return value
    kept = dict.fromkeys(value)
    room -= json_size(kept)
    for done, name in enumerate(sorted(value, key=lambda name: json_size(value[name]))):
        kept[name] = _shortened(value[name], room // (len(value) - done))
        room -= json_size(kept[name])
    return kept


async def _check(
    runtime: Runtime, printout: Printout[ApiSchema], method: str, params: Json, *, changes: bool
) -> list[str]:
    """Check a call against Herdr's schema, and return warnings for the caller.

    Herdr ignores a parameter it doesn't know, so a misspelt target would hit the focused pane.
    """
    try:
        schema = await printout.get()
    except ProgramUnavailable as error:
        if changes:
            await runtime.view.require()  # with no Herdr at all, that is the thing to say
            message = f"{method} wasn't sent, because its parameters can't be checked. {error.message}"
            raise ProgramUnavailable(message) from None
        return [f"The parameters weren't checked. {error.message}"]
    if method not in schema.methods:
        close = suggest(method, [*schema.methods, *runtime.registry.methods])
        raise ToolError("unknown_method", f"Herdr has no method {method}.{close}", hint="See herdr_methods.")
    findings = schema.methods[method].check(params)
    if any(changes or not finding.ignorable for finding in findings):
        message = " ".join([f"{method} wasn't sent.", *(finding.sentence for finding in findings)])
        raise ToolError("invalid_params", message, **schema.descriptions[method])
    warnings = [f"{finding.sentence} Herdr ignored it." for finding in findings]
    if runtime.view.protocol not in (None, schema.protocol):
        warnings.append("The running Herdr isn't the installed version, so it may ignore newer parameters.")
    return warnings


def _with_real_folder(params: Json) -> Json:
    """Expand `~` in `cwd`, and refuse one that is no folder.

    Herdr doesn't expand `~`, and takes the home folder in place of a folder that isn't there.
    """
    if not isinstance(given := params.get("cwd"), str):
        return params
    folder = os.path.expanduser(given) if given == "~" or given.startswith("~/") else given
    if not os.path.isabs(folder) or not os.path.isdir(folder):
        raise ToolError("invalid_params", f"cwd must be the full path of a folder; {given[:200]} is not.")
    return params | {"cwd": folder}


def _within(wait: Json, limit_ms: int) -> Json:
    asked = wait.get("timeout_ms")
    return wait if isinstance(asked, int) and asked <= limit_ms else wait | {"timeout_ms": limit_ms}


async def _send(runtime: Runtime, call: Call, method: str, params: Json, *, changes: bool) -> Json:
    seconds = call.seconds_left()
    limit_ms = int(max(seconds - _WAIT_MARGIN_S, seconds / 2) * 1000)
    if method in _WAITS:
        params = _within(params, limit_ms)
    elif method == "agent.prompt" and isinstance(params.get("wait"), dict):
        params = params | {"wait": _within(params["wait"], limit_ms)}
    if changes:
        call.acting()
    try:
        result = await runtime.view.client.call(method, params, timeout=seconds)
    except HerdrError as error:
        if not changes:
            error.retryable = error.retryable or error.may_have_run
            error.details.pop("may_have_run", None)
        if not error.may_have_run:
            call.acted = False  # nothing changed, so the idempotency key is free for another try
        raise
    if changes:  # the caller's next call should find the pane, or the root, that this one made
        await runtime.view.refresh(patience=min(PATIENCE_S, call.seconds_left()))
    return result
