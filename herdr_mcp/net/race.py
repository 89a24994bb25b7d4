"""Trying several ways at once, each with a head start on the next."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from herdr_mcp.net.failures import NetError

Candidate = TypeVar("Candidate")
Result = TypeVar("Result")


async def race(
    ways: Sequence[Candidate],
    attempt: Callable[[Candidate], Coroutine[Any, Any, Result]],
    *,
    head_start: float,
    failures: dict[Candidate, NetError],
    discard: Callable[[Result], object] = lambda _: None,
) -> tuple[Candidate, Result] | None:
    """Return the first way that works, or None if none does.

    The next attempt starts when one fails, or after `head_start` seconds. `failures` is filled as they
    fail. A result that comes second goes to `discard`.
    """
    waiting = list(ways)
    running: dict[asyncio.Task[Result], Candidate] = {}

    def abandon(task: asyncio.Task[Result]) -> None:
        if not task.cancelled() and task.exception() is None:
            discard(task.result())

    try:
        while waiting or running:
            if waiting:
                way = waiting.pop(0)
                running[asyncio.create_task(attempt(way))] = way
            await asyncio.wait(
                running, timeout=head_start if waiting else None, return_when="FIRST_COMPLETED"
            )
            for task in [task for task in running if task.done()]:
                way = running.pop(task)
                try:
                    return way, task.result()
                except NetError as error:
                    failures[way] = error.with_traceback(None)
        return None
    finally:
        for task in running:
            task.cancel()
            task.add_done_callback(abandon)
