"""How a connector's roots and the owner's write roots bear on Herdr's panes and its own methods."""

from collections.abc import Iterator

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.herdr.records import Pane, most_urgent
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.runtime.context import Runtime

# The reads whose answers we know how to narrow. Any other could tell of things outside the roots.
_LISTINGS = frozenset(
    {"ping", "session.snapshot"}
    | {f"{subject}.{verb}" for subject in ("workspace", "tab", "pane", "agent") for verb in ("list", "get")}
)
# A screen can't be narrowed, so the parameter that picks it must be given.
_SCREENS = {
    "pane.read": "pane_id",
    "pane.selection.read": "pane_id",
    "pane.wait_for_output": "pane_id",
    "agent.read": "target",
}
# What each parameter that aims a method can name.
_SUBJECTS = {
    "workspace_id": "workspace",
    "tab_id": "tab",
    "pane_id": "pane",
    "source_pane_id": "pane",
    "target_pane_id": "pane",
    "target": "agent",
}
_OPENS_A_SHELL = frozenset({"workspace.create", "tab.create", "pane.split"})


def visible_panes(runtime: Runtime, caller: Caller) -> list[Pane]:
    panes = runtime.view.panes.values()
    return list(panes) if caller.roots is None else [p for p in panes if runtime.policy.sees(caller, p.cwd)]


def workspace_ids(runtime: Runtime, caller: Caller, wanted: str) -> set[str]:
    """Find, among the workspaces that a caller can see, the one with this id, else those with this label."""
    ids = {pane.workspace_id for pane in visible_panes(runtime, caller)}
    if wanted in ids:
        return {wanted}
    known = {key: workspace.label for key, workspace in runtime.view.workspaces.items() if key in ids}
    labelled = {key for key, label in known.items() if label.casefold() == wanted.casefold()}
    if labelled or not runtime.view.available:
        return labelled
    listed = [{"workspace_id": key, "label": label} for key, label in known.items()]
    raise ToolError("workspace_not_found", f"There is no workspace {wanted[:100]}.", workspaces=listed)


def targets(params: Json) -> Iterator[tuple[str, str]]:
    """Yield `(subject, id)` for each workspace, tab, pane or agent that `params` names."""
    for name, subject in _SUBJECTS.items():
        if params.get(name) is not None:
            yield subject, str(params[name])


def _named(panes: list[Pane], subject: str, wanted: str) -> list[Pane]:
    """List the panes that a target stands for, by current id or name only.

    Herdr also takes positions and former ids, which we can't vouch for.
    """
    if subject == "agent":
        return [pane for pane in panes if wanted in (pane.pane_id, pane.name)]
    return [pane for pane in panes if getattr(pane, f"{subject}_id") == wanted]


def folders_changed(view: LiveView, method: str, params: Json) -> list[str | None]:
    """List the folders that a changing method acts in.

    None stands for anywhere, such as the focused pane or all of Herdr.
    """
    if method in _OPENS_A_SHELL and isinstance(params.get("cwd"), str):
        return [params["cwd"]]
    if not method.startswith(("workspace.", "tab.", "pane.", "agent.")) or params.get("close_group"):
        return [None]
    if method in _OPENS_A_SHELL:  # Herdr's own settings choose the folder
        return [None]
    panes = list(view.panes.values())
    folders: list[str | None] = []
    for subject, wanted in targets(params):
        folders += [pane.cwd for pane in _named(panes, subject, wanted)] or [None]
    return folders or [None]


def require_narrowable(method: str, params: Json) -> None:
    if method in _SCREENS:
        if params.get(_SCREENS[method]) is None:
            raise ToolError("invalid_params", f"{_SCREENS[method]} is required.")
    elif method not in _LISTINGS:
        raise ToolError(
            "insufficient_scope",
            f"This connector is limited to certain roots, and {method} reaches beyond them.",
            hint="It can list, get and read the workspaces, tabs, panes and agents in its roots, "
            "and use herdr_exec, herdr_prompt and the herdr_mcp.* methods there.",
        )


class VisibleHerdr:
    """The part of Herdr that a connector limited to certain roots can see, as the view now has it."""

    def __init__(self, runtime: Runtime, caller: Caller) -> None:
        self._policy = runtime.policy
        self._caller = caller
        self._panes = visible_panes(runtime, caller)

    def require_targets(self, params: Json) -> None:
        """Refuse a target outside the caller's roots, with the same answer as for one that doesn't exist."""
        for subject, wanted in targets(params):
            if not _named(self._panes, subject, wanted):
                raise ToolError(
                    f"{subject}_not_found", f"There is no {subject} {wanted[:100]} in your roots."
                )

    def narrowed(self, result: Json) -> Json:
        narrowed = dict(result)
        for subject in ("workspace", "tab", "pane", "agent"):
            if isinstance(records := result.get(f"{subject}s"), list):
                narrowed[f"{subject}s"] = [kept for one in records if (kept := self._record(subject, one))]
            if subject in result:
                narrowed[subject] = self._record(subject, result[subject])
            focused = f"focused_{subject}_id"
            if focused in result and not _named(self._panes, subject, result[focused]):
                del narrowed[focused]
        if "layouts" in result:
            narrowed["layouts"] = []
        if isinstance(result.get("snapshot"), dict):
            narrowed["snapshot"] = self.narrowed(result["snapshot"])
        return narrowed

    def _record(self, subject: str, record: object) -> Json | None:
        if not isinstance(record, dict):
            return None
        if subject in ("pane", "agent"):
            if not self._policy.sees(self._caller, record.get("cwd")):
                return None
            elsewhere = not self._policy.sees(self._caller, record.get("foreground_cwd"))
            return {
                key: value for key, value in record.items() if not (elsewhere and key == "foreground_cwd")
            }
        panes = _named(self._panes, subject, str(record.get(f"{subject}_id")))
        if not panes:
            return None
        kept = {key: record[key] for key in ("workspace_id", "tab_id", "label", "number") if key in record}
        return kept | {
            "focused": any(pane.focused for pane in panes),
            "pane_count": len(panes),
            "agent_status": most_urgent(pane.agent_status for pane in panes),
        }
