"""Timers that really end when cancelled. Pyodide's own run on, and keep the object from hibernating."""

from collections.abc import Callable

from js import Date, clearTimeout, setTimeout
from pyodide.ffi import create_once_callable


class WorkerClock:
    """The edge's clock and timers, on JavaScript's."""

    def __init__(self) -> None:
        self._now = Date.now

    def now_ms(self) -> int:
        return int(self._now())

    def call_later(self, delay_ms: float, callback: Callable[[], None]) -> Callable[[], None]:
        pending = True

        def fire() -> None:
            nonlocal pending
            pending = False
            callback()

        def cancel() -> None:
            nonlocal pending
            if pending:
                pending = False
                clearTimeout(timer)
                proxy.destroy()

        proxy = create_once_callable(fire)
        timer = setTimeout(proxy, max(delay_ms, 0))
        return cancel
