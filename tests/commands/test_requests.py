"""Asking to run a command outside the sandbox, and the owner's view of running commands."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.request_text import notification_command
from herdr_mcp.core.runtime_client import control
from herdr_mcp.workstation.requests import EXPIRES_AFTER_S, MAX_WAITING, RequestStore
from tests.commands.helpers import wait_for
from tests.support.chain import audited
from tests.support.home import Home, until
from tests.support.runtime import McpClient, ServedRuntime

OUTSIDE = {"unsandboxed": True, "reason": "it needs the owner's keys"}


def sandbox_token(home, name):
    return json.loads(home.run("token", "create", "--scope", "sandbox", "--name", name, "--json").stdout)


@pytest.fixture(scope="module")
def desk():
    with Home() as home:
        notifier = home.path / "desktop/notify-send"
        notifier.parent.mkdir()
        notifier.write_text(f"#!/bin/sh\nprintf '%s\\n' \"$4\" >> {home.path}/notices\n")
        notifier.chmod(0o755)
        root = home.repository(files={"sub/file": ""})
        with ServedRuntime(home, root, env={"PATH": f"{notifier.parent}:{home.env['PATH']}"}) as runtime:
            chat, other = (runtime.client(sandbox_token(home, name)["token"]) for name in ("Chat", "Other"))
            yield SimpleNamespace(home=home, root=root, runtime=runtime, chat=chat, other=other)


def test_the_owner_sees_exactly_what_runs_once_approved(desk):
    command = "cat >> once # <b>\x1b[2K\u202e\necho done"
    asked = desk.chat.call("herdr_exec", command=command, stdin="ran\n", **OUTSIDE)
    assert asked["code"] == "approval_required" and not (desk.root / "once").exists()
    again = desk.chat.call("herdr_exec", command=command, stdin="ran\n", **OUTSIDE)
    assert again["session_id"] == asked["session_id"]
    session = {"session_id": asked["session_id"]}
    assert desk.chat.call("herdr_exec_read", **session)["code"] == "approval_required"
    assert desk.other.call("herdr_exec_read", **session)["code"] == "session_not_found"

    (listed,) = json.loads(desk.home.run("request", "list", "--json").stdout)["requests"]
    assert (listed["kind"], listed["connector"], listed["command"]) == ("command", "Chat", command)
    shown = desk.home.run("request", "list").stdout
    assert (
        "    | cat >> once # <b>\\x1b[2K\\u202e\n    | echo done\n" in shown and f"| {desk.root}\n" in shown
    )
    assert (
        "still waiting" in desk.home.run("request", "approve", listed["id"], input="\n", check=False).stderr
    )

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(desk.chat.ok, "herdr_exec_read", until_exit=True, **session)
        tries = pool.map(lambda _: control(desk.home.config, "request.approve", listed), range(3))
        assert sorted(answer.get("code", "") for answer in tries) == ["", "request_closed", "request_closed"]
        result = waiting.result()
    assert (result["text"], result["exit_code"], result["sandboxed"]) == ("done\n", 0, False)
    assert (desk.root / "once").read_text() == "ran\n"
    assert desk.other.call("herdr_exec_read", **session)["code"] == "session_not_found"


def test_a_denied_or_withdrawn_command_never_runs(desk):
    denied, withdrawn = (desk.chat.call("herdr_exec", command=f"touch no{n} <&-", **OUTSIDE) for n in (1, 2))
    notice = f"Chat asks to run, in {desk.root}: touch no1 &lt;&amp;-\n"
    until(
        lambda: (desk.home.path / "notices").exists() and notice in (desk.home.path / "notices").read_text(),
        "a notice",
    )
    desk.home.run("request", "deny", denied["id"])
    assert desk.chat.ok("herdr_exec_kill", session_id=withdrawn["session_id"])["withdrawn"]
    for asked in (denied, withdrawn):
        assert desk.chat.call("herdr_exec_read", session_id=asked["session_id"])["code"] == "approval_denied"
        assert control(desk.home.config, "request.approve", asked)["code"] == "request_closed"
    assert not list(desk.root.glob("no*"))


def test_a_folder_that_was_swapped_after_asking_is_refused(desk):
    (desk.root / "swap").mkdir()
    asked = desk.chat.call("herdr_exec_start", root="swap", command="touch swapped", **OUTSIDE)
    (desk.root / "swap").rmdir()
    (desk.root / "swap").symlink_to("sub")
    assert control(desk.home.config, "request.approve", asked)["code"] == "symlink_escape"
    assert desk.chat.call("herdr_exec_read", session_id=asked["session_id"])["code"] == "symlink_escape"
    assert not (desk.root / "sub/swapped").exists()


@pytest.mark.parametrize(
    ("changed", "code"),
    [
        ({"reason": " "}, "invalid_params"),
        ({"tty": True}, "invalid_params"),
        ({"stdin": "x" * 4000}, "invalid_params"),
        ({"visible": True}, "insufficient_scope"),
    ],
)
def test_what_the_owner_could_not_judge_is_not_filed(desk, changed, code):
    assert desk.other.call("herdr_exec", command="true", **OUTSIDE | changed)["code"] == code
    assert not [r for r in control(desk.home.config, "request.list")["requests"] if r["connector"] == "Other"]


def test_a_sandboxed_caller_cannot_reach_the_owners_commands_and_the_owner_can_end_them(desk):
    session_id = desk.runtime.mcp.ok(
        "herdr_exec", command=f"echo on; {wait_for('never')}", tty=True, until_text="on"
    )["session_id"]
    for tool, more in (("herdr_exec", {"input": "x\n"}), ("herdr_exec_read", {}), ("herdr_exec_kill", {})):
        assert desk.chat.call(tool, session_id=session_id, **more)["code"] == "session_not_found"
    (row,) = json.loads(desk.home.run("command", "list", "--json").stdout)["commands"]
    assert (row["session_id"], row["connector"], row["folder"]) == (session_id, "owner", str(desk.root))
    assert desk.home.run("command", "kill", session_id).stdout == f"Ended {session_id}.\n"
    assert desk.home.run("command", "list").stdout == "None is running.\n"
    assert "no command" in desk.home.run("command", "kill", "exec_0", check=False).stderr


def test_a_pause_stops_an_approved_command_and_holds_back_approvals(desk):
    first, second = (desk.chat.call("herdr_exec", command=wait_for(name), **OUTSIDE) for name in "ab")
    assert control(desk.home.config, "request.approve", first)["ok"]
    desk.home.run("pause")
    assert control(desk.home.config, "command.list")["commands"] == []
    assert control(desk.home.config, "request.approve", second)["code"] == "paused"
    desk.home.run("resume")
    assert control(desk.home.config, "request.deny", second)["ok"]

    def ended():
        entries = audited(desk.home)
        (ran,) = (each for each in entries if each["via"] == "approval" and each["command"] == wait_for("a"))
        return ran["exit_code"] is not None and ran

    ran = until(ended, "the command's end to be audited")
    assert (ran["connector"], ran["exit_code"]) == ("Chat", 143)


def test_the_terminal_of_up_shows_a_request(home):
    root, token = home.repository(), sandbox_token(home, "Chat")["token"]
    up = home.start("up", "--root", root, "--port", "0", "--edge-port", "0", "--json")
    url = up.first_json()["local_mcp_url"]
    with McpClient.over_http(url, token) as chat:
        asked = chat.call("herdr_exec", command="git push", **OUTSIDE)
    until(lambda: f"    | git push\nTo decide: herdr-mcp request approve {asked['id']}" in up.stderr, "it")


def test_a_request_outlives_restarts_and_runs_once_and_a_revoked_callers_does_not(home):
    root, kept, revoked = home.repository(), sandbox_token(home, "Kept"), sandbox_token(home, "Revoked")
    call = {"command": "echo ran >> count", "idempotency_key": "k", **OUTSIDE}
    with ServedRuntime(home, root) as runtime:
        asked, _ = (runtime.client(each["token"]).call("herdr_exec", **call) for each in (kept, revoked))
    home.run("token", "revoke", revoked["token_id"])
    with ServedRuntime(home, root) as runtime:
        until(lambda: len(control(home.config, "request.list")["requests"]) == 1, "the revocation")
        home.run("request", "approve", asked["id"], "--yes")
    with ServedRuntime(home, root) as runtime:
        chat = runtime.client(kept["token"])
        assert "already approved" in home.run("request", "approve", asked["id"], "--yes", check=False).stderr
        assert chat.call("herdr_exec", **call)["session_id"] == asked["session_id"]
        assert chat.ok("herdr_exec_read", session_id=asked["session_id"], until_exit=True)["exit_code"] == 0
        assert control(home.config, "request.list")["requests"] == []
    assert (root / "count").read_text() == "ran\n"


def test_requests_expire_and_are_bounded_for_each_connector(tmp_path):
    now = [1e9]
    store = RequestStore(tmp_path, lambda: now[0])
    one, two = (Caller(name, name, frozenset({"sandbox"}), "edge") for name in ("one", "two"))
    filed = [store.file("host", one, {"host": f"{n}.example"}, {})[0] for n in range(MAX_WAITING)]
    with pytest.raises(ToolError, match="already wait"):
        store.file("host", one, {"host": "more.example"}, {})
    assert store.file("host", two, {"host": "more.example"}, {})[1]
    store.decide(filed[0].id, "approved")
    store.decide(filed[1].id, "denied")
    assert not store.file("host", one, filed[1].subject, {})[1]
    now[0] += EXPIRES_AFTER_S + 1
    assert store.waiting() == []
    with pytest.raises(ToolError, match="expired"):
        store.decide(filed[2].id, "approved")
    now[0] += 400 * 86400
    assert store.file("host", one, filed[1].subject, {})[1]
    assert [request.id for request in store.approved_hosts()] == [filed[0].id]
    store.decide(filed[0].id, "denied")
    assert store.approved_hosts() == []


def test_a_notification_never_shows_part_of_a_command(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    request = {"id": "req_1", "kind": "command", "connector": "Chat", "folder": "/a"}
    assert notification_command(request | {"command": 'say "hi"'})[-1] == 'Chat asks to run, in /a: say "hi"'
    assert "echo" not in notification_command(request | {"command": f"echo {'x' * 200}; rm -r ."})[-1]
