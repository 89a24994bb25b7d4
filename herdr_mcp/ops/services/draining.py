"""Letting the runtime finish its calls before it is replaced. Meanwhile the edge holds new ones."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control
from herdr_mcp.core.settings import Settings

_ANSWER_S = 5


def runtime_info(home: Path) -> Json | None:
    try:
        return control(home, "info", timeout=_ANSWER_S)
    except RuntimeUnavailable:
        return None


def resume(home: Path) -> None:
    with suppress(RuntimeUnavailable):
        control(home, "resume", timeout=_ANSWER_S)


@contextmanager
def drained(settings: Settings, *, tries: int) -> Iterator[bool]:
    """Gives False if calls are still running. A runtime that is there at the end takes calls again.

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
    try:
        return bool(control(home, "drain", {"timeout": window}, timeout=window + _ANSWER_S).get("drained"))
    except RuntimeUnavailable:
        return True  # dead or frozen: its calls won't end by our waiting
