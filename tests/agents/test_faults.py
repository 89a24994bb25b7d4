"""Refusals, and faults that a real Herdr can't show on demand. The shared stand-in behaves as 0.9 does."""

import json
import shutil
import threading

import pytest

from tests.support.herdr import StandInHerdr
from tests.support.home import until
from tests.support.runtime import ServedRuntime
from tests.support.scripted import keys_sent
from tests.support.scripted_world import Receiver, world_of_agents


@pytest.fixture(scope="module")
def adviser():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def world(adviser):
    settings = {
        "HERDR_MCP_ADVISORY_URL": f"http://{adviser.address}/v1",
        "HERDR_MCP_ADVISORY_KEY": "key-123",
    }
    with world_of_agents(lambda home: StandInHerdr(home, version="0.9.4"), **settings) as created:
        yield created


@pytest.fixture(scope="module", autouse=True)
def stalling(world):
    """Begun first, so that the ten seconds which make them uncertain pass during the other tests."""
    prompts = ("ignore", "work 1; note Halfway.; pause stalling; say Whole.")
    return [world.submit(world.agent(), prompt) for prompt in prompts]


def task_count(world):
    return sum(count for state, count in world.inbox()["summary"].items() if state != "total")


def test_a_prompt_whose_answer_was_lost_is_followed_and_never_resent(world):
    pane_id = world.idle_agent()
    world.herdr.fail("agent.send_keys", "act_then_hang_up", times=1, holding="enter")
    request = {"target": pane_id, "text": "say Once.", "idempotency_key": "lost"}
    result = world.mcp.call("herdr_prompt", **request)
    assert (result["code"], result["delivery_state"]) == ("prompt_uncertain", "delivery_unknown")
    assert world.mcp.call("herdr_prompt", **request)["idempotent_replay"]
    assert world.reaches(result["task_id"])["last_message"] == "Once."
    assert keys_sent(world.home, pane_id).count("Once.") == 1


def test_a_prompt_that_herdr_refused_leaves_no_task_and_frees_its_key(world):
    request = {"target": world.idle_agent(), "text": "say Second try.", "idempotency_key": "refused"}
    before = task_count(world)
    world.herdr.fail("agent.send_keys", holding="enter", times=1, code="agent_not_ready")
    assert world.mcp.call("herdr_prompt", **request)["code"] == "agent_not_ready"
    assert task_count(world) == before
    assert world.reaches(world.mcp.ok("herdr_prompt", **request)["task_id"])["state"] == "completed"


def test_a_trust_dialog_is_answered_although_it_showed_before_herdr_knew_the_agent():
    with world_of_agents(StandInHerdr) as world:
        world.herdr.overlook_new_agents()
        folder = world.folder("early", "untrusted")
        started = world.voice.ok("start_herdr_agent", prompt="say Trusted.", folder=str(folder))
        assert (started["state"], started["question_kind"]) == ("blocked", "trust")
        looks = len(world.herdr.requests("agent.get"))
        answer = world.voice.later("answer_herdr_permission", agent=started["pane_id"], allow=True)
        until(lambda: answer.done() or len(world.herdr.requests("agent.get")) > looks + 10)
        assert keys_sent(world.home, started["pane_id"]) == ""
        world.herdr.mend()
        assert answer.result().get("last_message") == "Trusted.", answer.result()


def test_a_task_ends_although_herdrs_events_never_come(world):
    pane_id, gate = world.idle_agent(), world.gate()
    task_id = world.submit(pane_id, f"hold {gate}")
    world.herdr.wait_for_status(pane_id, "working")
    world.reaches(task_id, "running")
    world.herdr.mute_events()
    world.release(gate)
    world.reaches(task_id, "completed")
    world.herdr.mend()


def test_an_agent_that_is_not_installed_fails_with_what_the_shell_said(world):
    (world.herdr.bin / "pi").unlink()
    if shutil.which("pi", path=world.herdr.env["PATH"]):
        pytest.skip("a real pi is installed in a system folder")
    result = world.voice.ok("start_herdr_agent", prompt="go", kind="pi", folder=world.folder().name)
    assert (result["reason"], "not found" in result["text"]) == ("agent_did_not_start", True)


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ({"HERDR_MCP_READONLY": "1"}, "readonly_mode"),
        ({"HERDR_MCP_WRITE_ROOTS": "~/other"}, "root_not_whitelisted"),
    ],
)
def test_the_owners_limits_bind_every_tool_that_types(limit, code):
    with world_of_agents(**limit) as world:
        pane_id = world.agent("shop", label="herdr-mcp")
        world.herdr.run(pane_id, "permit make")
        world.herdr.wait_for_status(pane_id, "blocked")
        typed, voice = keys_sent(world.home, pane_id), world.voice
        session_id = voice.ok("get_herdr_agent", agent="shop")["session_id"]
        results = [
            world.mcp.call("herdr_prompt", target=pane_id, text="go"),
            voice.call("prompt_herdr_agent", agent="shop", text="go"),
            voice.call("answer_herdr_permission", agent="shop", allow=True),
            voice.call("start_herdr_agent", prompt="go", folder="shop"),
            voice.call("stop_herdr_agent", agent="shop"),
            voice.call("close_herdr_agent", agent="shop"),
        ]
        assert (keys_sent(world.home, pane_id), len(world.herdr.panes())) == (typed, 1)
        world.herdr.call("pane.close", pane_id=pane_id)
        results.append(voice.call("resume_herdr_agent", session=session_id))
        assert [result["code"] for result in results] == [code] * 7


def test_without_herdr_the_tools_say_so(home):
    with ServedRuntime(home, args=["--catalog", "agents"]) as runtime:
        for tool, arguments in (("list_herdr_agents", {}), ("start_herdr_agent", {"prompt": "go"})):
            result = runtime.mcp.call(tool, **arguments)
            assert (result["code"], "isn't running" in result["text"]) == ("herdr_unavailable", True)


def test_an_idle_agent_with_no_finished_turn_to_show_is_uncertain_until_it_has_one(world, stalling):
    dropped, paused = stalling
    assert [world.reaches(task)["reason"] for task in stalling] == ["no_turn_seen", "turn_unfinished"]
    world.release("stalling")
    assert world.reaches(paused, "completed")["last_message"] == "Whole."
    assert world.task(dropped)["state"] == "uncertain"


def test_advice_comes_from_rules_at_once_and_from_the_model_when_it_has_answered(world, adviser, stalling):
    pane_id = world.idle_agent()
    for task_id in stalling:
        world.reaches(task_id)
    world.mcp.method(
        "herdr_mcp.agent.task.ack", task_ids=[task["task_id"] for task in world.inbox()["tasks"]]
    )
    assert (world.inbox(advisory=True)["attention"], adviser.posts) == ([], [])
    asks, failed, blocked = (world.submit(pane_id, text) for text in ("say Shall I?", "fail No", "permit rm"))
    world.reaches(blocked)
    running = world.submit(world.agent(), "hold forever")
    assert "attention" not in world.inbox()

    def labels():
        return {item["task_id"]: item["label"] for item in world.inbox(advisory=True)["attention"]}

    answer = threading.Event()
    content = json.dumps({asks: "needs_human", failed: "nonsense", blocked: "continue_unobserved"})
    completion = {"choices": [{"message": {"content": f"```json\n{content}\n```"}}]}
    adviser.reply = lambda _: answer.wait(60) and (200, completion, {})
    by_rules = {asks: "verify_completion", failed: "investigate", blocked: "needs_human"}
    by_rules[running] = "continue_unobserved"
    assert labels() == labels() == by_rules
    answer.set()
    until(lambda: labels() == by_rules | {asks: "needs_human"}, "the model's label")
    assert [(post.path, post.headers["authorization"]) for post in adviser.posts] == [
        ("/v1/chat/completions", "Bearer key-123")
    ]

    adviser.reply = lambda _: (200, {"choices": []}, {})
    later = world.submit(world.agent(), "say Fine.")
    world.reaches(later)
    until(lambda: "refining" not in world.inbox(advisory=True), "the model to fail")
    assert labels()[later] == "verify_completion"
