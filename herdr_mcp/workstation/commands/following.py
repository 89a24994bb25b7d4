"""What a caller can do with a session: wait for it, read on, type into it, or kill it."""

import asyncio
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from herdr_mcp.contract.budget import PAGE_BYTES
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.workstation.commands import output, record
from herdr_mcp.workstation.commands.segments import OutputReader
from herdr_mcp.workstation.commands.session import CommandSession

MAX_INPUT_BYTES = 8192
MAX_INPUT_LINE_BYTES = 1000  # a terminal drops the rest of a longer line without a word; macOS at 1,024
# How long a command on a terminal must be silent to count as waiting for input.
_SILENCE_AT_A_PROMPT_S, _SILENCE_ELSEWHERE_S = 0.5, 5.0
_LOOK_EVERY_S = 0.05
_READ_ON = "Use herdr_exec_read with this session_id and next_offset as offset."
_TYPE_ON = "It is still running. Type with session_id and input (\\n is Enter), or wait with herdr_exec_read."


class Wanted(NamedTuple):
    """How long a caller waits, for what, and how much of the output it is given."""

    seconds: float
    max_bytes: int | None = None  # None: as much as fits in `room` once escaped
    until_text: str | None = None
    until_exit: bool = False
    tail_lines: int | None = None
    room: int = PAGE_BYTES


async def started(session: CommandSession, seconds: float) -> Json:
    """Wait until the command has a process, and give its handle."""
    await session.wait(lambda: bool(session.steps) or not session.running, seconds)
    _raise_if_abandoned(session, {})
    return {"session_id": session.id, **session.state()}


async def outcome(session: CommandSession, wanted: Wanted, typed: str = "") -> Json:
    """Type what is given, wait, and give the output that the caller hasn't seen.

    The result has a `session_id` only if there is more to read or to kill.
    """
    began, offset, printed = time.monotonic(), session.shown_bytes, 0
    if typed:
        printed = await asyncio.to_thread(_type, session, typed)
    matched: Json = {}
    if wanted.until_text:
        watch = output.TextWatch(session.store, "both", printed, wanted.until_text, typed)
        matched["matched"] = await _wait_for_text(session, watch, wanted.seconds)
    elif session.has_terminal:
        await _wait_for_silence(session, printed, wanted.seconds)
    else:
        await session.wait(lambda: not session.running, wanted.seconds)
    state = session.state()  # before the output, which may grow
    shown = await asyncio.to_thread(_unseen_output, session, offset, wanted) | matched
    session.shown_bytes = shown.get("total_bytes", shown["next_offset"])
    if state.pop("running"):
        del state["exit_code"]
        if matched or session.has_terminal:
            hint = {"hint": _TYPE_ON} if session.has_terminal and not typed.endswith("\n") else {}
            return {"session_id": session.id, "running": True} | state | shown | hint
        message = f"The command is still running after {time.monotonic() - began:.1f} s."
        hint_text = f"Don't run it again. {_READ_ON} Add until_exit to wait, or end it with herdr_exec_kill."
        raise ToolError(
            "exec_timeout", message, hint=hint_text, session_id=session.id, running=True, **state, **shown
        )
    _raise_if_abandoned(session, shown)
    if shown.get("truncated") or state.get("children_running"):
        return state | shown | {"session_id": session.id, "hint": _READ_ON}
    if shown.get("earlier_output"):
        return state | shown | {"session_id": session.id}
    return state | {"output": shown["output"]} | matched


async def read(session: CommandSession, stream: str, offset: int, wanted: Wanted) -> Json:
    """Wait for what the caller named, else for any output past `offset`, and give a page."""
    deadline = time.monotonic() + wanted.seconds
    matched: Json = {}
    if wanted.until_text:
        watch = output.TextWatch(session.store, stream, offset, wanted.until_text)
        matched["matched"] = await _wait_for_text(session, watch, wanted.seconds)
    elif wanted.until_exit:
        await session.wait(lambda: not session.running, wanted.seconds)
    else:
        await _wait_for_output(session, OutputReader(session.store, stream), offset, deadline)

    def cut(limit: int) -> Json:
        if wanted.tail_lines:
            return output.last_lines(session.store, stream, offset, wanted.tail_lines, limit)
        return output.page(session.store, stream, offset, limit, plain=session.has_terminal)

    state = session.state()  # before the output, which may grow
    page = await asyncio.to_thread(output.fitted, cut, wanted.max_bytes)
    if stream != "stderr":
        session.shown_bytes = max(session.shown_bytes, page["next_offset"])
    return page | state | matched


def check_input(text: str) -> None:
    """Refuse text that a terminal would not pass on whole."""
    data = text.encode(errors="surrogatepass")
    if len(data) > MAX_INPUT_BYTES or max(map(len, re.split(rb"[\r\n]", data))) > MAX_INPUT_LINE_BYTES:
        message = f"input takes {MAX_INPUT_BYTES} bytes at most, in lines of {MAX_INPUT_LINE_BYTES} at most."
        raise ToolError("invalid_params", message, hint="Send it in parts, or use stdin or a file.")


def _type(session: CommandSession, text: str) -> int:
    """Hand the keys to the keeper, and return how much had been printed before them."""
    printed = OutputReader(session.store, "both").size()
    keys = re.sub(r"\r?\n", "\r", text).encode()  # a terminal's Enter is a carriage return
    sent = 0
    with suppress(OSError):
        descriptor = os.open(f"{session.store}/{record.INPUT}", os.O_WRONLY | os.O_NONBLOCK)
        try:
            sent = os.write(descriptor, keys)
        finally:
            os.close(descriptor)
    if sent < len(keys):
        message = f"The command took {sent} of {len(keys)} bytes: it has ended, or isn't reading its input."
        raise ToolError("input_not_taken", message, hint=_READ_ON, session_id=session.id)
    return printed


def _unseen_output(session: CommandSession, offset: int, wanted: Wanted) -> Json:
    def cut(limit: int) -> Json:
        if not wanted.tail_lines:
            return output.excerpt(session.store, limit, offset, plain=session.has_terminal)
        tail = output.last_lines(session.store, "both", offset, wanted.tail_lines, limit)
        return {"output": tail.pop("text")} | tail

    return output.fitted(cut, wanted.max_bytes, wanted.room)


async def _wait_for_text(session: CommandSession, watch: output.TextWatch, seconds: float) -> bool:
    """Wait until the text is printed, the command ends or the time is up. A child may print it too."""
    deadline = time.monotonic() + seconds
    while True:
        over = not session.kept
        if await asyncio.to_thread(watch.found):
            return True
        if over or (left := deadline - time.monotonic()) <= 0:
            return False
        await session.wait(lambda: not session.kept, min(left, _LOOK_EVERY_S))


async def _wait_for_silence(session: CommandSession, printed: int, seconds: float) -> None:
    """Wait until a command on a terminal ends, or has printed something new and then stopped."""
    reader, deadline = OutputReader(session.store, "both"), time.monotonic() + seconds
    silent_since, enough = time.monotonic(), _SILENCE_ELSEWHERE_S
    while session.running and (now := time.monotonic()) < deadline:
        if (size := await asyncio.to_thread(reader.size)) != printed:
            asks = await asyncio.to_thread(output.ends_in_a_prompt, session.store)
            printed, silent_since = size, now
            enough = _SILENCE_AT_A_PROMPT_S if asks else _SILENCE_ELSEWHERE_S
        elif now - silent_since >= enough:
            return
        await session.wait(lambda: not session.running, _LOOK_EVERY_S)


async def _wait_for_output(
    session: CommandSession, reader: OutputReader, offset: int, deadline: float
) -> None:
    """Wait for output past `offset` or for the exit; after the exit, for what a child still prints."""
    was_running = session.running

    def changed() -> bool:
        return not session.kept or session.running != was_running

    while not changed() and (left := deadline - time.monotonic()) > 0:
        if await asyncio.to_thread(reader.size) > offset:
            return
        await session.wait(changed, min(left, _LOOK_EVERY_S))


async def kill(session: CommandSession, seconds: float) -> Json:
    """End the command and every process that it started."""
    from herdr_mcp.workstation.commands.tree import GRACE_S, ProcessTree  # psutil is large, and seldom needed

    deadline = time.monotonic() + seconds
    was_running = session.running
    with suppress(OSError):
        await asyncio.to_thread(Path(session.store, record.KILL_REQUEST).touch)
    found = left = 0
    for _ in range(3):  # a step may have been starting just as we asked
        tree = ProcessTree(session.id, session.steps, session.fields["booted_at"], kept=session.kept)
        count, left = await asyncio.to_thread(tree.end, min(GRACE_S, seconds / 2))
        found += count
        await session.wait(lambda: not session.kept, min(1.0, deadline - time.monotonic()))
        if left or not session.running or time.monotonic() > deadline:
            break
    result = {"killed": (was_running or found > 0) and not left and not session.running, **session.state()}
    if left:
        result |= {"survivors": left, "hint": "Some processes couldn't be ended; they may be another user's."}
    elif result.get("children_running"):
        result["hint"] = "A process that couldn't be traced to this command still holds its output open."
    return result


def _raise_if_abandoned(session: CommandSession, shown: Json) -> None:
    if reason := session.fields.get("refused"):
        raise ToolError("exec_failed", f"The command couldn't be started: {reason}. Nothing ran.")
    if not session.kept and session.exit_code is None:
        message = "The process that watched this command was ended, so its outcome is unknown."
        hint = "It may have run, or still be running. Check before you repeat it; herdr_exec_kill ends it."
        raise ToolError("exec_lost", message, hint=hint, session_id=session.id, **shown)
