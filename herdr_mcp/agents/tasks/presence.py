"""How each pane stands, and since when. Herdr has no timestamps."""

import time
from dataclasses import dataclass

from herdr_mcp.agents.tasks.task import now_ms
from herdr_mcp.herdr.records import BUSY, Pane
from herdr_mcp.herdr.view import LiveView


@dataclass(frozen=True, slots=True)
class Standing:
    """How a pane stands. It is replaced at each change, so the same object means that nothing happened."""

    status: str  # Herdr's; or "starting", "exited", "closed" or "unreachable"
    seq: int
    since: float  # on time.monotonic()
    since_ms: int
    cut_short: bool = False  # it went straight from working or blocked to gone
    witnessed: bool = True  # False if it was already so when we first looked

    @property
    def still_s(self) -> float:
        return time.monotonic() - self.since


def status_of(pane: Pane) -> str:
    """Return Herdr's status for a pane's agent, or "starting" or "exited"."""
    if pane.launch_pending and pane.agent_status != "blocked":
        return "starting"
    return pane.agent_status if pane.agent else "exited"


class Presence:
    """Keeps the `Standing` of each pane that has an agent or a task."""

    def __init__(self, view: LiveView) -> None:
        self._view = view
        self._standings: dict[str, Standing] = {}
        self._panes: dict[str, Pane] = {}

    def pane(self, terminal_id: str) -> Pane | None:
        return self._panes.get(terminal_id)

    def standing(self, terminal_id: str) -> Standing:
        if terminal_id not in self._standings:
            self._update(terminal_id)
        return self._standings[terminal_id]

    def touch(self, terminal_id: str) -> None:
        """Note that we typed into a pane, so that its stillness starts again."""
        standing = self.standing(terminal_id)
        self._standings[terminal_id] = Standing(standing.status, standing.seq, time.monotonic(), now_ms())

    def sync(self, followed: set[str]) -> set[str]:
        """Take in the view, and say which of the `followed` terminals changed."""
        before = self._panes
        self._panes = {pane.terminal_id: pane for pane in self._view.panes.values()}
        wanted = followed | {pane.terminal_id for pane in self._view.agents.values()}
        self._standings = {
            terminal: standing for terminal, standing in self._standings.items() if terminal in wanted
        }
        changed = {terminal for terminal in wanted if self._update(terminal)}
        return {t for t in followed if t in changed or before.get(t) != self._panes.get(t)}

    def _update(self, terminal_id: str) -> bool:
        pane, old = self._panes.get(terminal_id), self._standings.get(terminal_id)
        if not self._view.available:
            status, seq = "unreachable", 0
        else:
            status, seq = (status_of(pane), pane.state_change_seq) if pane else ("closed", 0)
        # Looking at a finished agent turns "done" into "idle", and that is no activity.
        if old and old.seq == seq and (old.status == status or (old.status, status) == ("done", "idle")):
            return False
        cut_short = old is not None and old.status in BUSY
        witnessed = old is not None and old.status != "unreachable"
        self._standings[terminal_id] = Standing(status, seq, time.monotonic(), now_ms(), cut_short, witnessed)
        return True
