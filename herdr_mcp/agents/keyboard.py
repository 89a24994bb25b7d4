"""Looking at an agent's pane and typing into it: one hand at a time, and only the terminal that was meant."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from weakref import WeakValueDictionary

from herdr_mcp.agents.kinds import kind_named
from herdr_mcp.agents.kinds.kind import Screen
from herdr_mcp.agents.screens import typed_text
from herdr_mcp.contract.results import ToolError
from herdr_mcp.herdr.client import HerdrRefusal
from herdr_mcp.herdr.records import AT_REST, Pane
from herdr_mcp.herdr.view import LiveView

# Herdr 0.8 presses Enter 300 ms after it has answered. Whatever is typed sooner joins that prompt.
_HERDRS_ENTER_S = 0.6
_FIRST_POLL_S = 0.03
_LAST_POLL_S = 0.2


def still_starting() -> ToolError:
    """Make the refusal for an agent that can't be typed into yet."""
    return ToolError("agent_not_ready", "The agent is still starting. Nothing was sent.", retryable=True)


class Keyboard:
    """Reads agents' screens and sends them keys and text."""

    def __init__(self, view: LiveView) -> None:
        self._view = view
        self._herdr = view.herdr
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._free_at: dict[str, float] = {}

    def lock(self, terminal_id: str) -> asyncio.Lock:
        return self._locks.setdefault(terminal_id, asyncio.Lock())

    @asynccontextmanager
    async def hold(self, terminal_id: str, seconds: float) -> AsyncIterator[Pane]:
        """Take the pane's lock, waiting up to `seconds` for it, and give its agent as it is now."""
        lock = self.lock(terminal_id)
        try:
            await asyncio.wait_for(lock.acquire(), max(seconds, 0.001))
        except TimeoutError:
            message = "Others were typing into that pane for too long, so nothing was sent."
            raise ToolError("pane_busy", message, retryable=True) from None
        try:
            await asyncio.sleep(self._free_at.get(terminal_id, 0) - time.monotonic())
            yield await self.agent(terminal_id)
        finally:
            lock.release()

    async def agent(self, terminal_id: str) -> Pane:
        """Ask Herdr itself for a terminal's agent, because a pane's id can pass to another terminal."""
        for _ in range(2):
            if known := self._view.pane_of_terminal(terminal_id):
                pane = await self._herdr.agent(known.pane_id)
                if pane and pane.terminal_id == terminal_id:
                    return await self.second_opinion(pane)
            await self._view.require()
        raise ToolError("agent_not_found", "That agent has exited, or its pane was closed.")

    async def second_opinion(self, pane: Pane) -> Pane:
        """Correct Herdr's status by the screen, in the cases where Herdr is known to misread a kind."""
        kind = kind_named(pane.agent)
        if pane.agent_status == "blocked" and kind.mistaken_for_blocked:
            if (await self.screen(pane)).box:
                return replace(pane, agent_status="idle", launch_pending=False)
        elif pane.agent_status in AT_REST and kind.box and kind.box.working and not pane.agent_session:
            box = (await self.screen(pane)).box  # with its hook installed, it reports its state itself
            if box and box.working:
                return replace(pane, agent_status="working")
        return pane

    async def screen(self, pane: Pane) -> Screen:
        return kind_named(pane.agent).read(await self._herdr.screen(pane.pane_id))

    async def screens(self, pane: Pane, seconds: float) -> AsyncIterator[Screen]:
        """Read the screen at once, and again and again until `seconds` have passed."""
        deadline, pause = time.monotonic() + seconds, _FIRST_POLL_S
        while True:
            yield await self.screen(pane)
            if time.monotonic() > deadline:
                return
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _LAST_POLL_S)

    async def typed_text(self, pane: Pane, screen: Screen) -> str:
        """Return what has been typed into the screen's input box, as opposed to what the box suggests."""
        if not (screen.box and screen.box.text and screen.kind.box):
            return ""
        return typed_text(await self._herdr.styled_screen(pane.pane_id), screen.kind.box, screen.box)

    async def press(self, pane: Pane, *keys: str) -> None:
        await self._herdr.press(pane.pane_id, *keys)

    async def paste(self, pane: Pane, text: str) -> None:
        """Paste text into the agent, with no Enter."""
        await self._require_foreground(pane)
        await self._herdr.paste(pane.pane_id, text)

    async def type(self, pane: Pane, text: str) -> None:
        """Send text to the agent as if it were typed, with no Enter."""
        await self._require_foreground(pane)
        await self._herdr.type(pane.pane_id, text)

    async def prompt_unchecked(self, pane: Pane, text: str) -> None:
        """Have Herdr paste a prompt and press Enter, for a kind whose input box we can't recognise."""
        try:
            await self._herdr.prompt_agent(pane.pane_id, text)
        finally:
            now = time.monotonic()
            self._free_at = {terminal: at for terminal, at in self._free_at.items() if at > now}
            self._free_at[pane.terminal_id] = now + _HERDRS_ENTER_S

    async def _require_foreground(self, pane: Pane) -> None:
        """Make Herdr check who is there, by sending no keys. Text alone would go into a bare shell too."""
        try:
            await self._herdr.press(pane.pane_id)
        except HerdrRefusal as refusal:
            if refusal.code in ("agent_not_ready", "agent_not_found"):
                raise
