"""Whole jobs, scripted for each server and counted in calls, confirmations and bytes. See docs/jobs.md."""

import shutil
from contextlib import closing

from tests.bench.jobs import others, ours
from tests.bench.jobs.scripts import JOBS
from tests.bench.jobs.side import CannotDo, Cost
from tests.bench.peers import install_peers
from tests.bench.rows import NotRun, Row
from tests.support.home import Home

PEERS = (others.Filesystem, others.CodingTools, others.DesktopCommander, others.Serena)


def measure():
    """Nine whole jobs: calls, confirmations and bytes, beside the first release and four peers."""
    if not all(map(shutil.which, ("bwrap", "npm", "rg", "curl"))):
        raise NotRun("it needs bubblewrap, npm, rg and curl")
    install_peers()
    ours.unpack_release()
    today, release = Cost(), Cost()
    for job in JOBS:
        costs = {kind: cost_of(job, kind) for kind in (ours.Today, ours.Release, *PEERS)}
        if costs[ours.Release]:
            today, release = today + costs[ours.Today], release + costs[ours.Release]
        fewest = min(costs[peer].calls for peer in PEERS if costs[peer])
        note = f"\n{'':12}".join(f"{kind.name:<20}{cost or 'not possible'}" for kind, cost in costs.items())
        yield Row(
            job.__doc__.splitlines()[0].rstrip("."), costs[ours.Today].calls, " calls", fewest, note=note
        )
    note = f"today {today}; the release {release}"
    yield Row("Calls, over the jobs that the release can do", today.calls / release.calls, "× its", 0.5)
    yield Row("Bytes, over the same jobs", today.size / release.size, "× its", 0.25, note=note)


def cost_of(job, kind):
    """Do the job in a new home folder. None if this server has no way to."""
    with Home() as home, closing(kind(home)) as side:
        try:
            job(side)
        except CannotDo:
            assert kind is not ours.Today
            return None
        return side.cost
