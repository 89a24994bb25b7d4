"""Stopping a walk, or a regular expression that would never end, with what was found so far."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


class OutOfTime(BaseException):
    pass


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """For a process's main thread. Python's `re` heeds signals while it matches."""

    def expire(*_: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 0.01))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
