"""Knowing from its status that a file or a folder is as it was, so that what was learnt of it holds."""

import os
import time
from collections.abc import Callable
from operator import attrgetter

_SETTLED_NS = 2_000_000_000  # time stamps are coarse, so a newer one could hide a further change

Version = tuple[int, ...]
version_of: Callable[[os.stat_result], Version] = attrgetter(
    "st_dev", "st_ino", "st_ctime_ns", "st_mtime_ns", "st_size"
)


def settled_version(status: os.stat_result) -> Version | None:
    """One that will differ after any change. None if it is too soon to rely on that."""
    return version_of(status) if time.time_ns() - status.st_ctime_ns >= _SETTLED_NS else None
