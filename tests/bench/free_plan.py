"""Each thing that happens in a day is counted once on workerd, with a real Link, and multiplied."""

from collections import Counter

from herdr_mcp.core.settings import Settings
from tests.bench.rows import Row
from tests.support.chain import Workstation
from tests.support.edges import start_edge
from tests.support.home import Home, until
from tests.support.workerd import EVICTION_S

DAY_S = 86_400
WORKSTATIONS, QUICK_CALLS, WAITS, WAIT_S = 3, 5000, 200, 30
RECONNECTIONS = REFRESHES = 24  # a day: of each Link, and of the connector's token
NETWORK_MS = 250  # added to each call and hello, since loopback has no distance
MEASURED_WAIT_S = 3
MESSAGES_PER_REQUEST = 20
OBJECT_GB = 0.128
QUOTAS = {
    "Worker requests": 100_000,
    "object requests": 100_000,
    "object GB-seconds": 13_000,
    "rows read": 5_000_000,
    "rows written": 100_000,
}


def measure():
    """A day of three workstations, 5,000 quick calls and 200 waits, against Cloudflare's Free plan."""
    cost = _count_each_event()
    probes = WORKSTATIONS * DAY_S / Settings.link_probe_interval
    pings = WORKSTATIONS * DAY_S / Settings.link_heartbeat + probes
    times = {
        "connection": WORKSTATIONS * RECONNECTIONS,
        "close": WORKSTATIONS * RECONNECTIONS,
        "probe": probes,
        "call": QUICK_CALLS + WAITS,
        "waiting": WAITS * WAIT_S / MEASURED_WAIT_S,
        "refresh": REFRESHES,
    }
    day = Counter(websocket_messages=pings)  # they wake nothing, and are counted in case they are billed
    for event, count in times.items():
        day.update({name: amount * count for name, amount in cost[event].items()})
    day["busy_ms"] += NETWORK_MS * (times["call"] + times["connection"])
    used = {
        "Worker requests": day["worker_requests"],
        "object requests": day["object_requests"]
        + day["alarms_set"]
        + day["websocket_messages"] / MESSAGES_PER_REQUEST,
        "object GB-seconds": day["busy_ms"] / 1000 * OBJECT_GB,
        "rows read": day["rows_read"],
        "rows written": day["rows_written"] + day["alarms_set"],
    }
    for name, quota in QUOTAS.items():
        yield Row(f"Free plan, {used[name]:,.0f} {name}", used[name] / quota * 100, "% of the quota", 25)


def _count_each_event():
    """A call and a probe are counted at their dearest: as the first thing after an eviction."""
    with start_edge("worker") as edge, Home() as home:
        worker, (client, tokens) = edge.workerd, edge.connect()
        edge.enrol(home)
        for number in range(1, WORKSTATIONS):
            edge.pair(name=f"other{number}")
        workstation = Workstation(home, home.repository())
        workstation.start_runtime()

        def run(command):
            assert client.call(tokens, "herdr_exec", command=command, device="workstation")["exit_code"] == 0

        def next_probe():
            seen = worker.counters()["websocket_messages"]
            until(lambda: worker.counters()["websocket_messages"] > seen, "a probe")

        def close():
            workstation.link.stop()
            until(lambda: worker.counters()["rows_written"] > written, "the close to be recorded")

        sooner = {"HERDR_LINK_PROBE_INTERVAL": str(EVICTION_S + MEASURED_WAIT_S + 3)}
        cost = {"connection": worker.cost(lambda: workstation.start_link(sooner))}
        cost["waiting"] = Counter(worker.cost(lambda: run(f"sleep {MEASURED_WAIT_S}")))
        cost["probe"] = worker.cost(next_probe)
        assert cost["probe"]["wakes"] == 1, f"an idle Link kept the object awake: {cost['probe']}"
        cost["call"] = worker.after_hibernation(lambda: run("true"))
        cost["waiting"] -= cost["call"]  # what a wait costs beyond its call
        cost["refresh"] = worker.cost(lambda: client.refresh(tokens).expect())
        written = worker.counters()["rows_written"]
        cost["close"] = worker.cost(close)
        return cost
