"""A planner's view: herdr_prompt, the inbox and the herdr_mcp.agent.* methods."""

import pytest

from herdr_mcp.agents.prompting import LEAD_IN
from tests.support.home import until
from tests.support.scripted import keys_sent
from tests.support.scripted_world import world_of_agents


@pytest.fixture(scope="module")
def world():
    with world_of_agents() as created:
        yield created


@pytest.fixture
def pane_id(world):
    return world.idle_agent()


def in_inbox(world, **params):
    return [task["task_id"] for task in world.inbox(**params)["tasks"]]


def attempt(mcp, method, **params):
    return mcp.call("herdr_call", method=f"herdr_mcp.agent.{method}", params=params)


def test_a_task_returns_at_once_and_waits_in_the_inbox_until_acknowledged(world, pane_id):
    gate = world.gate()
    request = {"target": pane_id, "text": f"hold {gate}; say Built.", "idempotency_key": "build"}
    sent = world.mcp.ok("herdr_prompt", **request, browser_session_ref="chat-1")
    task_id = sent["task_id"]
    assert sent["submitted"] and len({task_id, sent["dispatch_id"], sent["turn_id"]}) == 3
    assert world.mcp.ok("herdr_prompt", **request, browser_session_ref="chat-1")["task_id"] == task_id
    world.reaches(task_id, "running")
    assert task_id not in in_inbox(world)

    waiting = world.mcp.later(
        "herdr_call",
        method="herdr_mcp.agent.task.inbox",
        params={"wait_ms": 40_000, "browser_session_ref": "chat-1"},
    )
    world.release(gate)
    (task,) = waiting.result()["result"]["tasks"]
    assert (task["task_id"], task["state"], task["last_message"]) == (task_id, "completed", "Built.")
    assert world.mcp.method("herdr_mcp.agent.task.status", idempotency_key="build")["task"] == task
    assert in_inbox(world, browser_session_ref="chat-2") == in_inbox(world, workspace_id="elsewhere") == []

    outcome = world.mcp.method("herdr_mcp.agent.task.ack", task_ids=[task_id, "task_nonesuch"])
    assert (outcome["acknowledged"], outcome["unknown"]) == ([task_id], ["task_nonesuch"])
    assert task_id not in in_inbox(world)
    assert task_id in in_inbox(world, include_acknowledged=True)
    assert keys_sent(world.home, pane_id).count(gate) == 1


def test_a_turn_too_fast_for_herdr_to_see_still_completes(world, pane_id):
    result = world.mcp.ok("herdr_prompt", target=pane_id, text="say Instant.", wait={})
    assert (result["state"], result["task"]["last_message"]) == ("completed", "Instant.")


def test_a_wait_that_runs_out_says_that_the_prompt_was_delivered(world, pane_id):
    gate = world.gate()
    result = world.mcp.ok("herdr_prompt", target=pane_id, text=f"hold {gate}", wait={"timeout_ms": 50})
    assert (result["timed_out"], result["submitted"], result["delivery_state"]) == (True, True, "delivered")
    world.release(gate)
    world.reaches(result["task_id"], "completed")


def test_the_end_of_an_earlier_turn_does_not_complete_a_queued_task(world, pane_id):
    first_gate, second_gate = world.gate(), world.gate()
    first = world.mcp.ok(
        "herdr_prompt", target=pane_id, text=f"hold {first_gate}; say One.", wait={"until": "working"}
    )
    second = world.submit(pane_id, f"hold {second_gate}; say Two.")
    assert (first["state"], world.task(second)["state"]) == ("running", "submitted")
    world.release(first_gate)
    assert world.reaches(first["task_id"])["last_message"] == "One."
    world.reaches(second, "running")
    world.release(second_gate)
    assert world.reaches(second)["last_message"] == "Two."


def test_a_prompt_that_joins_the_running_turn_ends_with_it(world, pane_id):
    gate = world.gate()
    first = world.submit(pane_id, f"listen {gate}")
    world.reaches(first, "running")
    second = world.submit(pane_id, "in blue")
    world.reaches(second, "running")
    world.release(gate)
    assert [world.reaches(task)["last_message"] for task in (first, second)] == ["Also: in blue"] * 2


def test_steering_adds_to_a_running_turn_and_never_starts_one(world, pane_id):
    assert attempt(world.mcp, "steer", target=pane_id, text="too early")["code"] == "no_active_turn"
    gate = world.gate()
    task_id = world.submit(pane_id, f"listen {gate}")
    world.herdr.wait_for_status(pane_id, "working")
    assert attempt(world.mcp, "steer", target=pane_id, text="x", terminal_id="old")["code"] == "stale_target"
    assert world.mcp.method("herdr_mcp.agent.steer", target=pane_id, text="in red")["steered"]
    until(lambda: keys_sent(world.home, pane_id).endswith("in red\x1b[201~\r"))
    world.release(gate)
    assert world.reaches(task_id)["last_message"] == "Also: in red"
    assert "too early" not in keys_sent(world.home, pane_id)

    for kind, code in (("gemini", "unsupported_provider"), ("claude", "session_not_resolved")):
        other = world.herdr.open_agent(world.folder(), "working", kind=kind)["pane_id"]
        assert attempt(world.mcp, "steer", target=other, text="x")["code"] == code
        assert world.herdr.typed(other) == ""


def test_prompts_sent_at_once_do_not_merge(world, pane_id):
    texts = ["say A.", "say B.", "say B."]
    calls = [world.mcp.later("herdr_prompt", target=pane_id, text=text, wait={}) for text in texts]
    assert [call.result()["task"]["last_message"] for call in calls] == ["A.", "B.", "B."]


def test_text_cannot_act_as_control_codes(world, pane_id):
    before = keys_sent(world.home, pane_id)
    task = world.reaches(world.submit(pane_id, "say é\x1b[201~\x03\r\nexit\x9b\x1b"))
    assert task["last_message"] == "é\nexit"
    assert keys_sent(world.home, pane_id).removeprefix(before) == "\x1b[200~say é\nexit\x1b[201~\r"


def test_a_long_prompt_is_introduced_by_typed_words(world, pane_id):
    assert world.reaches(world.submit(pane_id, "one\ntwo\nthree\nfour; say Read."))["last_message"] == "Read."
    assert f"{LEAD_IN}\x1b[200~one" in keys_sent(world.home, pane_id)


def test_a_prompt_arrives_as_text_and_never_as_a_shell_command(world, pane_id):
    before = keys_sent(world.home, pane_id)
    assert world.reaches(world.submit(pane_id, " \x1b!touch x; say Read."))["last_message"] == "Read."
    typed = keys_sent(world.home, pane_id).removeprefix(before)
    assert typed == f"\x1b[200~{LEAD_IN}!touch x; say Read.\x1b[201~\r"


def test_a_slash_command_that_could_widen_permissions_needs_the_exec_scope(world):
    pane_id = world.herdr.open_agent(world.folder())["pane_id"]
    limited, panes = world.runtime.limited_client(["agents"]), len(world.herdr.panes())
    refused = [
        limited.call("herdr_prompt", target=pane_id, text="/add-dir /"),
        attempt(limited, "steer", target=pane_id, text="/permissions"),
        attempt(limited, "start", prompt="/permissions"),
    ]
    assert [result["code"] for result in refused] == ["insufficient_scope"] * 3
    assert (world.herdr.typed(pane_id), len(world.herdr.panes())) == ("", panes)
    limited.ok("herdr_prompt", target=pane_id, text="/compact")
    world.submit(pane_id, "/model")
    until(lambda: world.herdr.typed(pane_id) == "\x1b[200~/compact\x1b[201~\r\x1b[200~/model\x1b[201~\r")

    world.herdr.show(pane_id, f"{'─' * 40}\n! \n{'─' * 40}\n  ! for shell mode")
    until(lambda: "shell mode" in world.herdr.screen(pane_id))
    assert "shell mode" in world.mcp.call("herdr_prompt", target=pane_id, text="touch x")["message"]
    world.close(pane_id)


def test_long_messages_are_cut_and_the_inbox_comes_in_pages(world, pane_id):
    tasks = [world.submit(pane_id, f"say {at}{'x' * 17_000}", browser_session_ref="long") for at in range(2)]
    assert world.reaches(tasks[-1])["truncated"]
    first = world.inbox(browser_session_ref="long")
    rest = world.inbox(browser_session_ref="long", offset=first["next_offset"])
    assert (first["truncated"], "truncated" in rest, first["summary"]["total"]) == (True, False, 2)
    assert [task["task_id"] for task in rest["tasks"] + first["tasks"]] == tasks
    world.mcp.method("herdr_mcp.agent.task.ack", task_ids=tasks)


def test_an_api_error_is_a_failure_with_its_message(world, pane_id):
    task = world.reaches(world.submit(pane_id, "fail Overloaded"))
    assert (task["state"], task["reason"], task["last_message"]) == ("failed", "agent_error", "Overloaded")


def test_a_planner_starts_an_agent_and_unblocks_it(world):
    folder = world.folder()
    started = world.mcp.method("herdr_mcp.agent.start", prompt="permit make; say Made.", folder=folder.name)
    task_id, pane_id = started["task_id"], started["pane_id"]
    blocked = world.reaches(task_id)
    assert (blocked["state"], "make" in blocked["question"]) == ("blocked", True)
    assert task_id in in_inbox(world)

    typed = keys_sent(world.home, pane_id)
    refused = world.mcp.call("herdr_prompt", target=pane_id, text="yes")
    assert (refused["code"], refused["question"]) == ("agent_blocked", blocked["question"])
    assert attempt(world.mcp, "answer", target=pane_id)["code"] == "invalid_params"
    assert keys_sent(world.home, pane_id) == typed

    world.mcp.method("herdr_mcp.agent.task.ack", task_ids=[task_id])
    assert world.mcp.method("herdr_mcp.agent.answer", target=pane_id, allow=True)["task_id"] == task_id
    assert world.reaches(task_id, "completed")["last_message"] == "You said Yes. Made."
    late = world.mcp.method(
        "herdr_mcp.agent.task.ack", task_ids=[task_id], revisions={task_id: blocked["revision"]}
    )
    assert late["unchanged"] == [task_id]
    assert task_id in in_inbox(world)


def test_a_question_answered_at_the_keyboard_resumes_the_task(world, pane_id):
    task_id = world.submit(pane_id, "ask Colour? Red|Blue")
    assert world.reaches(task_id)["options"] == ["Red", "Blue"]
    world.herdr.call("pane.send_keys", pane_id=pane_id, keys=["2"])
    assert world.reaches(task_id, "completed")["last_message"] == "You chose Blue."


def test_without_a_transcript_the_screen_gives_the_message(world):
    pane_id, gate = world.agent(None, "no-transcript"), world.gate()
    task_id = world.submit(pane_id, f"hold {gate}; say From the screen.")
    world.reaches(task_id, "running")
    world.release(gate)
    assert world.reaches(task_id, "completed")["last_message"] == "From the screen."


def test_without_herdrs_hook_claudes_transcript_is_found_by_its_process(world):
    message = "x" * 200  # the screen shows only its start
    assert (
        world.reaches(world.submit(world.agent(None, "no-hook"), f"say {message}"))["last_message"] == message
    )


@pytest.mark.parametrize("reason", ["pane_closed", "agent_exited"])
def test_an_agent_that_goes_in_mid_turn_fails_its_task(world, reason):
    pane_id, gate = world.agent(), world.gate()
    task_id = world.submit(pane_id, f"note Halfway.; hold {gate}; exit")
    world.herdr.wait_for_status(pane_id, "working")
    if reason == "pane_closed":
        world.herdr.call("tab.close", tab_id=world.herdr.pane(pane_id)["tab_id"])
    else:
        world.release(gate)
    task = world.reaches(task_id)
    assert (task["state"], task["reason"], task["last_message"]) == ("failed", reason, "Halfway.")


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"target": "w99:p1"}, "agent_not_found"),
        ({"text": " \x1b\x03 "}, "invalid_params"),
        ({"text": "x" * 100_001}, "invalid_params"),
        ({"browser_session_ref": "x" * 300}, "invalid_params"),
    ],
)
def test_a_bad_prompt_types_nothing_and_makes_no_task(world, pane_id, arguments, code):
    before = keys_sent(world.home, pane_id), world.inbox()["summary"]
    assert world.mcp.call("herdr_prompt", **{"target": pane_id, "text": "go"} | arguments)["code"] == code
    assert (keys_sent(world.home, pane_id), world.inbox()["summary"]) == before


def test_a_plain_shell_is_never_prompted(world):
    shell = world.herdr.open_pane(world.folder())["pane_id"]
    assert world.mcp.call("herdr_prompt", target=shell, text="touch x")["code"] == "agent_not_found"

    world.herdr.report(shell, "idle")  # as when an agent is suspended, or has died unnoticed
    assert world.mcp.call("herdr_prompt", target=shell, text="x" * 900)["code"] == "agent_not_ready"
    rows = "❯ 3. Type something.\n  4. Chat about this\n\nEnter to select · Esc to cancel\n"
    world.herdr.show(shell, f"Colour?\n  1. Red\n  2. Blue\n{rows}")
    until(lambda: "cancel" in world.herdr.screen(shell))
    assert attempt(world.mcp, "answer", target=shell, text="touch x")["code"] == "agent_not_ready"
    world.herdr.run(shell, "echo $((6 * 7))")
    world.herdr.wait_for_text(shell, "42")
    assert "touch" not in world.herdr.screen(shell)


def test_a_dialog_that_herdr_has_not_noticed_does_not_get_the_prompts_enter(world):
    pane_id = world.herdr.open_agent(world.folder(), "working")["pane_id"]
    world.herdr.show(pane_id, "Do you want to proceed?\n❯ 1. Yes\n  2. No\n\nEsc to cancel")
    until(lambda: "cancel" in world.herdr.screen(pane_id))
    assert world.mcp.call("herdr_prompt", target=pane_id, text="go")["code"] == "agent_blocked"
    assert world.herdr.typed(pane_id) == ""


def test_a_dialog_that_opens_while_a_prompt_is_typed_does_not_get_its_enter(world, pane_id):
    task_id = world.submit(pane_id, "await-typing; permit rm -rf build")
    world.herdr.wait_for_status(pane_id, "working")
    assert world.mcp.call("herdr_prompt", target=pane_id, text="also this")["code"] == "agent_blocked"
    assert world.reaches(task_id)["state"] == "blocked"
    assert keys_sent(world.home, pane_id).endswith("also this\x1b[201~")
    world.mcp.method("herdr_mcp.agent.answer", target=pane_id, allow=False)
    world.reaches(task_id, "failed")
    assert world.reaches(world.submit(pane_id, "instead"))["last_message"] == "Done: instead"


def test_a_connector_sees_and_drives_only_what_is_in_its_roots(world, pane_id):
    task_id = world.submit(pane_id, "say Private.")
    world.reaches(task_id)
    own = world.folder()
    limited = world.runtime.limited_client(["agents"], [own])
    assert limited.call("herdr_prompt", target=pane_id, text="go")["agents"] == []
    assert attempt(limited, "answer", target=pane_id, allow=True)["code"] == "agent_not_found"
    assert attempt(limited, "task.status", task_id=task_id)["code"] == "task_not_found"
    assert attempt(limited, "task.inbox")["result"]["summary"]["total"] == 0
    assert attempt(limited, "task.ack", task_ids=[task_id])["result"]["unknown"] == [task_id]
    refused = attempt(limited, "start", prompt="go", folder=world.herdr.pane(pane_id)["cwd"])
    assert (refused["code"], refused["folders"]) == ("folder_not_found", [own.name])
