"""The owner's pause: connectors' and tokens' calls are refused, and their commands are stopped."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from herdr_mcp.contract import delivery
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.pause_marker import is_paused, save_paused

log = get_logger("runtime")

# The owner's own calls go on, so that they can look at what happened and undo it.
# `health-check` is `doctor`'s probe through the edge, which sees no root.
_OWNERS_IDS = ("owner", "extension", "health-check")
_STOP_AGAIN_S = 0.1


class Pause:
    """Whether the runtime is paused, and the switch.

    `calling` returns the ids of the callers whose calls are in progress.
    """

    def __init__(self, home: Path, calling: Callable[[], list[str]]) -> None:
        self.paused = False
        # Each stops the running work of the callers that `applies_to`, and returns how much it stopped.
        # It is called repeatedly.
        self.on_pause: list[Callable[[], Awaitable[int]]] = []
        self.on_resume: list[Callable[[], None]] = []
        self._home = home
        self._calling = calling
        self._switching = asyncio.Lock()
        self._watching: asyncio.Task[None] | None = None

    @staticmethod
    def applies_to(caller_id: str) -> bool:
        """Tell whether a pause, when there is one, holds for this caller."""
        return caller_id not in _OWNERS_IDS

    def holds(self, caller_id: str) -> bool:
        """Tell whether this caller is paused now."""
        return self.paused and self.applies_to(caller_id)

    def refusal(self, caller_id: str) -> Json | None:
        """Return the answer for a call that may not start now, if it may not."""
        if not self.holds(caller_id):
            return None
        return delivery.not_delivered(
            "paused",
            "The owner has paused this workstation, so nothing ran.",
            hint="Don't retry. Tell the user, who can carry on with `herdr-mcp resume`.",
            retryable=False,
        )

    async def restore(self) -> None:
        """Take up a saved pause, which may date from a time when no runtime could stop the commands.

        Each call stops what the features that have started by then know of.
        """
        async with self._switching:
            if await asyncio.to_thread(is_paused, self._home):
                self.paused = True
                with suppress(ToolError):
                    await self._stop_work()

    async def set(self, paused: bool) -> int:
        """Pause or resume, save that, and return how many commands were stopped.

        A pause holds even if it can't be saved, which raises ToolError.
        """
        async with self._switching:
            self.paused = self.paused or paused
            failure = None
            try:
                await asyncio.to_thread(save_paused, self._home, paused)
                self.paused = paused
            except UserError as error:
                failure = ToolError("io_error", f"{error} It is paused{' until a restart' * paused}.")
            log.info("paused" if self.paused else "resumed")
            for tell in () if self.paused else self.on_resume:
                tell()
            stopped = await self._stop_work() if paused else 0
            if paused and (self._watching is None or self._watching.done()):
                self._watching = asyncio.create_task(self._stop_late_starters())
            if failure:
                raise failure
            return stopped

    def close(self) -> None:
        if self._watching:
            self._watching.cancel()

    async def _stop_work(self) -> int:
        stopped = 0
        for stop in self.on_pause:
            try:
                stopped += await stop()
            except Exception as error:
                log.exception("the pause could not stop everything")
                message = f"It is paused, but stopping the commands failed with {type(error).__name__}."
                raise ToolError("internal_error", f"{message} See `herdr-mcp command list`.") from error
        return stopped

    async def _stop_late_starters(self) -> None:
        """Stop the commands of calls that were let in before the pause, and start them only after it."""
        in_progress = True
        while self.paused and in_progress:
            in_progress = any(map(self.applies_to, self._calling()))
            with suppress(ToolError):
                await self._stop_work()
            await asyncio.sleep(_STOP_AGAIN_S)
