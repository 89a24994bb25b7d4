"""Looking at other processes, any of which may end while we look."""

from collections.abc import Iterator
from contextlib import suppress

import psutil

# On macOS, psutil can raise SystemError for a process that ends in mid-call.
PROCESS_ERRORS = (psutil.Error, SystemError)


def each_process() -> Iterator[psutil.Process]:
    """Yield every process. Unlike `psutil.process_iter`, one that fails doesn't end the walk."""
    for pid in psutil.pids():
        with suppress(*PROCESS_ERRORS):
            yield psutil.Process(pid)
