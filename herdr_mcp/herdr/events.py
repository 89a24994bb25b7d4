"""What happened in Herdr, worked out from one snapshot to the next.

Herdr's own events can't serve as history: 0.8 replays old ones with no marker, 0.9 can drop them, and
closing a tab says nothing of its panes. A difference between two snapshots has none of those faults.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from herdr_mcp.contract.results import Json
from herdr_mcp.herdr.records import Pane, Snapshot, Tab, Workspace

KEPT_EVENTS = 2000


@dataclass(frozen=True, slots=True)
class Event:
    """One difference between two of Herdr's snapshots."""

    type: str
    workspace_id: str | None = None
    details: Json = field(default_factory=dict)
    pane: Pane | None = None  # as it is now; for a closed one, as it last was
    previous: Pane | None = None
    folders: tuple[str | None, ...] = ()  # of the panes it concerns, which decide who may hear of it


def _pane_events(old: Pane | None, new: Pane) -> Iterator[Event]:
    def event(kind: str, **details: object) -> Event:
        return Event(kind, new.workspace_id, {"pane_id": new.pane_id, **details}, new, old, (new.cwd,))

    if old is None:
        yield event("pane_created", cwd=new.cwd)
    else:
        if (old.pane_id, old.tab_id) != (new.pane_id, new.tab_id):
            yield event("pane_moved", previous_pane_id=old.pane_id, tab_id=new.tab_id)
        if (old.cwd, old.label) != (new.cwd, new.label):
            yield event("pane_updated", cwd=new.cwd, label=new.label)
        if old.agent and old.agent != new.agent:
            yield event("agent_exited", agent=old.agent)
    if not new.agent:
        return
    if old is None or old.agent != new.agent:
        yield event("agent_detected", agent=new.agent, agent_status=new.agent_status)
    elif (old.agent_status, old.state_change_seq) != (new.agent_status, new.state_change_seq):
        # The same status twice is a turn that began and ended between two looks.
        yield event(
            "agent_status_changed", agent=new.agent, agent_status=new.agent_status, previous=old.agent_status
        )


def _workspace_event(kind: str, workspace: Workspace, snapshot: Snapshot) -> Event:
    folders = (pane.cwd for pane in snapshot.panes.values() if pane.workspace_id == workspace.workspace_id)
    return Event(kind, workspace.workspace_id, {"label": workspace.label}, folders=tuple(folders))


def _tab_event(kind: str, tab: Tab, snapshot: Snapshot) -> Event:
    folders = (pane.cwd for pane in snapshot.panes.values() if pane.tab_id == tab.tab_id)
    return Event(kind, tab.workspace_id, {"tab_id": tab.tab_id, "label": tab.label}, folders=tuple(folders))


def differences(old: Snapshot, new: Snapshot) -> Iterator[Event]:
    """List what happened between two snapshots.

    Closings come first, because a restarted Herdr can give a closed pane's id to a new one.
    """
    before = {pane.terminal_id or pane.pane_id: pane for pane in old.panes.values()}
    after = {pane.terminal_id or pane.pane_id: pane for pane in new.panes.values()}
    for terminal, pane in before.items():
        if terminal not in after:
            yield Event(
                "pane_closed", pane.workspace_id, {"pane_id": pane.pane_id}, pane, folders=(pane.cwd,)
            )
    for tab_id, tab in old.tabs.items():
        if tab_id not in new.tabs:
            yield _tab_event("tab_closed", tab, old)
    for workspace_id, workspace in old.workspaces.items():
        if workspace_id not in new.workspaces:
            yield _workspace_event("workspace_closed", workspace, old)
    for workspace_id, workspace in new.workspaces.items():
        if workspace_id not in old.workspaces:
            yield _workspace_event("workspace_created", workspace, new)
        elif old.workspaces[workspace_id].label != workspace.label:
            yield _workspace_event("workspace_renamed", workspace, new)
    for tab_id, tab in new.tabs.items():
        if tab_id not in old.tabs:
            yield _tab_event("tab_created", tab, new)
        elif (label := old.tabs[tab_id].label) != tab.label and not (label + tab.label).isdigit():
            yield _tab_event("tab_renamed", tab, new)  # two numbers are only a change of position
    for terminal, pane in after.items():
        if before.get(terminal) != pane:
            yield from _pane_events(before.get(terminal), pane)


@dataclass(frozen=True, slots=True)
class LoggedEvent:
    """An event with its time and its place in the log."""

    cursor: int
    at_ms: int
    event: Event


class EventLog:
    """The latest events. Cursors count up from the clock, so one from an earlier run is recognised."""

    def __init__(self) -> None:
        self.cursor = time.time_ns() // 1_000_000
        self._entries: deque[LoggedEvent] = deque(maxlen=KEPT_EVENTS)

    def add(self, events: Iterable[Event]) -> None:
        now_ms = time.time_ns() // 1_000_000
        for event in events:
            self.cursor += 1
            self._entries.append(LoggedEvent(self.cursor, now_ms, event))

    def since(self, cursor: int) -> tuple[list[LoggedEvent], bool]:
        """Return the events after `cursor`, and whether it was lost.

        A lost cursor, or 0, gets all that are kept.
        """
        oldest = self.cursor - len(self._entries)
        if oldest <= cursor <= self.cursor:
            return list(islice(self._entries, cursor - oldest, None)), False
        return list(self._entries), cursor != 0
