"""An agent's task reports what changed, and can be undone. The test makes the agent's edits for it."""

import pytest

from tests.support.chain import audited
from tests.support.checkpointed import changed
from tests.support.home import until
from tests.support.scripted_world import world_of_agents
from tests.support.trees import fill, picture


@pytest.fixture(scope="module")
def world():
    with world_of_agents() as created:
        yield created


def audited_changes(world, tool):
    return [entry["change_id"] for entry in audited(world.home, tool=tool)]


def test_a_settled_task_names_its_files_across_a_restart_and_is_undone(world):
    folder, gate = fill(world.folder("work"), {"a": "old", "b": "old"}), world.gate()
    pane_id, before = world.agent("work"), picture(folder)
    assert "changed_files" not in world.reaches(world.submit(pane_id, "say Nothing."))
    task_id = world.submit(pane_id, f"hold {gate}; say Done.")
    world.reaches(task_id, "running")
    fill(folder, {"a": "new", "c/d": "new"})
    world.runtime.kill()
    world.runtime.start()
    (folder / "b").unlink()
    world.release(gate)
    task = world.reaches(task_id, "completed")
    assert changed(task) == {"a": "modified", "b": "deleted", "c/d": "added"}
    until(lambda: audited_changes(world, "herdr_prompt") == [None, task["change_id"]], "its audit entry")
    assert "+new" in world.mcp.method("herdr_mcp.change.diff", change_id=task["change_id"])["diff"]
    world.mcp.method("herdr_mcp.change.undo", change_id=task["change_id"])
    assert picture(folder) == before


def test_a_started_agents_work_is_recorded_even_if_its_pane_is_closed(world):
    folder = world.folder("started")
    world.agent("started")
    started = world.mcp.method("herdr_mcp.agent.start", folder=str(folder), prompt=f"hold {world.gate()}")
    world.reaches(started["task_id"], "running")
    fill(folder, {"half": "done"})
    world.close(started["pane_id"])
    assert until(lambda: changed(world.task(started["task_id"]))) == {"half": "added"}
    change_id = world.task(started["task_id"])["change_id"]
    until(lambda: audited_changes(world, "herdr_mcp.agent.start") == [change_id], "its audit entry")
