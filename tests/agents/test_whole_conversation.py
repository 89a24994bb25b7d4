"""An agent's whole life, as a voice assistant would lead it."""

import pytest

from tests.support.home import until
from tests.support.raw_mcp import RawMcp, hang_up, tool_call
from tests.support.scripted import keys_sent
from tests.support.scripted_world import Receiver, world_of_agents


@pytest.fixture(scope="module")
def world():
    with world_of_agents() as created:
        yield created


def test_an_agent_is_started_asks_is_answered_finishes_is_closed_and_is_resumed(world):
    folder = world.folder("agents-js", "untrusted")
    world.folder("agents-py")
    voice = world.voice
    script = "title Login bug; ask Which colour? Red|Blue; permit rm -rf build; work 0.5; say Fixed."

    started = voice.ok("start_herdr_agent", prompt=script, folder="agents js")
    assert (started["state"], started["question_kind"]) == ("blocked", "trust")
    pane = world.herdr.pane(started["pane_id"])
    assert pane["cwd"] == str(folder)
    assert (
        world.herdr.call("workspace.get", workspace_id=pane["workspace_id"])["workspace"]["label"]
        == "herdr-mcp"
    )
    assert world.herdr.call("tab.get", tab_id=pane["tab_id"])["tab"]["label"].isdigit()
    assert keys_sent(world.home, pane["pane_id"]) == ""

    asked = voice.ok("answer_herdr_permission", agent="whichever is blocked", allow=True)
    assert (asked["question"], asked["options"]) == ("Which colour?", ["Red", "Blue"])
    assert "1, Red or 2, Blue" in asked["text"]

    permission = voice.ok("prompt_herdr_agent", agent="the login bug", text="blue")
    assert permission["question_kind"] == "permission"
    assert "rm -rf build" in permission["text"]
    assert "rm -rf build" in voice.ok("get_herdr_agent", agent="agents js")["question"]

    finished = voice.ok("answer_herdr_permission", agent="agents js", allow=True)
    assert (finished["state"], finished["last_message"]) == ("done", "You chose Blue. You said Yes. Fixed.")
    assert finished["task_id"] == started["task_id"]

    closed = voice.ok("close_herdr_agent", agent=finished["session_id"])
    assert pane["terminal_id"] not in [other["terminal_id"] for other in world.herdr.panes()]
    assert voice.call("get_herdr_agent", agent="the login bug")["code"] == "agent_closed"
    assert [card["session_id"] for card in voice.ok("list_herdr_agents", query="login")["closed"]] == [
        closed["session_id"]
    ]

    (folder / ".scripted-untrusted").unlink()
    resumed = voice.ok("resume_herdr_agent", session=closed["session_id"], prompt="say Back again.")
    assert (resumed["state"], resumed["last_message"]) == ("done", "Back again.")
    assert resumed["session_id"] == started["session_id"]
    assert world.herdr.pane(resumed["pane_id"])["cwd"] == str(folder)


@pytest.mark.parametrize("kind", ["codex", "pi"])
def test_the_other_kinds_start_finish_and_resume(world, kind):
    folder = world.folder(f"for-{kind}")
    started = world.voice.ok("start_herdr_agent", prompt="work 1; say First.", kind=kind, folder=str(folder))
    assert (started["state"], started["last_message"]) == ("done", "First.")

    closed = world.voice.ok("close_herdr_agent", agent=f"the {kind} one")
    resumed = world.voice.ok("resume_herdr_agent", session=closed["session_id"])
    assert resumed["state"] == "idle"
    assert world.voice.ok("get_herdr_agent", agent=resumed["pane_id"])["last_message"] == "First."


def test_a_caller_that_hung_up_gets_the_result_by_webhook(world):
    pane_id, gate = world.idle_agent(), world.gate()
    client = RawMcp(world.runtime.url.replace("/mcp", "/agents/mcp"), world.runtime.token)
    message = tool_call("prompt_herdr_agent", agent=pane_id, text=f"hold {gate}; say Late.")
    with Receiver() as hook:
        connection = client.begin(message, {"X-Callback-Url": hook.url})
        until(lambda: gate in keys_sent(world.home, pane_id))
        hang_up(connection)
        world.release(gate)
        assert hook.received(1).body["text"].endswith("Late.")
    assert "authorization" not in hook.posts[0].headers


def test_the_webhook_arrives_although_the_runtime_was_killed_while_the_call_waited(world):
    pane_id, gate = world.idle_agent(), world.gate()
    with Receiver() as hook:
        headers = {"X-Callback-Url": hook.url, "X-Callback-Token": "open-sesame"}
        voice = world.runtime.client(path="/agents/mcp", headers=headers)
        voice.later("prompt_herdr_agent", agent=pane_id, text=f"hold {gate}; say Shipped.")
        until(lambda: world.inbox()["summary"]["running"], "the task to run")
        world.runtime.kill()
        world.release(gate)
        world.herdr.wait_for_status(pane_id, "idle", "done")
        world.runtime.start()

        post = hook.received(1)
    assert post.headers["authorization"] == "Bearer open-sesame"
    assert set(post.body) == {"source", "text", "title", "state", "pane_id"}
    assert (post.body["state"], post.body["pane_id"]) == ("done", pane_id)
    assert post.body["text"].endswith("has finished. Shipped.")
    assert keys_sent(world.home, pane_id).count(f"hold {gate};") == 1
