"""What the first release's extension stored opens whole in this one."""

import shutil
import subprocess

from tests.support.first_release import COMMIT
from tests.support.home import CHECKOUT, until


def become(browser, source):
    """Put another build in the extension's folder, and drop the worker that Chrome has cached."""
    shutil.copytree(
        source, browser.extension, dirs_exist_ok=True, ignore=shutil.ignore_patterns("manifest.json")
    )
    shutil.rmtree(browser.profile / "Default/Service Worker")


def test_its_binding_queue_pin_and_settings_all_work(desk, tmp_path):
    archive = subprocess.run(
        ["git", "-C", CHECKOUT, "archive", COMMIT, "extension"], check=True, capture_output=True
    )
    subprocess.run(["tar", "-xC", tmp_path], input=archive.stdout, check=True)
    browser, pane = desk.browser, desk.scripted()
    browser.restart(meanwhile=lambda: become(browser, tmp_path / "extension"))
    browser.set(continueTemplate="Go on")
    chat, tab = desk.bound_chat(pane)
    browser.control(f"pane:{pane['pane_id']}").click()
    reply = chat.hold()
    tab.send("Begin")
    chat.wait_for(1)
    tab.enqueue("Queued by the release")
    before = browser.stored()
    assert "terminals" not in before[f"scope:chatgpt/c/{chat.id}"]["workspaces"][0]

    browser.restart(meanwhile=lambda: become(browser, CHECKOUT / "extension"))
    until(
        lambda: "terminals" in browser.stored()[f"scope:chatgpt/c/{chat.id}"]["workspaces"][0],
        "the new worker",
    )
    after = browser.stored()
    for slot in ("settings", "pin", f"chat:chatgpt/c/{chat.id}"):
        assert after[slot] == before[slot], slot
    reply.set()
    browser.open(chat.url)
    assert chat.wait_for(2) == "Queued by the release"
    desk.acknowledged(desk.submit(pane["pane_id"], "say Still bound, with Auto on"))
