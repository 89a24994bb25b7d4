"""Getting a prompt into an agent, without ever typing blind.

For a kind whose input box we know, text is typed only when the screen shows that box empty, and Enter is
pressed only when it shows our text there. On any other screen Enter could pick an option or submit someone
else's words. Text in the box is removed only if it is ours: a prompt that we stopped or couldn't submit.

For any other kind, all that can be done is to hold back when the screen shows a dialog.
"""

import asyncio
import re
import unicodedata
from collections.abc import Sequence

from herdr_mcp.agents.keyboard import Keyboard
from herdr_mcp.agents.kinds import kind_named
from herdr_mcp.agents.kinds.kind import Screen
from herdr_mcp.agents.screens import in_shell_mode
from herdr_mcp.agents.text import slash_command, starts_like_a_command
from herdr_mcp.contract.results import ToolError
from herdr_mcp.herdr.client import HerdrError
from herdr_mcp.herdr.records import Pane

LEAD_IN = "Please do as this says: "

_BOX_WAIT_S = 3.0
_ECHO_WAIT_S = 8.0
_REDRAW_S = 2.0
_RESTORE_WAIT_S = 1.5  # from the end of a stopped turn until its prompt is back in the box
_PASTE_TO_ENTER_S = 0.3  # where the paste can't be seen: a sooner Enter can be taken for part of it
_KEPT_PROMPTS = 20
_KEPT_TERMINALS = 200

# After one of these, Enter would add a line or complete a name. A space first makes it submit.
_OPEN_ENDED = re.compile(r"(\\|(?:^|\s)[@$#:]\S*|\s/\S*)\Z")

_WAITING = "The agent is waiting for an answer, so the prompt was not sent."
_ASKED_MEANWHILE = "The agent asked something while the prompt was being typed, so it was not submitted."


class NotSubmitted(ToolError):
    """Enter was not pressed, so the agent hasn't got the prompt."""


class Prompter:
    """Types prompts into agents. Each method needs the pane's lock held."""

    def __init__(self, keyboard: Keyboard) -> None:
        self._keyboard = keyboard
        # By terminal: our latest prompts, and those of them that may be in the box unsubmitted.
        self._sent: dict[str, list[str]] = {}
        self._left_behind: dict[str, list[str]] = {}

    async def require_empty_box(self, pane: Pane) -> None:
        """Raise `NotSubmitted` unless the screen shows that a prompt can be typed now."""
        status = "blocked" if pane.agent_status == "blocked" else "idle"
        async for screen in self._keyboard.screens(pane, _BOX_WAIT_S):
            if screen.dialog or status == "blocked":
                _require_no_question(screen, status, _WAITING)
            runs_commands = screen.box.text.startswith("!") if screen.box else in_shell_mode(screen.lines)
            if runs_commands:
                message = "The agent's input box is in shell mode, where a prompt would run as a command."
                hint = "Nothing was sent. Someone should clear the box in that pane."
                raise NotSubmitted("agent_not_ready", message, hint=hint, screen=screen.bottom)
            if screen.kind.box is None:
                return
            if screen.box and not screen.box.starting:
                break
        else:
            _require_no_question(screen, status, _WAITING)
            message = "The agent isn't showing its input box yet, so nothing was sent."
            raise NotSubmitted("agent_not_ready", message, retryable=True, screen=screen.bottom)
        typed = await self._keyboard.typed_text(pane, screen)
        left_behind = self._left_behind.get(pane.terminal_id, [])
        ours = _shows_only(screen, typed, left_behind, pastes_too=typed.startswith(LEAD_IN.strip()))
        if typed and not (ours and await self._clear(pane, screen)):
            raise NotSubmitted(
                "input_not_empty",
                "Someone has left text in the agent's input box, so nothing was sent.",
                hint="It is theirs to send or clear, in that pane.",
                screen=screen.bottom,
            )
        self._left_behind.pop(pane.terminal_id, None)

    async def send(self, pane: Pane, prompt: str, *, mid_turn: bool = False) -> None:
        """Type a prompt and submit it, after `require_empty_box`.

        It surely wasn't submitted on `NotSubmitted`, or on a `HerdrError` without `may_have_run`.
        """
        kind = kind_named(pane.agent)
        # Some take a long paste for quoted material, unless typed words ask for it to be followed.
        introduced = bool(kind.quotes_paste and kind.quotes_paste(prompt)) and not slash_command(prompt)
        text = prompt
        if starts_like_a_command(prompt) and not slash_command(prompt) and not introduced:
            text = LEAD_IN + prompt
        if _OPEN_ENDED.search(text):
            text += " "
        if kind.box is None and not mid_turn:
            await self._keyboard.prompt_unchecked(pane, text)
            return
        _note(self._left_behind, pane, prompt)
        try:
            if introduced:
                await self._type_lead_in(pane)
            await self._keyboard.paste(pane, text)
            shown = await (self._await_echo(pane, prompt) if kind.box else self._await_no_dialog(pane))
        except HerdrError as error:
            message = f"{error.message} The prompt was not submitted."
            raise NotSubmitted(error.code, message, retryable=True) from None
        await self._keyboard.press(pane, "enter")
        _note(self._sent, pane, prompt)
        if kind.box is None or await self._has_left_the_box(pane, shown):
            self._left_behind.pop(pane.terminal_id, None)

    async def take_back(self, pane: Pane, stopped: Sequence[str]) -> list[str]:
        """Remove our prompts that Esc has just put back into an empty box, and return those of `stopped`.

        Claude Code restores the prompt that it was stopped on, and pi those that were queued.
        """
        ours = self._left_behind[pane.terminal_id] = [*self._sent.get(pane.terminal_id, []), *stopped]
        async for screen in self._keyboard.screens(pane, _RESTORE_WAIT_S):
            if typed := await self._keyboard.typed_text(pane, screen):
                if not _shows_only(screen, typed, ours, pastes_too=bool(stopped)):
                    break
                await self._clear(pane, screen)
                return [prompt for prompt in stopped if _letters(prompt)[-80:] in _letters(typed)]
        return []

    async def _type_lead_in(self, pane: Pane) -> None:
        """Type the lead-in and wait to see it, or it could be read as one piece with the paste."""
        await self._keyboard.type(pane, LEAD_IN)
        await self._await_echo(pane, LEAD_IN)

    async def _await_echo(self, pane: Pane, prompt: str) -> str:
        """Wait until the input box shows `prompt` and nothing else, and return what it shows."""
        async for screen in self._keyboard.screens(pane, _ECHO_WAIT_S):
            if screen.dialog:
                _require_no_question(screen, "idle", _ASKED_MEANWHILE)
            shown = screen.box.text if screen.box else ""
            typed = shown if _shows(screen, shown, prompt) else await self._keyboard.typed_text(pane, screen)
            if _shows(screen, typed, prompt):
                _note(self._left_behind, pane, shown)
                return shown
        raise NotSubmitted(
            "unexpected_screen",
            "The agent's input box doesn't show the prompt as it was typed, so it was not submitted.",
            hint="Someone should look at the pane.",
            screen=screen.bottom,
        )

    async def _await_no_dialog(self, pane: Pane) -> str:
        """Make sure that no dialog opened during the paste. Herdr's own Enter would say yes to one."""
        await asyncio.sleep(_PASTE_TO_ENTER_S)
        blocked = (await self._keyboard.agent(pane.terminal_id)).agent_status == "blocked"
        _require_no_question(
            await self._keyboard.screen(pane), "blocked" if blocked else "idle", _ASKED_MEANWHILE
        )
        return ""

    async def _has_left_the_box(self, pane: Pane, shown: str) -> bool:
        """Wait for Enter to take effect, so that the next to type doesn't find our text still there."""
        try:
            async for screen in self._keyboard.screens(pane, _REDRAW_S):
                if screen.box is None or screen.box.text != shown:
                    return True
        except HerdrError:  # it was submitted all the same
            return True
        return False

    async def _clear(self, pane: Pane, screen: Screen) -> bool:
        """Empty the box a line at a time, and say whether that worked. Ctrl+C could end the agent."""
        while screen.box and await self._keyboard.typed_text(pane, screen):
            before = screen.box.text
            await self._keyboard.press(pane, *["ctrl+u"] * 2 * (screen.box.end - screen.box.top))
            async for screen in self._keyboard.screens(pane, _REDRAW_S):
                if screen.box is None or screen.box.text != before:
                    break
            else:
                return False
        return screen.box is not None


def _require_no_question(screen: Screen, status: str, message: str) -> None:
    if question := screen.question(status):
        hint = "Answer it first, with herdr_call herdr_mcp.agent.answer."
        raise NotSubmitted(
            "agent_blocked",
            message,
            hint="Someone should look at the pane." if question.kind in ("menu", "unknown") else hint,
            question=question.text,
            options=list(question.options),
            screen=screen.bottom,
        )


def _note(prompts: dict[str, list[str]], pane: Pane, text: str) -> None:
    prompts[pane.terminal_id] = [*prompts.pop(pane.terminal_id, []), text][-_KEPT_PROMPTS:]
    if len(prompts) > _KEPT_TERMINALS:
        del prompts[next(iter(prompts))]


def _letters(text: str) -> str:
    """Reduce text to what survives being wrapped and drawn, without our lead-in."""
    plain = unicodedata.normalize("NFKD", text)
    letters = "".join(char for char in plain if unicodedata.category(char)[0] not in "ZCM")
    return letters.replace(LEAD_IN.replace(" ", ""), "")


def _shows(screen: Screen, shown: str, prompt: str) -> bool:
    """Tell whether a box that was empty a moment ago shows `prompt`: once, and not just its lead-in."""
    if not shown or (_letters(prompt) and not _letters(shown)):
        return False
    repeated = bool(_letters(prompt)) and _letters(prompt) * 2 in _letters(shown)
    return not repeated and _shows_only(screen, shown, [prompt], pastes_too=True)


def _shows_only(screen: Screen, shown: str, prompts: Sequence[str], *, pastes_too: bool) -> bool:
    """Tell whether the box's text is made of `prompts` alone.

    A long paste is shown as a label, which could stand for anyone's. It counts only with `pastes_too`.
    """
    if pastes_too and screen.kind.box:
        shown, *prompts = (screen.kind.box.long_paste.sub("", text) for text in (shown, *prompts))
    known = sorted(filter(None, map(_letters, prompts)), key=len, reverse=True)
    rest = _letters(shown)
    while last := next(filter(rest.endswith, known), None):
        rest = rest.removesuffix(last)
    if rest and screen.box and screen.box.may_be_scrolled:
        return any(prompt.endswith(rest) for prompt in known)
    return bool(prompts) and not rest
