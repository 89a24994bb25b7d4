"""The judge and "Allow once", and what a page or a content script can't do."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.home import PATIENCE, until
from tests.support.scripted_world import Receiver

KEY = "sk-judge-0123456789"
UNFINISHED = "I have changed the first of the five files, and I will now go on to the second one."


def verdict(word):
    return 200, {"choices": [{"message": {"content": word}}]}, {}


@pytest.fixture
def judge(desk):
    with Receiver() as receiver:
        origin = f"http://{receiver.address}"
        desk.browser.answer_yes_to(f"{origin}/*")
        options = desk.browser.options()
        for name, value in {"judgeUrl": f"{origin}/v1", "judgeModel": "small", "judgeKey": KEY}.items():
            options.fill(f"#{name}", value)
        options.click("[data-key=saveJudge]")
        expect(options.locator("#judge")).to_contain_text("Saved.")
        assert options.evaluate("origin => chrome.permissions.contains({origins: [origin]})", f"{origin}/*")
        yield receiver
        options.click("[data-key=forgetJudge]")
        until(lambda: "judgeKey" not in desk.browser.stored(), "the key to be forgotten")
        assert not options.evaluate(
            "origin => chrome.permissions.contains({origins: [origin]})", f"{origin}/*"
        )


def test_the_judge_sends_at_most_five_continues_running(desk, judge):
    judge.reply = lambda _: verdict("CONTINUE")
    pane = desk.scripted()
    chat, tab = desk.bound_chat(
        pane, history=("Earlier", UNFINISHED), model=lambda reply: reply.write(UNFINISHED)
    )
    tab.send("Change all five files")
    chat.wait_for(6)

    desk.acknowledged(desk.submit(pane["pane_id"], "work 1; say A marker"))
    assert [text[:8] for text in chat.asked[:7]] == ["Change a", *["Continue"] * 5, "[Herdr] "]
    first = judge.posts[0]
    assert (first.path, first.headers["authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    assert "Change all five files" in first.body["messages"][1]["content"]


def test_a_judge_that_hangs_or_fails_holds_back_neither_the_queue_nor_a_wake(desk, judge):
    asked, gate = threading.Event(), threading.Event()
    judge.reply = lambda _: (asked.set(), gate.wait(PATIENCE), (500, {}, {}))[-1]
    pane = desk.scripted()
    chat, tab = desk.bound_chat(pane, model=lambda reply: reply.write(UNFINISHED))
    tab.send("Begin")
    assert asked.wait(PATIENCE)
    tab.enqueue("Queued")
    assert chat.wait_for(2) == "Queued"
    desk.acknowledged(desk.submit(pane["pane_id"], "say Finished"))
    assert not judge.posts

    gate.set()
    tab.hud.shows("The judge didn't answer")
    assert len(chat.asked) == 3


@pytest.mark.parametrize("markup", ["new", "old"])
def test_allow_once_is_pressed_for_our_connector_only_and_only_when_switched_on(desk, markup):
    def model(reply):
        for app in ("herdr-mcp", "herdr-mcp", "Mail", "herdr-mcp"):
            reply.ask_permission(app, details="Allow ChatGPT to use herdr-mcp?")
        reply.write("Finished.")

    desk.browser.set(allowOnce=False)
    chat = desk.sites.chat(markup=markup, model=model)
    tab = desk.browser.open(chat.url)
    tab.set_auto()
    tab.send("Use the tools")
    tab.hud.shows("A permission card is waiting")
    tab.page.get_by_role("button", name="Deny").click()
    until(lambda: chat.pressed)
    desk.browser.set(allowOnce=True)

    expect(tab.page.get_by_text("Allow ChatGPT to use Mail?")).to_be_visible()
    desk.browser.stop_worker()
    tab.page.get_by_role("button", name="Deny").click()
    expect(tab.page.get_by_text("Finished.")).to_be_visible()
    assert chat.pressed == ["Deny", "Allow once", "Deny", "Allow once"]


def test_a_page_sends_no_command_and_a_content_script_reaches_neither_panes_nor_the_key(desk, judge):
    pane = desk.herdr.open_pane(desk.folder(), label="private label")
    chat, tab = desk.bound_chat(pane, auto=False)
    desk.browser.control(f"pane:{pane['pane_id']}").click()
    assert (
        tab.page.evaluate("[window.chrome?.runtime, document.querySelector('[data-herdr-mcp]').shadowRoot]")
        == [None] * 2
    )
    assert "private label" not in tab.page.content()
    tab.hud.evaluate("function () { for (const control of this.querySelectorAll('button')) control.click() }")

    assert tab.in_content_script("chrome.runtime.connectNative") is None
    stored = tab.in_content_script("(async () => chrome.storage.local.get('judgeKey'))().catch(String)")
    assert isinstance(stored, str)
    assert KEY not in stored
    assert desk.browser.stored()["judgeKey"] == KEY
    codes = tab.in_content_script("""(async () => {
      const { connectToWorker } = await import(chrome.runtime.getURL("common/channel.js"));
      const line = connectToWorker({}, { onReady() {} });
      const names = ["act", "bind", "bridge", "setting", "undo", "connector.decide", "hello", "constructor"];
      return Promise.all(names.map(async (name) => (await line.ask(name, {})).code));
    })()""")
    assert codes == ["not_allowed"] * 8
    assert chat.sends == 0
    assert not desk.browser.stored()[f"scope:chatgpt/c/{chat.id}"]["auto"]
