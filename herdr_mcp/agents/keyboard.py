"""Typing into an agent's pane: one hand at a time, and only into the terminal that was meant."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

from herdr_mcp.agents.dialogs import Dialog, parse_dialog
from herdr_mcp.agents.text import slash_command, starts_like_a_command
from herdr_mcp.agents.transcripts.entries import text_at
from herdr_mcp.contract.results import ToolError
from herdr_mcp.herdr.client import HerdrRefusal
from herdr_mcp.herdr.records import Pane, parse_pane
from herdr_mcp.herdr.view import LiveView

# Herdr 0.8 presses Enter 300 ms after it has answered. Whatever is typed sooner joins that prompt.
ENTER_GAP_S = 0.6
_PASTE_TO_ENTER_S = 0.3  # an Enter that comes sooner can be taken for part of the paste

# Claude Code treats a longer paste as quoted material, unless typed words ask for it to be followed.
_LONG_PASTE_CHARS = 800
_LONG_PASTE_LINES = 3
LEAD_IN = "Please do as this says: "


class LeftInInputBox(ToolError):
    def __init__(self) -> None:
        super().__init__(
            "agent_blocked",
            "The agent asked something while the prompt was being typed, so it was not submitted.",
            hint="Answer that first. The text may still be in its input box, and go with the next prompt.",
        )


class Keyboard:
    def __init__(self, view: LiveView) -> None:
        self._view = view
        self._client = view.client
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._free_at: dict[str, float] = {}

    def lock(self, terminal_id: str) -> asyncio.Lock:
        return self._locks.setdefault(terminal_id, asyncio.Lock())

    @asynccontextmanager
    async def hold(self, terminal_id: str, seconds: float) -> AsyncIterator[Pane]:
        """The pane to oneself, and its agent as it is now."""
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
        """Asked of Herdr itself, because a pane's id can pass to another terminal."""
        for _ in range(2):
            if known := self._view.pane_of_terminal(terminal_id):
                try:
                    record = (await self._client.call("agent.get", {"target": known.pane_id})).get("agent")
                except HerdrRefusal as refusal:
                    if refusal.code != "agent_not_found":
                        raise
                else:
                    if isinstance(record, dict) and (pane := parse_pane(record)).terminal_id == terminal_id:
                        return pane
            await self._view.require()
        raise ToolError("agent_not_found", "That agent has exited, or its pane was closed.")

    async def screen(self, pane: Pane) -> str:
        """`detection` is the one source that neither scrolls the agent nor follows the owner's scrolling."""
        result = await self._client.call("pane.read", {"pane_id": pane.pane_id, "source": "detection"})
        return text_at(result.get("read"), "text")

    async def dialog(self, pane: Pane) -> Dialog | None:
        return parse_dialog(await self.screen(pane))

    async def press(self, pane: Pane, key: str) -> None:
        await self._client.call("agent.send_keys", {"target": pane.pane_id, "keys": [key]})

    async def paste(self, pane: Pane, text: str) -> None:
        """With no Enter."""
        await self._require_foreground(pane)
        await self._client.call("pane.send_input", {"pane_id": pane.pane_id, "text": text})

    async def prompt(self, pane: Pane, text: str, *, mid_turn: bool = False) -> None:
        long = len(text) > _LONG_PASTE_CHARS or text.count("\n") >= _LONG_PASTE_LINES
        if not slash_command(text):
            if pane.agent == "claude" and long:
                await self._require_foreground(pane)
                await self._client.call("pane.send_text", {"pane_id": pane.pane_id, "text": LEAD_IN})
            elif starts_like_a_command(text):
                text = LEAD_IN + text
        gap = ENTER_GAP_S
        try:
            if mid_turn:
                await self._submit_unless_asked(pane, text)
                gap -= _PASTE_TO_ENTER_S
            else:
                await self._client.call("agent.prompt", {"target": pane.pane_id, "text": text})
        finally:
            now = time.monotonic()
            self._free_at = {terminal: at for terminal, at in self._free_at.items() if at > now}
            self._free_at[pane.terminal_id] = now + gap

    async def _submit_unless_asked(self, pane: Pane, text: str) -> None:
        """Herdr's own Enter is blind, and would say yes to a dialog that opened after the paste."""
        await self.paste(pane, text)
        await asyncio.sleep(_PASTE_TO_ENTER_S)
        pane = await self.agent(pane.terminal_id)
        if pane.agent_status == "blocked" or await self.dialog(pane):
            raise LeftInInputBox
        await self.press(pane, "enter")

    async def _require_foreground(self, pane: Pane) -> None:
        """`pane.send_*` would type into a bare shell. Sending no keys makes Herdr check who is there."""
        try:
            await self._client.call("agent.send_keys", {"target": pane.pane_id, "keys": []})
        except HerdrRefusal as refusal:
            if refusal.code in ("agent_not_ready", "agent_not_found"):
                raise
