"""The installed `herdr` program, asked only for what it prints about itself. We never start its server."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.locations import find_program

RUN_TIMEOUT_S = 10.0
FAILURE_KEPT_S = 5.0
MAX_OUTPUT_BYTES = 8 * 1024 * 1024

_PASSED_ON = ("HOME", "PATH", "LANG", "TMPDIR", "XDG_CONFIG_HOME")

T = TypeVar("T")


class ProgramUnavailable(ToolError):
    """The `herdr` program is missing, or didn't print what was asked for."""

    def __init__(self, reason: str) -> None:
        hint = "The owner can set HERDR_BIN to the herdr program."
        super().__init__("herdr_program_unavailable", reason, hint=hint)


def _identity(program: str) -> object:
    with suppress(OSError):
        found = os.stat(program)
        return program, found.st_ino, found.st_mtime_ns, found.st_size
    return program


async def _run(program: str, arguments: tuple[str, ...]) -> str:
    """Run the program and return what it printed. Raises OSError, TimeoutError or ValueError."""
    process = await asyncio.create_subprocess_exec(
        program,
        *arguments,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env={name: os.environ[name] for name in _PASSED_ON if name in os.environ},
    )
    assert process.stdout
    output = bytearray()
    try:
        async with asyncio.timeout(RUN_TIMEOUT_S):
            while chunk := await process.stdout.read(65536):
                output += chunk
                if len(output) > MAX_OUTPUT_BYTES:
                    raise ValueError("it printed over 8 MiB")
            if status := await process.wait():
                raise ValueError(f"it exited with {status}")
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    return output.decode(errors="replace")


class Printout(Generic[T]):
    """What `herdr ARGUMENTS` prints, parsed, and kept until the program is replaced."""

    def __init__(self, settings: Settings, arguments: tuple[str, ...], parse: Callable[[str], T]) -> None:
        self._settings = settings
        self._arguments = arguments
        self._parse = parse
        self._lock = asyncio.Lock()
        self._kept: tuple[object, T] | None = None
        self._failure: tuple[object, float, str] = (None, 0.0, "")  # of which program, until when, and why

    async def get(self, *, refresh: bool = False) -> T:
        """Return the parsed output, running the program if need be. Raises `ProgramUnavailable`."""
        program = find_program(self._settings)
        if program is None:
            raise ProgramUnavailable(f"The program {self._settings.bin or 'herdr'} wasn't found.")
        async with self._lock:
            identity = _identity(program)
            if self._kept and self._kept[0] == identity and not refresh:
                return self._kept[1]
            failed, until, reason = self._failure
            if refresh or failed != identity or time.monotonic() > until:
                try:
                    self._kept = identity, self._parse(await _run(program, self._arguments))
                    return self._kept[1]
                except (OSError, ValueError) as error:
                    why = "it didn't finish" if isinstance(error, TimeoutError) else error
                    reason = f"`{program} {' '.join(self._arguments)}` failed: {why}."
                    self._failure = (identity, time.monotonic() + FAILURE_KEPT_S, reason)
            raise ProgramUnavailable(reason)
