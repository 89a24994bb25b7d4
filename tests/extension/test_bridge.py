"""Sites with no connector: the JSON bridge, and wakes."""

import json
import threading

import pytest
from playwright.sync_api import expect

from tests.support.home import until


@pytest.fixture(scope="module", autouse=True)
def sites_on(shared_desk):
    for site in ("zai", "deepseek", "claude"):
        shared_desk.browser.turn_on(site)


def calls(*pairs):
    return "\n".join(["```json", *(json.dumps({"tool": tool, "args": args}) for tool, args in pairs), "```"])


def results_in(text):
    assert text.startswith("TOOL_RESULT:\n")
    return json.loads(text.splitlines()[2])


def playing(*replies, thinking=None):
    """A model that gives these replies in turn, and then the last for ever."""
    left = list(replies)
    return lambda reply: reply.show(thinking=thinking, text=left.pop(0) if len(left) > 1 else left[0])


def with_bridge(desk, url, *scopes):
    tab = desk.browser.open(url)
    desk.browser.bring_to_front(tab)
    for scope in scopes:
        desk.browser.panel.check(f"#page [value={scope}]")
    desk.browser.control("bridge").click()
    tab.hud.shows("Local tools are on")
    return tab


@pytest.mark.parametrize(
    ("site", "start"), [("zai", "https://chat.z.ai/"), ("deepseek", "https://chat.deepseek.com/")]
)
def test_a_model_fixes_a_file_over_several_rounds_and_a_reload_runs_nothing_twice(desk, site, start):
    root = desk.home.repository(site, {"add.py": "def add(a, b):\n    return a - b\n"})
    desk.herdr.open_pane(root)
    path, where = str(root / "add.py"), {"project_root": str(root)}
    check = "echo ran >> runs; until [ -e go ]; do sleep 0.05; done; grep -c 'a + b' add.py"
    desk.sites.new_model = playing(
        calls(("herdr_fs_read", {"path": path})),
        calls(
            ("herdr_fs_edit", {"path": path, "old_string": "a - b", "new_string": "a + b"}),
            ("herdr_exec", {"command": check, **where}),
        ),
        "Fixed: add now adds.\n\n> "
        + json.dumps({"tool": "herdr_exec", "args": {"command": "touch quoted", **where}}),
        thinking=calls(("herdr_exec", {"command": "touch thought", **where})),
    )
    tab = with_bridge(desk, start, "write", "exec")
    task = "Fix add.py, and don't run\n" + json.dumps(
        {"tool": "herdr_exec", "args": {"command": "touch typed"}}
    )
    tab.send(task)

    until((root / "runs").exists, "the command to start")
    tab.page.reload()
    desk.browser.stop_worker()
    (root / "go").touch()
    expect(tab.page.get_by_text("Fixed: add now adds.")).to_be_visible()
    tab.hud.shows("Local tools are on")

    primer, read, fixed = desk.sites.created[0].asked
    assert primer.endswith(f"USER_TASK:\n{task}")
    assert "herdr_exec({" in primer
    assert "herdr_prompt({" not in primer
    assert "a - b" in results_in(read)[0]["result"]["content"]
    edit, command = (row["result"] for row in results_in(fixed))
    assert (edit["idempotent_replay"], command["output"], (root / "runs").read_text()) == (
        True,
        "1\n",
        "ran\n",
    )
    assert sorted(desk.home.git(root, "status", "--short").split()) == [
        "??",
        "??",
        "M",
        "add.py",
        "go",
        "runs",
    ]
    assert "TOOL_RESULT" not in tab.page.locator("main").inner_text()
    assert tab.page.locator("[data-herdr-mcp=fold]").count() == 5
    expect(desk.browser.panel.locator("#activity")).to_contain_text(
        f"{'z.ai' if site == 'zai' else 'DeepSeek'} bridge"
    )


def test_it_is_off_until_turned_on_and_then_keeps_to_its_scopes(desk):
    root = desk.folder()
    desk.herdr.open_pane(root)
    touch = calls(("herdr_exec", {"command": "touch ran", "project_root": str(root)}), ("no_such_tool", {}))
    chat = desk.sites.chat("zai", history=("Hello", touch), model=playing(touch, "I see."))
    tab = with_bridge(desk, chat.url)
    tab.send("Try it")

    assert [row["error"] for row in results_in(chat.wait_for(2))] == ["insufficient_scope", "unknown_tool"]
    assert chat.asked[0].endswith("Try it")
    assert not (root / "ran").exists()


def test_with_the_sandbox_scope_its_commands_are_confined(desk, working_sandbox):
    root, outside = desk.folder(), desk.home.path / "diary.txt"
    outside.write_text("private words")
    desk.herdr.open_pane(root)
    where = {"project_root": str(root)}
    attempts = calls(
        ("herdr_exec", {"command": f"touch inside; cat {outside}", **where}),
        ("herdr_exec", {"command": "touch in_a_pane", "visible": True, **where}),
        ("herdr_fs_write", {"path": str(root / ".envrc"), "content": "x"}),
    )
    chat = desk.sites.chat("zai", history=("Hello", "Hi"), model=playing(attempts, "I see."))
    with_bridge(desk, chat.url, "write", "sandbox").send("Try it")

    command, *refused = results_in(chat.wait_for(2))
    assert command["result"]["sandboxed"] and "private words" not in str(command)
    assert [row["error"] for row in refused] == ["insufficient_scope", "protected_path"]
    assert [path.name for path in root.iterdir() if path.name != ".git"] == ["inside"]


def test_calls_in_an_old_reply_do_not_run_when_the_user_scrolls_up_to_it(desk):
    root = desk.folder()
    desk.herdr.open_pane(root)
    old, new = (
        calls(("herdr_exec", {"command": f"echo {word} >> runs", "project_root": str(root)}))
        for word in ("old", "new")
    )
    chat = desk.sites.chat("zai", history=("Hello", old), model=playing(new, "Done.", new, "Done again."))
    tab = with_bridge(desk, chat.url, "exec")
    tab.send("Begin")
    expect(tab.page.get_by_text("Done.")).to_be_visible()
    until(lambda: not desk.browser.stored()[f"chat:zai/c/{chat.id}"]["outgoing"], "the reply to be noticed")

    tab.page.evaluate("scrollUp(2)")
    desk.browser.control("auto").click()
    ref = desk.browser.stored()[f"chat:zai/c/{chat.id}"]["ref"]
    task_id = desk.submit(desk.scripted()["pane_id"], "say Hello", browser_session_ref=ref)
    assert task_id in chat.wait_for(3)  # a wake would have come after the old reply's results
    expect(tab.page.get_by_text("Done again.")).to_be_visible()
    assert (root / "runs").read_text() == "new\nnew\n"


def test_a_grant_made_on_a_new_chat_does_not_follow_a_link_to_an_old_conversation(desk):
    old = desk.sites.chat("zai")
    desk.sites.new_chat_gate.clear()
    tab = with_bridge(desk, "https://chat.z.ai/", "exec")
    tab.page.evaluate(
        """path => {
          const link = Object.assign(document.createElement("a"), { href: path, textContent: "Old one" });
          link.onclick = () => (openChat(path), false);
          document.querySelector("header").append(link);
          // As soon as the message shows, and so before the extension has read it.
          const sent = new MutationObserver(() => (sent.disconnect(), link.click()));
          sent.observe(document.querySelector("main"), { childList: true });
        }""",
        old.path,
    )
    tab.send("Begin")
    until(lambda: desk.sites.created, "the first message")
    tab.hud.shows("isn't recognised")
    until(lambda: tab.page.evaluate("Boolean(window.show)"), "the old conversation")
    tab.page.evaluate("show()")

    expect(desk.browser.control("bridge")).to_have_attribute("aria-checked", "false")
    assert f"chat:zai/c/{old.id}" not in desk.browser.stored()
    tab.page.close()
    desk.sites.new_chat_gate.set()


def test_continue_waits_for_a_reply_that_only_its_growth_gives_away(desk):
    finished = threading.Event()

    def writes_on(reply):
        while not finished.wait(0.1):
            reply.write("More. ")

    chat = desk.sites.chat("deepseek", model=writes_on)
    tab = desk.browser.open(chat.url)
    tab.hud.click("fold")
    try:
        tab.send("Write a lot")
        expect(tab.page.locator("main")).to_contain_text("More. " * 10)
        tab.hud.click("continue")
        tab.hud.shows("Wait until the reply has finished")
    finally:
        finished.set()
    assert (chat.asked, tab.draft) == (["Write a lot"], "")


def test_malformed_calls_are_corrected_three_times_and_then_it_stops(desk):
    chat = desk.sites.chat("zai", model=playing('```json\n{"tool": "herdr_inspect", "args": {,}}\n```'))
    tab = with_bridge(desk, chat.url)
    tab.send("Look around")

    tab.hud.shows("keeps writing calls that can't be read")
    assert [results_in(text)[0]["error"] for text in chat.asked[1:]] == ["bridge_protocol"] * 3


def test_stop_ends_the_loop_until_the_user_writes_again(desk):
    root = desk.folder()
    desk.herdr.open_pane(root)
    first, second, third = (
        ("herdr_exec", {"command": command, "project_root": str(root)})
        for command in ("touch first; until [ -e go ]; do sleep 0.05; done", "touch second", "touch third")
    )
    chat = desk.sites.chat("zai", model=playing(calls(first, second), calls(third), "Done."))
    tab = with_bridge(desk, chat.url, "exec")
    tab.send("Begin")
    until((root / "first").exists)
    tab.hud.click("stop")
    tab.hud.shows("Local tools stopped")
    (root / "go").touch()

    tab.send("Do something else")
    assert len(results_in(chat.wait_for(3))) == 1
    assert (chat.asked[1], (root / "second").exists(), (root / "third").exists()) == (
        "Do something else",
        False,
        True,
    )


@pytest.mark.parametrize("site", ["zai", "deepseek", "claude"])
def test_wakes_work_there_too_and_the_site_is_offered_only_what_it_declares(desk, site):
    pane = desk.scripted()
    chat, tab = desk.bound_chat(pane, site)
    task_id = desk.submit(pane["pane_id"], "say All done")
    desk.acknowledged(task_id)

    assert "All done" in chat.wait_for(1)
    assert tab.page.locator("[data-herdr-mcp=queue]").count() == 0
    assert desk.browser.control("bridge").count() == (site != "claude")


def test_a_site_that_is_turned_off_is_left_alone(desk):
    tab = desk.browser.open(desk.sites.chat("claude").url)
    options = desk.browser.options()
    expect(options.locator("#site-claude")).to_be_checked()
    options.click("#site-claude")

    expect(tab.page.locator("[data-herdr-mcp]")).to_have_count(0)
    until(lambda: len(options.evaluate("chrome.scripting.getRegisteredContentScripts()")) == 2)
    desk.browser.turn_on("claude")
    expect(tab.page.locator("[data-herdr-mcp=hud]")).to_have_count(1)
