"""The Control Center's review screen, used by an owner who has been away."""

import pytest
from playwright.sync_api import expect

from tests.sandbox.decoys import python, web_server
from tests.support.checkpointed import COMMIT_ALL
from tests.support.home import until
from tests.support.trees import fill, picture

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def panel(desk):
    return desk.browser.panel


def connector(desk, name, *scopes):
    flags = [f"--scope={scope}" for scope in scopes or ("read", "write", "exec", "agents")]
    return desk.runtime.client(desk.home.json("token", "create", f"--name={name}", *flags)["token"])


def served_repository(desk, name, files):
    root = desk.home.repository(name, files)
    desk.herdr.open_pane(root)
    return root


def row_of(desk, change_id):
    desk.browser.control("refresh").click()
    return desk.browser.panel.locator("#changes li", has=desk.browser.control(f"diff:{change_id}"))


def test_a_wrecking_command_a_task_and_an_edit_are_undone_to_the_first(desk, panel):
    root = desk.home.repository("shop", {"cart.py": "one\n", "run.sh": "", ".gitignore": ".env\n"})
    pane, chat = desk.scripted(root), connector(desk, "Planner")
    chat.ok("herdr_exec", root=str(root), command=f"mkdir lib; cd lib; echo x > x; {COMMIT_ALL}")
    fill(root, {"cart.py": "uncommitted\r\n", "draft/notes": "untracked", ".env": "KEY=hunter2\n"})
    (root / ".env").chmod(0o600)
    before = picture(root)
    wreck = "git reset -q --hard; git clean -qfd; rm lib/x .env; chmod +x run.sh; exit 3"
    first = chat.ok("herdr_exec", root=str(root), command=wreck)["change_id"]
    gate = desk.gate()
    task_id = chat.ok("herdr_prompt", target=pane["pane_id"], text=f"hold {gate}")["task_id"]
    fill(root, {"cart.py": "the agent's\n"})
    desk.release(gate)
    task = desk.reaches(task_id, "completed")
    chat.ok("herdr_fs_write", path=str(root / "new/file"), content="text")
    after = picture(root)

    expect(row_of(desk, task["change_id"])).to_contain_text("Task for claude")
    row = row_of(desk, first)
    expect(row).to_contain_text(f"$ {wreck}")
    expect(row).to_contain_text("Exit 3")
    desk.browser.control(f"diff:{first}").click()
    expect(row.locator(".removed").first).to_have_text("-uncommitted\\r")
    expect(row.locator(".diff", has_text=".env")).to_contain_text("May hold secrets")
    expect(row.locator(".diff", has_text="run.sh")).to_contain_text("Mode 644 → 755")
    assert "hunter2" not in panel.content()

    desk.browser.control(f"undo-to:{first}").click()
    expect(row.locator(".plan")).to_contain_text("Changes taken back: 3, by Planner.")
    assert picture(root) == after
    desk.browser.control(f"confirm:{first}").click()
    expect(row.locator(".tag.quiet")).to_have_text("Undone")
    assert picture(root) == before
    panel.get_by_role("button", name="Bring it back").first.click()
    expect(desk.browser.control(f"undo:{first}")).to_be_visible()
    assert picture(root) == after


def test_changes_are_grouped_stay_text_and_later_work_takes_a_second_yes(desk, panel):
    root = served_repository(desk, "notes", {"a": "before\n"})
    name = f"{HOSTILE}\u202etxt.exe"
    odd = connector(desk, HOSTILE).ok("herdr_fs_write", path=str(root / name), content=f"{HOSTILE}\n")
    writer, edits = connector(desk, "Writer"), []
    for chat, old, new in (("chat-aaaaaa", "before", "between"), ("chat-bbbbbb", "between", "after")):
        arguments = {"path": str(root / "a"), "old_string": old, "new_string": new}
        result = writer.result("herdr_fs_edit", arguments, meta={"openai/session": chat})
        assert not result.is_error
        edits.append(desk.mcp.method("herdr_mcp.change.list", limit=1)["changes"][0]["change_id"])

    row = row_of(desk, odd["change_id"])
    desk.browser.control(f"diff:{odd['change_id']}").click()
    expect(row.locator(".added")).to_have_text(f"+{HOSTILE}")
    expect(row.locator(".path")).to_have_text(f"{HOSTILE}\\u{{202e}}txt.exe")
    assert panel.locator("#activity img").count() == 0
    expect(panel.locator("#changes .card > .line", has_text="Writer")).to_contain_text(["bbbbbb", "aaaaaa"])

    desk.browser.control(f"undo:{edits[1]}").click()
    expect(row_of(desk, edits[1])).to_contain_text("Files restored: 1")
    assert (root / "a").read_text() == "between\n"
    fill(root, {"a": "the owner's\n"})
    desk.browser.control(f"undo:{edits[0]}").click()
    expect(row_of(desk, edits[0]).locator(".plan")).to_contain_text("Edited since")
    assert (root / "a").read_text() == "the owner's\n"
    panel.get_by_role("button", name="Undo anyway").click()
    until(lambda: (root / "a").read_text() == "before\n")


def test_a_running_command_is_stopped_and_connectors_are_paused(desk, panel):
    root, chat = served_repository(desk, "server", {"a": ""}), connector(desk, "Runner")
    first, second = (
        chat.ok("herdr_exec_start", root=str(root), command=f"sleep {seconds}")["session_id"]
        for seconds in (600, 601)
    )
    expect(panel.locator("#running li")).to_contain_text(["sleep 600", "sleep 601"])
    desk.browser.control(f"stop:{first}").click()
    expect(panel.locator("#running li")).to_have_count(1)
    assert [chat.ok("herdr_exec_read", session_id=each)["running"] for each in (first, second)] == [
        False,
        True,
    ]

    desk.browser.control("pause").click()
    expect(panel.locator("#pause")).to_contain_text("Paused")
    expect(panel.locator("#running li")).to_have_count(0)
    assert chat.call("herdr_inspect")["code"] == "paused"
    desk.browser.control("pause").click()
    expect(desk.browser.control("pause")).to_have_text("Pause")
    assert chat.call("herdr_inspect")["ok"]


def test_a_request_is_shown_whole_and_runs_only_if_approved(desk, panel):
    root, chat = served_repository(desk, "asking", {"a": ""}), connector(desk, "Asker", "read", "sandbox")
    command = "echo harmless" + "\n" * 60 + f"touch ran # \x1b[8m\u200b{HOSTILE}" + "x" * 900
    asked = [
        chat.call("herdr_exec", root=str(root), command=text, unsandboxed=True, reason=HOSTILE)
        for text in (command, "touch refused")
    ]
    assert [answer["code"] for answer in asked] == ["approval_required"] * 2
    cards = panel.locator("#requests .request")
    expect(cards).to_have_count(2)
    expect(cards).to_have_count(2)
    shown = cards.first.locator(".command pre")
    assert shown.text_content() == command.replace("\x1b", "\\u{1b}").replace("\u200b", "\\u{200b}")
    assert shown.evaluate("box => box.scrollHeight <= box.clientHeight && box.scrollWidth <= box.clientWidth")
    for text in ("Asker", str(root), HOSTILE, "61 lines"):
        expect(cards.first).to_contain_text(text)
    assert panel.locator("#requests img").count() == 0

    cards.last.get_by_role("button", name="Deny").click()
    expect(cards).to_have_count(1)
    assert chat.call("herdr_exec_read", session_id=asked[1]["session_id"])["code"] == "approval_denied"
    assert not (root / "ran").exists()
    cards.get_by_role("button", name="Run it once").click()
    until((root / "ran").exists)
    assert not (root / "refused").exists()


def test_a_refused_host_is_allowed(desk, panel, working_sandbox):
    root, chat = served_repository(desk, "fetching", {"a": ""}), connector(desk, "Getter", "read", "sandbox")
    with web_server({"/": ("text/plain", b"allowed")}) as site:
        host = f"127.0.0.1:{site.port}"
        fetch = python(f"import urllib.request as u; print(u.urlopen('http://{host}/').read().decode())")
        arguments = {"root": str(root), "command": f"no_proxy= NO_PROXY= {fetch}"}
        assert chat.ok("herdr_exec", **arguments)["blocked_hosts"] == [host]
        card = panel.locator("#requests .request", has_text=host)
        card.get_by_role("button", name="Allow").click()
        expect(card).to_have_count(0)
        assert chat.ok("herdr_exec", **arguments)["output"] == "allowed\n"
