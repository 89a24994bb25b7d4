"""The test host refuses what Cloudflare refuses, so a Worker that passes here can be uploaded there."""

import pytest

from tests.support.home import PATIENCE, until
from tests.support.workerd import BootFailure, Workerd, direct

WAITS = """
import asyncio
from workers import DurableObject, Response, WorkerEntrypoint

async def later(word):
    await asyncio.sleep(0.01)
    print(word)

class Default(WorkerEntrypoint):
    async def fetch(self, request):
        self.ctx.waitUntil(asyncio.ensure_future(later("stateless work done")))
        return await self.env.HUB.getByName("hub").fetch(request) if "object" in request.url else Response("")

class Hub(DurableObject):
    async def fetch(self, request):
        await self.ctx.storage.setAlarm(4_000_000_000_000)
        self.ctx.waitUntil(asyncio.ensure_future(later("object work done")))
        return Response("")
"""


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import secrets\nSALT = secrets.token_hex()", "OSError: Randomness"),
        ("import js\nclass Codec:\n    kept = [js.TextEncoder.new()]", "Can't serialize top-level variable"),
    ],
)
def test_a_worker_that_cannot_be_snapshotted_does_not_boot(source, said):
    with pytest.raises(BootFailure, match=said), Workerd(files={"entry.py": source}):
        pass


def test_wait_until_works_in_the_worker_but_not_in_the_object():
    with Workerd(files={"entry.py": WAITS}) as worker:
        direct.open(worker.origin, timeout=PATIENCE).close()
        until(lambda: "stateless work done" in worker.log)
        assert "destroyed" not in worker.log
        direct.open(f"{worker.origin}/object", timeout=PATIENCE).close()
        until(lambda: "borrowed proxy was automatically destroyed" in worker.log)
        assert worker.counters()["alarms_set"] == 1
