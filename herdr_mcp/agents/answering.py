"""Working a dialog, a key at a time. Each key is chosen from the screen as it was just read."""

from collections.abc import Callable
from typing import NoReturn

from herdr_mcp.agents import choices
from herdr_mcp.agents.dialogs import Dialog, Option
from herdr_mcp.agents.keyboard import Keyboard
from herdr_mcp.agents.kinds import kind_named
from herdr_mcp.agents.text import listed, one_line
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.herdr.records import Pane

_REDRAW_S = 5.0
_BETWEEN_PAGES_S = 1.0
_HOW_TO_ALLOW = "With the person's yes or no, use answer_herdr_permission, or agent.answer with allow."
_HOW_TO_REPLY = "Use prompt_herdr_agent, or agent.answer with text."


def _refusal(code: str, message: str, dialog: Dialog, hint: str | None = None) -> ToolError:
    return ToolError(code, message, hint=hint, question=dialog.question, options=list(dialog.labels))


class Answerer:
    """Gives one answer to the dialog in a pane. The caller holds the pane's lock."""

    def __init__(self, keyboard: Keyboard, call: Call, pane: Pane) -> None:
        self._keyboard = keyboard
        self._call = call
        self._pane = pane
        self._screen = kind_named(pane.agent).read("")
        self.own_prompt: str | None = None  # what the agent will now prompt itself with

    async def open_dialog(self) -> Dialog:
        """Return the dialog on the screen, or refuse if there is none that can be answered."""
        dialog = await self._read()
        if dialog is None and self._screen.question(self._pane.agent_status) is None:
            raise ToolError("agent_not_blocked", "The agent isn't asking anything, so nothing was sent.")
        if dialog is None or dialog.kind == "menu":
            self._unexpected("The screen shows no dialog that I know")
        return dialog

    async def decide(self, dialog: Dialog, *, allow: bool) -> None:
        """Allow once, or refuse."""
        if dialog.kind not in ("permission", "trust"):
            message = "The agent is asking a question, not for permission, so nothing was sent."
            raise _refusal("question_pending", message, dialog, _HOW_TO_REPLY)
        option = choices.verdict_option(dialog, allow=allow)
        if option:
            key = option.shortcut or str(option.number)
            if option.number is None or dialog.kind == "trust":  # there a digit may only move the cursor
                await self._move_to(dialog, dialog.options.index(option))
                key = "enter"
            self.own_prompt = dialog.style.own_prompts.get(option.label)
        elif not allow and dialog.kind == "trust" and dialog.style.refuses_trust:
            key = dialog.style.refuses_trust
        elif not allow and dialog.escapable:
            key = "esc"
        else:
            self._unexpected(f"No option on the screen {'allows' if allow else 'refuses'} this just once")
        # Never a second key: an identical request may have followed, and it would answer that one.
        before = self._screen.lines
        await self._press(key)
        moved_on = await self._wait(
            lambda now: not dialog.same_page(now) or self._screen.lines != before, _REDRAW_S
        )
        if not moved_on and dialog.kind == "trust":  # which is never asked twice
            self._unexpected("The dialog didn't respond as expected")

    async def reply(self, dialog: Dialog, text: str) -> None:
        """Answer as many of a form's questions as `text` holds answers for, and submit it if that was all."""
        if dialog.kind in ("permission", "trust"):
            message = "The agent is asking for permission, so nothing was sent."
            raise _refusal("permission_pending", message, dialog, _HOW_TO_ALLOW)
        page: Dialog | None = dialog
        if dialog.kind == "review":
            return await self._review(dialog, text)
        for part in choices.parts(dialog, text):
            if page is None or page.kind != "question":
                break
            more_to_come = page.parts_open > 1 or page.takes_several or page is not dialog
            page = await (self._tick(page, part) if page.takes_several else self._choose(page, part))
            if page is None and more_to_come:  # it may have been caught between two pages
                await self._wait(lambda now: now is not None, _BETWEEN_PAGES_S)
                page = await self._read()
        if page and page.kind == "review":
            await self._select(page, page.options[0])
        return None

    async def _review(self, dialog: Dialog, text: str) -> None:
        agreed = text.strip(" .!").casefold() in ("yes", "ok", "okay", "go ahead")
        await self._select(
            dialog, dialog.options[0] if agreed else self._one(dialog, text) or self._no_such(dialog)
        )

    async def _choose(self, dialog: Dialog, said: str) -> Dialog | None:
        if option := self._one(dialog, said):
            return await self._select(dialog, option)
        await self._write_in(dialog, said)
        return await self._step("enter", lambda now: not dialog.same_page(now))

    async def _tick(self, dialog: Dialog, said: str) -> Dialog | None:
        picks = [(item, self._one(dialog, item)) for item in choices.items(dialog, said)]
        wanted = {option.number for _, option in picks if option}
        own_words = ", ".join(item for item, option in picks if option is None)
        button = dialog.index_of("button")
        if button is None:
            self._unexpected("The question has no Submit row that I know")
        if own_words and dialog.index_of("text") is None:
            self._no_such(dialog)
        page = dialog
        if page.options[page.cursor].role == "text":  # a digit would be typed into it
            page = await self._move_to(page, 0)
        for at, option in enumerate(dialog.options):
            if option.role == "choice" and option.ticked != (option.number in wanted):
                page = await self._toggle(page, at)
        if own_words:
            page = await self._write_in(page, own_words)
        await self._move_to(page, button)
        return await self._step("enter", lambda now: not dialog.same_page(now))

    async def _toggle(self, page: Dialog, at: int) -> Dialog:
        option = page.options[at]
        return await self._on_page(
            page, str(option.number), lambda now: now.options[at].ticked != option.ticked
        )

    async def _select(self, dialog: Dialog, option: Option) -> Dialog | None:
        at = dialog.options.index(option)
        in_text_row = dialog.options[dialog.cursor].role == "text"
        if dialog.previews or in_text_row or option.number is None or option.number > 9:
            await self._move_to(dialog, at)
        else:
            moved = await self._step(
                str(option.number),
                lambda now: now is None or not dialog.same_page(now) or now.cursor == at != dialog.cursor,
            )
            if not dialog.same_page(moved):
                return moved
            # It may show the cursor there for an instant before it moves on by itself.
            if await self._wait(lambda now: not dialog.same_page(now), _BETWEEN_PAGES_S):
                return await self._read()
        return await self._step("enter", lambda now: not dialog.same_page(now))

    async def _write_in(self, dialog: Dialog, said: str) -> Dialog:
        at = dialog.index_of("text")
        if at is None or (
            said.isdigit() and len(said) == 1 and int(said) in (o.number for o in dialog.options)
        ):
            self._no_such(dialog)
        if dialog.takes_several or dialog.style.opens_text_row:  # its digit would tick it, or submit it empty
            await self._move_to(dialog, at)
        elif dialog.cursor != at:
            await self._on_page(dialog, str(dialog.options[at].number), lambda now: now.cursor == at)
        if key := dialog.style.opens_text_row:
            closed = self._screen.lines
            await self._on_page(dialog, key, lambda _: self._screen.lines != closed)
        before = self._screen.lines
        self._call.acting()
        await self._keyboard.paste(self._pane, one_line(said))
        if not await self._wait(lambda _: self._screen.lines != before, _REDRAW_S):
            self._unexpected("The answer didn't appear in the dialog")
        page = await self._read()
        if page is None or not dialog.same_page(page):
            self._unexpected("The question changed while I was typing")
        return page

    async def _move_to(self, dialog: Dialog, at: int) -> Dialog:
        for _ in dialog.options:
            if dialog.cursor != at:
                dialog = await self._nudge(dialog, "down" if dialog.cursor < at else "up")
        if dialog.cursor != at:
            self._unexpected("The cursor didn't reach the option")
        return dialog

    async def _nudge(self, dialog: Dialog, key: str) -> Dialog:
        return await self._on_page(dialog, key, lambda now: now.cursor != dialog.cursor)

    async def _on_page(self, dialog: Dialog, key: str, done: Callable[[Dialog], bool]) -> Dialog:
        def alike(now: Dialog) -> bool:
            return dialog.same_page(now) and len(now.options) == len(dialog.options)

        page = await self._step(key, lambda now: now is not None and alike(now) and done(now))
        assert page is not None
        return page

    async def _step(self, key: str, done: Callable[[Dialog | None], bool]) -> Dialog | None:
        await self._press(key)
        if not await self._wait(done, _REDRAW_S):
            self._unexpected("The dialog didn't respond as expected")
        return self._screen.dialog

    async def _press(self, key: str) -> None:
        self._call.acting()
        await self._keyboard.press(self._pane, key)

    async def _wait(self, done: Callable[[Dialog | None], bool], seconds: float) -> bool:
        """Read the screen until `done` holds of its dialog, and say whether that came in time."""
        async for screen in self._keyboard.screens(self._pane, seconds):
            self._screen = screen
            if done(screen.dialog):
                return True
        return False

    async def _read(self) -> Dialog | None:
        self._screen = await self._keyboard.screen(self._pane)
        return self._screen.dialog

    def _one(self, dialog: Dialog, said: str) -> Option | None:
        fitting = choices.meant(dialog, said)
        if len(fitting) > 1:
            message = f"That could mean {listed([option.label for option in fitting])}. Which one?"
            raise _refusal("ambiguous_answer", message, dialog)
        return fitting[0] if fitting else None

    def _no_such(self, dialog: Dialog) -> NoReturn:
        message = f"The options are {listed(list(dialog.labels))}."
        raise _refusal("no_such_option", message, dialog)

    def _unexpected(self, what: str) -> NoReturn:
        outcome = "so I stopped partway" if self._call.acted else "so nothing was sent"
        hint = "Someone should look at the pane."
        raise ToolError("unexpected_screen", f"{what}, {outcome}.", hint=hint, screen=self._screen.bottom)
