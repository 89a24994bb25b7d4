"""The outbox and what is kept, on a clock that the test moves."""

import asyncio
import socket
from dataclasses import replace

import pytest

from herdr_mcp.agents.database import open_agents_database
from herdr_mcp.agents.notify import outbox as outbox_module
from herdr_mcp.agents.notify.callbacks import Callbacks
from herdr_mcp.agents.notify.outbox import Delivery, Outbox
from herdr_mcp.agents.tasks import store as store_module
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import Task, now_ms
from herdr_mcp.contract.callers import owner
from herdr_mcp.core.call import Call, Webhook
from herdr_mcp.core.settings import Settings
from tests.support.home import free_port, until
from tests.support.scripted_world import Receiver

DAY_MS = 86_400_000


class Rig:
    def __init__(self, folder, hook, database):
        self.now, self.hook, self.database = 0, hook, database
        self.settings = Settings(home=folder)
        self.restart()

    def restart(self, **settings):
        self.outbox = Outbox(replace(self.settings, **settings), self.database, lambda: self.now)

    def owe(self, delivery_id="msg_1", *, remote=False, url=None, ttl_ms=DAY_MS):
        self.add(Delivery(delivery_id, "caller", remote, url or self.hook.url, "{}", ttl_ms, "token"))

    def add(self, delivery):
        self.database.write(lambda connection: self.outbox.add(connection, delivery))

    async def drain(self):
        """The seconds at which attempts were made, jumping from each to the next."""
        attempts = []
        while True:
            pause = await self.outbox.send_due()
            await self.outbox.sent()
            attempts += [self.now // 1000] * (len(self.hook.posts) - len(attempts))
            if pause is None and (pause := await self.outbox.send_due()) is None:
                return attempts
            self.now += round(pause * 1000)


@pytest.fixture
async def rig(tmp_path):
    with Receiver() as hook:
        async with open_agents_database(tmp_path) as database:
            yield Rig(tmp_path, hook, database)


async def test_a_delivery_is_tried_ten_times_with_one_id_and_growing_pauses(rig):
    rig.hook.reply = lambda _: (503, {}, {})
    rig.owe()
    rig.owe()
    assert await rig.drain() == [0, 1, 4, 13, 40, 121, 364, 1093, 3280, 9841]
    assert {post.headers["webhook-id"] for post in rig.hook.posts} == {"msg_1"}


async def test_retries_go_on_after_a_restart_and_end_with_the_first_success(rig):
    rig.hook.reply = lambda _: (204 if rig.hook.posts else 500, {}, {"retry-after": 30})
    rig.owe()
    await rig.outbox.send_due()
    await rig.outbox.sent()
    rig.restart()
    rig.now = 29_000
    assert await rig.outbox.send_due() == 1
    assert len(await rig.drain()) == 2


@pytest.mark.parametrize(("ended", "posts"), [(set(), 1), ({"owner"}, 0)])
async def test_a_caller_revoked_in_mid_call_is_promised_nothing(rig, ended, posts):
    store = TaskStore(rig.database)
    callbacks = Callbacks(rig.settings, rig.database, rig.outbox)
    callbacks.ended_callers |= ended
    where = {"pane_id": "w1:p1", "terminal_id": "term", "workspace_id": "w1", "agent": "claude"}
    task = store.save(Task(task_id="task_1", caller_id="owner", state="completed", **where))
    with callbacks.promised(
        Call(owner("http"), "start_herdr_agent", {}, 0, None, Webhook(rig.hook.url)), task
    ):
        pass
    assert len(await rig.drain()) == posts


async def test_nothing_is_sent_after_its_time_to_live(rig):
    rig.hook.reply = lambda _: (500, {}, {})
    rig.owe(ttl_ms=10_000)
    assert await rig.drain() == [0, 1, 4]


@pytest.mark.parametrize("status", [410, 413])
async def test_a_final_refusal_is_not_retried(rig, status):
    rig.hook.reply = lambda _: (status, {}, {})
    rig.owe()
    assert await rig.drain() == [0]


async def test_a_redirect_is_not_followed(rig):
    rig.hook.reply = lambda _: (307, {}, {"location": "/elsewhere"})
    rig.owe(ttl_ms=2000)
    await rig.drain()
    assert [post.path for post in rig.hook.posts] == ["/hook", "/hook"]


async def test_a_receiver_that_is_down_does_not_hold_up_another(rig):
    rig.owe("msg_down", url=f"http://127.0.0.1:{free_port()}/", ttl_ms=5000)
    rig.owe("msg_up")
    assert await rig.drain() == [0]


@pytest.mark.parametrize(("slow_caller", "paths"), [("another", 20), ("caller", 1)])
async def test_a_receiver_that_never_answers_does_not_hold_up_another(rig, slow_caller, paths):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        for number in range(20):
            url = f"http://127.0.0.1:{deaf.getsockname()[1]}/{number % paths}"
            rig.add(Delivery(f"msg_slow{number}", slow_caller, False, url, "{}", DAY_MS))
        rig.owe()
        await rig.outbox.send_due()  # only once, so it must be among the first to go
        await asyncio.to_thread(until, lambda: rig.hook.posts, "the other delivery")
    await rig.outbox.sent()


async def test_a_remote_callers_address_is_checked_again_when_it_is_dialled(rig):
    rig.outbox.edge_contact(True)
    rig.owe(remote=True)
    assert await rig.drain() == []
    rig.restart(outbound_allow=(rig.hook.address,))
    rig.owe("msg_2", remote=True)
    assert await rig.drain() == []
    rig.outbox.edge_contact(True)
    await rig.drain()
    assert [post.headers["webhook-id"] for post in rig.hook.posts] == ["msg_2"]


async def test_a_caller_that_never_listens_loses_its_oldest_deliveries(rig, monkeypatch):
    monkeypatch.setattr(outbox_module, "MAX_PENDING_PER_CALLER", 2)
    for number in range(4):
        rig.owe(f"msg_{number}")
    await rig.drain()
    assert {post.headers["webhook-id"] for post in rig.hook.posts} == {"msg_2", "msg_3"}


def stored(store, name, **fields):
    known = {"pane_id": "p", "terminal_id": "t", "workspace_id": "w", "agent": "claude", "caller_id": "c"}
    return store.save(Task(task_id=name, **known, **{"state": "completed", "followed": False} | fields))


async def test_old_tasks_go_in_order_of_how_little_they_matter(rig, monkeypatch):
    store = TaskStore(rig.database)
    stored(store, "open", state="running", followed=True)
    stored(store, "unread")
    stored(store, "read", acknowledged=True)

    def kept():
        return store.read(lambda tasks: [name for name in ("open", "unread", "read") if tasks.get(name)])

    store.prune(now_ms() + 6 * DAY_MS)
    assert await kept() == ["open", "unread", "read"]
    monkeypatch.setattr(store_module, "MAX_TASKS", 2)
    store.prune(now_ms())
    assert await kept() == ["open", "unread"]
    store.prune(now_ms() + 89 * DAY_MS)
    assert await kept() == ["open", "unread"]
    store.prune(now_ms() + 91 * DAY_MS)
    assert await kept() == ["open"]


async def test_a_settling_whose_notification_cannot_be_recorded_waits_until_it_can(rig):
    store = TaskStore(rig.database)
    running = stored(store, "task", state="running", followed=True)
    store.on_settled.append(lambda connection, _: connection.execute("INSERT INTO later VALUES (1)"))
    completed = store.save(replace(running, state="completed", revision=1, followed=False))
    assert await store.as_stored(completed) == running
    await rig.database.read(lambda connection: connection.execute("CREATE TABLE later (number)").close())
    await rig.database.idle()
    assert await store.as_stored(running) == completed
