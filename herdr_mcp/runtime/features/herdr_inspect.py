"""`herdr_inspect` and `herdr_since`. Both answer from the live view, and both work without Herdr."""

from typing import Literal

from pydantic import Field

from herdr_mcp.contract.budget import PAGE_BYTES, fitting_items, json_size
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.effects import PRIVATE_PREFIX, READ, method_effect
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.herdr.events import LoggedEvent
from herdr_mcp.herdr.records import Pane, most_urgent
from herdr_mcp.policy.names import show_name
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.herdr_call import Params, call_native
from herdr_mcp.runtime.features.herdr_limits import visible_panes, workspace_ids
from herdr_mcp.runtime.features.project import describe_project
from herdr_mcp.runtime.tool import Tool

MAX_EVENTS = 200
MAX_TEXT_CHARS = 200  # a program sets its own title


class Inspect(Tool):
    """Start here: the served roots, Herdr's panes and agents, and running commands. With `project`, also its
    Git state, instructions, tree, commands and the last chat's note.
    Or call a `method` that changes nothing, such as herdr_mcp.agent.task.inbox."""

    tool_name = "herdr_inspect"
    tool_title = "Inspect the workstation"
    status_lines = ("Looking around", "Looked around")
    effect = READ

    project: str | None = Field(None, description="A root, its name or a folder in it; . for the only root")
    workspace: str | None = Field(None, description="Only this Herdr workspace, by id or label")
    view: Literal["compact", "full"] = Field("compact", description="full adds tabs and more of each pane")
    max_bytes: int = Field(PAGE_BYTES, ge=1, le=1048576, description="Most bytes; long lists are cut to fit")
    method: str | None = Field(None, max_length=200, description="A read-only method from herdr_methods")
    params: Params = Field(default_factory=dict, description="Its parameters: a JSON object, as text")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        if self.method:
            return await self._call_method(call, runtime, self.method)
        if self.params:
            raise ToolError("invalid_params", "params needs a method.")
        return _fitted(await _overview(runtime, call, self), self.max_bytes)

    async def _call_method(self, call: Call, runtime: Runtime, method: str) -> Json:
        """Do what `herdr_call` would. Clients ask the person before each call of that, and not of this."""
        if method_effect(method).changes:
            message = f"herdr_inspect takes only methods known to change nothing, and {method} is not one."
            raise ToolError("invalid_params", message, hint="Use herdr_call, or see herdr_methods.")
        if unused := sorted(self.model_fields_set - {"method", "params", "view", "max_bytes"}):
            message = f"{' and '.join(unused)} can't go with method; a method's own parameters go in params."
            raise ToolError("invalid_params", message)
        if method.startswith(PRIVATE_PREFIX):
            return await runtime.registry.bind_method(call, method, self.params)()
        return await call_native(runtime, call, method, self.params, self.max_bytes)


class Since(Tool):
    """What changed in Herdr since a cursor from herdr_inspect or an earlier call."""

    tool_name = "herdr_since"
    tool_title = "See what changed"
    status_lines = ("Catching up", "Caught up")
    effect = READ

    cursor: int = Field(0, ge=0, description="The cursor of the last result")
    workspace: str | None = Field(None, description="Only this Herdr workspace, by id or label")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        return await _events_since(runtime, call, self)


async def _overview(runtime: Runtime, call: Call, arguments: Inspect) -> Json:
    view, caller, full = runtime.view, call.caller, arguments.view == "full"
    if full or not view.available or _unheard_of(runtime, arguments.workspace):
        await view.catch_up()
    warnings: list[str] = []
    project = arguments.project and await describe_project(call, runtime, arguments.project, warnings)
    panes = visible_panes(runtime, caller)
    if arguments.workspace:
        chosen = workspace_ids(runtime, caller, arguments.workspace)
        panes = [pane for pane in panes if pane.workspace_id in chosen]
    roots = runtime.policy.roots.of(caller)
    warnings += view.warnings
    if not roots:
        warnings.append("No root is served. The owner can name one with --root, or open a Herdr pane in one.")
    return {
        "boot_id": runtime.info["boot_id"],
        "runtime": {"version": runtime.info["version"], "contract_epoch": runtime.info["epoch"]},
        "herdr": {"available": view.available} | _given(version=view.version, reason=view.problem),
        "scopes": sorted(caller.scopes),
        "roots": [
            {"root": show_name(root.path), "kind": root.kind, "writable": root.writable} for root in roots
        ],
        "workspaces": _workspace_rows(runtime, panes),
        **({"tabs": _tab_rows(runtime, panes)} if full else {}),
        "panes": [_full_pane_row(runtime, caller, pane) if full else _pane_row(pane) for pane in panes],
        "agents": [_agent_row(pane, full=full) for pane in panes if pane.is_agent],
        "exec_sessions": [],
        **{name: section(caller) for name, section in runtime.registry.inspect_sections.items()},
        **_given(project=project),
        "cursor": view.events.cursor,
        "warnings": warnings,
    }


def _fitted(overview: Json, room: int) -> Json:
    """Cut the longest lists until the overview fits, and say how many rows each lost."""
    if json_size(overview) <= room:
        return overview
    lists = {name: rows for name, rows in overview.items() if isinstance(rows, list) and name != "scopes"}
    room -= json_size(overview | {name: [] for name in lists})
    omitted = {}
    for done, name in enumerate(sorted(lists, key=lambda name: json_size(lists[name]))):
        overview[name] = fitting_items(lists[name], room // (len(lists) - done))
        room -= json_size(overview[name])
        omitted[name] = len(lists[name]) - len(overview[name])
    hint = "Name a workspace, or raise max_bytes, for the rows left out."
    return overview | {"truncated": True, "omitted": _given(**omitted), "hint": hint}


async def _events_since(runtime: Runtime, call: Call, arguments: Since) -> Json:
    view = runtime.view
    await view.catch_up()
    logged, lost = view.events.since(arguments.cursor)
    rows = [row for entry in logged if (row := _event_row(runtime, call.caller, entry))]
    panes = visible_panes(runtime, call.caller)
    if wanted := arguments.workspace:
        closed = wanted not in view.workspaces and any(row.get("workspace_id") == wanted for row in rows)
        chosen = {wanted} if closed else workspace_ids(runtime, call.caller, wanted)
        panes = [pane for pane in panes if pane.workspace_id in chosen]
        rows = [row for row in rows if "workspace_id" not in row or row["workspace_id"] in chosen]
    agents = [_agent_row(pane, full=False) for pane in panes if pane.is_agent]
    shown_agents = fitting_items(agents, PAGE_BYTES // 2)
    shown = fitting_items(rows[:MAX_EVENTS], PAGE_BYTES - json_size(shown_agents))
    truncated = len(shown) < len(rows)
    return {
        "events": shown,
        "agents": shown_agents,
        "cursor": shown[-1]["cursor"] if truncated else view.events.cursor,
        "cursor_reset": lost,
        "herdr": {"available": view.available},
        **_given(
            truncated=truncated,
            omitted=_given(agents=len(agents) - len(shown_agents)),
            hint="Events may have been missed; herdr_inspect has the present state." if lost else None,
            warnings=list(view.warnings),
        ),
    }


def _unheard_of(runtime: Runtime, workspace: str | None) -> bool:
    return bool(workspace) and workspace not in runtime.view.workspaces


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}


def _short(text: str | None) -> str | None:
    return text if text is None or len(text) <= MAX_TEXT_CHARS else text[: MAX_TEXT_CHARS - 1] + "…"


def _summary(panes: list[Pane]) -> Json:
    """Count only the panes given, so that nothing shows of those the caller can't see."""
    status = most_urgent(pane.agent_status for pane in panes)
    return {"pane_count": len(panes), "agent_status": status} | _given(focused=any(p.focused for p in panes))


def _workspace_rows(runtime: Runtime, panes: list[Pane]) -> list[Json]:
    grouped: dict[str, list[Pane]] = {}
    for pane in panes:
        grouped.setdefault(pane.workspace_id, []).append(pane)
    known = runtime.view.workspaces
    return [
        {"workspace_id": key, "label": _short(known[key].label) if key in known else ""} | _summary(own)
        for key, own in grouped.items()
    ]


def _tab_rows(runtime: Runtime, panes: list[Pane]) -> list[Json]:
    grouped: dict[str, list[Pane]] = {}
    for pane in panes:
        grouped.setdefault(pane.tab_id, []).append(pane)
    return [
        {"tab_id": key, "workspace_id": tab.workspace_id, "label": _short(tab.label)} | _summary(grouped[key])
        for key, tab in runtime.view.tabs.items()
        if key in grouped
    ]


def _pane_row(pane: Pane) -> Json:
    row: Json = {"pane_id": pane.pane_id, "workspace_id": pane.workspace_id, "cwd": pane.cwd}
    if pane.agent:
        row["agent"] = pane.agent
    if pane.label:
        row["label"] = _short(pane.label)
    if pane.focused:
        row["focused"] = True
    return row


def _full_pane_row(runtime: Runtime, caller: Caller, pane: Pane) -> Json:
    shown = pane.foreground_cwd if runtime.policy.sees(caller, pane.foreground_cwd) else None
    return _pane_row(pane) | _given(
        tab_id=pane.tab_id,
        terminal_id=pane.terminal_id,
        foreground_cwd=shown,
        title=_short(pane.title),
        agent_status=pane.agent_status,
    )


def _agent_row(pane: Pane, *, full: bool) -> Json:
    row: Json = {
        "pane_id": pane.pane_id,
        "workspace_id": pane.workspace_id,
        "agent": pane.agent,
        "agent_status": pane.agent_status,
        "cwd": pane.cwd,
    }
    if pane.name or pane.title or pane.launch_pending:
        row |= _given(name=pane.name, title=_short(pane.title), launch_pending=pane.launch_pending)
    if full:
        session = pane.agent_session
        row["state_change_seq"] = pane.state_change_seq
        row |= _given(
            interactive_ready=pane.interactive_ready,
            agent_session=session and {"kind": session.kind, "value": session.value},
        )
    return row


def _event_row(runtime: Runtime, caller: Caller, entry: LoggedEvent) -> Json | None:
    event, sees = entry.event, runtime.policy.sees
    row: Json = {"cursor": entry.cursor, "at_ms": entry.at_ms, "type": event.type}
    if event.workspace_id is None:
        return row
    if caller.roots is None or any(sees(caller, folder) for folder in event.folders):
        return row | {"workspace_id": event.workspace_id} | event.details
    if event.type == "pane_updated" and (left := event.previous) and sees(caller, left.cwd):
        # It left this caller's roots, and where it went is not theirs to know.
        return row | {"type": "pane_closed", "workspace_id": left.workspace_id, "pane_id": left.pane_id}
    return None
