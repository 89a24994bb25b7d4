"""A handoff moves the binding and the queue only once the new conversation shows its seed."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.support.home import PATIENCE, until
from tests.support.sites.chats import acknowledge
from tests.support.sites.server import new_project

SUMMARY = "We are renaming the parser. Next: update its callers."


@pytest.fixture(scope="module", autouse=True)
def projects_may_run(shared_desk):
    shared_desk.browser.set(projectAuto=True)


def summariser(gate=None):
    def model(reply):
        marks = re.findall(r"<<<.+>>>", reply.asked)
        if not marks:
            return acknowledge(reply)
        if gate:
            gate.wait(PATIENCE)
        return reply.write(f"{marks[0]}\n\n{SUMMARY}\n\n{marks[1]}")

    return model


def step(desk):
    return (desk.browser.stored().get("transfer") or {}).get("step")


def queued(desk, chat):
    return [entry["text"] for entry in desk.browser.stored()[f"chat:{chat.site}/c/{chat.id}"]["queue"]]


def new_conversation(desk):
    chat = until(lambda: desk.sites.created, "a new conversation")[0]
    return chat, desk.browser.tab_at(chat.url)


def test_a_project_handoff_survives_an_interruption_at_every_step(desk):
    root = desk.home.repository("parser")
    (root / "README.md").write_text("changed\n")
    desk.home.run("root", "add", root)  # the usual set-up: the workspace's folder is a named root too
    pane, project, summary_gate = desk.scripted(root, label="parser"), new_project(), threading.Event()
    old, old_tab = desk.bound_chat(pane, project=project, model=summariser(summary_gate))
    before = desk.browser.stored()
    desk.sites.new_page_gate.clear()
    desk.sites.new_chat_gate.clear()

    old_tab.hud.click("handoff")
    old.wait_for(1)
    old_tab.enqueue("a")
    old_tab.enqueue("b")
    task_id = desk.submit(pane["pane_id"], "say Finished during the handoff")
    desk.reaches(task_id, "completed")
    old_tab.page.reload()
    desk.browser.stop_worker()
    summary_gate.set()

    until(lambda: step(desk) == "seeding", "the new tab")
    desk.browser.stop_worker()
    desk.sites.new_page_gate.set()

    until(lambda: desk.sites.created, "the seed")
    desk.browser.stop_worker()
    scope_key = f"scope:chatgpt/project/{project}"
    assert (step(desk), queued(desk, old)) == ("seeded", ["a", "b"])
    assert desk.browser.stored()[scope_key]["target"].endswith(old.id)
    desk.sites.new_chat_gate.set()

    new, new_tab = new_conversation(desk)
    desk.acknowledged(task_id)
    seed, queue, wake = new.asked
    continuity_id = before[scope_key]["continuityId"]
    for fact in (SUMMARY, continuity_id, str(root), '"branch":"main"', " M README.md", task_id):
        assert fact in seed
    assert (queue, task_id in wake, new.project, len(old.asked)) == ("a\n\nb", True, project, 1)
    assert new_tab.hud.attribute("auto", "aria-checked") == "true"

    desk.browser.bring_to_front(old_tab)
    expect(desk.browser.panel.locator("#page")).to_contain_text("Handed off")
    scope = desk.browser.stored()[scope_key]
    assert (scope["continuityId"], scope["target"]) == (continuity_id, f"chatgpt/c/{new.id}")
    assert len(desk.sites.created) == 1


@pytest.mark.parametrize(
    "mishap", ["no summary", "cancelled", "tab closed", "seed lost", "browser restarted"]
)
def test_an_abandoned_handoff_leaves_the_binding_and_the_queue_where_they_were(desk, mishap):
    pane, gate = desk.herdr.open_agent(desk.folder(), label="kept"), threading.Event()
    model = summariser(gate)
    if mishap == "no summary":
        model = lambda reply: gate.wait(PATIENCE) and reply.write("I can't do that.")  # noqa: E731
    old, tab = desk.bound_chat(pane, model=model, auto=False)
    if mishap == "seed lost":
        desk.sites.new_chat_faults = ["lose_send"]
    else:
        desk.sites.new_page_gate.clear()
    tab.hud.click("handoff")
    old.wait_for(1)
    tab.enqueue("still mine")
    gate.set()

    if mishap != "no summary":
        until(lambda: step(desk) == ("seeded" if mishap == "seed lost" else "seeding"), "the new tab")
    if mishap == "cancelled":
        tab.hud.click("cancel")
    elif mishap == "tab closed":
        desk.browser.panel.evaluate(
            "id => chrome.tabs.remove(id)", desk.browser.stored()["transfer"]["targetTab"]
        )
    elif mishap == "browser restarted":
        desk.browser.restart()
        tab = desk.browser.open(old.url)
    if mishap in ("seed lost", "browser restarted"):
        desk.browser.set(handoffSeconds=1)

    assert old.wait_for(2) == "still mine"
    desk.browser.set(handoffSeconds=120)
    desk.sites.new_page_gate.set()
    tab.hud.shows("kept")
    assert (step(desk), desk.sites.created) == (None, [])


def test_a_long_project_conversation_hands_itself_off(desk):
    pane, project = desk.herdr.open_agent(desk.folder()), new_project()
    history = ("Read this", "word " * 63_000, "Go on", "Fine.")
    old, tab = desk.bound_chat(pane, project=project, model=summariser(), history=history)
    tab.send("Short")
    expect(tab.page.locator("main")).to_contain_text("Noted.")
    tab.hud.shows("Watching for results")
    tab.send("more " * 1200)

    new, _ = new_conversation(desk)
    assert SUMMARY in new.asked[0]
    assert [text[:5] for text in old.asked] == ["Short", "more ", "[HERD"]


def test_handoff_says_why_it_is_unavailable_and_works_on_zai(desk):
    pane, gate = desk.herdr.open_agent(desk.folder(), "working", label="moving"), threading.Event()
    for site in ("zai", "claude"):
        desk.browser.turn_on(site)
    _, claude = desk.bound_chat(pane, "claude", auto=False)
    claude.hud.click("handoff")
    claude.hud.shows("isn't available on this site")
    _, other = desk.bound_chat(pane, auto=False)
    _, tab = desk.bound_chat(pane, "zai", model=summariser(gate), auto=False)
    tab.hud.click("handoff")
    tab.hud.shows("until the bound agents stop working")

    desk.herdr.report(pane["pane_id"], "idle")
    until(lambda: tab.hud.attribute("handoff", "aria-disabled") == "false")
    tab.hud.click("handoff")
    tab.hud.shows("asking for a summary")
    other.hud.click("handoff")
    other.hud.shows("already under way")
    gate.set()
    new, new_tab = new_conversation(desk)
    new_tab.hud.shows("moving")
    assert (new.site, SUMMARY in new.asked[0]) == ("zai", True)
