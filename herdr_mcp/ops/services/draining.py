"""Letting the runtime finish its calls before it is replaced. Meanwhile the edge holds new ones."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control
from herdr_mcp.core.settings import Settings

_ANSWER_S = 5
_IN_TRANSIT_S = 0.5  # for calls that the edge sent before it heard of the drain


def runtime_info(home: Path) -> Json | None:
    """Ask the runtime about itself. None if it doesn't answer."""
    try:
        return control(home, "info", timeout=_ANSWER_S)
    except RuntimeUnavailable:
        return None


def resume(home: Path) -> None:
    """End a drain, if the runtime answers. It doesn't end the owner's pause."""
    with suppress(RuntimeUnavailable):
        control(home, "resume", timeout=_ANSWER_S)


@contextmanager
def drained(settings: Settings, *, tries: int) -> Iterator[bool]:
    """Hold new calls and wait for those that run.

    Gives False if calls are still running. A runtime that is there at the end takes calls again.

    A held call's deadline keeps running, so after a third of it the held calls are let through and the
    drain begins anew.
    """
    window = settings.call_timeout / 3
    try:
        idle = False
        for attempt in range(tries if runtime_info(settings.home) else 0):
            if attempt:
                resume(settings.home)
            if idle := _drain(settings.home, window):
                break
        yield idle or runtime_info(settings.home) is None
    finally:
        resume(settings.home)


def _drain(home: Path, window: float) -> bool:
    deadline = time.monotonic() + window

    def is_idle() -> bool:
        left = max(0.0, deadline - time.monotonic())
        return bool(control(home, "drain", {"timeout": left}, timeout=left + _ANSWER_S).get("drained"))

    try:
        if not is_idle():
            return False
        time.sleep(_IN_TRANSIT_S)
        return is_idle()
    except RuntimeUnavailable:
        return True  # dead or frozen: its calls won't end by our waiting
