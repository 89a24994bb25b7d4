"""One command as the runtime sees it: its record, and waiting on it."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress

from herdr_mcp.contract.results import Json
from herdr_mcp.workstation.commands import record

_FIRST_POLL_S = 0.02
_SLOWEST_POLL_S = 0.25


class CommandSession:
    """A command's state. Our own keeper reports it; after a restart, or from a pane, it is read from disk."""

    def __init__(self, store: str, fields: Json, *, reported: bool) -> None:
        self.id = os.path.basename(store)
        self.store = store
        self.fields = fields
        self.reported = reported
        self.kept = True  # a keeper has it: it runs, or a child of it still holds its output open
        self.users = 0  # calls that are working with it, which retention must not undercut
        self.shown_bytes = 0  # how far callers have been given its output
        self._changed = asyncio.Event()

    @property
    def has_terminal(self) -> bool:
        return bool(self.fields.get("tty"))

    @property
    def folder(self) -> str:
        return str(self.fields["folder"])

    @property
    def exit_code(self) -> int | None:
        return self.fields.get("exit_code")

    @property
    def running(self) -> bool:
        return self.kept and self.exit_code is None

    @property
    def steps(self) -> list[record.StepRecord]:
        return [record.StepRecord(*step[:4]) for step in self.fields.get("steps", ())]

    def update(self, fields: Json | None) -> None:
        """Take in what the keeper recorded. None means that our keeper no longer reports."""
        if fields is None:
            self.reported = False
            self.refresh()
        else:
            self.fields |= fields
            self.kept = not fields.get("closed")
        self._changed.set()
        self._changed = asyncio.Event()

    async def note(self, fields: Json) -> None:
        """Add to the record, for the next runtime too."""
        self.fields |= fields
        with suppress(OSError):
            await asyncio.to_thread(record.add, self.store, fields)

    def refresh(self) -> None:
        """Read the record again, if no keeper reports it to us."""
        if not self.reported and self.kept:
            self._take(*self._read())

    def _read(self) -> tuple[Json, bool]:
        try:
            return record.read(self.store)
        except FileNotFoundError:
            return {}, False

    def _take(self, fields: Json, held: bool) -> None:
        self.fields |= fields
        self.kept = self.kept and held and not fields.get("closed")

    async def wait(self, done: Callable[[], bool], seconds: float) -> None:
        """Wait until the record makes `done()` true, for at most `seconds`."""
        deadline = time.monotonic() + seconds
        pause = _FIRST_POLL_S
        while not done() and (left := deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left if self.reported else min(left, pause)):
                    await self._changed.wait()
            pause = min(pause * 1.5, _SLOWEST_POLL_S)
            if not self.reported and self.kept:
                self._take(*await asyncio.to_thread(self._read))

    def state(self) -> Json:
        """Give the fields that every answer about it has."""
        state: Json = {"running": self.running, "exit_code": self.exit_code}
        state |= {
            key: self.fields[key] for key in ("signal", "output_lost", "pane_id") if self.fields.get(key)
        }
        if "sandboxed" in self.fields:
            state["sandboxed"] = self.fields["sandboxed"]
        if self.exit_code is None and not self.kept:
            state["lost"] = True
        elif self.exit_code is not None and self.kept:
            state["children_running"] = True
        if self.exit_code and self.fields.get("step_count", 1) > 1:
            state["failed_step"] = len(self.steps) + bool(self.fields.get("unstarted_step"))
        return state
