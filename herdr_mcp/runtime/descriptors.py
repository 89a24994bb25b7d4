"""Running out of file descriptors: saying so, and recovering once some are closed.

Code that can't open a file may take it for missing, and answer wrongly. So a call starts only if some
descriptors are free.
"""

import asyncio
import errno
import os
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.logs import get_logger

log = get_logger("runtime")

_WANTED_LIMIT = 4096  # macOS gives a process 256
_NEEDED_BY_A_CALL = 12
_SPARE = 6  # fewer than a call needs, so that those who connect on them are told the cause
_LOG_EVERY_S = 60


def shortage() -> ToolError:
    """Return the failure for a call that found no descriptor."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return ToolError(
        "too_many_open_files",
        f"Too many open files: the runtime has used up its file descriptors (its limit is {limit}).",
        hint="It recovers when connections close or commands end. herdr_exec_kill ends a command.",
        retryable=True,
    )


def caused_by_shortage(error: BaseException | None) -> bool:
    """Tell whether a lack of descriptors led to this error, however it was worded on the way."""
    while error is not None:
        if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
            return True
        error = error.__cause__ or error.__context__
    return False


class Descriptors:
    """Watches the supply, and holds a few spare ones so that a client can still connect when it ends."""

    def __init__(self) -> None:
        self._spare: list[int] = []
        self._logged_at = float("-inf")

    def enough_for_a_call(self) -> bool:
        taken: list[int] = []
        try:
            while len(taken) < _NEEDED_BY_A_CALL + _SPARE - len(self._spare):
                taken.append(os.dup(taken[0]) if taken else os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            return not caused_by_shortage(error)
        else:
            self._spare += taken[_NEEDED_BY_A_CALL:]
            del taken[_NEEDED_BY_A_CALL:]
            return True
        finally:
            for descriptor in taken:
                os.close(descriptor)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Raise the process's limit, and take over asyncio's reports of connections it can't accept."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _WANTED_LIMIT:
            wanted = _WANTED_LIMIT if hard == resource.RLIM_INFINITY else min(hard, _WANTED_LIMIT)
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        loop = asyncio.get_running_loop()
        previous = loop.get_exception_handler()
        loop.set_exception_handler(self._loop_failed)
        self.enough_for_a_call()
        try:
            yield
        finally:
            loop.set_exception_handler(previous)
            self._free_spare()

    def _loop_failed(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """Log one line for a shortage. asyncio would log a traceback each time it tries again."""
        if "socket" not in context or not caused_by_shortage(context.get("exception")):
            loop.default_exception_handler(context)
            return
        self._free_spare()
        if time.monotonic() > self._logged_at + _LOG_EVERY_S:
            self._logged_at = time.monotonic()
            log.error("connections must wait", cause=shortage().message)

    def _free_spare(self) -> None:
        while self._spare:
            os.close(self._spare.pop())
