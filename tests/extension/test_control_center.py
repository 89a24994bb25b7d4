"""The Control Center, used as its owner would."""

import re

import pytest
from playwright.sync_api import expect

from herdr_mcp.policy.offer import AGENTS, FULL, READ_ONLY, SANDBOX, SENTENCES
from tests.support.edges import start_edge
from tests.support.home import until
from tests.support.scripted import keys_sent

HOSTILE = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture
def panel(desk):
    return desk.browser.panel


def pin(desk, pane):
    row = desk.browser.control(f"pane:{pane['pane_id']}")
    expect(row).to_contain_text(pane.get("agent", "Terminal"))
    row.focus()
    desk.browser.panel.keyboard.press("Enter")
    expect(row).to_have_attribute("aria-pressed", "true")
    expect(row).to_be_focused()
    return desk.browser.panel.locator("#target")


def send(desk, text, mode=None):
    if mode:
        desk.browser.control(f"mode:{mode}").click()
    desk.browser.panel.fill("#target-text", text)
    desk.browser.control("send").click()


def test_a_new_install_says_what_to_do_next_and_a_greyed_control_says_why(desk, panel):
    steps = panel.locator("#first-steps")
    expect(steps).to_contain_text("start Herdr and open a workspace")
    workspace_id = desk.herdr.open_pane(desk.folder())["workspace_id"]
    expect(steps).to_contain_text("open a ChatGPT conversation")
    desk.browser.control(f"bind:{workspace_id}").press("Enter")
    expect(panel.locator("#workspaces")).to_contain_text("Open a ChatGPT conversation to bind it")
    tab = desk.browser.open(desk.sites.chat().url)
    expect(steps).to_contain_text("press Bind")
    desk.browser.bind(tab, workspace_id)
    expect(steps).to_be_hidden()


def test_the_toolbar_icon_and_the_hud_open_the_side_panel(desk, panel):
    tab = desk.browser.open(desk.sites.chat().url)
    debugger = desk.browser.context.browser.new_browser_cdp_session()
    tabs = debugger.send("Target.getTargets", {"filter": [{"type": "tab"}]})["targetInfos"]
    target = next(each["targetId"] for each in tabs if each["url"] == tab.page.url)
    debugger.send("Extensions.triggerAction", {"id": desk.browser.id, "targetId": target})

    opened = "chrome.runtime.getContexts({contextTypes: ['SIDE_PANEL']}).then(all => all[0]?.documentUrl)"
    until(lambda: panel.evaluate(opened) == desk.browser.url("panel/index.html"), "the Side Panel")
    debugger.send("Extensions.triggerAction", {"id": desk.browser.id, "targetId": target})
    until(lambda: not panel.evaluate(opened), "it to close")
    tab.hud.click("fold")
    tab.hud.click("panel")
    until(lambda: panel.evaluate(opened), "it to open again")
    debugger.send("Extensions.triggerAction", {"id": desk.browser.id, "targetId": target})


def test_it_follows_herdr_and_hostile_text_stays_text(desk, panel):
    herdr = desk.herdr
    agent = herdr.open_agent(desk.folder(), label=HOSTILE)
    shell = herdr.open_pane(desk.folder(), workspace_id=agent["workspace_id"])
    _, tab = desk.bound_chat(agent, auto=False)
    row = desk.browser.control(f"pane:{agent['pane_id']}")
    for state in ("working", "blocked"):
        herdr.report(agent["pane_id"], state)
        expect(row).to_contain_text(state.title())
    herdr.call("tab.focus", tab_id=shell["tab_id"])
    expect(desk.browser.control(f"pane:{shell['pane_id']}")).to_contain_text(re.compile("in focus.*Terminal"))

    herdr.show(agent["pane_id"], "\n".join([*map(str, range(100)), HOSTILE]))
    herdr.wait_for_text(agent["pane_id"], "bold")
    target = pin(desk, agent)
    desk.browser.control("tail").click()
    expect(target.locator("pre")).to_contain_text(HOSTILE)
    assert len(target.locator("pre").inner_text().splitlines()) <= 40
    expect(panel.locator("#page")).to_contain_text(HOSTILE)
    tab.hud.shows(HOSTILE)
    assert panel.locator("main :is(img, b:text('bold'))").count() == 0
    assert tab.hud.evaluate("function () { return this.querySelectorAll('img, b').length }") == 0

    herdr.call("workspace.rename", workspace_id=agent["workspace_id"], label="Renamed")
    tab.hud.shows("Renamed")
    desk.browser.control(f"unbind:{agent['workspace_id']}").click()
    expect(panel.locator("#page")).to_contain_text("No workspace is bound")


def test_an_instruction_starts_a_task_and_an_adjustment_only_joins_a_running_turn(desk):
    pane, gate = desk.scripted(), desk.gate()
    target = pin(desk, pane)
    send(desk, "too early", "steer")
    expect(target).to_contain_text("No turn is running")

    send(desk, f"listen {gate}", "prompt")
    expect(target).to_contain_text("Submitted.")
    expect(target.locator(".tag")).to_have_text("Working")
    send(desk, "use the other library", "steer")
    expect(target).to_contain_text("Sent into the running turn.")
    until(lambda: "use the other library" in keys_sent(desk.home, pane["pane_id"]))
    assert "too early" not in keys_sent(desk.home, pane["pane_id"])
    desk.release(gate)
    assert len(until(lambda: desk.inbox(workspace_id=pane["workspace_id"])["tasks"])) == 1

    other = desk.herdr.open_agent(desk.folder(), "working", kind="gemini")
    pin(desk, other)
    send(desk, "anything", "steer")
    expect(target).to_contain_text("takes no input mid-turn")
    assert desk.herdr.typed(other["pane_id"]) == ""


def test_a_command_runs_in_the_pinned_terminal_and_other_methods_are_only_previewed(desk, panel):
    folder = desk.folder()
    pane = desk.herdr.open_pane(folder)
    target = pin(desk, pane)
    desk.herdr.call("workspace.focus", workspace_id=desk.herdr.open_pane(desk.folder())["workspace_id"])
    send(desk, "echo once >> log")
    until(lambda: (folder / "log").exists() and (folder / "log").read_text() == "once\n")
    desk.browser.control("inspect").click()
    expect(target).to_contain_text(pane["terminal_id"])

    desk.browser.control("mode:method").click()
    panel.fill("#method", "pane.close")
    expect(panel.locator("#method-preview")).to_contain_text("Destructive")
    expect(panel.locator("#method-preview")).to_contain_text(f'"pane_id": "{pane["pane_id"]}"')
    expect(desk.browser.control("send")).to_be_hidden()
    panel.keyboard.press("Enter")
    assert desk.herdr.pane(pane["pane_id"])


def test_an_uncertain_outcome_is_shown_as_such_and_not_retried(desk):
    if desk.herdr.real:
        pytest.skip("only the stand-in can hang up on request")
    pane = desk.herdr.open_pane(desk.folder())
    target = pin(desk, pane)
    desk.herdr.fail("pane.send_input", "act_then_hang_up", times=1)
    send(desk, "echo doubtful")

    expect(target).to_contain_text("Uncertain: it may or may not have run")
    desk.browser.stop_worker()
    typed = [request["params"].get("text") for request in desk.herdr.requests("pane.send_input")]
    assert typed.count("echo doubtful") == 1


def test_the_pin_outlasts_a_runtime_restart_and_goes_stale_when_its_id_is_reused(desk, panel):
    pane = desk.herdr.open_pane(desk.folder())
    target = pin(desk, pane)
    desk.runtime.stop()
    expect(panel.locator("#link")).to_have_text("Event stream reconnecting…")
    expect(desk.browser.control("send")).to_be_hidden()
    expect(panel.locator("#link")).to_have_text("Runtime unavailable")
    expect(panel.locator("#trouble")).to_contain_text("herdr-mcp status")
    desk.runtime.start()
    expect(panel.locator("#link")).to_have_text("Live")
    expect(desk.browser.control("send")).to_be_visible()

    desk.herdr.restart()
    assert desk.herdr.pane(pane["pane_id"])["terminal_id"] != pane["terminal_id"]
    expect(target).to_contain_text("Something else now runs in that pane")
    expect(desk.browser.control("send")).to_be_hidden()


def test_approving_a_connector_says_what_the_terminal_does_and_lets_the_owner_choose_roots(desk, panel):
    kept, left_out = desk.folder(), desk.folder()
    for folder in (kept, left_out):
        desk.herdr.open_pane(folder)
    with start_edge("server") as edge:
        edge.enrol(desk.home)
        client = edge.client(name=HOSTILE)
        flow = client.authorize()
        section = panel.locator("#connector")
        panel.fill("#connector-code", "12")
        panel.keyboard.press("Enter")
        expect(section).to_contain_text("The code is six digits")

        panel.fill("#connector-code", flow.user_code)
        panel.keyboard.press("Enter")
        for words in (
            HOSTILE,
            str(kept),
            *(SENTENCES[code] for code in ("unverified", "pane_roots", "caution")),
        ):
            expect(section).to_contain_text(words)
        expect(section.locator("[type=radio][value=sandbox]")).to_be_checked()
        expect(section).not_to_contain_text(SENTENCES["beyond_roots"])
        section.locator("[value=full]").check()
        expect(section).to_contain_text(SENTENCES["beyond_roots"])
        assert client.poll(flow)["status"] == "pending"

        section.locator("summary").click()
        for scope in ("exec", "agents"):
            section.locator(f"[value={scope}]").uncheck()
        section.locator(f'[value="{left_out}"]').uncheck()
        desk.browser.control("approve").click()
        expect(section).to_contain_text("Approved.")
        assert set(client.finish(flow)["scope"].split()) == {"read", "write"}
        (approved,) = desk.home.json("connector", "list")["connectors"]
        assert approved["roots"] == [str(kept)]


def test_every_sentence_of_the_offer_is_translated(panel):
    translations = panel.evaluate("import('../common/locales/offer.js').then(({ OFFER }) => OFFER)")
    levels = [
        f"{level.id}.{part}" for level in (READ_ONLY, SANDBOX, FULL, AGENTS) for part in ("title", "meaning")
    ]
    assert {language: set(texts) for language, texts in translations.items()} == {
        language: {*SENTENCES, *levels} for language in ("zh", "ja")
    }


def test_options_change_the_language_and_the_messages_and_refuse_bad_values(desk, panel):
    pane = desk.herdr.open_agent(desk.folder())
    chat, tab = desk.bound_chat(pane, auto=False)
    options = desk.browser.options()
    for name, value in {"probeSeconds": "-4", "continueTemplate": "Go on, {ref}"}.items():
        options.fill(f"#{name}", value)
        options.keyboard.press("Tab")
    expect(options.locator("#timings")).to_contain_text("Not saved: it is outside the range shown.")
    options.fill("#runtimeAddress", desk.runtime.url)
    options.keyboard.press("Tab")
    until(lambda: "runtimeAddress" in desk.browser.stored()["settings"])
    options.click("[data-key=check]")
    expect(options.locator("#diagnostics")).to_contain_text(f"Something answers at {desk.runtime.url}")
    desk.browser.errors.clear()  # Chrome logs the runtime's 401

    for language, title, status in [
        ("ja", "コントロールセンター", "結果を待っています"),
        ("zh", "控制中心", "正在等待结果"),
    ]:
        options.select_option("#language", language)
        expect(panel.locator("h1")).to_have_text(title)
        tab.hud.shows(status)
    options.select_option("#language", "auto")
    tab.hud.shows("Watching for results")
    tab.hud.click("continue")
    assert re.fullmatch(r"Go on, bsr_\w+", chat.wait_for(1))
    assert "probeSeconds" not in desk.browser.stored()["settings"]
