"""The Link's place at the runtime: attaching, and what a new runtime must be told. No I/O."""

import math

from herdr_mcp.contract import frames
from herdr_mcp.contract.results import Json
from herdr_mcp.link.ports import Ports

_FIRST_RETRY_S = 0.02
_MAX_RETRY_S = 0.25


class RuntimeAttachment:
    """Keeps the Link attached to the runtime, and forwards frames to it."""

    def __init__(self, ports: Ports) -> None:
        self._ports = ports
        self._retry = _FIRST_RETRY_S
        self._clock: str | None = None
        self._revoked: str | None = None
        self.runtime: Json | None = None
        self.opening = False  # neither answered nor failed yet
        self.wake_at = ports.monotonic()

    def tick(self, now: float) -> None:
        """Connect to the runtime, if an attempt is due."""
        if now >= self.wake_at:
            self.wake_at, self.opening = math.inf, True
            self._ports.open_runtime()

    def opened(self) -> None:
        """Ask to attach, now that the connection is open."""
        self._ports.send_runtime(frames.encode("attach", role="link"))

    def announced(self, runtime: Json | None) -> None:
        """Take in what the runtime says of itself. A new one is told the clock and the revocations."""
        first = self.opening
        self.runtime, self.opening, self._retry = runtime, False, _FIRST_RETRY_S
        if first:
            for frame in filter(None, (self._clock, self._revoked)):
                self._ports.send_runtime(frame)
            self._ports.note("runtime_attached")

    def lost(self, now: float) -> None:
        """Close the connection, and plan the next attempt."""
        if self.runtime is not None:
            self._ports.note("runtime_lost")
        self._ports.close_runtime()
        self.runtime, self.opening = None, False
        self.wake_at = now + self._retry
        self._retry = min(self._retry * 2, _MAX_RETRY_S)

    def start_afresh(self, now: float) -> None:
        """Close the runtime's socket, to open a new one.

        Closing tells the runtime that nobody waits for its answers.
        """
        self._ports.close_runtime()
        self.runtime = self._clock = self._revoked = None
        self.wake_at = now
        self.tick(now)

    def forward(self, frame: str) -> None:
        """Pass a frame to the runtime.

        Without a runtime the frame is dropped: the edge hears of the break, and sends its calls again.
        """
        if self.runtime is not None:
            self._ports.send_runtime(frame)

    def set_clock(self, offset_ms: int) -> None:
        """Tell this runtime, and each later one, how the edge's clock differs from ours."""
        self._clock = frames.encode("clock", offset_ms=offset_ms)
        self.forward(self._clock)

    def set_revoked(self, frame: str) -> None:
        """Tell this runtime, and each later one, which connectors are revoked."""
        self._revoked = frame
        self.forward(frame)
