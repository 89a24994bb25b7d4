"""Subscriptions to Herdr's events, kept open. What an event says is not used: it is only a cue to look."""

import asyncio
from collections.abc import Callable, Collection

from herdr_mcp.contract.results import Json
from herdr_mcp.herdr.api import Herdr
from herdr_mcp.herdr.client import HerdrError

FIRST_RETRY_S = 0.1
LAST_RETRY_S = 5.0
MAX_STATUS_SUBSCRIPTIONS = 12

_LAYOUT_EVENTS = {
    "workspace": ("created", "updated", "renamed", "moved", "closed", "focused"),
    "tab": ("created", "closed", "focused", "renamed", "moved"),
    "pane": ("created", "closed", "updated", "focused", "moved", "exited", "agent_detected"),
}
LAYOUT_SUBSCRIPTIONS: tuple[Json, ...] = tuple(
    {"type": f"{subject}.{change}"} for subject, changes in _LAYOUT_EVENTS.items() for change in changes
)


def status_subscriptions(pane_ids: Collection[str]) -> tuple[Json, ...]:
    """List the subscriptions to these agents' states, or none if there are over a dozen.

    Herdr has no event for every agent's state: each pane must be named, and Herdr then polls it ten times a
    second. Past a dozen that costs Herdr more than frequent snapshots do.
    """
    if len(pane_ids) > MAX_STATUS_SUBSCRIPTIONS:
        return ()
    return tuple({"type": "pane.agent_status_changed", "pane_id": pane_id} for pane_id in sorted(pane_ids))


class Stream:
    """One subscription, opened again whenever it ends.

    `cue` is called for each event, and at each opening and end, when events may have been missed.
    """

    def __init__(self, herdr: Herdr, cue: Callable[[], None], toggled: Callable[[], None]) -> None:
        self.open = False
        self._herdr = herdr
        self._cue = cue
        self._toggled = toggled
        self._subscriptions: tuple[Json, ...] = ()
        self._task: asyncio.Task[None] | None = None

    def want(self, subscriptions: tuple[Json, ...]) -> None:
        """Subscribe to these in place of the last.

        Herdr can't change a subscription, so a new list means a new connection.
        """
        if subscriptions != self._subscriptions:
            if self._task:
                self._task.cancel()
            self._set_open(False)
            self._subscriptions = subscriptions
            self._task = asyncio.create_task(self._follow(subscriptions)) if subscriptions else None

    async def close(self) -> None:
        task = self._task
        self.want(())
        if task:
            await asyncio.wait([task])

    def _set_open(self, now_open: bool) -> None:
        if now_open != self.open:
            self.open = now_open
            self._toggled()

    async def _follow(self, subscriptions: tuple[Json, ...]) -> None:
        clock = asyncio.get_running_loop().time
        pause = FIRST_RETRY_S
        while True:
            began = clock()
            try:
                async with self._herdr.subscribe(subscriptions) as (_, connection):
                    self._set_open(True)
                    while True:
                        self._cue()
                        await connection.receive()
            except HerdrError:  # among them `events_lost`, and a pane that closed before we subscribed
                self._set_open(False)
                self._cue()
            pause = FIRST_RETRY_S if clock() - began > LAST_RETRY_S else min(pause * 2, LAST_RETRY_S)
            await asyncio.sleep(pause)
