from types import SimpleNamespace

import pytest

from tests.commands.helpers import finished, read_until, wait_for
from tests.support.herdr import StandInHerdr, herdr_for
from tests.support.home import Home, until
from tests.support.runtime import ServedRuntime


def desk(make_herdr):
    with Home() as home:
        root, big = home.repository(), home.repository("big", {"part/file": ""})
        with make_herdr(home, {"CLOUDFLARE_API_TOKEN": "hush"}) as herdr:
            pane = herdr.open_pane(root)
            with ServedRuntime(home, big / "part") as runtime:

                def run(command, folder=root, **more):
                    arguments = {"command": command, "project_root": str(folder), "visible": True}
                    return runtime.mcp.call("herdr_exec", **arguments, **more)

                yield SimpleNamespace(root=root, big=big, herdr=herdr, pane=pane, runtime=runtime, run=run)


@pytest.fixture(scope="module")
def either():
    yield from desk(herdr_for)


@pytest.fixture(scope="module")
def stand_in():
    yield from desk(StandInHerdr)


def pane_ids(herdr):
    return {pane["pane_id"] for pane in herdr.panes()}


def test_the_owner_sees_the_command_in_a_new_tab_and_the_caller_gets_its_result(either):
    result = either.run("pwd; echo $((6 * 7))$CLOUDFLARE_API_TOKEN; exit 3")
    assert (result["exit_code"], result["output"]) == (3, f"{either.root}\n42\n")
    pane = either.herdr.pane(result["pane_id"])
    assert pane["workspace_id"] == either.pane["workspace_id"]
    assert pane["tab_id"] != either.pane["tab_id"]
    either.herdr.wait_for_text(pane["pane_id"], "exit code 3")
    assert "$ pwd; echo $((6 * 7))" in either.herdr.screen(pane["pane_id"])
    assert "\n42\n" in either.herdr.screen(pane["pane_id"])
    either.herdr.run(pane["pane_id"], "")
    until(lambda: pane["pane_id"] not in pane_ids(either.herdr), "Enter to close the pane")


def test_control_characters_in_a_command_stay_text(either):
    text = "a\x03\x04\x15\x1b[201~\x1b]0;title\x07\t!!\rtouch escaped\n" + "long " * 2000
    result = either.run(f"printf %s '{text}' > written")
    assert result["exit_code"] == 0
    assert (either.root / "written").read_bytes() == text.encode()
    assert not (either.root / "escaped").exists()
    either.herdr.wait_for_text(result["pane_id"], "exit code 0")
    shown = either.herdr.call("pane.read", pane_id=result["pane_id"], source="recent_unwrapped", lines=500)
    assert r"a\x03\x04\x15\x1b[201~\x1b]0;title\x07" in shown["read"]["text"]


@pytest.mark.parametrize(("how", "exit_code"), [("ctrl+c", 130), ("close", 129), ("kill", 143)])
def test_the_owner_and_the_caller_can_each_stop_it(either, how, exit_code):
    result = either.run("echo up; exec sleep 300", timeout_ms=1)
    assert result["code"] == "exec_timeout"
    read_until(either.runtime.mcp, result["session_id"], "up")
    if how == "kill":
        assert either.runtime.mcp.ok("herdr_exec_kill", session_id=result["session_id"])["killed"]
    elif how == "close":
        either.herdr.call("pane.close", pane_id=result["pane_id"])
    else:
        either.herdr.call("pane.send_input", pane_id=result["pane_id"], keys=[how])
    assert finished(either.runtime.mcp, result["session_id"])["exit_code"] == exit_code


def test_its_pane_does_not_widen_what_is_served(either):
    assert either.run("pwd", either.big / "part")["output"] == f"{either.big}/part\n"
    assert either.run("true", either.big / "part")["exit_code"] == 0  # takes a fresh look at the panes
    roots = {row["root"] for row in either.runtime.mcp.ok("herdr_inspect")["roots"]}
    assert roots == {str(either.root), str(either.big / "part")}


def test_it_outlives_the_runtime_and_is_not_sent_again(either):
    command = f"echo x >> runs; {wait_for('go')}; cat runs; exit 4"
    first = either.run(command, timeout_ms=1, idempotency_key="visible")
    either.runtime.kill()
    either.runtime.start()
    again = either.run(command, timeout_ms=1, idempotency_key="visible")
    assert again["session_id"] == first["session_id"]
    (either.root / "go").touch()
    page = finished(either.runtime.mcp, first["session_id"])
    assert (page["text"], page["exit_code"], page["pane_id"]) == ("x\n", 4, first["pane_id"])


def test_a_lost_reply_to_the_typing_neither_repeats_nor_loses_the_command(stand_in):
    before = len(stand_in.herdr.requests("pane.send_input"))
    stand_in.herdr.fail("pane.send_input", "act_then_hang_up", times=1)
    assert stand_in.run("echo x >> once; cat once")["output"] == "x\n"
    assert len(stand_in.herdr.requests("pane.send_input")) == before + 1


@pytest.mark.parametrize("method", ["tab.create", "pane.send_input"])
def test_a_refusal_by_herdr_runs_nothing_and_leaves_nothing(stand_in, method):
    before = pane_ids(stand_in.herdr)
    stand_in.herdr.fail(method, times=1, code="pane_send_failed")
    arguments = {"command": f"echo x >> {method}; cat {method}", "idempotency_key": method}
    assert stand_in.run(**arguments)["code"] == "pane_not_started"
    assert pane_ids(stand_in.herdr) == before
    assert stand_in.run(**arguments)["output"] == "x\n"


def test_a_line_that_reaches_its_shell_too_late_runs_nothing(home):
    root = home.repository()
    with (
        StandInHerdr(home) as herdr,
        ServedRuntime(home, root, env={"HERDR_MCP_CALL_TIMEOUT": "6"}) as runtime,
    ):
        herdr.fail("pane.send_input", "hang_up", times=1)
        result = runtime.mcp.call("herdr_exec", command="touch ran", visible=True)
        assert (result["code"], result["retryable"]) == ("pane_not_started", True)
        (typed,) = herdr.requests("pane.send_input")
        pane_id = herdr.open_pane(root)["pane_id"]
        herdr.run(pane_id, typed["params"]["text"])
        until(lambda: pane_id not in pane_ids(herdr), "the late line to be read")
    assert not (root / "ran").exists()


def test_without_herdr_it_is_refused_rather_than_run_unseen(served):
    assert served.mcp.call("herdr_exec", command="touch ran", visible=True)["code"] == "herdr_unavailable"
    assert not (served.root / "ran").exists()
