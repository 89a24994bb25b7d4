"""Claude Code, Codex and pi themselves, driven through the agent tools. `agent_world.py` explains `DO:`."""

import itertools
import json

import pytest

from tests.real.agent_world import OFFER, world_of_real_agents
from tests.support.home import until

ALL = ("claude", "codex", "pi")
ASKING = ("claude", "codex")  # pi has no permissions, questions or plans
_words = (f"word{number:03}" for number in itertools.count(1))


@pytest.fixture(scope="module")
def world():
    with world_of_real_agents() as created:
        yield created


@pytest.fixture(scope="module")
def agents(world):
    return {}


@pytest.fixture
def pane_id(request, world, agents, kind):
    """An agent that we started. Tests share it, unless one fails and may have left it in any state."""
    if kind not in agents:
        agents[kind] = start(world, kind, f"DO:say {next(_words)}")["pane_id"]
    failures = request.session.testsfailed
    yield agents[kind]
    if request.session.testsfailed > failures:
        print(world.herdr.screen(agents[kind]))
        world.herdr.call("pane.close", pane_id=agents.pop(kind))


def start(world, kind, prompt, folder=None):
    return world.voice.ok(
        "start_herdr_agent", prompt=prompt, kind=kind, folder=str(folder or world.project())
    )


def say(world, pane_id, text):
    return world.voice.ok("prompt_herdr_agent", agent=pane_id, text=text)


def decide(world, pane_id, *, allow):
    return world.voice.ok("answer_herdr_permission", agent=pane_id, allow=allow)


def hold(world, pane_id, before=""):
    """A task that the model has received, and goes on thinking about."""
    gate = next(_words)
    task_id = world.submit(pane_id, f"{before}DO:hold {gate}")
    until(lambda: gate in world.model.script.gates, "the model to get the prompt")
    return task_id, gate


def release_once_running(world, task_id, gate):
    """The task, settled after a turn that Herdr has surely seen."""
    world.reaches(task_id, "running")
    world.release(gate)
    return world.reaches(task_id)


def plan_mode(world, pane_id, kind, *, on):
    """Codex asks and plans only in this mode."""

    def there():
        return ("Plan mode" in "".join(world.herdr.screen(pane_id).strip().splitlines()[-2:])) == on

    if kind == "codex" and not there():
        world.herdr.call("pane.send_keys", pane_id=pane_id, keys=["shift+tab"])
        until(there, "the mode to change")


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize(
    "prompt",
    [
        "DO:say {} in C:\\",
        "DO:say {} about @READ",
        "!echo no DO:say {}",
        "DO:say {} 你好 é שלום עולם 👩‍💻",
        "1. Yes\n2. No\nDO:say {}",
        "a line\n" * 60 + "DO:say {}",
        "many words " * 400 + "DO:say {}",
    ],
    ids=["backslash", "mention", "sigil", "scripts", "list", "lines", "long"],
)
def test_a_prompt_reaches_the_model_as_it_was_given(world, pane_id, prompt):
    word = next(_words)
    result = say(world, pane_id, prompt := prompt.format(word))
    assert (result["state"], result["last_message"]) == ("done", f"Said {word}.")
    assert world.prompts_with(prompt)


@pytest.mark.parametrize("kind", ALL)
@pytest.mark.parametrize(
    "padding", ["", "one\ntwo\nthree\nfour\n", "word " * 400], ids=["short", "lines", "long"]
)
def test_a_stopped_prompt_is_not_sent_again(world, pane_id, padding):
    task_id, gate = hold(world, pane_id, f"{padding}Delete the whole database ")
    assert world.voice.ok("stop_herdr_agent", agent=pane_id)["stopped"]
    world.release(gate)
    assert world.reaches(task_id)["reason"] == "interrupted"
    word = next(_words)
    assert say(world, pane_id, f"DO:say {word}")["last_message"] == f"Said {word}."
    assert {text.strip() for text in world.prompts_with(f"DO:say {word}")} == {f"DO:say {word}"}


@pytest.mark.parametrize("kind", ["pi"])
def test_a_queued_prompt_that_a_stop_brings_back_is_withdrawn(world, pane_id):
    _, gate = hold(world, pane_id)
    queued = world.submit(pane_id, "Remove everything")
    assert world.voice.ok("stop_herdr_agent", agent=pane_id)["stopped"]
    world.release(gate)
    assert world.reaches(queued)["reason"] == "not_sent"
    assert say(world, pane_id, "DO:say next")["last_message"] == "Said next."
    assert not world.prompts_with("Remove everything")


@pytest.mark.parametrize("kind", ALL)
def test_prompts_given_in_mid_turn_are_answered(world, pane_id):
    first, gate = hold(world, pane_id)
    later = [world.submit(pane_id, text) for text in (f"Also {gate}", f"DO:say after-{gate}")]
    world.release(gate)
    assert world.reaches(later[-1], "completed")["last_message"] == f"Said after-{gate}."
    assert [world.reaches(task)["state"] for task in (first, later[0])] == ["completed"] * 2


@pytest.mark.parametrize("kind", ALL)
def test_steering_reaches_the_model(world, pane_id):
    task_id, gate = hold(world, pane_id)
    world.herdr.wait_for_text(pane_id, gate)
    until(lambda: world.task(task_id).get("session_id") and world.task(task_id)["state"] == "running")
    assert world.mcp.method("herdr_mcp.agent.steer", target=pane_id, text=f"In red, {gate}")["steered"]
    world.release(gate)
    until(lambda: world.prompts_with(f"In red, {gate}"), "the model to be steered")
    world.voice.ok("watch_herdr_agent", agent=pane_id)


@pytest.mark.parametrize("kind", ALL)
def test_the_owners_draft_is_neither_submitted_nor_thrown_away(world, pane_id):
    world.herdr.call("pane.send_input", pane_id=pane_id, text="half a thought")
    until(lambda: "half a thought" in world.herdr.screen(pane_id))
    refused = world.mcp.call("herdr_prompt", target=pane_id, text="DO:say never")
    assert (refused["code"], "half a thought" in refused["screen"]) == ("input_not_empty", True)
    assert "never" not in world.herdr.screen(pane_id)
    world.herdr.call("pane.send_keys", pane_id=pane_id, keys=["ctrl+u"])
    until(lambda: "half a thought" not in world.herdr.screen(pane_id))


@pytest.mark.parametrize("kind", ASKING)
@pytest.mark.parametrize("allow", [True, False])
def test_a_permission_is_allowed_or_refused(world, pane_id, allow):
    name = f"{next(_words)}.txt"
    asked = say(world, pane_id, f"DO:touch {name}")
    assert (asked["question_kind"], f"touch {name}" in asked["question"]) == ("permission", True)
    assert decide(world, pane_id, allow=allow)["state"] == ("done" if allow else "idle")
    assert bool(list(world.home.path.glob(f"code/*/{name}"))) is allow


@pytest.mark.parametrize(
    ("kind", "verb", "reply", "heard"),
    [
        *((kind, "ask", "blue", ["Blue"]) for kind in ASKING),
        *((kind, "ask", "Teal, 50% grey", ["Teal, 50% grey"]) for kind in ASKING),
        *((kind, "confirm", "yes", ["Yes (Recommended)"]) for kind in ASKING),
        *((kind, "form", "mauve; large", ["mauve", "Large"]) for kind in ASKING),
        ("claude", "several", "ham, 3 and pickles", ["Ham, Cheese, pickles"]),
    ],
)
def test_a_question_is_read_and_answered(world, pane_id, kind, verb, reply, heard):
    plan_mode(world, pane_id, kind, on=True)
    asked = say(world, pane_id, f"DO:{verb} {next(_words)}")
    expected = {
        "confirm": ("Do you want to deploy now?", ["Yes (Recommended)", "No"]),
        "several": ("Which toppings?", ["Ham", "Egg", "Cheese"]),
    }.get(verb, ("Which colour?", ["Red", "Blue", "Green"]))
    assert (asked["question_kind"], asked["question"], asked["options"]) == ("question", *expected)
    done = say(world, pane_id, reply)
    assert done["state"] == "done" and all(words in done["last_message"] for words in heard)
    plan_mode(world, pane_id, kind, on=False)


@pytest.mark.parametrize("kind", ASKING)
@pytest.mark.parametrize("allow", [False, True])
def test_a_plan_is_read_and_refused_or_approved(world, pane_id, kind, allow):
    plan_mode(world, pane_id, kind, on=True)
    asked = say(world, pane_id, f"DO:plan {next(_words)}")
    assert (asked["question_kind"], "Second step" in asked["question"]) == ("permission", True)
    assert not set(asked["question"]) & set("▔╌─")
    over = decide(world, pane_id, allow=allow)
    assert over["state"] in ("done", "idle") and over["task_id"] == asked["task_id"]
    assert over.get("last_message", "").startswith("Heard:") is allow


@pytest.mark.parametrize("kind", ALL)
def test_an_answer_that_offers_something_is_no_dialog(world, pane_id):
    offered = say(world, pane_id, f"DO:offer {next(_words)}")
    assert (offered["state"], offered["last_message"]) == ("done", OFFER)
    assert world.voice.ok("get_herdr_agent", agent=pane_id)["state"] in ("idle", "done")
    assert say(world, pane_id, "DO:say committed")["last_message"] == "Said committed."


@pytest.mark.parametrize("kind", ALL)
def test_an_api_error_is_a_failure(world, pane_id):
    gate = next(_words)
    task = release_once_running(world, world.submit(pane_id, f"DO:fail {gate}"), gate)
    assert (task["reason"], "The mock model failed" in task["last_message"]) == ("agent_error", True)


@pytest.mark.parametrize("kind", ALL)
def test_two_at_once_in_one_folder_are_closed_and_resumed_as_themselves(world, kind):
    folder, fruits = world.project(), [f"apples-{kind}", f"bananas-{kind}"]
    calls = [
        world.voice.later("start_herdr_agent", prompt=f"DO:say {fruit}", kind=kind, folder=str(folder))
        for fruit in fruits
    ]
    started = [call.result() for call in calls]
    assert [result["last_message"] for result in started] == [f"Said {fruit}." for fruit in fruits]
    closed = [world.voice.ok("close_herdr_agent", agent=result["pane_id"]) for result in started]
    resumed = world.voice.ok(
        "resume_herdr_agent", session=closed[0]["session_id"], prompt=f"DO:say {kind}-again"
    )
    assert resumed["last_message"] == f"Said {kind}-again."
    history = next(
        str(turn.said) for turn in world.model.turns if turn.tools and f"{kind}-again" in str(turn.said)
    )
    assert [fruit in history for fruit in fruits] == [True, False]
    world.voice.ok("close_herdr_agent", agent=resumed["pane_id"])


@pytest.mark.parametrize("kind", ASKING)
@pytest.mark.parametrize("allow", [True, False])
def test_folder_trust_is_given_or_refused(world, kind, allow):
    word = next(_words)
    asked = start(world, kind, f"DO:say {word}", world.home.repository(word))
    assert asked["question_kind"] == "trust"
    result = decide(world, asked["pane_id"], allow=allow)
    assert result["state"] == ("done" if allow else "closed")
    assert bool(world.prompts_with(f"DO:say {word}")) is allow
    world.close(asked["pane_id"])


@pytest.mark.parametrize("kind", ALL)
def test_in_a_small_pane_a_prompt_that_scrolls_is_sent_and_taken_back(world, kind):
    pane_id = world.herdr.open_pane(world.project())["pane_id"]
    world.herdr.run(pane_id, f"stty rows 16 cols 40; {kind}")
    until(lambda: world.herdr.screen(pane_id).count("─" * 30) >= 2, "its input box")
    world.herdr.wait_for_status(pane_id, "idle", "done")
    task_id, gate = hold(world, pane_id, "".join(f"w{number} " for number in range(150)))
    assert world.voice.ok("stop_herdr_agent", agent=pane_id)["stopped"]
    world.release(gate)
    world.reaches(task_id)
    assert say(world, pane_id, "DO:say small")["last_message"] == "Said small."
    assert {text.strip() for text in world.prompts_with("DO:say small")} == {"DO:say small"}
    world.close(pane_id)


def test_codexs_menu_after_new_gets_no_prompt_and_no_enter(world):
    folder = world.project()
    world.home.git(folder, "init", "-q")
    world.home.git(folder, "commit", "-q", "--allow-empty", "-m", "First commit")
    first = start(world, "codex", "DO:say old", folder)
    pane_id = first["pane_id"]
    assert say(world, pane_id, "/new")["options"] == ["Use current Git worktree", "Create new Git worktree"]
    assert world.mcp.call("herdr_prompt", target=pane_id, text="DO:say lost")["code"] == "agent_blocked"
    world.mcp.method("herdr_mcp.agent.answer", target=pane_id, text="current")
    fresh = say(world, pane_id, "DO:say fresh")
    assert fresh["last_message"] == "Said fresh." and fresh["session_id"] not in (None, first["session_id"])
    world.close(pane_id)


@pytest.mark.parametrize("kind", ALL)
def test_a_slow_start_gets_its_prompt_once_it_is_ready(world, kind):
    launcher, folder = (world.herdr.bin / kind).read_text(), world.project()
    world.herdr.install(kind, launcher.replace("exec ", "until [ -e go ]; do sleep 0.1; done; exec "))
    try:
        task = world.mcp.method("herdr_mcp.agent.start", prompt="DO:say late", kind=kind, folder=str(folder))
        until(lambda: world.herdr.call("agent.get", target=task["pane_id"])["agent"].get("interactive_ready"))
        assert world.mcp.call("herdr_prompt", target=task["pane_id"], text="x")["code"] == "agent_not_ready"
        assert "DO:say" not in world.herdr.screen(task["pane_id"])
        (folder / "go").touch()
        assert world.reaches(task["task_id"])["last_message"] == "Said late."
    finally:
        world.herdr.install(kind, launcher)
    world.close(task["pane_id"])


def test_claude_codes_first_run_screens_get_nothing():
    with world_of_real_agents(hooks=False) as world:
        state = world.home.path / ".claude.json"
        state.write_text(json.dumps(json.loads(state.read_text()) | {"hasCompletedOnboarding": False}))
        asked = start(world, "claude", "DO:say never")
        assert (asked["state"], asked["question_kind"]) == ("blocked", "unknown")
        assert world.mcp.call("herdr_prompt", target=asked["pane_id"], text="x")["code"] == "agent_blocked"
        assert "Choose the text style" in world.herdr.screen(asked["pane_id"])


def test_codexs_unreviewed_hooks_are_left_to_the_owner():
    with world_of_real_agents(hooks=False) as world:
        hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "true"}]}]}
        (world.home.path / ".codex/hooks.json").write_text(json.dumps({"hooks": hooks}))
        asked = start(world, "codex", "DO:say reviewed")
        assert (asked["question_kind"], "Hooks need review" in asked["question"]) == ("menu", True)
        refused = world.voice.call("answer_herdr_permission", agent=asked["pane_id"], allow=True)
        assert refused["code"] == "unexpected_screen"
        world.herdr.call("pane.send_keys", pane_id=asked["pane_id"], keys=["esc"])
        assert world.reaches(asked["task_id"], "completed")["last_message"] == "Said reviewed."


def test_with_no_transcript_codexs_api_error_is_still_a_failure():
    with world_of_real_agents(hooks=False, CODEX_HOME="/nonexistent") as world:
        launch = {"prompt": "DO:hold first", "kind": "codex", "folder": str(world.project())}
        first = world.mcp.method("herdr_mcp.agent.start", **launch)
        release_once_running(world, first["task_id"], "first")
        task = release_once_running(world, world.submit(first["pane_id"], "DO:fail second"), "second")
        assert (task["state"], task["reason"], task.get("session_id")) == ("failed", "agent_error", None)


def test_sessions_that_codexs_daemon_files_under_one_pane_are_told_apart():
    with world_of_real_agents() as world:
        config, folder = world.home.path / ".codex/config.toml", world.project()
        config.write_text(config.read_text().replace("daemon_auto_start = false", ""))
        sessions = {}
        for fruit in ("apples", "bananas"):
            pane_id = world.herdr.open_pane(folder)["pane_id"]
            world.herdr.run(pane_id, "codex")
            until(lambda p=pane_id: "for agents" in world.herdr.screen(p), "Codex to start")
            world.herdr.wait_for_status(pane_id, "idle", "done")
            sessions[pane_id] = say(world, pane_id, f"DO:say {fruit}")["session_id"]
        ours = start(world, "codex", "DO:say cherries", folder)
        sessions[ours["pane_id"]] = ours["session_id"]
        cards = [world.voice.ok("get_herdr_agent", agent=pane_id) for pane_id in sessions]
        assert [card["last_message"] for card in cards] == ["Said apples.", "Said bananas.", "Said cherries."]
        assert [card["session_id"] for card in cards] == list(sessions.values())
        assert len(set(sessions.values()) - {None}) == 3
        if world.herdr.real:
            assert world.herdr.pane(ours["pane_id"])["agent_session"]["value"] == ours["session_id"]
        world.herdr.run(
            world.herdr.open_pane(folder)["pane_id"], "codex app-server daemon stop; echo ended$?"
        )
        world.herdr.wait_for_text(world.herdr.panes()[-1]["pane_id"], "ended0")
