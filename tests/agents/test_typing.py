"""Never typing blind, and the other faults that real agents showed, here with the scripted ones."""

import pytest

from tests.support.home import until
from tests.support.scripted import keys_sent, open_scripted
from tests.support.scripted_world import world_of_agents


@pytest.fixture(scope="module")
def world():
    with world_of_agents() as created:
        yield created


@pytest.fixture(scope="module")
def panes(world):
    return {kind: world.agent(kind=kind) for kind in ("claude", "codex", "pi")}


def say(world, pane_id, text):
    return world.voice.ok("prompt_herdr_agent", agent=pane_id, text=text)


def start(world, prompt, kind, folder):
    return world.mcp.method("herdr_mcp.agent.start", prompt=prompt, kind=kind, folder=str(folder))


@pytest.mark.parametrize("padding", ["", "\nand more" * 5, " word" * 300], ids=["short", "lines", "long"])
def test_a_stopped_prompt_is_not_sent_again(world, panes, padding):
    task_id = world.submit(panes["claude"], f"delete the database{padding}; hold forever")
    assert world.voice.ok("stop_herdr_agent", agent=panes["claude"])["stopped"]
    assert world.reaches(task_id)["reason"] == "interrupted"
    assert say(world, panes["claude"], "hello")["last_message"] == "Done: hello"


def test_a_queued_prompt_that_a_stop_brings_back_is_withdrawn(world, panes):
    first = world.submit(panes["pi"], "hold forever")
    world.reaches(first, "running")
    queued = [world.submit(panes["pi"], text) for text in ("remove everything", "and the backups")]
    assert world.voice.ok("stop_herdr_agent", agent=panes["pi"])["stopped"]
    assert [world.reaches(task)["reason"] for task in (first, *queued)] == [
        "interrupted",
        "not_sent",
        "not_sent",
    ]
    assert say(world, panes["pi"], "hello")["last_message"] == "Done: hello"


@pytest.mark.parametrize("kind", ["claude", "codex", "pi"])
@pytest.mark.parametrize("draft", ["half a thought", "long " * 300], ids=["typed", "pasted"])
def test_the_owners_draft_is_neither_submitted_nor_thrown_away(world, panes, kind, draft):
    pane_id = panes[kind]
    before = world.herdr.screen(pane_id)
    world.herdr.call("pane.send_input", pane_id=pane_id, text=draft)
    until(lambda: world.herdr.screen(pane_id) != before)
    typed = keys_sent(world.home, pane_id)
    refused = world.mcp.call("herdr_prompt", target=pane_id, text="go")
    assert refused["code"] == "input_not_empty"
    assert "half a thought" in refused["screen"] or "aste" in refused["screen"]
    assert keys_sent(world.home, pane_id) == typed
    world.herdr.call("pane.send_keys", pane_id=pane_id, keys=["ctrl+u"])
    until(lambda: world.herdr.screen(pane_id) == before)


def test_a_draft_outlasts_a_stop(world):
    pane_id = world.agent()
    world.reaches(world.submit(pane_id, "hold forever"), "running")
    world.herdr.call("pane.send_input", pane_id=pane_id, text="long " * 300)
    world.herdr.wait_for_text(pane_id, "Pasted text")
    assert world.voice.ok("stop_herdr_agent", agent=pane_id)["stopped"]
    assert world.mcp.call("herdr_prompt", target=pane_id, text="go")["code"] == "input_not_empty"
    assert keys_sent(world.home, pane_id).endswith("\x1b")


@pytest.mark.parametrize(
    ("kind", "prompt"),
    [
        ("claude", "look in C:\\"),
        ("pi", "look in C:\\"),
        ("claude", "why does it say [Pasted text #2]"),
        ("codex", "look at @some"),
        ("codex", "a\nb\n" * 12 + "c"),
    ],
)
def test_a_prompt_arrives_as_it_was_given_however_it_ends(world, panes, kind, prompt):
    assert say(world, panes[kind], prompt)["last_message"] == f"Done: {prompt}"


def test_a_menu_gets_no_prompt_and_no_enter(world, panes):
    pane_id = panes["codex"]
    asked = say(world, pane_id, "/new")
    assert asked["options"] == ["Use current Git worktree", "Create new Git worktree"]
    typed = keys_sent(world.home, pane_id)
    refused = world.mcp.call("herdr_prompt", target=pane_id, text="say Lost.")
    assert (refused["code"], "new conversation" in refused["screen"]) == ("agent_blocked", True)
    assert world.voice.call("prompt_herdr_agent", agent=pane_id, text="say Lost.")["code"] == "no_such_option"
    assert keys_sent(world.home, pane_id) == typed
    world.mcp.method("herdr_mcp.agent.answer", target=pane_id, text="current")
    assert say(world, pane_id, "say Kept.")["last_message"] == "Kept."


@pytest.mark.parametrize(("kind", "shown"), [("claude", "Press Enter"), ("codex", "Hooks need review")])
def test_a_first_run_screen_is_reported_and_the_prompt_waits_for_the_owner(world, kind, shown):
    started = start(world, "say Late.", kind, world.folder(None, "first-run"))
    assert shown in world.reaches(started["task_id"], "blocked")["question"]
    refused = world.voice.call("answer_herdr_permission", agent=started["pane_id"], allow=True)
    assert (refused["code"], keys_sent(world.home, started["pane_id"])) == ("unexpected_screen", "")
    world.herdr.call("pane.send_keys", pane_id=started["pane_id"], keys=["enter"])
    assert world.reaches(started["task_id"], "completed")["last_message"] == "Late."


def test_a_slow_start_gets_its_prompt_only_once_it_is_ready(world):
    folder = world.folder(None, "slow")
    tasks = [start(world, f"say {kind}", kind, folder) for kind in ("claude", "codex", "pi")]
    for task in tasks:
        until(
            lambda t=task: world.herdr.call("agent.get", target=t["pane_id"])["agent"].get(
                "interactive_ready"
            )
        )
    by_hand = open_scripted(world.herdr, folder, wait=False)["pane_id"]
    world.herdr.wait_for_status(by_hand, "idle", "done")
    assert world.mcp.call("herdr_prompt", target=by_hand, text="go")["code"] == "agent_not_ready"
    assert {keys_sent(world.home, pane_id) for pane_id in (by_hand, *(t["pane_id"] for t in tasks))} == {""}
    world.release(folder.name)
    assert [world.reaches(task["task_id"])["last_message"] for task in tasks] == ["claude", "codex", "pi"]


@pytest.mark.parametrize(("allow", "state"), [(True, "done"), (False, "closed")])
def test_codexs_folder_trust_is_given_or_refused(world, allow, state):
    started = start(world, "secret plan", "codex", world.folder(None, "untrusted"))
    assert world.reaches(started["task_id"])["question_kind"] == "trust"
    assert world.voice.ok("answer_herdr_permission", agent=started["pane_id"], allow=allow)["state"] == state
    assert ("secret plan" in keys_sent(world.home, started["pane_id"])) is allow


def test_an_answer_that_offers_something_is_no_dialog(world):
    pane_id, offer = world.agent(kind="codex"), "Yes, it passes. Would you like to commit the change?"
    assert say(world, pane_id, f"work 0.5; say {offer}")["state"] == "done"
    world.herdr.wait_for_status(pane_id, "blocked")
    assert world.voice.ok("get_herdr_agent", agent=pane_id)["state"] == "idle"
    assert say(world, pane_id, "say Committed.")["last_message"] == "Committed."


@pytest.mark.parametrize(
    ("kind", "form", "reply", "chosen"),
    [
        ("claude", "Do you want to deploy? Yes|No", "yes", "Yes"),
        ("codex", "Colour? Red|Blue", "Teal, please", "None of the above: Teal, please"),
        ("codex", "Colour? Red|Blue / Size? S|L", "blue; L", "Blue / L"),
    ],
)
def test_a_form_is_read_as_its_kind_draws_it(world, panes, kind, form, reply, chosen):
    asked = say(world, panes[kind], f"ask {form}")
    question, _, options = form.partition(" / ")[0].partition("? ")
    assert (asked["question_kind"], asked["question"]) == ("question", f"{question}?")
    assert asked["options"] == options.split("|")
    assert say(world, panes[kind], reply)["last_message"] == f"You chose {chosen}."


def test_a_plan_is_read_without_its_frame(world, panes):
    asked = say(world, panes["claude"], "plan Yes, manually approve edits|Tell Claude what to change")
    assert asked["question"] == "The plan:\n1. Do the work\nWould you like to proceed?"
    assert world.voice.ok("answer_herdr_permission", agent=panes["claude"], allow=False)["state"] == "idle"


def test_codexs_approved_plan_is_followed_into_its_implementation(world, panes):
    asked = say(world, panes["codex"], "plan")
    done = world.voice.ok("answer_herdr_permission", agent=panes["codex"], allow=True)
    assert (done["task_id"], done["last_message"]) == (asked["task_id"], "Done: Implement the plan.")


@pytest.mark.parametrize("kind", ["claude", "codex", "pi"])
def test_with_no_transcript_an_error_on_the_screen_is_a_failure(world, kind):
    pane_id, gate = world.agent(None, "no-transcript", "no-hook", kind=kind), world.gate()
    task_id = world.submit(pane_id, f"hold {gate}; fail Overloaded")
    world.reaches(task_id, "running")
    world.release(gate)
    task = world.reaches(task_id)
    assert (task["state"], task["reason"]) == ("failed", "agent_error")
    assert task["last_message"].endswith("Overloaded")


def test_sessions_that_codexs_daemon_files_under_one_pane_are_told_apart(world):
    folder = world.folder(None, "daemon")
    first, second = (open_scripted(world.herdr, folder, kind="codex")["pane_id"] for _ in range(2))
    world.herdr.run(second, "say Typed by the owner.")
    until(lambda: world.herdr.pane(first).get("agent_session"), "the wrong session to be reported")
    assert world.voice.ok("get_herdr_agent", agent=first)["session_id"] is None

    apples, bananas = say(world, first, "say Apples."), say(world, second, "say Bananas.")
    assert apples["session_id"] != bananas["session_id"] != None  # noqa: E711
    got = world.voice.ok("get_herdr_agent", agent=first)
    assert (got["session_id"], got["last_message"]) == (apples["session_id"], "Apples.")

    ours = world.reaches(start(world, "say Cherries.", "codex", folder)["task_id"])
    assert world.herdr.pane(ours["pane_id"])["agent_session"]["value"] == ours["session_id"]


def test_a_codex_that_knows_no_daemon_is_started_without_the_flag(world):
    started = start(world, "say Old.", "codex", world.folder(None, "old"))
    assert world.reaches(started["task_id"])["last_message"] == "Old."


def test_any_kind_that_herdr_knows_can_be_started_and_says_what_is_weaker(world):
    world.herdr.install("gemini", '#!/bin/sh\necho Ready\nwhile read -r line; do echo "Got $line"; done\n')
    started = start(world, "hello", "gemini", world.folder())
    assert "can't be resumed" in started["task"]["caveat"]
    world.herdr.wait_for_text(started["pane_id"], "Got hello")
    assert "input box" in world.voice.ok("get_herdr_agent", agent=started["pane_id"])["caveat"]

    before = len(world.herdr.panes()), world.inbox()["summary"]["failed"]
    refused = world.voice.call("start_herdr_agent", prompt="go", kind="nonesuch", folder=str(world.folder()))
    assert refused["code"] == "unsupported_agent_kind"
    assert (len(world.herdr.panes()), world.inbox()["summary"]["failed"]) == before
