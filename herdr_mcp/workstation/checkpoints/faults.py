"""Why a checkpoint can fail, how that is said, and when a root is no longer worth trying."""

import sqlite3
import time
from typing import NamedTuple

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.checkpoints.scan import MAX_ENTRIES, TooLarge

_SKIP_FOR_S = 600
_TRIES = 3  # the first look at a large root can be slow just because nothing is cached


class Lost(Exception):
    """A root's mirror went missing while a run was open."""


FAULTS = (OSError, sqlite3.Error, ToolError, TooLarge, Lost)


def explain_fault(error: BaseException) -> str:
    """Say why a checkpoint failed, as the end of a sentence."""
    if isinstance(error, ToolError):
        return f"the undo history can't be written ({error.__cause__})"
    if isinstance(error, TooLarge):
        return f"the root has too many files (over {MAX_ENTRIES:,}, or more than undo_max_mb has room for)"
    if isinstance(error, TimeoutError):
        return "looking through the root took too long"
    if isinstance(error, Lost):
        return "the checkpoint from its start was lost"
    return f"taking one failed ({error.strerror if isinstance(error, OSError) else error})"


class _Setback(NamedTuple):
    tries: int
    at: float
    reason: str


class Setbacks:
    """The roots that keep proving too large or too slow, so that not every command there has to wait."""

    def __init__(self) -> None:
        self._by_root: dict[str, _Setback] = {}

    def note(self, root: str, error: BaseException | None) -> None:
        earlier = self._by_root.pop(root, None)
        if isinstance(error, TooLarge | TimeoutError):
            tries = _TRIES if isinstance(error, TooLarge) else 1 + (earlier.tries if earlier else 0)
            self._by_root[root] = _Setback(tries, time.monotonic(), explain_fault(error))

    def reason_to_skip(self, root: str) -> str | None:
        setback = self._by_root.get(root)
        if setback and setback.tries >= _TRIES and time.monotonic() < setback.at + _SKIP_FOR_S:
            return setback.reason
        return None
