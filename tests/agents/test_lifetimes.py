"""Restarts, and tabs that close by themselves."""

import os
import time

import pytest

from tests.support.home import until
from tests.support.scripted import wait_until_ready
from tests.support.scripted_world import world_of_agents


def start(world, prompt, folder=None):
    return world.mcp.method("herdr_mcp.agent.start", prompt=prompt, folder=str(folder or world.folder()))


def test_tasks_and_a_prompt_not_yet_typed_outlive_the_runtime():
    with world_of_agents() as world:
        pane_id, gate = world.agent(), world.gate()
        finished = world.submit(pane_id, "say Before.")
        world.reaches(finished)
        running = world.submit(pane_id, f"hold {gate}; say After.")
        world.herdr.wait_for_status(pane_id, "working")
        untrusted = start(world, "say Typed late.", world.folder(None, "untrusted"))
        revision = world.reaches(untrusted["task_id"], "blocked")["revision"]
        dormant = world.agent("attic")
        world.mcp.method(
            "herdr_mcp.agent.task.ack", task_ids=[world.reaches(world.submit(dormant, "hi"))["task_id"]]
        )
        for transcript in world.home.path.glob(".claude/projects/*/*.jsonl"):
            os.utime(transcript, (time.time() - 7 * 3600,) * 2)
        world.runtime.kill()
        world.runtime.start()

        def listed(**query):
            return {card["pane_id"] for card in world.voice.ok("list_herdr_agents", **query)["agents"]}

        assert (listed(), listed(query="attic")) == ({pane_id, untrusted["pane_id"]}, {dormant})
        assert [task["task_id"] for task in world.inbox()["tasks"]] == [finished, untrusted["task_id"]]
        world.release(gate)
        assert world.reaches(running)["last_message"] == "After."
        assert world.task(untrusted["task_id"])["revision"] == revision
        world.mcp.method("herdr_mcp.agent.answer", target=untrusted["pane_id"], allow=True)
        assert world.reaches(untrusted["task_id"], "completed")["last_message"] == "Typed late."


@pytest.fixture(scope="module")
def world():
    with world_of_agents(HERDR_MCP_CLOSE_AFTER_HOURS="0.0003") as created:
        yield created


def test_only_our_own_finished_tabs_close_by_themselves(world):
    owners = world.agent(label="herdr-mcp")
    gate = world.gate()
    blocked, working, renamed, exited = (
        start(world, prompt) for prompt in ("permit make", "hold forever", f"hold {gate}", "exit")
    )
    world.herdr.call("tab.rename", tab_id=world.herdr.pane(renamed["pane_id"])["tab_id"], label="keep")
    world.release(gate)
    for started in (blocked, renamed, exited):
        world.reaches(started["task_id"])
    finished = start(world, "say Done.")
    session_id = world.reaches(finished["task_id"])["session_id"]
    world.runtime.kill()
    world.runtime.start()

    spared = {owners, *(started["pane_id"] for started in (blocked, working, renamed))}
    until(lambda: {pane["pane_id"] for pane in world.herdr.panes()} <= spared, "the finished tabs to close")
    assert {pane["pane_id"] for pane in world.herdr.panes()} == spared
    assert session_id in [card["session_id"] for card in world.voice.ok("list_herdr_agents")["closed"]]


def test_after_herdr_restarts_the_pane_that_has_the_old_id_is_a_stranger(world):
    started = start(world, "hold forever")
    world.herdr.wait_for_status(started["pane_id"], "working")
    world.herdr.restart()
    task = world.reaches(started["task_id"], "failed")
    assert task["reason"] == "pane_closed"

    world.herdr.run(started["pane_id"], "claude")
    wait_until_ready(world.herdr, started["pane_id"])
    witness = start(world, "say Done.")
    until(lambda: witness["pane_id"] not in str(world.herdr.panes()), "our new tab to be closed")
    assert world.herdr.pane(started["pane_id"])["agent"] == "claude"
