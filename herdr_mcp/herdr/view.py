"""The live view of Herdr.

Only a snapshot changes the view. Herdr's events are the cue to take one, and one is taken every few
seconds regardless, so an event that is lost, late, repeated or out of order can't make the view wrong.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self

from herdr_mcp.contract.results import Json
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.api import Herdr
from herdr_mcp.herdr.client import HerdrClient, HerdrError, HerdrUnavailable
from herdr_mcp.herdr.events import Event, EventLog, differences
from herdr_mcp.herdr.locations import find_socket
from herdr_mcp.herdr.records import Pane, Snapshot, Tab, Workspace, parse_snapshot
from herdr_mcp.herdr.snapshots import SnapshotReader
from herdr_mcp.herdr.streams import LAYOUT_SUBSCRIPTIONS, Stream, status_subscriptions

PATIENCE_S = 3.0
PATIENCE_WHEN_UNAVAILABLE_S = 0.3
CORRECTION_INTERVAL_S = 2.0
UNCUED_INTERVAL_S = 0.35  # while a change may come with no event
ABSENT_INTERVAL_S = 1.0
SHORTEST_GAP_S = 0.05
LONGEST_GAP_S = 0.4

Listener = Callable[[Sequence[Event]], None]

log = get_logger("herdr")


class LiveView:
    """Herdr's workspaces, tabs, panes and agents, kept current. Use it as an async context manager.

    While Herdr isn't running the view is empty; while it runs but doesn't answer, the view keeps what it
    last saw. `available` is False in both cases, so check it before concluding that a pane has closed.
    """

    def __init__(self, settings: Settings) -> None:
        self.client = HerdrClient(find_socket(settings))
        self.herdr = Herdr(self.client)
        self.available = False
        self.problem: str | None = "Herdr hasn't answered yet."  # why it isn't available
        self.warnings: tuple[str, ...] = ()
        self.revision = 0  # rises on any change
        self.version: str | None = None
        self.protocol: int | None = None
        self.workspaces: Mapping[str, Workspace] = {}
        self.tabs: Mapping[str, Tab] = {}
        self.panes: Mapping[str, Pane] = {}
        self.agents: Mapping[str, Pane] = {}  # the panes that hold one
        self.events = EventLog()
        # Given an agent as Herdr reports it, returns it as it really is.
        self.second_opinion: Callable[[Pane], Awaitable[Pane]] | None = None
        self._reader = SnapshotReader(self.herdr)
        self._raw: Json = {}
        self._as_reported = Snapshot()
        self._last_seen: Snapshot | None = None
        self._listeners: list[Listener] = []
        self._changed = asyncio.Event()
        self._cued = asyncio.Event()
        self._reading: asyncio.Task[None] | None = None
        self._next_reading: asyncio.Task[None] | None = None
        self._layout_stream = Stream(self.herdr, self._cued.set, self._announce)
        self._status_stream = Stream(self.herdr, self._cued.set, self._announce)
        self._keeper: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        await self.refresh(patience=PATIENCE_S)
        self._keeper = asyncio.create_task(self._keep_current())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listeners.clear()
        tasks = [task for task in (self._keeper, self._next_reading, self._reading) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await asyncio.gather(self._layout_stream.close(), self._status_stream.close())

    @property
    def streaming(self) -> bool:
        """Tell whether Herdr's events are arriving. If not, the view is kept by snapshots alone."""
        return self._layout_stream.open

    def pane_of_terminal(self, terminal_id: str) -> Pane | None:
        return next((pane for pane in self.panes.values() if pane.terminal_id == terminal_id), None)

    def listen(self, listener: Listener) -> Callable[[], None]:
        """Call `listener(events)` after every change; `events` may be empty. Returns the way to stop."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener) if listener in self._listeners else None

    async def changed(self, revision: int) -> None:
        """Wait until the view has moved on from `revision`."""
        while self.revision == revision:
            await self._changed.wait()

    async def refresh(self, *, patience: float | None = None) -> None:
        """Wait for a snapshot begun after this call. Never raises; concurrent callers share one.

        A Herdr that hangs makes this take up to 20 s, unless `patience` gives fewer.
        """
        if self._next_reading is None:
            self._next_reading = asyncio.create_task(self._read_in_turn())
        await asyncio.wait([self._next_reading], timeout=patience)

    async def catch_up(self) -> None:
        """Refresh for someone who waits for an answer, which a Herdr known to hang mustn't hold up."""
        await self.refresh(patience=PATIENCE_S if self.available else PATIENCE_WHEN_UNAVAILABLE_S)

    async def require(self) -> None:
        """Refresh, and raise `herdr_unavailable` unless Herdr answered."""
        await self.refresh()
        if self.problem:
            raise HerdrUnavailable(self.problem)

    async def _read_in_turn(self) -> None:
        if self._reading and not self._reading.done():
            await asyncio.wait([self._reading])
        self._reading, self._next_reading = self._next_reading, None
        try:
            raw, warnings = await self._reader.read()
        except HerdrUnavailable as error:
            self._lose(error.message, keep=False)
        except HerdrError as error:
            self._lose(f"Herdr is running but can't be read: {error.message[:200]}", keep=True)
        else:
            if raw != self._raw:
                self._raw, self._as_reported = raw, parse_snapshot(raw)
            self._accept(await self._corrected(self._as_reported), warnings)
        self._layout_stream.want(LAYOUT_SUBSCRIPTIONS if self.available else ())
        self._status_stream.want(status_subscriptions(self.agents) if self.available else ())

    async def _corrected(self, snapshot: Snapshot) -> Snapshot:
        changed = {}
        for pane in snapshot.panes.values():
            if pane.agent and self.second_opinion:
                with suppress(HerdrError):
                    if (corrected := await self.second_opinion(pane)) is not pane:
                        changed[pane.pane_id] = corrected
        return snapshot.with_panes(changed) if changed else snapshot

    def _accept(self, snapshot: Snapshot, warnings: tuple[str, ...]) -> None:
        last = self._last_seen
        if self.available and snapshot == last and warnings == self.warnings:
            return
        events = list(differences(last, snapshot)) if last else []
        if not self.available and self.revision:
            log.info("Herdr is available", version=snapshot.version)
            events = [Event("herdr_available"), *(events if last else differences(Snapshot(), snapshot))]
        self._last_seen = snapshot
        self.available, self.problem, self.warnings = True, None, warnings
        self._show(snapshot)
        self._announce(events)

    def _lose(self, problem: str, *, keep: bool) -> None:
        warnings = (f"{problem} Its panes are shown as last seen.",) if keep and self.panes else ()
        if (problem, warnings) == (self.problem, self.warnings):
            return
        events = [Event("herdr_unavailable")] if self.available else []
        if events:
            log.warning(problem)
        self.available, self.problem, self.warnings = False, problem, warnings
        if not keep:
            self._show(Snapshot())
        self._announce(events)

    def _show(self, snapshot: Snapshot) -> None:
        self.workspaces, self.tabs, self.panes = snapshot.workspaces, snapshot.tabs, snapshot.panes
        self.agents = {pane_id: pane for pane_id, pane in snapshot.panes.items() if pane.is_agent}
        self.version, self.protocol = snapshot.version, snapshot.protocol

    def _announce(self, events: Sequence[Event] = ()) -> None:
        self.revision += 1
        self.events.add(events)
        self._changed.set()
        self._changed = asyncio.Event()
        for listener in list(self._listeners):
            try:
                listener(events)
            except Exception:
                log.exception("a listener to Herdr's changes failed")

    async def _keep_current(self) -> None:
        gap = SHORTEST_GAP_S
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._interval()):
                    await self._cued.wait()
            cued, cursor = self._cued.is_set(), self.events.cursor
            self._cued.clear()
            await self.refresh()
            # Cues that reveal no event (0.8 replaying its history, a ticking title) are heeded less often.
            gap = min(gap * 2, LONGEST_GAP_S) if cued and cursor == self.events.cursor else SHORTEST_GAP_S
            await asyncio.sleep(gap)

    def _interval(self) -> float:
        if not self.available:
            return ABSENT_INTERVAL_S
        cues_arrive = self._layout_stream.open and (self._status_stream.open or not self.agents)
        return CORRECTION_INTERVAL_S if cues_arrive else UNCUED_INTERVAL_S
