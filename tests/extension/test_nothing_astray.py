"""No message is lost, mixed with the person's own, or sent where it doesn't belong."""

import pytest
from playwright.sync_api import expect

from tests.support.home import until


def stored_chat(desk, chat):
    return desk.browser.stored()[f"chat:chatgpt/c/{chat.id}"]


def finish(desk, pane, words, **options):
    task_id = desk.submit(pane["pane_id"], f"say {words}", **options)
    desk.reaches(task_id, "completed")
    return task_id


def test_queued_text_that_is_drawn_and_then_fails_outlasts_a_reload(desk):
    chat = desk.sites.chat()
    chat.faults = ["lose_send"]
    tab = desk.browser.open(chat.url)
    tab.enqueue("Keep these words")
    expect(tab.page.locator("main")).to_contain_text("delivery timed out")
    tab.page.reload()

    tab.hud.shows("kept until you decide:\n\nKeep these words")
    assert (chat.asked, len(stored_chat(desk, chat)["queue"])) == ([], 1)
    tab.hud.click("again")
    until(lambda: not stored_chat(desk, chat)["queue"], "the queue to empty")
    assert chat.asked == ["Keep these words"]


def test_a_wake_that_fails_with_auto_off_is_not_acknowledged_until_it_is_sent_again(desk):
    pane = desk.scripted()
    chat, tab = desk.bound_chat(pane, auto=False, markup="old")
    chat.faults = ["lose_send"]
    task_id = finish(desk, pane, "Done")
    tab.hud.shows("Results waiting: 1")
    tab.hud.click("check")

    tab.hud.shows("kept until you decide")
    assert not desk.task(task_id)["acknowledged"]
    tab.hud.click("again")
    desk.acknowledged(task_id)
    assert len(chat.asked) == 1


def test_a_message_that_the_server_took_despite_the_error_is_not_offered_again(desk):
    chat = desk.sites.chat()
    chat.faults = ["lose_answer"]
    tab = desk.browser.open(chat.url)
    tab.enqueue("Only once")
    until(lambda: chat.probes and not stored_chat(desk, chat)["queue"], "the server's word")
    assert (chat.asked, stored_chat(desk, chat)["outgoing"]) == (["Only once"], None)


@pytest.mark.parametrize(("markup", "first_key"), [("new", "m"), ("old", "Enter")])
def test_typing_at_the_moment_of_a_wake_keeps_the_persons_words_theirs(desk, markup, first_key):
    pane = desk.scripted()
    chat, tab = desk.bound_chat(pane, markup=markup)
    hide_send = "hidden => { document.querySelector('.controls').style.display = hidden ? 'none' : '' }"
    tab.page.evaluate(hide_send, True)  # so that the wake stays in the box for a while
    tab.composer.focus()
    task_id = finish(desk, pane, "Finished")
    until(lambda: "[Herdr]" in tab.draft, "the wake to be typed")
    tab.page.keyboard.press(first_key)
    tab.page.keyboard.type("y own")
    tab.page.evaluate(hide_send, False)

    own = "my own" if first_key == "m" else "y own"
    assert (tab.draft, chat.sends) == (own, 0)
    tab.send("")
    desk.acknowledged(task_id)
    assert (chat.asked[0], len(chat.asked)) == (own, 2)


def test_after_unbind_the_tasks_that_the_chat_started_go_quiet(desk):
    pane, other = desk.scripted(), desk.scripted()
    chat, tab = desk.bound_chat(pane)
    ref = stored_chat(desk, chat)["ref"]
    desk.browser.control(f"unbind:{pane['workspace_id']}").click()
    tab.hud.shows("No workspace is bound")

    quiet = finish(desk, pane, "Unwanted", browser_session_ref=ref)
    desk.acknowledged(finish(desk, other, "Asked for", browser_session_ref=ref))
    assert ["Unwanted" in text for text in chat.asked] == [False]
    desk.browser.bind(tab, pane["workspace_id"])
    desk.acknowledged(quiet)


def test_a_binding_survives_a_restart_of_herdr_but_does_not_pass_to_another_project(desk):
    herdr, browser = desk.herdr, desk.browser
    herdr.restart()  # ids count from the start again
    pane = herdr.open_pane(desk.folder(), label="app")
    chat, tab = desk.bound_chat(pane)
    herdr.stop()
    tab.hud.shows("Herdr isn't")
    herdr.start()
    tab.hud.shows("Watching for results")

    def reuse_the_id():
        herdr.call("workspace.close", workspace_id=pane["workspace_id"])
        herdr.restart()
        return desk.scripted(label="app")

    stranger = browser.restart(meanwhile=reuse_the_id)
    assert stranger["workspace_id"] == pane["workspace_id"]
    tab = browser.open(chat.url)
    task_id = finish(desk, stranger, "Another project's")
    tab.hud.shows("may have been replaced")
    browser.bring_to_front(tab)
    expect(browser.panel.locator("#page")).to_contain_text("may be another project")
    assert chat.asked == []
    browser.control(f"rebind:{pane['workspace_id']}").click()
    desk.acknowledged(task_id)


def pin(desk, pane):
    row = desk.browser.control(f"pane:{pane['pane_id']}")
    row.click()
    expect(row).to_have_attribute("aria-pressed", "true")


@pytest.mark.parametrize(
    ("shell", "left"),
    [("sh", "touch a"), ("bash", "touch a"), ("bash", "touch a\x01"), ("bash", "touch a \\\r")],
)
def test_run_command_neither_joins_nor_loses_a_half_typed_line(desk, shell, left):
    folder, panel, herdr = desk.folder(), desk.browser.panel, desk.herdr
    pane = herdr.open_pane(folder)
    pane_id = pane["pane_id"]
    herdr.call(
        "pane.send_input",
        pane_id=pane_id,
        text=f"PS1='up''$ ' exec {shell} {'--norc' * (shell == 'bash')}",
        keys=["enter"],
    )
    herdr.wait_for_text(pane_id, "up$")
    herdr.call("pane.send_text", pane_id=pane_id, text=left)
    herdr.wait_for_text(pane_id, "touch a")
    pin(desk, pane)
    panel.fill("#target-text", "touch b")
    desk.browser.control("send").click()

    expect(panel.locator("#target")).to_contain_text("A command is half typed")
    assert list(folder.iterdir()) == []
    herdr.call("pane.send_text", pane_id=pane_id, text="\r")
    until(lambda: (folder / "a").exists() and herdr.screen(pane_id).rstrip().endswith("up$"), "their command")
    desk.browser.control("send").click()
    until(lambda: sorted(path.name for path in folder.iterdir()) == ["a", "b"], "ours")


def test_the_boxs_text_and_its_outcome_belong_to_their_pane(desk):
    panel, agent = desk.browser.panel, desk.scripted()
    shell, box = desk.herdr.open_pane(desk.folder()), desk.browser.panel.locator("#target-text")
    pin(desk, agent)
    desk.browser.control("mode:steer").click()
    box.fill("rm is what you should not use")
    desk.browser.control("send").click()
    expect(panel.locator("#target")).to_contain_text("No turn is running")
    desk.browser.control("unpin").click()

    pin(desk, shell)
    assert (box.input_value(), "No turn" in panel.locator("#target").inner_text()) == ("", False)
    pin(desk, agent)
    assert box.input_value() == "rm is what you should not use"


def test_a_field_that_has_the_focus_is_saved_when_options_closes(desk):
    options = desk.browser.options()
    options.locator("#checkTemplate").press_sequentially("How is it?")
    options.close()
    until(
        lambda: desk.browser.stored().get("settings", {}).get("checkTemplate") == "How is it?", "the setting"
    )
