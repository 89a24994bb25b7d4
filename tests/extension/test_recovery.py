"""A broken turn ends with the user's message on the server exactly once, or with a visible stop."""

import pytest
from playwright.sync_api import expect

from tests.support.home import until

ANSWER = "The migration is finished and every test passes."


@pytest.fixture(scope="module", autouse=True)
def quick(shared_desk):
    shared_desk.browser.set(probeSeconds=0.2)


def broken(desk, *faults, auto=True, probe_statuses=(), **options):
    chat = desk.sites.chat(model=lambda reply: reply.write(ANSWER), **options)
    chat.faults, chat.probe_statuses = list(faults), list(probe_statuses)
    tab = desk.browser.open(chat.url)
    if auto:
        tab.set_auto()
    tab.send("Run the migration")
    return chat, tab


def shows_the_answer(tab):
    expect(tab.page.locator("main")).to_contain_text(ANSWER)


@pytest.mark.parametrize(
    ("fault", "markup"), [("drop_stream", "new"), ("drop_stream", "old"), ("lose_answer", "new")]
)
def test_a_server_that_ran_ahead_of_the_page_gets_a_reload_and_no_resend(desk, fault, markup):
    chat, tab = broken(desk, fault, markup=markup)
    shows_the_answer(tab)
    assert (chat.asked, chat.sends, chat.loads) == (["Run the migration"], 1, 2)


def test_a_stream_that_goes_quiet_gets_a_reload(desk):
    desk.browser.set(stallSeconds=1)
    chat, tab = broken(desk, "stall")
    shows_the_answer(tab)
    desk.browser.set(stallSeconds=60)
    assert (chat.sends, chat.loads) == (1, 2)


@pytest.mark.parametrize("markup", ["new", "old"])
def test_a_message_that_provably_never_arrived_is_sent_once_more(desk, markup):
    chat, tab = broken(desk, "lose_send", markup=markup)
    shows_the_answer(tab)
    assert (chat.asked, chat.sends, chat.loads) == (["Run the migration"], 2, 1)


def test_a_spent_budget_stays_spent_in_a_new_worker_and_suggests_a_handoff(desk):
    chat, tab = broken(desk, "lose_send", "lose_send")
    tab.hud.shows("A handoff to a fresh conversation may")
    desk.browser.stop_worker()
    tab.hud.shows("A handoff to a fresh conversation may")
    assert (chat.asked, chat.sends) == ([], 2)


@pytest.mark.parametrize(
    ("fault", "statuses", "stop", "arrived"),
    [
        ("die", [], "the site has no more of the reply", 1),
        ("lose_send", [500], "can't say what became of your message", 0),
        ("lose_send", [429] * 4, "still limits our requests", 0),
    ],
)
def test_without_evidence_it_stops_and_holds_the_queue(desk, fault, statuses, stop, arrived):
    chat, tab = broken(desk, fault, probe_statuses=statuses)
    tab.hud.shows(stop)
    tab.enqueue("And then this")
    desk.browser.stop_worker()
    tab.hud.shows(stop)
    assert (len(chat.asked), chat.sends, chat.loads, chat.probes) == (arrived, 1, 1, len(statuses) or 1)


def test_nothing_is_done_with_auto_off_and_a_reload_waits_for_the_draft(desk):
    chat, tab = broken(desk, "drop_stream", auto=False)
    tab.hud.click("fold")
    tab.hud.shows("The last turn broke")
    tab.type("my draft")
    tab.set_auto()
    tab.hud.shows("Waiting until your draft")
    assert (chat.probes, chat.loads, tab.draft) == (0, 1, "my draft")

    tab.composer.fill("")
    shows_the_answer(tab)


def test_a_page_that_hangs_is_reloaded(desk):
    chat = desk.sites.chat()
    tab = desk.browser.open(chat.url)
    tab.set_auto()
    desk.browser.set(replySeconds=1)
    tab.page.evaluate("void setTimeout(() => { for (;;); })")
    until(lambda: chat.loads == 2, "the reload")
    desk.browser.set(replySeconds=30)

    desk.browser.control("auto").click()
    expect(desk.browser.control("auto")).not_to_be_checked()
    assert (chat.loads, chat.sends) == (2, 0)
