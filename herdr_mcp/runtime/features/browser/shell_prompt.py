"""Finding out whether a shell's prompt is empty, before a command is typed there.

Herdr shows no cursor, and a prompt can look like anything. So the line is cleared, a few digits are typed
to mark where input begins, and the screens before and after are compared. What was cleared is typed back.
"""

import asyncio
import re
import secrets
import time

from herdr_mcp.contract.results import ToolError
from herdr_mcp.herdr.api import Herdr

_CLEAR_LINE = "\x05\x15"  # Ctrl-E, Ctrl-U
_BACKSPACE = "\x7f"
_ECHO_WITHIN_S = 5.0
_POLL_S = 0.03
_CONTINUATION_PROMPT = re.compile(r"([a-z]+( [a-z]+)*)?> ")  # sh's `> `, and zsh's `for> ` or `dquote> `


async def require_empty_prompt(herdr: Herdr, pane_id: str) -> None:
    """Raise a ToolError unless what is typed next would be a command by itself."""
    # Digits, because in vi's command mode they are only a count.
    mark = str(10**7 + secrets.randbelow(9 * 10**7))
    before = await herdr.screen(pane_id)
    await herdr.type(pane_id, _CLEAR_LINE + mark)
    deadline = time.monotonic() + _ECHO_WITHIN_S
    while mark not in (after := await herdr.screen(pane_id)) and time.monotonic() < deadline:
        await asyncio.sleep(_POLL_S)
    await herdr.type(pane_id, _BACKSPACE * len(mark))
    if mark not in after:
        raise ToolError("terminal_busy", "That terminal isn't at a prompt, so the command wasn't typed.")

    above, _, beyond = after.partition(mark)
    *earlier_lines, prompt = above.split("\n")
    was_there = "".join(before.split("\n")[len(earlier_lines) :])[len(prompt) :].rstrip()
    # What stands well clear of the mark is the shell's own, such as a prompt on the right.
    cleared = was_there.removesuffix(beyond.replace("\n", "").strip()).rstrip()
    text_follows = bool(re.match(r" ?\S", beyond))
    if cleared and not text_follows:
        await herdr.type(pane_id, cleared)
    continued = _CONTINUATION_PROMPT.fullmatch(prompt) or above.removesuffix(prompt).endswith("\\\n")
    if cleared or text_follows or continued:
        raise ToolError(
            "line_not_empty", "A command is half typed in that terminal, so this one wasn't typed."
        )
