"""Queued text is kept until the page shows it, and goes out once, after the turn."""

import pytest

from tests.support.home import until


def queued(desk, chat):
    return [entry["text"] for entry in desk.browser.stored()[f"chat:chatgpt/c/{chat.id}"]["queue"]]


def mid_turn(desk, **options):
    chat = desk.sites.chat(**options)
    tab = desk.browser.open(chat.url)
    reply = chat.hold(tool="Talking to herdr-mcp")
    tab.send("Begin")
    chat.wait_for(1)
    return chat, tab, reply


@pytest.mark.parametrize("markup", ["new", "old"])
def test_queued_text_survives_a_reload_and_a_stopped_worker_and_is_one_message(desk, markup):
    chat, tab, reply = mid_turn(desk, markup=markup)
    tab.enqueue("a")
    tab.enqueue("b")
    tab.page.reload()
    desk.browser.stop_worker()
    tab.queue.shows("a · b")
    assert chat.asked == ["Begin"]

    reply.set()
    chat.wait_for(2)
    until(lambda: not queued(desk, chat), "the queue to empty")
    tab.page.reload()
    tab.enqueue("c")
    chat.wait_for(3)
    assert chat.asked == ["Begin", "a\n\nb", "c"]


def test_queued_text_arrives_exactly_as_typed_even_after_the_browser_restarts(desk):
    chat, tab, reply = mid_turn(desk)
    tab.type("  if x:")
    for line in ("    <b>é 日本語 🎉</b> &amp;", "", "", "1. {results}"):
        tab.page.keyboard.press("Shift+Enter")
        tab.page.keyboard.insert_text(line)
    tab.enqueue("")
    desk.browser.restart()
    reply.set()

    desk.browser.open(chat.url)
    assert chat.wait_for(2) == "  if x:\n    <b>é 日本語 🎉</b> &amp;\n\n\n1. {results}"


def test_the_queue_waits_out_a_permission_card_and_goes_before_a_wake(desk):
    pane = desk.scripted()
    chat, tab = desk.bound_chat(pane)
    usual = chat.model

    def asks_first(reply):
        chat.model = usual
        reply.write(reply.ask_permission("herdr-mcp"))

    chat.model = asks_first
    tab.send("Begin")
    tab.hud.shows("A permission card is waiting")
    task_id = desk.submit(pane["pane_id"], "say Ready")
    desk.reaches(task_id, "completed")
    tab.enqueue("Mine first")
    assert chat.asked == ["Begin"]

    tab.page.get_by_role("button", name="Deny").click()
    assert task_id in chat.wait_for(3)
    assert chat.asked[1] == "Mine first"


def test_past_its_limit_the_text_stays_in_the_composer_and_a_right_click_clears(desk):
    chat, tab, reply = mid_turn(desk)
    tab.enqueue("x" * 23_999)
    tab.type("yz")
    tab.queue.click("queue")
    tab.hud.shows("The queue is full")
    assert (tab.draft, len(queued(desk, chat))) == ("yz", 1)

    tab.queue.click("queue", button="right")
    until(lambda: not queued(desk, chat), "the queue to be cleared")
    tab.enqueue("")
    reply.set()
    assert chat.wait_for(2) == "yz"


def test_a_click_while_the_queue_is_being_typed_does_not_queue_it_again(desk):
    chat = desk.sites.chat(markup="old")
    tab = desk.browser.open(chat.url)
    tab.page.evaluate("document.querySelector('.controls').style.display = 'none'")  # Send is slow to come
    tab.type("Only once")
    tab.queue.click("queue")
    tab.queue.shows("Only once")
    until(lambda: tab.draft, "the queue to be typed")
    tab.queue.click("queue")
    until(lambda: "on its way" in tab.hud.text or "didn't take" in tab.hud.text, "the click's answer")

    tab.page.evaluate("document.querySelector('.controls').style.display = ''")
    assert chat.wait_for(1) == "Only once"
    until(lambda: not queued(desk, chat), "the queue to empty")
    assert chat.asked == ["Only once"]


def test_text_that_the_page_never_showed_stays_queued_until_an_empty_click_retries(desk):
    desk.browser.set(confirmSeconds=1)
    chat = desk.sites.chat()
    tab = desk.browser.open(chat.url)
    tab.page.evaluate("swallowMessages()")
    tab.enqueue("Don't lose me")

    tab.hud.shows("may or may not have arrived")
    desk.browser.stop_worker()
    tab.page.reload()
    tab.hud.shows("may or may not have arrived")
    assert (queued(desk, chat), chat.sends) == (["Don't lose me"], 1)
    tab.queue.click("queue")
    until(lambda: not queued(desk, chat), "the queue to empty")
    chat.wait_for(1)
    assert chat.asked == ["Don't lose me"]
    desk.browser.set(confirmSeconds=15)
