"""Noticing that a connection is dead although it hasn't closed. No I/O.

Pings show that the path works; the edge's host answers them without waking the edge. Probes show
that the edge itself still handles frames; each one wakes it, so they are rare.
"""

import math

from herdr_mcp.contract import frames
from herdr_mcp.link.outbox import FrameOutbox
from herdr_mcp.net.failures import Kind, NetError

_MIN_PATIENCE_S = 2.0
_SLOWEST_CHARS_PER_S = 16 * 1024  # an upload slower than this may be taken for a dead one


class Liveness:
    """Times one connection's pings and probes, and says when it is dead."""

    def __init__(self, outbox: FrameOutbox, now: float, *, heartbeat: float, probe_interval: float) -> None:
        self._outbox = outbox
        self._heartbeat = heartbeat
        self._probe_interval = probe_interval
        self._patience = max(heartbeat, _MIN_PATIENCE_S)
        self._next_ping = now + heartbeat
        self._next_probe = now + probe_interval
        self._silent_since: float | None = None  # while a pong is owed
        self._probes = 0
        self._probe_sent = now
        self._probe_position: int | None = None  # in the outbox's stream, while on its way
        self._probe_deadline = math.inf

    @property
    def wake_at(self) -> float:
        """When the next ping, probe or deadline is due."""
        return min(self._next_ping, self._next_probe, self._pong_deadline, self._probe_deadline)

    @property
    def _pong_deadline(self) -> float:
        if self._silent_since is None:
            return math.inf
        upload = (self._outbox.ahead_of_next_pong or 0) / _SLOWEST_CHARS_PER_S
        return self._silent_since + self._patience + upload

    def heard(self) -> None:
        """Note that something came from the edge."""
        self._silent_since = None

    def heard_pong(self, now: float) -> None:
        """Start timing the probe's answer, once a pong shows that the probe has arrived."""
        if self._probe_position is not None and self._outbox.received >= self._probe_position:
            self._probe_position = None
            self._probe_deadline = now + 2 * self._patience

    def heard_part(self, now: float) -> None:
        """Note a piece of a long frame. The probe's answer may be queued behind a long frame."""
        if self._probe_deadline < math.inf:
            self._probe_deadline = now + 2 * self._patience

    def heard_probed(self, probe_id: object, now: float) -> float | None:
        """Return the round trip, if this answers the probe that is out."""
        if probe_id != str(self._probes) or self._next_probe < math.inf:
            return None
        self._probe_position, self._probe_deadline = None, math.inf
        self._next_probe = now + self._probe_interval
        return now - self._probe_sent

    def tick(self, now: float) -> NetError | None:
        """Send what is due. Return the reason, if the connection is dead."""
        if now >= self._pong_deadline:
            return NetError(Kind.TIMEOUT, "The connection to the edge went silent.")
        if now >= self._probe_deadline:
            return NetError(Kind.TIMEOUT, "The edge answers pings but no longer handles frames.")
        if now >= self._next_probe:
            self._probes += 1
            self._outbox.add(frames.encode("probe", id=str(self._probes)))
            self._probe_sent, self._probe_position = now, self._outbox.sent
            self._next_probe, self._next_ping = math.inf, now
        if now >= self._next_ping:
            self._outbox.ping()
            self._next_ping = now + self._heartbeat
        if self._silent_since is None and self._outbox.ahead_of_next_pong is not None:
            self._silent_since = now
        return None
