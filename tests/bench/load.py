"""Many clients and many real workstations on one edge. Every answer names its workstation and its call."""

import random
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil

from tests.bench.clients import HttpClient
from tests.bench.rows import Row
from tests.bench.timing import Timing, resident_mib
from tests.support.edges import start_edge
from tests.support.home import Home

CLIENTS, CALLS, WORKSTATIONS = 64, 50_000, 20
STAGES = 20  # memory and descriptors are read between them; the first half is the warm-up
LINES = 1000
MIX = {"read": 76, "list": 10, "inspect": 6, "write": 4, "run": 2, "search": 1, "long_read": 1}
MEMORY_GROWTH_PERCENT = 5


def measure_server():
    """64 clients make 50,000 calls to 20 workstations through the self-hosted edge."""
    yield from _measure("server", lambda edge: edge.process.pid)


def measure_worker():
    """The same through the Worker."""
    yield from _measure("worker", lambda edge: edge.workerd.popen.pid)


def _line(name, number):
    return f"{name} has this as its line {number}, {'and so on ' * 10}\n"


class _Workstation:
    def __init__(self, home, edge, name):
        self.name, self.commands = name, []
        edge.pair(home, name=name)
        lines = "".join(_line(name, number) for number in range(1, LINES + 1))
        self.root = home.repository(files={"lines.txt": lines, f"folder/{name}": ""})
        self.process = home.start("up", "--json", "--root", self.root)


class _Client:
    """Each method makes one call of `MIX` to a workstation, and checks its answer."""

    def __init__(self, http, number):
        self.http, self.number, self.random = http, number, random.Random(number)
        self.seconds = defaultdict(list)

    def work(self, workstations, calls):
        for kind in self.random.choices(list(MIX), MIX.values(), k=calls):
            getattr(self, kind)(self.random.choice(workstations))
            self.seconds[kind].append(self.http.seconds)

    def _mark(self):
        return f"{self.number}-{self.random.getrandbits(64)}\n"

    def read(self, at, count=5):
        first = self.random.randint(1, LINES - count)
        span = {"start_line": first, "end_line": first + count - 1, "max_bytes": 262_144}
        answer = self.http.ok("herdr_fs_read", device=at.name, path="lines.txt", **span)
        assert answer["content"] == "".join(_line(at.name, first + index) for index in range(count)), answer

    def long_read(self, at):
        self.read(at, LINES - 100)

    def list(self, at):
        answer = self.http.ok("herdr_fs_list", device=at.name, path="folder")
        assert [entry["name"] for entry in answer["entries"]] == [at.name], answer

    def inspect(self, at):
        answer = self.http.ok("herdr_inspect", device=at.name)
        assert [each["root"] for each in answer["roots"]] == [str(at.root)], answer

    def search(self, at):
        number = self.random.randint(1, LINES)
        answer = self.http.ok("herdr_fs_grep", device=at.name, root="lines.txt", pattern=f"line {number},")
        assert [match["content"] + "\n" for match in answer["matches"]] == [_line(at.name, number)], answer

    def write(self, at):
        path, mark = at.root / f"client{self.number}.txt", self._mark()
        self.http.ok("herdr_fs_write", device=at.name, path=path.name, content=mark, overwrite=True)
        assert path.read_text() == mark

    def run(self, at):
        at.commands.append(mark := self._mark())
        answer = self.http.ok("herdr_exec", device=at.name, command=f"echo {mark.strip()} | tee -a ran.log")
        assert answer["output"] == mark, answer


def _measure(kind, pid_of):
    with ExitStack() as stack:
        edge = stack.enter_context(start_edge(kind))
        workstations = [
            _Workstation(stack.enter_context(Home()), edge, f"desk{number}") for number in range(WORKSTATIONS)
        ]
        for workstation in workstations:
            workstation.process.first_json()
        tokens = [edge.token() for _ in range(8)]
        clients = [
            _Client(stack.enter_context(HttpClient(f"{edge.origin}/mcp", tokens[number % 8])), number)
            for number in range(CLIENTS)
        ]
        watched = {"edge": [pid_of(edge)], "workstations": [each.process.pid for each in workstations]}
        memory, descriptors = defaultdict(list), defaultdict(list)
        pool, started = stack.enter_context(ThreadPoolExecutor(CLIENTS)), time.monotonic()
        each, more = divmod(CALLS // STAGES, CLIENTS)
        for _ in range(STAGES):
            list(pool.map(lambda client: client.work(workstations, each + (client.number < more)), clients))
            for name, pids in watched.items():
                memory[name].append(sum(map(resident_mib, pids)) / len(pids))
                descriptors[name].append(sum(psutil.Process(pid).num_fds() for pid in pids) / len(pids))
        seconds = time.monotonic() - started
        for at in workstations:
            ran = (at.root / "ran.log").read_text().splitlines(keepends=True)
            assert sorted(ran) == sorted(at.commands), f"a command at {at.name} did not run exactly once"

    timings = {kind: Timing.of(s for client in clients for s in client.seconds[kind]) for kind in MIX}
    answered = sum(timing.samples for timing in timings.values())
    yield Row(f"{answered:,} calls, each answer checked", answered / seconds, " a second", timings=timings)
    for name in watched:
        before, after = _after_warm_up(memory[name])
        growth = (after / before - 1) * 100
        yield Row(f"Memory growth, {name}", growth, "%", MEMORY_GROWTH_PERCENT, note=_trend(memory[name]))
        before, after = _after_warm_up(descriptors[name])
        yield Row(f"Descriptor growth, {name}", after - before, " each", 2, note=_trend(descriptors[name]))


def _after_warm_up(readings):
    """The medians of the third and the last quarter, since a garbage collector makes single readings jump."""
    quarter = len(readings) // 4
    return statistics.median(readings[2 * quarter : 3 * quarter]), statistics.median(readings[3 * quarter :])


def _trend(readings):
    return "by stage: " + " ".join(f"{reading:.0f}" for reading in readings)
