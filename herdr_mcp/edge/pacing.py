"""What the edge sends one Link, paced so that a very large call holds up no small one. No I/O.

Whatever has entered a socket's buffer can't be overtaken. So only a few parts of a large frame are on
their way at once, and the Link's receipt for one lets the next go.
"""

from collections import deque
from collections.abc import Callable, Iterator

from herdr_mcp.contract import frames

PARTS_ON_THEIR_WAY = 3


class Pacer:
    """Sends frames in order, except that a small call goes ahead of large frames.

    A Link from an earlier release sends no receipts, and gets everything at once.
    """

    def __init__(self, send: Callable[[str], None], *, receipts: bool) -> None:
        self.receipts = receipts
        self._send = send
        self._queue: deque[Iterator[str]] = deque()
        self._unreceipted = 0

    def add(self, frame: str, key: str) -> None:
        """Send a frame now or in its turn. `key` tells its parts from those of other frames."""
        # A cancellation or a revocation must not arrive before the call that it is about.
        if len(frame) <= frames.PART_CHARS and frame.startswith('{"t":"call"'):
            self._send(frame)
        else:
            self._queue.append(frames.split(frame, key, receipts=self.receipts))
            self._release()

    def part_received(self) -> None:
        """Note that the Link has had a part, which makes room for another."""
        self._unreceipted = max(0, self._unreceipted - 1)
        self._release()

    def _release(self) -> None:
        while self._queue and self._unreceipted < PARTS_ON_THEIR_WAY:
            if (message := next(self._queue[0], None)) is None:
                self._queue.popleft()
                continue
            self._send(message)
            if self.receipts and message.startswith('{"t":"part"'):
                self._unreceipted += 1
