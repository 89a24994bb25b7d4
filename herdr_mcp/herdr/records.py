"""What Herdr holds, as immutable records. Unknown fields are ignored and absent ones get a default."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from herdr_mcp.contract.results import Json

AT_REST = ("idle", "done")  # "done" only adds that nobody has looked at the pane since
BUSY = ("working", "blocked")


@dataclass(frozen=True, slots=True)
class Workspace:
    """One of Herdr's workspaces, which holds tabs."""

    workspace_id: str
    label: str = ""
    number: int = 0  # its place on screen
    focused: bool = False
    active_tab_id: str | None = None
    agent_status: str = "unknown"


@dataclass(frozen=True, slots=True)
class Tab:
    """One tab of a workspace, which holds panes."""

    tab_id: str
    workspace_id: str
    label: str = ""  # an unlabelled tab shows its position
    number: int = 0
    focused: bool = False
    agent_status: str = "unknown"


@dataclass(frozen=True, slots=True)
class ReportedSession:
    """An agent's session, as its Herdr integration reported it."""

    kind: str  # id or path
    value: str


@dataclass(frozen=True, slots=True)
class Pane:
    """A terminal in a tab, with its agent if it has one."""

    pane_id: str  # changes on a move to another workspace, and can be reused after Herdr restarts
    terminal_id: str  # survives a move, and is never reused
    workspace_id: str
    tab_id: str
    cwd: str | None = None  # the shell's
    agent: str | None = None  # the kind; None for a plain terminal, and while an agent is being launched
    agent_status: str = "unknown"  # idle, working, blocked, done or unknown
    focused: bool = False
    foreground_cwd: str | None = None
    label: str | None = None
    title: str | None = None  # the reported title, else the program's own without its spinner
    is_agent: bool = False  # Herdr lists it as an agent
    name: str | None = None  # the agent's
    state_change_seq: int = 0  # rises with each change of state, even one that we didn't see
    completion_seq: int | None = None  # Herdr 0.9.2 and later
    launch_pending: bool = False
    interactive_ready: bool = False
    agent_session: ReportedSession | None = None


@dataclass(frozen=True, slots=True)
class Processes:
    """What runs in a pane."""

    shell_pid: int | None
    foreground_group: int | None
    foreground_pids: tuple[int, ...]

    @property
    def only_the_shell(self) -> bool:
        """Whether the shell itself is in the foreground, with no program that it started."""
        return self.shell_pid is not None and self.foreground_group == self.shell_pid


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All that Herdr holds at one moment. Each mapping is by id, in Herdr's order."""

    workspaces: Mapping[str, Workspace] = field(default_factory=dict)
    tabs: Mapping[str, Tab] = field(default_factory=dict)
    panes: Mapping[str, Pane] = field(default_factory=dict)
    version: str | None = None
    protocol: int | None = None

    def with_panes(self, changed: Mapping[str, Pane]) -> "Snapshot":
        """Return a copy with some panes replaced, and the statuses of their tabs and workspaces to match."""
        panes = {**self.panes, **changed}
        tabs, workspaces = dict(self.tabs), dict(self.workspaces)
        for tab_id in tabs.keys() & {pane.tab_id for pane in changed.values()}:
            status = most_urgent(pane.agent_status for pane in panes.values() if pane.tab_id == tab_id)
            tabs[tab_id] = replace(tabs[tab_id], agent_status=status)
        for key in workspaces.keys() & {pane.workspace_id for pane in changed.values()}:
            status = most_urgent(pane.agent_status for pane in panes.values() if pane.workspace_id == key)
            workspaces[key] = replace(workspaces[key], agent_status=status)
        return replace(self, panes=panes, tabs=tabs, workspaces=workspaces)


def most_urgent(statuses: Iterable[str]) -> str:
    """Roll panes' statuses up into their tab's or workspace's, as Herdr does."""
    found = set(statuses)
    return next((status for status in ("blocked", "done", "working", "idle") if status in found), "unknown")


def _text(record: Json, key: str) -> str | None:
    value = record.get(key)
    return value if isinstance(value, str) and value else None


def _number(record: Json, key: str) -> int | None:
    value = record.get(key)
    return value if isinstance(value, int) else None


def _folder(record: Json, key: str) -> str | None:
    path = _text(record, key)
    return path if path and path.startswith("/") and "\0" not in path else None


def _identified(records: Any, key: str) -> Iterator[tuple[str, Json]]:
    for record in records if isinstance(records, list) else ():
        if isinstance(record, dict) and (identity := _text(record, key)):
            yield identity, record


def parse_pane(record: Json) -> Pane:
    """Parse a pane record or an agent record, such as `agent.get` gives."""
    session = record.get("agent_session")
    value = _text(session, "value") if isinstance(session, dict) else None
    return Pane(
        pane_id=_text(record, "pane_id") or "",
        terminal_id=_text(record, "terminal_id") or "",
        workspace_id=_text(record, "workspace_id") or "",
        tab_id=_text(record, "tab_id") or "",
        cwd=_folder(record, "cwd"),
        agent=_text(record, "agent"),
        agent_status=_text(record, "agent_status") or "unknown",
        focused=record.get("focused") is True,
        foreground_cwd=_folder(record, "foreground_cwd"),
        label=_text(record, "label"),
        title=_text(record, "title") or _text(record, "terminal_title_stripped"),
        is_agent="state_change_seq" in record or bool(_text(record, "agent") or _text(record, "name")),
        name=_text(record, "name"),
        state_change_seq=_number(record, "state_change_seq") or 0,
        completion_seq=_number(record, "completion_seq"),
        launch_pending=record.get("launch_pending") is True,
        interactive_ready=record.get("interactive_ready") is True,
        agent_session=ReportedSession(_text(record["agent_session"], "kind") or "id", value)
        if value
        else None,
    )


def parse_processes(record: Json) -> Processes:
    listed = record.get("foreground_processes")
    foreground = [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    return Processes(
        shell_pid=_number(record, "shell_pid"),
        foreground_group=_number(record, "foreground_process_group_id"),
        foreground_pids=tuple(pid for item in foreground if (pid := _number(item, "pid"))),
    )


def parse_snapshot(snapshot: Json) -> Snapshot:
    """Turn Herdr's snapshot into records, leaving out any that has no id."""
    agents = dict(_identified(snapshot.get("agents"), "pane_id"))
    return Snapshot(
        workspaces={
            workspace_id: Workspace(
                workspace_id,
                label=_text(record, "label") or "",
                number=_number(record, "number") or 0,
                focused=record.get("focused") is True,
                active_tab_id=_text(record, "active_tab_id"),
                agent_status=_text(record, "agent_status") or "unknown",
            )
            for workspace_id, record in _identified(snapshot.get("workspaces"), "workspace_id")
        },
        tabs={
            tab_id: Tab(
                tab_id,
                workspace_id=_text(record, "workspace_id") or "",
                label=_text(record, "label") or "",
                number=_number(record, "number") or 0,
                focused=record.get("focused") is True,
                agent_status=_text(record, "agent_status") or "unknown",
            )
            for tab_id, record in _identified(snapshot.get("tabs"), "tab_id")
        },
        panes={
            pane_id: parse_pane(record | agents.get(pane_id, {}))
            for pane_id, record in _identified(snapshot.get("panes"), "pane_id")
        },
        version=_text(snapshot, "version"),
        protocol=_number(snapshot, "protocol"),
    )
