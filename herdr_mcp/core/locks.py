"""One runtime, one Link and one edge per settings folder. The kernel frees a dead holder's lock."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import private_dir


class AlreadyRunning(UserError):
    """Another process holds that part's lock."""


@contextmanager
def hold_lock(home: Path, part: str) -> Iterator[None]:
    """Hold a part's lock for the length of a block, or raise AlreadyRunning."""
    descriptor = os.open(private_dir(home) / f"{part}.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            holder = os.read(descriptor, 20).decode(errors="replace").strip() or "unknown"
            raise AlreadyRunning(f"The {part} is already running for {home} (process {holder}).") from None
        os.ftruncate(descriptor, 0)
        os.write(descriptor, str(os.getpid()).encode())
        yield
    finally:
        os.close(descriptor)
