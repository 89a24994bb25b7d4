"""Agents' tasks while another program holds the write lock of `agents.db`."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from unittest.mock import AsyncMock, Mock

import pytest

from herdr_mcp.agents.database import open_agents_database
from herdr_mcp.agents.prompting import NotSubmitted
from herdr_mcp.agents.sessions import AgentSession
from herdr_mcp.agents.tasks.dispatch import Dispatcher
from herdr_mcp.agents.tasks.store import TaskStore
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.herdr.records import Pane
from tests.support.home import until
from tests.support.raw_mcp import RawMcp, request
from tests.support.scripted import keys_sent
from tests.support.scripted_world import Receiver, subscription, world_of_agents

HELD_UP = "agents.db can't be written just now"


@pytest.fixture(scope="module")
def world():
    with world_of_agents() as created:
        yield created


@contextmanager
def locked(world):
    """Hold the lock. What is yielded waits until the runtime has a write that it refused."""
    earlier = world.runtime.process.stderr.count(HELD_UP)
    with closing(sqlite3.connect(world.home.config / "agents.db", isolation_level=None, timeout=60)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield lambda: until(lambda: world.runtime.process.stderr.count(HELD_UP) > earlier, "a refused write")


def test_a_result_is_reported_once_it_is_stored_and_reads_go_on_meanwhile(world):
    pane_id, gate = world.agent("reading"), world.gate()
    (readme := world.folder("reading") / "README.md").write_text("Read me.\n")
    raw = RawMcp(world.runtime.url, world.runtime.token)
    with Receiver() as hook:
        assert "result" in raw.send(request("events/subscribe", subscription(hook.url, pane_id=pane_id)))[1]
        task_id = world.submit(pane_id, f"hold {gate}; say Kept.")
        world.reaches(task_id, "running")
        with locked(world) as refused:
            world.release(gate)
            refused()
            assert world.mcp.ok("herdr_fs_read", path=str(readme))["content"] == "Read me.\n"
            news = world.inbox(workspace_id=world.task(task_id)["workspace_id"], wait_ms=2000)["tasks"]
            assert task_id not in [task["task_id"] for task in news]
            assert world.task(task_id)["state"] == "running"
            assert len(hook.posts) == 1  # the challenge
        assert world.reaches(task_id, "completed")["last_message"] == "Kept."
        assert hook.received(2).body["data"]["task_id"] == task_id


def test_a_prompt_waits_for_the_lock_and_is_typed_once_it_is_stored(world):
    pane_id = world.agent()
    with ThreadPoolExecutor(1) as pool:
        with locked(world) as refused:
            raw = RawMcp(world.runtime.url, world.runtime.token)
            prompting = pool.submit(raw.call, "herdr_prompt", target=pane_id, text="say Late.")
            refused()
            assert "Late." not in keys_sent(world.home, pane_id)
        assert world.reaches(prompting.result()["task_id"], "completed")["last_message"] == "Late."
    assert keys_sent(world.home, pane_id).count("Late.") == 1


def test_under_a_lock_that_lasts_nothing_is_started_and_an_acknowledgement_is_kept(world):
    pane_id = world.agent()
    done = world.reaches(world.submit(pane_id, "say Done."), "completed")["task_id"]
    panes, summary = len(world.herdr.panes()), world.inbox(include_acknowledged=True)["summary"]
    prompt = {"target": pane_id, "text": "say Again.", "idempotency_key": "locked"}
    start = {"prompt": "say Never.", "folder": world.folder().name}
    calls = [
        ("herdr_prompt", prompt),
        ("herdr_call", {"method": "herdr_mcp.agent.start", "params": start}),
        ("herdr_call", {"method": "herdr_mcp.agent.task.ack", "params": {"task_ids": [done]}}),
    ]
    raw = RawMcp(world.runtime.url, world.runtime.token)
    with locked(world), ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda call: raw.call(call[0], **call[1]), calls))
    assert [answer["code"] for answer in answers] == ["tasks_unavailable"] * 3
    assert [answer.get("retryable", False) for answer in answers] == [True, True, False]
    assert "database is locked" in answers[0]["message"]
    assert (len(world.herdr.panes()), "Again." in keys_sent(world.home, pane_id)) == (panes, False)

    until(lambda: world.task(done)["acknowledged"])
    until(lambda: world.inbox(include_acknowledged=True)["summary"] == summary)
    assert world.reaches(world.mcp.ok("herdr_prompt", **prompt)["task_id"])["last_message"] == "Again."


async def test_a_first_prompt_is_not_typed_into_a_dialog_that_opened_while_it_was_being_stored(tmp_path):
    pane = Pane("pane", "terminal", "workspace", "tab", agent="claude", agent_status="idle")
    keyboard = Mock(agent=AsyncMock(return_value=pane))
    sessions = Mock(of_pane=AsyncMock(return_value=AgentSession("claude", None, None)))
    async with open_agents_database(tmp_path) as database:
        store = TaskStore(database)

        async def look_at_screen(_pane):
            if not store.followed["task"].launching:
                raise NotSubmitted("agent_blocked", "It is asking something.")

        prompter = Mock(require_empty_box=look_at_screen, send=AsyncMock())
        ids = {f"{name}_id": name for name in ("task", "caller", "pane", "terminal", "workspace")}
        task = store.save(Task(**ids, agent="claude", prompt="go", launching=True))
        await database.idle()
        with suppress(NotSubmitted):
            await Dispatcher(Mock(), store, Mock(), keyboard, prompter, sessions).deliver(task)
        assert store.followed["task"].launching and not prompter.send.called
