"""Takes the manual's screenshots: `python -m tests.support.chromium_pictures docs/images/extension`."""

import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.support.chromium_desk import open_desk

_HISTORY = (
    "Have an agent fix the flaky checkout test.",
    "I gave that to the agent in storefront. I'll hear from it when it has finished.",
)


def arrange(desk):
    herdr, root = desk.herdr, desk.home.repository("storefront", {"cart.py": "retries = 1\n"})
    fixer = desk.scripted(root, label="storefront")
    workspace = {"workspace_id": fixer["workspace_id"]}
    reviewer = herdr.open_agent(root, "working", kind="codex", **workspace)
    shell = herdr.open_pane(root, **workspace)
    writer = herdr.open_agent(desk.folder("handbook"), "blocked", label="handbook")
    titles = (
        "Fix the flaky checkout test",
        "Review the payment change",
        "dev server",
        "Update the setup guide",
    )
    for pane, title in zip((fixer, reviewer, shell, writer), titles, strict=True):
        herdr.call("pane.rename", pane_id=pane["pane_id"], label=title)
    connector = desk.runtime.client(
        desk.home.json("token", "create", "--name=ChatGPT", "--scope=write")["token"]
    )
    connector.ok(
        "herdr_fs_edit", path=str(root / "cart.py"), old_string="1", new_string="3", confirm_busy=True
    )

    chat, tab = desk.bound_chat(fixer, history=_HISTORY)
    chat.hold(tool="Talking to herdr-mcp")
    desk.submit(fixer["pane_id"], "say The test raced the cart's cache. Fixed, and it passed 200 runs.")
    chat.wait_for(1)
    tab.enqueue("Then open a pull request")
    desk.browser.control(f"pane:{reviewer['pane_id']}").click()
    desk.browser.control("refresh").click()
    expect(desk.browser.panel.locator("#changes")).to_contain_text("cart.py")
    desk.browser.panel.locator('[data-key^="diff:"]').click()
    expect(desk.browser.panel.locator("#changes")).to_contain_text("retries = 3")
    return tab


def take_pictures(folder):
    with open_desk() as desk:
        tab, panel = arrange(desk), desk.browser.panel
        panel.mouse.move(0, 0)
        panel.evaluate("scrollTo(0, 0)")
        for scheme in ("light", "dark"):
            panel.emulate_media(color_scheme=scheme)
            panel.screenshot(
                path=folder / f"control-center-{scheme}.png", full_page=True, animations="disabled"
            )
        tab.page.mouse.move(0, 0)
        tab.page.screenshot(path=folder / "hud.png")
        options = desk.browser.options()
        options.set_viewport_size({"width": 820, "height": 900})
        expect(options.locator("#site-chatgpt")).to_be_checked()
        options.screenshot(path=folder / "options.png", animations="disabled")


if __name__ == "__main__":
    take_pictures(Path(sys.argv[1]))
