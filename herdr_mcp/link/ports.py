"""What the Link's rules need from the world: a clock and two connections."""

from typing import Protocol

from herdr_mcp.net.failures import NetError


class Signer(Protocol):
    """The device's key, as far as the Link's rules use it."""

    @property
    def device_id(self) -> str: ...

    def sign(self, message: bytes) -> bytes: ...


class Ports(Protocol):
    """The outside world, as the session sees it.

    No method blocks or calls back into the session. A closed connection reports nothing more.
    """

    def monotonic(self) -> float:
        """Read a clock in seconds. It may stand still while the computer sleeps."""

    def wall_ms(self) -> int: ...

    def enrolment_changed(self) -> bool:
        """Say whether the next dial would use another edge or key than the last one did."""

    def open_edge(self) -> None:
        """Dial, and later report `edge_opened` or `edge_lost`."""

    def send_edge(self, message: str) -> None: ...

    def close_edge(self) -> None:
        """Drop the connection, or the attempt at one."""

    def open_runtime(self) -> None:
        """Connect, and later report `runtime_opened` or `runtime_lost`."""

    def send_runtime(self, frame: str) -> None: ...

    def close_runtime(self) -> None: ...

    def note(self, event: str, error: NetError | None = None) -> None:
        """Record an event for status and logs.

        It is one of online, lost, failed, stopped, runtime_attached and runtime_lost.
        """
