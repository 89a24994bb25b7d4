"""What a caller can do with a session: wait for its end, read on, or kill it."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.workstation.commands import output, record
from herdr_mcp.workstation.commands.segments import Reader
from herdr_mcp.workstation.commands.session import Session

_INLINE_BYTES = 64 * 1024  # reading this little is quicker than a thread
_READ_ON = "Use herdr_exec_read with this session_id and next_offset as offset."


async def started(session: Session, seconds: float) -> Json:
    await session.wait(lambda: bool(session.steps) or not session.running, seconds)
    _raise_if_abandoned(session, {})
    return {"session_id": session.id, **session.state()}


async def outcome(session: Session, seconds: float, max_bytes: int) -> Json:
    """The result of `herdr_exec`. It has a `session_id` only if there is more to read or to kill."""
    began = time.monotonic()
    await session.wait(lambda: not session.running, seconds)
    state, printed = session.state(), session.fields.get("printed")  # before the output, which may grow
    if printed == 0:
        shown: Json = {"output": "", "next_offset": 0}
    elif printed is not None and printed <= _INLINE_BYTES:
        shown = output.excerpt(session.store, max_bytes)
    else:
        shown = await asyncio.to_thread(output.excerpt, session.store, max_bytes)
    if state.pop("running"):
        del state["exit_code"]
        message = f"The command is still running after {time.monotonic() - began:.1f} s."
        hint = f"Don't run it again. {_READ_ON} Add wait_ms to wait, or end it with herdr_exec_kill."
        raise ToolError(
            "exec_timeout", message, hint=hint, session_id=session.id, running=True, **state, **shown
        )
    _raise_if_abandoned(session, shown)
    if shown.get("truncated") or state.get("children_running"):
        return state | shown | {"session_id": session.id, "hint": _READ_ON}
    return state | {"output": shown["output"]}


async def read(session: Session, stream: str, offset: int, limit: int, seconds: float) -> Json:
    """Waits for output past `offset` or for the exit; after the exit, for what a child still prints."""
    reader = Reader(session.store, stream)
    was_running = session.running
    deadline = time.monotonic() + seconds
    while True:
        state, stamp = session.state(), reader.stamp()
        over = not session.kept or session.running != was_running
        page = await asyncio.to_thread(output.page, session.store, stream, offset, limit)
        if page["text"] or over or (left := deadline - time.monotonic()) <= 0:
            return page | state

        def changed(state: Json = state, stamp: object = stamp) -> bool:
            return session.state() != state or reader.stamp() != stamp

        await asyncio.sleep(min(left, 0.02))  # the other stream may be flooding
        await session.wait(changed, deadline - time.monotonic(), poll=True)


async def kill(session: Session, seconds: float) -> Json:
    from herdr_mcp.workstation.commands.tree import GRACE_S, Tree  # psutil is large, and seldom needed

    deadline = time.monotonic() + seconds
    was_running = session.running
    with suppress(OSError):
        Path(session.store, record.KILL_REQUEST).touch()
    found = left = 0
    for _ in range(3):  # a step may have been starting just as we asked
        tree = Tree(session.id, session.steps, session.fields["booted_at"], kept=session.kept)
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


def _raise_if_abandoned(session: Session, shown: Json) -> None:
    if reason := session.fields.get("refused"):
        raise ToolError("exec_failed", f"The command couldn't be started: {reason}. Nothing ran.")
    if not session.kept and session.exit_code is None:
        message = "The process that watched this command was ended, so its outcome is unknown."
        hint = "It may have run, or still be running. Check before you repeat it; herdr_exec_kill ends it."
        raise ToolError("exec_lost", message, hint=hint, session_id=session.id, **shown)
