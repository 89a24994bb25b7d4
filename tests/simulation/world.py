"""Virtual time, and connections that delay, repeat, lose and hang. Everything random comes from one seed."""

import heapq
import itertools
from random import Random

from herdr_mcp.contract.results import ToolError

EPOCH_MS = 1_800_000_000_000


class World:
    def __init__(self, seed):
        self.random = Random(seed)
        self.ms = 0
        self.trace = []
        self.repeat_rate = self.random.choice([0, 0, 0.1, 0.4])
        self._latencies = self.random.choice([(1, 5), (1, 20, 80), (5, 50, 900, 4000)])
        self._events = []
        self._order = itertools.count()

    def note(self, *what):
        self.trace.append((self.ms, *what))

    def latency(self):
        return self.random.choice(self._latencies)

    def call_later(self, delay_ms, callback):
        event = [self.ms + max(0, round(delay_ms)), next(self._order), callback]
        heapq.heappush(self._events, event)
        return lambda: event.__setitem__(2, None)

    def step(self):
        callback = None
        while callback is None:
            self.ms, _, callback = heapq.heappop(self._events)
        callback()


class End:
    """One end of a connection. What is sent arrives in order, or not at all."""

    def __init__(self, world, latency):
        self._world, self._latency = world, latency
        self._last_arrival = 0
        self.peer = None
        self.open = True
        self.swallowing = False  # what was sent from here is lost
        self.on_message = self.on_close = None

    def _after_the_rest(self, deliver):
        self._last_arrival = max(self._last_arrival, self._world.ms + self._latency())
        self._world.call_later(self._last_arrival - self._world.ms, deliver)

    def send(self, text):
        def deliver():
            if self.peer.open and not self.swallowing:
                self.peer.on_message(text)

        if self.open:
            self._after_the_rest(deliver)
            repeatable = text.startswith(('{"t":"call"', '{"t":"result"', '{"t":"cancel"'))
            if repeatable and self._world.random.random() < self._world.repeat_rate:
                self._after_the_rest(deliver)

    def close(self):
        """Ours, on purpose: the peer still gets what was sent before."""
        if self.open:
            self.open = False
            self._after_the_rest(lambda: self.swallowing or self.peer.broken())

    def broken(self):
        if self.open:
            self.open = False
            self.on_close()

    def black_hole(self):
        self.swallowing = self.peer.swallowing = True

    def cut(self):
        """Each side learns of it in its own time."""
        self.black_hole()
        for end in (self, self.peer):
            self._world.call_later(self._world.random.choice([0, 10, 3000]), end.broken)


def connect(world, latency):
    near, far = End(world, latency), End(world, latency)
    near.peer, far.peer = far, near
    return near, far


class Sleep:
    def __init__(self, ms):
        self.ms = ms

    def __await__(self):
        yield self


class Task:
    """Runs a coroutine that awaits only `Sleep`."""

    def __init__(self, world, coroutine):
        self._world, self._coroutine = world, coroutine
        self._when_done = []
        self._stop = world.call_later(0, self._resume)

    def _resume(self):
        try:
            self._stop = self._world.call_later(self._coroutine.send(None).ms, self._resume)
        except StopIteration:
            self._finish()

    def _finish(self):
        for callback in self._when_done:
            callback(self)

    def add_done_callback(self, callback):
        self._when_done.append(callback)

    def cancel(self):
        self._stop()
        self._coroutine.close()
        self._finish()
        return True


class Worker:
    """A database's thread. Jobs run late, now and then behind a lock, and their results come later still.

    So a crash can fall before a job, or between a job and the event loop hearing of it.
    """

    def __init__(self, world):
        self._world = world
        self.alive = True
        self._free_at = 0

    def submit(self, job):
        delay_ms = self._world.random.choice([0, 0, 0, 1, 1, 1, 20, 20, 300, 2000])
        self._free_at = max(self._free_at, self._world.ms + delay_ms)
        outcome = _Outcome(self._world, self._free_at + 1)
        self._world.call_later(self._free_at - self._world.ms, lambda: self.alive and outcome.run(job))
        return outcome

    async def catch_up(self):
        await Sleep(min(250, max(0, self._free_at - self._world.ms)))

    def call_on_loop(self, action):
        self._world.call_later(1, lambda: self.alive and action())


class _Outcome:
    def __init__(self, world, ready_ms):
        self._world, self._ready_ms = world, ready_ms
        self._value = self._error = None

    def run(self, job):
        try:
            self._value = job()
        except ToolError as error:
            self._error = error

    def __await__(self):
        yield Sleep(self._ready_ms - self._world.ms)
        if self._error:
            raise self._error
        return self._value
