"""Workspaces, tabs and panes, their records, and the events that changing them gives."""

import itertools
import os
import time
from collections import deque
from dataclasses import dataclass, field

from tests.support.herdr_standin import INERT, detection
from tests.support.herdr_standin.terminal import Terminal

_DIGITS = "123456789ABCDEFGHJKMNPQRSTVWXYZ0"
_URGENCY = ("unknown", "idle", "working", "done", "blocked")
_MISSES_TO_FORGET = 20
_terminals = itertools.count(1)


class Refusal(Exception):
    def __init__(self, code, message):
        self.error = {"code": code, "message": message}


def numeral(number):
    return (numeral((number - 1) // 32) if number > 32 else "") + _DIGITS[(number - 1) % 32]


def present(record):
    return {key: value for key, value in record.items() if value is not None}


@dataclass(eq=False)
class Workspace:
    serial: int
    label: str | None
    tabs: list = field(default_factory=list)
    active: "Tab | None" = None
    tabs_made: int = 0
    panes_made: int = 0

    @property
    def id(self):
        return f"w{numeral(self.serial)}"

    @property
    def panes(self):
        return [pane for tab in self.tabs for pane in tab.panes]


@dataclass(eq=False)
class Tab:
    id: str
    workspace: Workspace
    label: str | None
    panes: list = field(default_factory=list)
    active: "Pane | None" = None


@dataclass(eq=False)
class Pane:
    id: str
    tab: Tab
    terminal: Terminal = None
    terminal_id: str = field(default_factory=lambda: f"term_{time.time_ns() // 1000:x}{next(_terminals):x}")
    label: str | None = None
    title: str | None = None
    shown_title: str = ""
    revision: int = 0
    detected: str | None = None
    detected_at: float = 0
    misses: int = 0
    reported: tuple | None = None  # (kind, state)
    agent: str | None = None
    state: str = "unknown"
    seen: bool = True
    state_change_seq: int = 0
    completion_seq: int | None = None
    agent_session: dict | None = None
    name: str | None = None
    launch: dict | None = None
    ready: bool = False

    @property
    def status(self):
        return "done" if self.state == "idle" and not self.seen else self.state


class Session:
    def __init__(self, newer, grace):
        self.newer = newer
        self.grace = grace
        self.overlooks_new_agents = False
        self.workspaces = []
        self.active = None
        self.workspaces_made = 0
        self.history = deque(maxlen=512)
        self.listeners = []
        self._state_changes = 0

    @property
    def tabs(self):
        return [tab for workspace in self.workspaces for tab in workspace.tabs]

    @property
    def panes(self):
        return [pane for tab in self.tabs for pane in tab.panes]

    @property
    def agents(self):
        return [pane for pane in self.panes if pane.agent or pane.name]

    @property
    def focused(self):
        return self.active and self.active.active.active

    def emit(self, kind, **data):
        self.history.append((kind, present(data)))
        for listener in self.listeners:
            listener(kind, present(data))

    def workspace_record(self, workspace):
        folder = workspace.panes[0].terminal.cwd()
        return {
            "workspace_id": workspace.id,
            "number": self.workspaces.index(workspace) + 1,
            "label": workspace.label or ("~" if folder == os.environ["HOME"] else os.path.basename(folder)),
            "focused": workspace is self.active,
            "pane_count": len(workspace.panes),
            "tab_count": len(workspace.tabs),
            "active_tab_id": workspace.active.id,
            "agent_status": max((pane.status for pane in workspace.panes), key=_URGENCY.index),
        }

    def tab_record(self, tab):
        number = tab.workspace.tabs.index(tab) + 1
        return {
            "tab_id": tab.id,
            "workspace_id": tab.workspace.id,
            "number": number,
            "label": tab.label or str(number),
            "focused": tab is self.focused.tab,
            "pane_count": len(tab.panes),
            "agent_status": max((pane.status for pane in tab.panes), key=_URGENCY.index),
        }

    def _shared_record(self, pane):
        return {
            "pane_id": pane.id,
            "terminal_id": pane.terminal_id,
            "workspace_id": pane.tab.workspace.id,
            "tab_id": pane.tab.id,
            "focused": pane is self.focused,
            "cwd": (cwd := pane.terminal.cwd()),
            "foreground_cwd": pane.terminal.foreground_leader()[1] or cwd,
            "agent": pane.agent,
            "agent_status": pane.status,
            "agent_session": pane.agent_session,
            "title": pane.title,
            "terminal_title": pane.terminal.screen.title or None,
            "terminal_title_stripped": detection.without_spinner(pane.terminal.screen.title) or None,
            "revision": pane.revision,
        }

    def pane_record(self, pane):
        scroll = {"offset_from_bottom": 0, "max_offset_from_bottom": 0, "viewport_rows": 39}
        return present(self._shared_record(pane) | {"label": pane.label, "scroll": scroll})

    def agent_record(self, pane):
        own = {
            "name": pane.name,
            "state_change_seq": pane.state_change_seq,
            "completion_seq": pane.completion_seq if self.newer else None,
            "launch_pending": bool(pane.launch) or None,
            "interactive_ready": pane.ready or None,
        }
        return present(self._shared_record(pane) | own)

    def add_workspace(self, label):
        self.workspaces_made += 1
        self.workspaces.append(Workspace(self.workspaces_made, label))
        self.active = self.active or self.workspaces[-1]
        return self.workspaces[-1]

    def add_tab(self, workspace, label, tab_id=None):
        workspace.tabs_made += 1
        workspace.tabs.append(
            Tab(tab_id or f"{workspace.id}:t{numeral(workspace.tabs_made)}", workspace, label)
        )
        workspace.active = workspace.active or workspace.tabs[-1]
        return workspace.tabs[-1]

    def next_pane_id(self, workspace):
        workspace.panes_made += 1
        return f"{workspace.id}:p{numeral(workspace.panes_made)}"

    def add_pane(self, tab, cwd, env, pane_id=None):
        pane = Pane(pane_id or self.next_pane_id(tab.workspace), tab)
        own = {
            "TERM": "xterm-256color",
            "HERDR_ENV": "1",
            "HERDR_WORKSPACE_ID": tab.workspace.id,
            "HERDR_TAB_ID": tab.id,
            "HERDR_PANE_ID": pane.id,
        }
        folder = cwd if cwd and os.path.isdir(cwd) else os.environ["HOME"]
        pane.terminal = Terminal(
            folder,
            None if INERT in env else os.environ | env | own,
            lambda: self.close_pane(pane, "pane.exited"),
        )
        tab.panes.append(pane)
        tab.active = tab.active or pane
        return pane

    def focus(self, pane):
        self.active, pane.tab.workspace.active, pane.tab.active = pane.tab.workspace, pane.tab, pane
        for shown in pane.tab.panes:
            if not shown.seen:
                shown.seen = True
                self._announce_status(shown)
        self.emit("pane.focused", pane_id=pane.id, workspace_id=self.active.id)

    def close_pane(self, pane, event=None):
        pane.terminal.close()
        if event:
            self.emit(event, pane_id=pane.id, workspace_id=pane.tab.workspace.id)
        self.detach(pane, pane.tab)

    def detach(self, pane, tab):
        """An emptied tab closes, and so does an emptied workspace."""
        workspace = tab.workspace
        tab.panes.remove(pane)
        if tab.active is pane:
            tab.active = next(iter(tab.panes), None)
        if not tab.panes:
            workspace.tabs.remove(tab)
            if workspace.active is tab:
                workspace.active = next(iter(workspace.tabs), None)
            self.emit("tab.closed", tab_id=tab.id, workspace_id=workspace.id)
        if not workspace.tabs:
            self.workspaces.remove(workspace)
            if self.active is workspace:
                self.active = next(iter(self.workspaces), None)
            self.emit("workspace.closed", workspace_id=workspace.id)

    def observe(self, pane):
        """One tick of detection."""
        now, screen = time.monotonic(), pane.terminal.screen
        if (title := detection.without_spinner(screen.title)) != pane.shown_title:
            pane.shown_title = title
            pane.revision += 1
            self.emit("pane.updated", pane=self.pane_record(pane))
        kind = detection.kind_of(pane.terminal.foreground_leader()[0])
        # A starting agent has no name between two execs. Herdr, too, waits unless the shell is back.
        unnamed = kind is None and pane.terminal.foreground_group() != pane.terminal.pid
        pane.misses = pane.misses + 1 if unnamed else 0
        if 0 < pane.misses < _MISSES_TO_FORGET:
            kind = pane.detected
        if kind != pane.detected and (pane.detected or not self.overlooks_new_agents):
            if pane.detected:
                pane.reported = pane.agent_session = pane.name = pane.launch = None
                pane.ready = False
            pane.detected, pane.detected_at = kind, now
        kind = pane.detected
        settled = kind and now - pane.detected_at >= self.grace
        state = detection.state_of(kind, screen.title, screen.read("detection")[0]) if settled else "unknown"
        self._set_state(pane, *(pane.reported or (kind, state)))
        if launch := pane.launch:
            if pane.agent == launch["kind"] and pane.state == "blocked":
                launch["deadline"] = float("inf")
            elif pane.agent == launch["kind"] and pane.state == "idle" and now >= launch["ready_after"]:
                pane.launch, pane.ready = None, True
                self.emit("pane.updated", pane=self.pane_record(pane))
            elif now >= launch["deadline"]:
                pane.launch = pane.name = None
                self.emit("pane.updated", pane=self.pane_record(pane))

    def _set_state(self, pane, kind, state):
        if kind != pane.agent:
            where = {"pane_id": pane.id, "workspace_id": pane.tab.workspace.id}
            self.emit("pane.agent_detected", **where, agent=kind or pane.agent, released=not kind or None)
            pane.agent = kind
        if state != pane.state:
            self._state_changes += 1
            finished = state == "idle" and pane.state in ("working", "blocked")
            pane.seen = not finished or pane.tab is self.focused.tab
            pane.state, pane.state_change_seq = state, self._state_changes
            pane.completion_seq = self._state_changes if finished else None
            self._announce_status(pane)

    def _announce_status(self, pane):
        where = {"pane_id": pane.id, "workspace_id": pane.tab.workspace.id}
        self.emit("pane.agent_status_changed", **where, agent_status=pane.status, agent=pane.agent)

    def saved(self):
        return [
            {
                "workspace": [workspace.serial, workspace.label, workspace.tabs_made, workspace.panes_made],
                "tabs": [
                    [
                        tab.id,
                        tab.label,
                        [[p.id, p.label, p.terminal.cwd(), p.terminal.pid] for p in tab.panes],
                    ]
                    for tab in workspace.tabs
                ],
            }
            for workspace in self.workspaces
        ]

    def restore(self, saved):
        for entry in saved:
            workspace = self.add_workspace(None)
            workspace.serial, workspace.label, tabs_made, workspace.panes_made = entry["workspace"]
            for tab_id, tab_label, panes in entry["tabs"]:
                tab = self.add_tab(workspace, tab_label, tab_id)
                for pane_id, label, cwd, had_shell in panes:
                    self.add_pane(tab, cwd, {} if had_shell else {INERT: "1"}, pane_id).label = label
            workspace.tabs_made = tabs_made
        self.workspaces_made = max((workspace.serial for workspace in self.workspaces), default=0)
