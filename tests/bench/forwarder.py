"""The forwarding Worker alone, before a hub that is a line of JavaScript. Linux only."""

import statistics
import time
from pathlib import Path

from tests.bench.rows import NotRun, Row
from tests.support.oauth_client import send
from tests.support.workerd import Workerd

BOOTS, REQUESTS = 4, 22


def measure():
    """The CPU time of the forwarding Worker's first, second and later requests."""
    if not Path("/proc/self/schedstat").exists():
        raise NotRun("it needs Linux's /proc")
    boots = [_costs_after_a_boot() for _ in range(BOOTS)]
    for name, part in (("first", slice(0, 1)), ("second", slice(1, 2)), ("later", slice(3, None))):
        costs = [cost for boot in boots for cost in boot[part]]
        yield Row(f"Forwarding Worker, {name} request", statistics.median(costs), " ms of CPU")


def _costs_after_a_boot():
    with Workerd({"EMPTY_HUB": "1"}) as worker:

        def used_ms():
            time.sleep(0.03)  # for what it does after it has answered
            return int(Path(f"/proc/{worker.popen.pid}/schedstat").read_text().split()[0]) / 1e6

        costs = []
        for _ in range(REQUESTS):
            before = used_ms()
            assert send("POST", f"{worker.origin}/mcp", {}, b"{}").json == {}
            costs.append(used_ms() - before)
        return costs
