"""What we rely on Herdr to do. With HERDR_BIN set these run on the real one, to keep the stand-in true."""

import json
import socket
import subprocess
import sys

import pytest

from tests.support.herdr import Refused, herdr_for
from tests.support.herdr_standin.schema import METHODS, parameters
from tests.support.home import Home, until

RULE = "─" * 40
SCREENS = {
    "working": "\x1b]0;⠋ Fix the login\x07Thinking",
    "blocked": f"\x1b]0;✳ Fix the login\x07{RULE}\nDo you want to proceed?\n❯ 1. Yes\n  2. No\nEsc to cancel",
    "idle": f"\x1b]0;✳ Fix the login\x07Do you want to know more? Say yes.\n{RULE}\n❯ \n{RULE}",
}
AGENT = f"""#!{sys.executable}
import sys
screens = {SCREENS!r}
print("\\x1b[2J\\x1b[H" + screens["idle"], flush=True)
for line in sys.stdin:
    if line.strip() not in screens:
        break
    print("\\x1b[2J\\x1b[H" + screens[line.strip()], flush=True)
"""


@pytest.fixture(scope="module")
def herdr():
    with Home() as home, herdr_for(home) as running:
        running.open_pane(home.path)  # takes the focus, so that later panes are in the background
        yield running


def refusal(herdr, method, **params):
    with pytest.raises(Refused) as refused:
        herdr.call(method, **params)
    return refused.value.code


def test_the_stand_in_takes_only_parameters_that_herdr_has(herdr):
    printed = subprocess.run([herdr.program, "api", "schema", "--json"], env=herdr.env, capture_output=True)
    request = json.loads(printed.stdout)["schemas"]["request"]
    known = {
        entry["properties"]["method"]["const"]: entry["properties"]["params"]["$ref"].rpartition("/")[2]
        for entry in request["oneOf"]
    }
    for method, line in METHODS.items():
        definition = request["$defs"][known[method]]
        assert {name for name, _, _ in parameters(line)} <= set(definition.get("properties", ())), method
        assert {name for name, needed, _ in parameters(line) if needed} == set(definition.get("required", ()))


def test_records_have_these_fields(herdr):
    created = herdr.call("workspace.create", cwd=herdr.home.path)
    shared = {"workspace_id", "focused", "agent_status"}
    counted = shared | {"number", "label", "pane_count"}
    placed = shared | {"pane_id", "terminal_id", "tab_id", "cwd", "foreground_cwd", "revision"}
    pane_id = created["root_pane"]["pane_id"]
    until(lambda: herdr.screen(pane_id))
    assert set(created["workspace"]) == counted | {"tab_count", "active_tab_id"}
    assert set(created["tab"]) == counted | {"tab_id"}
    assert set(herdr.pane(pane_id)) == placed | {"scroll"}
    assert (created["workspace"]["label"], created["tab"]["label"]) == ("~", "1")
    herdr.report(pane_id, "idle")
    assert set(herdr.call("agent.get", target=pane_id)["agent"]) == placed | {"agent", "state_change_seq"}


def test_a_misspelt_parameter_is_ignored_and_the_focused_pane_is_used(herdr):
    other = herdr.open_pane(herdr.home.path)
    split = herdr.call("pane.split", direction="down", pane=other["pane_id"])["pane"]
    assert split["tab_id"] == herdr.call("pane.current")["pane"]["tab_id"] != other["tab_id"]


def test_refusals_have_these_codes(herdr):
    pane_id = herdr.open_pane(herdr.home.path)["pane_id"]
    assert refusal(herdr, "pane.get") == "invalid_request"
    assert refusal(herdr, "pane.get", pane_id="w0:p0") == "pane_not_found"
    assert refusal(herdr, "tab.create", workspace_id="wZZ") == "workspace_not_found"
    assert refusal(herdr, "pane.send_keys", pane_id=pane_id, keys=["home"]) == "invalid_key"
    assert refusal(herdr, "agent.get", target=pane_id) == "agent_not_found"
    assert refusal(herdr, "worktree.list", cwd=herdr.home.path) == "not_git_worktree"
    herdr.report(pane_id, "idle")
    assert refusal(herdr, "agent.prompt", target=pane_id, text="hi") == "agent_not_ready"
    assert refusal(herdr, "agent.wait", target=pane_id, until=["working"], timeout_ms=1) == "timeout"
    herdr.report(pane_id, "blocked")
    assert refusal(herdr, "agent.prompt", target=pane_id, text="hi") == "agent_blocked"


def test_a_pane_is_a_shell_on_a_terminal_that_wraps_and_follows_cd(herdr):
    pane_id = herdr.open_pane(herdr.home.base / "missing")["pane_id"]
    assert herdr.pane(pane_id)["cwd"] == str(herdr.home.path)
    herdr.run(pane_id, "cd /usr; printf '%0130d\\n' 7; echo $HERDR_PANE_ID 日本")
    herdr.wait_for_text(pane_id, f"{7:0130d}\n{pane_id} 日本\n")
    assert f"{7:0130d}" not in herdr.screen(pane_id)
    assert f"{7:0130d}" in herdr.screen(pane_id).replace("\n", "")
    until(lambda: herdr.pane(pane_id)["cwd"] == "/usr")
    herdr.run(pane_id, "exit")
    until(lambda: pane_id not in [pane["pane_id"] for pane in herdr.panes()])


def test_closing_a_pane_lets_its_job_handle_the_hang_up(herdr):
    pane_id = herdr.open_pane(herdr.home.path)["pane_id"]
    herdr.run(pane_id, "exec sh -c 'trap \": > hung-up; exit\" HUP; : > began; sleep 90 & wait'")
    until((herdr.home.path / "began").exists)
    herdr.call("pane.close", pane_id=pane_id)
    until((herdr.home.path / "hung-up").exists)


def test_a_prompt_is_pasted_then_entered_and_keys_are_encoded(herdr):
    pane_id = herdr.open_agent(herdr.home.path)["pane_id"]
    herdr.call("agent.prompt", target=pane_id, text="a\nb")
    until(lambda: herdr.typed(pane_id) == "\x1b[200~a\nb\x1b[201~\r")
    herdr.call("agent.send_keys", target=pane_id, keys=["esc", "up", "shift+tab", "ctrl+c", "1", "Enter"])
    until(lambda: herdr.typed(pane_id).endswith("\r\x1b\x1b[A\x1b[Z\x031\r"))
    herdr.show(pane_id, "first\nsecond  \n")
    until(lambda: herdr.screen(pane_id, "detection") == "first\nsecond\n")


def test_a_started_agent_is_known_by_its_process_title_and_screen(herdr):
    herdr.install("claude", AGENT)
    pane_id = herdr.open_pane(herdr.home.path)["pane_id"]

    def agent():
        return herdr.call("agent.get", target="fixer")["agent"]

    assert herdr.call("agent.start", name="fixer", kind="claude", pane_id=pane_id)["agent"]["launch_pending"]
    until(lambda: agent().get("interactive_ready"))
    assert (agent()["agent"], agent()["terminal_title_stripped"]) == ("claude", "Fix the login")
    for typed, status in (("working", "working"), ("blocked", "blocked"), ("idle", "done")):
        before = agent()["state_change_seq"]
        herdr.run(pane_id, typed)
        herdr.wait_for_status(pane_id, status)
        assert agent()["state_change_seq"] > before
    herdr.call("pane.focus", pane_id=pane_id)
    herdr.wait_for_status(pane_id, "idle")
    herdr.run(pane_id, "quit")
    until(lambda: "agent" not in herdr.pane(pane_id))
    assert refusal(herdr, "agent.get", target="fixer") == "agent_not_found"


def test_layout_events_have_underscores_and_status_events_have_dots(herdr):
    pane = herdr.open_pane(herdr.home.path)
    wanted = [
        {"type": "workspace.renamed"},
        {"type": "pane.agent_status_changed", "pane_id": pane["pane_id"]},
    ]
    request = {"id": "1", "method": "events.subscribe", "params": {"subscriptions": wanted}}
    with socket.socket(socket.AF_UNIX) as channel, channel.makefile("rb") as lines:
        channel.connect(herdr.socket_path)
        channel.sendall(json.dumps(request).encode() + b"\n")
        assert json.loads(next(lines))["result"] == {"type": "subscription_started"}
        herdr.call("workspace.rename", workspace_id=pane["workspace_id"], label="renamed")
        assert json.loads(next(lines)) == {
            "event": "workspace_renamed",
            "data": {"type": "workspace_renamed", "workspace_id": pane["workspace_id"], "label": "renamed"},
        }
        herdr.report(pane["pane_id"], "working")
        status = json.loads(next(lines))
        assert (status["event"], status["data"]["agent_status"]) == ("pane.agent_status_changed", "working")


def test_a_move_changes_the_pane_id_and_a_restart_changes_the_terminal_id(herdr):
    pane = herdr.open_pane("/usr")
    moved = herdr.call("pane.move", pane_id=pane["pane_id"], destination={"type": "new_workspace"})
    moved = moved["move_result"]["pane"]
    assert moved["pane_id"] != pane["pane_id"]
    assert moved["terminal_id"] == pane["terminal_id"]
    herdr.restart()
    restored = herdr.pane(moved["pane_id"])
    assert restored["cwd"] == "/usr"
    assert restored["terminal_id"] != pane["terminal_id"]
