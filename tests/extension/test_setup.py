"""From a browser with no host to a working one, and the limits of the way between them."""

import json

import pytest
from playwright.sync_api import expect

from herdr_mcp.browser.findings import browser_findings
from tests.support.chromium import Chromium
from tests.support.home import Home, until
from tests.support.runtime import ServedRuntime
from tests.support.sites.server import Sites


@pytest.fixture(scope="module")
def browser():
    with Home() as home, Sites(home.base) as sites, Chromium(home, sites, host=False) as opened:
        yield opened


def shows(browser, selector, text):
    def refreshed():
        browser.control("refresh").click()
        return text in browser.panel.locator(selector).inner_text()

    until(refreshed, repr(text))


def test_each_missing_part_is_named_and_another_channels_build_keeps_off_the_pages(browser):
    home = browser.home
    tab = browser.open(browser.sites.chat().url)
    shows(browser, "#trouble", "herdr-mcp native-host install")

    home.run("native-host", "install", "--channel", "dev", "--user-data-dir", browser.profile)
    shows(browser, "#trouble", "registered for another build")
    expect(tab.page.locator("[data-herdr-mcp]")).to_have_count(0)

    home.run("native-host", "use", "standalone")
    shows(browser, "#trouble", f"Nothing listens at {home.config}/extension.sock")
    expect(tab.page.locator("[data-herdr-mcp]")).to_have_count(2)
    with ServedRuntime(home):
        expect(browser.panel.locator("#link")).to_have_text("Herdr isn't running")


def test_an_answer_over_chromes_limit_arrives(browser):
    home = browser.home
    home.run("native-host", "install", "--channel", "standalone", "--user-data-dir", browser.profile)
    root = home.repository(files={"big.txt": ('語"🎉' * 100 + "\n") * 300})
    reads = [{"path": str(root / "big.txt"), "end_line": 300, "max_bytes": 262_144}] * 4
    call = {"grant": {"ref": "r", "site": "test", "scopes": ["read"]}, "key": "k", "tool": "herdr_fs_read"}
    with ServedRuntime(home, root) as runtime:
        answer = browser.panel.evaluate(
            """async (call) => {
              const { runtime } = await import("../worker/runtime.js");
              runtime.connect();
              while (!runtime.snapshot) await new Promise((go) => runtime.addEventListener("change", go));
              return runtime.ask("bridge.call", call);
            }""",
            call | {"arguments": {"reads": reads}},
        )
        assert len(json.dumps(answer, ensure_ascii=False).encode()) > 1024 * 1024
        assert answer == runtime.mcp.ok("herdr_fs_read", reads=reads)


def test_after_the_extension_is_reloaded_an_open_tab_has_one_working_set_of_controls(browser):
    browser.home.run("native-host", "install", "--channel", "standalone", "--user-data-dir", browser.profile)
    chat = browser.sites.chat()
    tab = browser.open(chat.url)
    old_hud = tab.page.query_selector("[data-herdr-mcp=hud]")
    extensions = browser.open("chrome://extensions", hud=False).page
    extensions.evaluate("chrome.developerPrivate.updateProfileConfiguration({inDeveloperMode: true})")
    extensions.evaluate("id => chrome.developerPrivate.reload(id, {failQuietly: true})", browser.id)

    until(lambda: not old_hud.evaluate("hud => hud.isConnected"), "the old HUD to go")
    expect(tab.page.locator("[data-herdr-mcp]")).to_have_count(2)
    tab.enqueue("Still works")
    assert chat.wait_for(1) == "Still works"
    browser.restart()


def test_doctor_reads_our_entry_as_chromium_really_writes_it(browser, monkeypatch):
    browser.home.run("native-host", "install", "--channel", "standalone", "--user-data-dir", browser.profile)
    browser.restart()
    monkeypatch.setenv("HOME", str(browser.home.path))
    findings = browser_findings(browser.home.config)
    profiles = findings["standalone_extension"]["profiles"]
    assert [(each["profile"], each["path"], each["drifted"]) for each in profiles] == [
        ("Default", browser.extension, False)
    ]
    assert findings["problems"] == []


def test_storage_from_a_later_release_is_left_untouched(browser):
    later = {"version": 99, "scope:something": {"new": "shape"}}
    # A worker that is still starting would find the storage empty, and stamp it with its own version.
    expect(browser.panel.locator("#trouble")).not_to_be_empty()
    browser.panel.evaluate(
        "later => chrome.storage.local.clear().then(() => chrome.storage.local.set(later))", later
    )
    browser.restart()
    tab = browser.open(browser.sites.chat().url)

    expect(browser.panel.locator("#trouble")).to_contain_text("from a later version")
    tab.type("kept")
    tab.queue.click("queue")
    tab.hud.shows("later")
    assert (browser.stored(), tab.draft) == (later, "kept")
