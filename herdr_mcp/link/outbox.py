"""What the Link sends, paced so that a large frame never holds up a small one. No I/O.

Small frames go at once. Large ones take turns, a part at a time, and only while little is on its
way: whatever has entered a socket's or a proxy's buffer can't be overtaken. The edge's host answers
pings in order and at no cost, so each pong is the receipt for everything sent before its ping.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from herdr_mcp.contract import frames

SMALL_CHARS = 32 * 1024
WINDOW_CHARS = 2 * frames.PART_CHARS


@dataclass(slots=True, eq=False)
class _Large:
    parts: Iterator[str]
    size: int
    left: int


class Outbox:
    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self._waiting: list[_Large] = []
        self._taking_turns: deque[_Large] = deque()
        self._keys = 0
        self._held = 0
        # Positions in the stream of characters.
        self.sent = 0
        self.received = 0
        self._pings: deque[int] = deque()
        self._last_ping = 0
        self._last_part = 0

    @property
    def backlog(self) -> int:
        """Characters that are held here or not yet known to have arrived."""
        return self._held + self.sent - self.received

    @property
    def ahead_of_next_pong(self) -> int | None:
        """Characters that must arrive before the edge can answer; None if no answer is owed."""
        return self._pings[0] - self.received if self._pings else None

    def add(self, frame: str) -> None:
        if len(frame) <= SMALL_CHARS:
            self._emit(frame)
            return
        self._keys += 1
        count = -(-len(frame) // frames.PART_CHARS)
        self._waiting.append(_Large(frames.split(frame, str(self._keys)), len(frame), count))
        self._held += len(frame)
        self._admit()
        self._release()

    def ping(self) -> None:
        self._pings.append(self.sent)
        self._last_ping = self.sent
        self._send(frames.PING)

    def pong(self) -> None:
        if self._pings:
            self.received = self._pings.popleft()
            self._release()

    def _emit(self, message: str) -> None:
        self._send(message)
        self.sent += len(message)
        if self.sent - self._last_ping >= frames.PART_CHARS:
            self.ping()

    def _admit(self) -> None:
        """The edge holds only so much of unfinished frames."""
        room = frames.MAX_PARTIAL_CHARS - sum(large.size for large in self._taking_turns)
        for large in list(self._waiting):
            if large.size <= room:
                room -= large.size
                self._waiting.remove(large)
                self._taking_turns.append(large)

    def _release(self) -> None:
        # The second test keeps a flood of small frames from starving the large ones.
        while self._taking_turns and (
            self.sent - self.received < WINDOW_CHARS or self.received >= self._last_part
        ):
            large = self._taking_turns.popleft()
            self._emit(next(large.parts))
            self._last_part = self.sent
            large.left -= 1
            if large.left:
                self._taking_turns.append(large)
            else:
                self._held -= large.size
                self._admit()
