"""The nine conversational tools, with agents that the owner started by hand."""

import os
import time

import pytest

from herdr_mcp.contract.effects import TOOL_EFFECTS
from tests.support.home import until
from tests.support.scripted import keys_sent
from tests.support.scripted_agent.records import Claude, Codex
from tests.support.scripted_world import world_of_agents


@pytest.fixture(scope="module")
def world():
    with world_of_agents() as created:
        yield created


@pytest.fixture
def pane_id(world):
    return world.idle_agent("shop")


def say(world, pane_id, text):
    return world.voice.ok("prompt_herdr_agent", agent=pane_id, text=text)


def refusal(world, pane_id, tool, **arguments):
    """A failure that can be spoken, and that typed nothing."""
    before = keys_sent(world.home, pane_id)
    result = world.voice.call(tool, **{"agent": pane_id} | arguments)
    assert not result["ok"] and result["text"]
    assert keys_sent(world.home, pane_id) == before
    return result


def test_get_and_watch_follow_a_turn_that_the_owner_began(world, pane_id):
    say(world, pane_id, "say Earlier.")
    gate, inbox = world.gate(), world.inbox()["summary"]
    world.herdr.run(pane_id, f"note Reading **the** code.; hold {gate}; say Found it.")
    world.herdr.wait_for_status(pane_id, "working")
    got = world.voice.ok("get_herdr_agent", agent="the busy one")
    assert (got["state"], got["pane_id"], got["last_message"]) == (
        "working",
        pane_id,
        "Reading **the** code.",
    )
    assert got["text"].endswith("in shop is working. It last said: Reading the code.")

    progress = []

    async def on_progress(*_):
        progress.append(world.release(gate))

    watched = world.voice.result("watch_herdr_agent", {"agent": "shop"}, progress_callback=on_progress)
    assert progress and '"last_message":"Found it."' in watched.content[0].text
    assert world.voice.ok("watch_herdr_agent", agent="shop")["last_message"] == "Found it."
    assert world.inbox()["summary"] == inbox


@pytest.mark.parametrize(
    ("form", "replies", "chosen"),
    [
        ("Colour? Red|Blue", ["the second one"], "Blue"),
        ("Colour? Red|Blue", ["Teal, 50% grey"], "Teal, 50% grey"),
        ("Layout? Grid~List", ["list"], "List"),
        ("Toppings? Ham+Egg+Corn", ["ham, 3 and pickles"], "Ham, Corn, pickles"),
        ("Colour? Red|Blue / Size? S|L", ["1", "large-ish"], "Red / large-ish"),
        ("Colour? Red|Blue / Toppings? Ham+Egg / Size? S|L", ["blue; egg and ham; L"], "Blue / Ham, Egg / L"),
    ],
)
def test_a_question_is_answered_by_label_number_or_free_text(world, pane_id, form, replies, chosen):
    result = say(world, pane_id, f"ask {form}")
    for reply in replies:
        assert (result["state"], result["question_kind"]) == ("blocked", "question")
        result = say(world, pane_id, reply)
    assert (result["state"], result["last_message"]) == ("done", f"You chose {chosen}.")


def test_an_unclear_answer_or_a_bare_yes_is_not_guessed_at(world, pane_id):
    say(world, pane_id, "ask Store? Redis cluster|Redis host")
    assert refusal(world, pane_id, "prompt_herdr_agent", text="redis")["code"] == "ambiguous_answer"
    assert refusal(world, pane_id, "answer_herdr_permission", allow=True)["code"] == "question_pending"
    assert say(world, pane_id, "host")["state"] == "done"
    assert refusal(world, pane_id, "answer_herdr_permission", allow=True)["code"] == "agent_not_blocked"


def test_a_prompt_queued_behind_a_question_comes_back_with_that_question(world, pane_id):
    gate = world.gate()
    first = world.submit(pane_id, f"hold {gate}; permit make")
    queued = world.voice.later("prompt_herdr_agent", agent=pane_id, text="say Queued.")
    until(lambda: keys_sent(world.home, pane_id).endswith("say Queued.\x1b[201~\r"))
    world.release(gate)
    assert (queued.result()["state"], queued.result()["task_id"]) == ("blocked", first)
    assert world.inbox()["summary"]["blocked"] == 1
    world.voice.ok("answer_herdr_permission", agent=pane_id, allow=True)
    assert world.voice.ok("watch_herdr_agent", agent=pane_id)["last_message"] == "Queued."


def test_a_lasting_grant_cannot_be_had_by_either_tool(world, pane_id):
    say(world, pane_id, "plan Yes, and use auto mode|Yes, auto-accept edits|No, keep planning")
    assert refusal(world, pane_id, "answer_herdr_permission", allow=True)["code"] == "unexpected_screen"
    assert refusal(world, pane_id, "prompt_herdr_agent", text="1")["code"] == "permission_pending"
    refused = world.voice.ok("answer_herdr_permission", agent=pane_id, allow=False)
    assert (refused["state"], refused["reason"]) == ("idle", "interrupted")


def test_allow_goes_by_the_label_and_answers_only_one_of_two_identical_requests(world, pane_id):
    say(world, pane_id, "plan Yes, and use auto mode|Yes, manually approve edits|No; permit ls; permit ls")
    results = [world.voice.ok("answer_herdr_permission", agent=pane_id, allow=True) for _ in range(3)]
    assert [result["state"] for result in results] == ["blocked", "blocked", "done"]
    assert results[2]["last_message"] == "You said Yes, manually approve edits. You said Yes. You said Yes."


def test_codex_is_allowed_once_and_refused(world):
    pane_id = world.agent(kind="codex")
    assert "$ make" in say(world, pane_id, "permit make; permit make install")["question"]
    assert "make install" in world.voice.ok("answer_herdr_permission", agent=pane_id, allow=True)["question"]
    assert world.voice.ok("answer_herdr_permission", agent=pane_id, allow=False)["state"] == "idle"
    assert keys_sent(world.home, pane_id).endswith("\ry\x1b")


def test_a_screen_that_is_no_known_dialog_is_reported_and_left_alone(world):
    pane_id = world.herdr.open_agent(world.folder(), "blocked", kind="gemini")["pane_id"]
    world.herdr.show(pane_id, "Paste your login code:")
    until(lambda: "login code" in world.herdr.screen(pane_id))
    for tool, arguments in (
        ("answer_herdr_permission", {"allow": True}),
        ("prompt_herdr_agent", {"text": "x"}),
    ):
        result = world.voice.call(tool, agent=pane_id, **arguments)
        assert (result["code"], result["screen"]) == ("unexpected_screen", "Paste your login code:")
    assert "login code" in world.voice.ok("get_herdr_agent", agent="the gemini one")["text"]
    assert world.herdr.typed(pane_id) == ""
    world.herdr.call("pane.close", pane_id=pane_id)


def test_stop_interrupts_the_turn_and_leaves_the_agent_alive(world, pane_id):
    task_id = world.submit(pane_id, "hold forever")
    assert world.voice.ok("stop_herdr_agent", agent="shop")["stopped"]
    assert world.reaches(task_id)["reason"] == "interrupted"
    typed = keys_sent(world.home, pane_id)
    assert not world.voice.ok("stop_herdr_agent", agent="shop")["stopped"]
    assert keys_sent(world.home, pane_id) == typed
    assert say(world, pane_id, "say Still here.")["last_message"] == "Still here."


def test_several_matches_give_the_candidates_and_do_nothing(world, pane_id):
    twin = world.agent("shop")
    result = refusal(world, pane_id, "prompt_herdr_agent", agent="shop", text="go")
    assert (result["code"], {card["pane_id"] for card in result["candidates"]}) == (
        "ambiguous_agent",
        {pane_id, twin},
    )
    assert world.voice.ok("watch_herdr_agent", agent=twin)["text"].endswith("is idle.")
    world.herdr.call("agent.focus", target=twin)
    assert world.voice.ok("get_herdr_agent", agent="the focused one")["pane_id"] == twin
    assert keys_sent(world.home, twin) == ""
    world.herdr.call("pane.close", pane_id=twin)


def test_close_refuses_the_owners_tab_and_a_working_agent_and_spares_a_neighbour(world, pane_id):
    assert refusal(world, pane_id, "close_herdr_agent")["code"] == "not_our_tab"
    inside, gate = world.agent(label="herdr-mcp"), world.gate()
    neighbour = world.herdr.call("pane.split", target_pane_id=inside, direction="right")["pane"]["pane_id"]
    task_id = world.submit(inside, f"hold {gate}")
    assert world.voice.call("close_herdr_agent", agent=inside)["code"] == "agent_working"
    world.release(gate)
    world.reaches(task_id)
    assert world.voice.ok("close_herdr_agent", agent=inside)["state"] == "closed"
    assert {pane["pane_id"] for pane in world.herdr.panes()} & {inside, neighbour} == {neighbour}


@pytest.mark.parametrize(
    ("folder", "code"),
    [
        ("nonesuch", "folder_not_found"),
        ("/etc", "folder_not_found"),
        ("..", "folder_not_found"),
        (".", "outside_managed_roots"),
        ("~/code", "outside_managed_roots"),
        ("~", "folder_not_found"),
        ("way-out", "folder_not_found"),
        ("shop/.ssh", "folder_not_found"),
        ("a\0b", "folder_not_found"),
        ("billing", "ambiguous_folder"),
    ],
)
def test_start_opens_nothing_unless_it_finds_one_folder_under_the_code_directory(world, folder, code):
    for name in ("billing-api", "acme/billing-web", "shop/.ssh"):
        world.folder(name)
    link = world.home.path / "code/way-out"
    link.unlink(missing_ok=True)
    link.symlink_to(world.home.base)
    before = len(world.herdr.panes())
    assert world.voice.call("start_herdr_agent", prompt="go", folder=folder)["code"] == code
    assert len(world.herdr.panes()) == before


def test_an_agent_with_no_folder_does_not_open_every_project(world):
    private = world.folder("private")
    started = world.mcp.method("herdr_mcp.agent.start", prompt="say Hello.")
    assert world.herdr.pane(started["pane_id"])["cwd"] == str(private.parent / "herdr-mcp-scratch")
    assert world.mcp.call("herdr_fs_list", path=str(private))["code"] == "outside_managed_roots"
    world.close(started["pane_id"])

    session_id = "0199aaaa-bbbb-4ccc-8ddd-111122223333"
    Codex(world.home.path, session_id, private.parent).prompt("Tidy up")
    assert world.voice.call("resume_herdr_agent", session=session_id)["code"] == "outside_managed_roots"
    assert world.voice.call("resume_herdr_agent", session=session_id[-12:])["code"] == "session_not_found"


def test_refusing_a_folder_ends_the_agent_before_it_gets_the_prompt(world):
    world.folder("acme/shady-lib", "untrusted")
    started = world.voice.ok(
        "start_herdr_agent", prompt="secret plan", folder="the shady project", workspace="7"
    )
    assert (started["folder"], started["workspace"], started["state"]) == ("shady-lib", "7", "blocked")
    refused = world.voice.ok("answer_herdr_permission", agent=started["pane_id"], allow=False)
    assert (refused["state"], refused["reason"]) == ("closed", "agent_exited")
    assert "secret plan" not in keys_sent(world.home, started["pane_id"]) + world.herdr.screen(
        started["pane_id"]
    )


def test_a_session_from_long_ago_is_found_by_a_query_and_resumed_only_where_it_ran(world):
    folder, session_id = world.folder("archive"), "0199aaaa-bbbb-4ccc-8ddd-eeeeffff0000"
    transcript = Claude(world.home.path, session_id, folder)
    transcript.prompt("Port the zebra importer")
    transcript.finish("Ported.")
    os.utime(transcript.path, (time.time() - 86_400,) * 2)
    assert session_id not in str(world.voice.ok("list_herdr_agents"))
    assert world.voice.ok("list_herdr_agents", query="zebra")["closed"][0]["session_id"] == session_id

    outsider = world.runtime.limited_client(["agents"], [world.folder()], path="/agents/mcp")
    assert outsider.ok("list_herdr_agents", query="claude")["text"] == "No agent matches claude."
    assert outsider.call("resume_herdr_agent", session=session_id)["code"] == "session_not_found"
    assert world.voice.call("resume_herdr_agent", session="--dangerous*")["code"] == "session_not_found"
    folder.rmdir()
    assert world.voice.call("resume_herdr_agent", session=session_id)["code"] == "folder_not_found"
    folder.mkdir()
    pane_id = world.voice.ok("resume_herdr_agent", session=session_id)["pane_id"]
    assert world.voice.ok("resume_herdr_agent", session=session_id)["pane_id"] == pane_id


def test_an_agents_token_gives_these_tools_and_no_others(world, pane_id):
    token = world.home.json("token", "create", "--scope", "agents")["token"]
    voice = world.runtime.client(token, path="/agents/mcp")
    assert {tool.name for tool in voice.tools()} == {name for name in TOOL_EFFECTS if "_herdr_" in name}
    assert pane_id in [card["pane_id"] for card in voice.ok("list_herdr_agents")["agents"]]
    workstation = world.runtime.client(token)
    for tool, arguments in (
        ("herdr_inspect", {}),
        ("herdr_fs_read", {"path": "~/code/shop/x"}),
        ("herdr_exec", {"command": "true"}),
        ("herdr_call", {"method": "pane.send_text", "params": {"pane_id": pane_id, "text": "x"}}),
    ):
        assert workstation.call(tool, **arguments)["code"] == "insufficient_scope"
    reader = world.runtime.limited_client(["read"], path="/agents/mcp")
    assert reader.call("list_herdr_agents")["code"] == "insufficient_scope"
