"""Pacing, over a modelled line that carries so many characters a second and buffers the rest."""

from collections import deque

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.contract import frames
from herdr_mcp.link.outbox import SMALL_CHARS, FrameOutbox


class Line:
    def __init__(self, rate, round_trip):
        self.now = self._free_at = 0.0
        self._rate, self._round_trip = rate, round_trip
        self._pongs = deque()
        self._parts = frames.Reassembler()
        self.arrived = {}  # id: (time, body)
        self.outbox = FrameOutbox(self._carry, lambda: self.now)

    def send(self, name, size):
        self.outbox.add(frames.encode("result", name[0] * size, id=name))

    def step(self):
        if not self._pongs:
            return False
        self.now = self._pongs.popleft()
        self.outbox.pong()
        return True

    def _carry(self, message):
        self._free_at = max(self._free_at, self.now) + len(message) / self._rate
        if message == frames.PING:
            self._pongs.append(self._free_at + self._round_trip)
            return
        frame = frames.decode(message)
        if frame.kind == "part" and (whole := self._parts.add(frame)):
            frame = frames.decode(whole)
        if frame.kind == "result":
            assert frame.header["id"] not in self.arrived
            self.arrived[frame.header["id"]] = (self._free_at, frame.body)


@pytest.mark.parametrize("rate", [125_000, 1_250_000, 4_000_000])
def test_small_frames_wait_under_a_second_while_an_image_fills_the_line(rate):
    line = Line(rate, round_trip=0.05)
    line.send("image", 11_000_000)
    waits = []
    while line.step() and "image" not in line.arrived:
        line.send(name := f"small{len(waits)}", 100)
        waits.append(line.arrived[name][0] - line.now)
    assert 0 < max(waits) < 1
    assert line.arrived["image"][0] < 1.2 * 11_000_000 / rate


def test_large_frames_take_turns():
    line = Line(1_000_000, 0.05)
    line.send("image", 8_000_000)
    line.send("listing", 300_000)
    while line.step():
        pass
    assert line.arrived["listing"][0] < 1 < line.arrived["image"][0]


def test_a_flood_of_small_frames_does_not_starve_a_large_one():
    line = Line(10_000_000, 0.05)
    line.send("image", 500_000)
    for number in range(1000):
        while line.outbox.sent - line.outbox.received < 3 * frames.PART_CHARS:
            line.send(f"small{number}-{line.outbox.sent}", SMALL_CHARS - 100)
        line.step()
    assert "image" in line.arrived


def test_the_edge_is_never_asked_to_hold_more_than_it_will():
    line = Line(1e9, 0.01)
    for name in "ab":
        line.send(name, frames.MAX_PARTIAL_CHARS * 2 // 3)
    while line.step():
        pass
    assert set(line.arrived) == {"a", "b"}


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 900_000) | st.integers(32_700, 32_800), st.integers(0, 5)), max_size=8),
    st.sampled_from([30_000, 700_000, 1e9]),
)
def test_every_frame_arrives_once_and_whole_without_waiting_for_a_heartbeat(sends, rate):
    line = Line(rate, 0.05)
    for number, (size, steps) in enumerate(sends):
        line.send(str(number), size)
        for _ in range(steps):
            line.step()
    while line.step():
        pass
    assert {name: body for name, (_, body) in line.arrived.items()} == {
        str(number): str(number) * size for number, (size, _) in enumerate(sends)
    }
    assert line.outbox.backlog < frames.PART_CHARS
