"""What the Link sends, paced so that a large frame never holds up a small one. No I/O.

Small frames go at once. Large ones take turns, a part at a time, with about two parts on their way:
whatever has entered a socket's or a proxy's buffer can't be overtaken. The edge's host answers pings
in order and at no cost, so each pong is the receipt for everything sent before its ping. Parts shrink
while receipts come late, and grow while they come promptly.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from herdr_mcp.contract import frames

SMALL_CHARS = 32 * 1024
_PROMPT_S = 0.15  # of waiting in buffers, beyond the quickest round trip
_LATE_S = 0.4


@dataclass(slots=True, eq=False)
class _Large:
    key: str
    text: str
    position: int = 0


class FrameOutbox:
    """Queues outgoing frames, and sends the large ones in parts."""

    def __init__(self, send: Callable[[str], None], monotonic: Callable[[], float]) -> None:
        self._send = send
        self._monotonic = monotonic
        self._waiting: list[_Large] = []
        self._taking_turns: deque[_Large] = deque()
        self._keys = 0
        self._held = 0
        self._part_chars = SMALL_CHARS
        self._quickest = math.inf
        # Positions in the stream of characters.
        self.sent = 0
        self.received = 0
        self._last_ping = 0
        self._last_part = 0
        self._pings: deque[tuple[int, float]] = deque()  # position and time

    @property
    def backlog(self) -> int:
        """Count the characters that are held here or not yet known to have arrived."""
        return self._held + self.sent - self.received

    @property
    def ahead_of_next_pong(self) -> int | None:
        """Count the characters that must arrive before the edge can answer; None if no answer is owed."""
        return self._pings[0][0] - self.received if self._pings else None

    def add(self, frame: str) -> None:
        """Send a small frame at once, or queue a large one to go in parts."""
        if len(frame) <= SMALL_CHARS:
            self._emit(frame)
            return
        if self._quickest == math.inf:
            self.ping()  # to time a round trip while the line is still empty
        self._keys += 1
        self._waiting.append(_Large(str(self._keys), frame))
        self._held += len(frame)
        self._admit()
        self._release()

    def ping(self) -> None:
        """Send a ping. Its pong will show that all sent before it has arrived."""
        self._pings.append((self.sent, self._monotonic()))
        self._last_ping = self.sent
        self._send(frames.PING)

    def pong(self) -> None:
        """Take in a pong, and fit the size of the parts to how late it came."""
        if not self._pings:
            return
        position, sent_at = self._pings.popleft()
        round_trip = self._monotonic() - sent_at
        self._quickest = min(self._quickest, round_trip)
        if round_trip > self._quickest + _LATE_S:
            self._part_chars = max(self._part_chars // 2, SMALL_CHARS)
        elif round_trip < self._quickest + _PROMPT_S and position - self.received >= self._part_chars:
            self._part_chars = min(self._part_chars * 2, frames.PART_CHARS)
        self.received = position
        self._release()
        self._ask_for_receipt()

    def _emit(self, message: str) -> None:
        self._send(message)
        self.sent += len(message)
        self._ask_for_receipt()

    def _ask_for_receipt(self) -> None:
        if self.sent - self._last_ping >= self._part_chars:
            self.ping()

    def _admit(self) -> None:
        """Start the long frames that there is room for. The edge holds only so much of unfinished frames."""
        room = frames.MAX_PARTIAL_CHARS - sum(len(large.text) for large in self._taking_turns)
        for large in list(self._waiting):
            if len(large.text) <= room:
                room -= len(large.text)
                self._waiting.remove(large)
                self._taking_turns.append(large)

    def _release(self) -> None:
        # The second test keeps a flood of small frames from starving the large ones.
        while self._taking_turns and (
            self.sent - self.received < 2 * self._part_chars or self.received >= self._last_part
        ):
            large = self._taking_turns.popleft()
            piece = large.text[large.position : large.position + self._part_chars]
            large.position += len(piece)
            last, whole = large.position == len(large.text), len(piece) == len(large.text)
            self._emit(piece if whole else frames.encode("part", piece, key=large.key, last=last))
            self._last_part = self.sent
            if last:
                self._held -= len(large.text)
                self._admit()
            else:
                self._taking_turns.append(large)
