"""Timing contenders in turns, so that whatever else the machine does falls on all of them alike."""

import math
import random
import subprocess
import time
from dataclasses import dataclass

import psutil


@dataclass
class Timing:
    p50_ms: float
    p99_ms: float
    samples: int

    @classmethod
    def of(cls, seconds):
        ordered = sorted(seconds)
        p50, p99 = (ordered[math.ceil(share * len(ordered)) - 1] * 1000 for share in (0.5, 0.99))
        return cls(p50, p99, len(ordered))


def interleave(contenders, rounds, warm_up=None):
    """A contender does its job once, checks the answer, and returns the seconds that the job took."""
    warm_up = max(rounds // 5, 1) if warm_up is None else warm_up
    names, shuffle = list(contenders), random.Random(0).shuffle
    seconds = {name: [] for name in names}
    for _ in range(warm_up + rounds):
        shuffle(names)
        for name in names:
            seconds[name].append(contenders[name]())
    return {name: Timing.of(taken[warm_up:]) for name, taken in seconds.items()}


def run_timed(argv, **options):
    """The seconds and the output of a program that must succeed."""
    started = time.perf_counter()
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, **options)
    seconds = time.perf_counter() - started
    assert done.returncode == 0, (argv, done.stdout[-2000:], done.stderr[-2000:])
    return seconds, done.stdout.decode()


def cpu_seconds(pid):
    """With the children that have ended."""
    return sum(psutil.Process(pid).cpu_times()[:4])


def resident_mib(pid):
    return psutil.Process(pid).memory_info().rss / 2**20
