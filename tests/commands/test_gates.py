import os
import resource
from contextlib import suppress

import pytest

from herdr_mcp.workstation.commands.sessions import MAX_LIVE
from tests.commands.helpers import finished
from tests.support.herdr import herdr_for
from tests.support.home import until
from tests.support.runtime import ServedRuntime


def refusals(mcp, root):
    codes = {
        mcp.call("herdr_exec", project_root=str(root), command="touch ran", intent="read_only").get("code"),
        mcp.call("herdr_exec", project_root=str(root), command="touch ran", visible=True).get("code"),
        mcp.call("herdr_exec_start", root=str(root), command="touch ran").get("code"),
    }
    assert not (root / "ran").exists()
    return codes


def test_a_command_needs_a_root_and_the_exec_scope(served):
    assert refusals(served.mcp, served.home.path) == {"outside_managed_roots"}
    assert refusals(served.runtime.limited_client(["read", "write"]), served.root) == {"insufficient_scope"}


def test_a_folder_closed_to_us_is_named_as_such(served):
    closed = served.root / "closed"
    closed.mkdir(mode=0)
    with suppress(PermissionError):
        os.listdir(closed)
        pytest.skip("this user may enter any folder")
    assert served.mcp.call("herdr_exec", project_root="closed", command="ls")["code"] == "permission_denied"
    assert served.mcp.call("herdr_git", root="closed", action="status")["code"] == "permission_denied"
    closed.rmdir()


def test_a_root_named_through_a_symlink_works(home):
    root, link = home.repository(), home.base / "link"
    link.symlink_to(root)
    with ServedRuntime(home, link) as runtime:
        runtime.mcp.ok("herdr_exec", project_root=str(link), command="touch made")
        status = runtime.mcp.ok("herdr_git", root=str(link), action="status", path=str(link / "made"))
    assert status["output"] == "## main\n?? made\n"


def test_the_owners_limits_hold_for_starting_and_for_killing(home):
    allowed, other = home.repository("allowed"), home.repository("other")
    with ServedRuntime(home, allowed, other, env={"HERDR_MCP_WRITE_ROOTS": str(allowed)}) as runtime:
        assert refusals(runtime.mcp, other) == {"root_not_whitelisted"}
        assert runtime.mcp.call("herdr_exec", command="true")["roots"] == [str(allowed), str(other)]
        session_id = runtime.mcp.ok("herdr_exec_start", root=str(allowed), command="cat >/dev/null")[
            "session_id"
        ]
    with ServedRuntime(home, allowed, env={"HERDR_MCP_READONLY": "1"}) as runtime:
        assert refusals(runtime.mcp, allowed) == {"readonly_mode"}
        assert runtime.mcp.call("herdr_exec_kill", session_id=session_id)["code"] == "readonly_mode"
        assert finished(runtime.mcp, session_id)["exit_code"] == 0


def test_a_working_agent_stops_a_command_until_that_is_confirmed(home):
    root, other = home.repository(), home.repository("other")
    with herdr_for(home) as herdr:
        pane = herdr.open_pane(root, label="Shop")
        herdr.report(pane["pane_id"], "working")
        herdr.wait_for_status(pane["pane_id"], "working")
        with ServedRuntime(home, other) as runtime:
            until(lambda: runtime.mcp.ok("herdr_inspect")["agents"])
            assert refusals(runtime.mcp, root) == {"agent_working"}
            for workspace in (pane["workspace_id"], "shop"):
                result = runtime.mcp.ok("herdr_exec", workspace=workspace, command="pwd", confirm_busy=True)
                assert result["output"] == f"{root}\n"


def test_a_session_exists_only_for_callers_whose_roots_hold_it(served):
    limited = served.runtime.limited_client(["read", "exec"], [served.root / "sub"])
    outer = served.mcp.ok("herdr_exec_start", root=str(served.root), command="sleep 300 # hush")["session_id"]
    inner = served.mcp.ok("herdr_exec_start", root="sub", command="sleep 300")["session_id"]
    assert [row["session_id"] for row in limited.ok("herdr_inspect")["exec_sessions"]] == [inner]
    for tool in ("herdr_exec_read", "herdr_exec_kill"):
        for session_id in (outer, "../commands/" + outer):
            assert limited.call(tool, session_id=session_id)["code"] == "session_not_found"
    assert served.mcp.ok("herdr_exec_read", session_id=outer)["running"]
    assert limited.ok("herdr_exec_kill", session_id=inner)["killed"]

    row = {"session_id": outer, "root": str(served.root), "running": True, "exit_code": None}
    reader = served.runtime.limited_client(["read"])
    assert row | {"program": "sleep"} in reader.ok("herdr_inspect")["exec_sessions"]
    assert row | {"command": "sleep 300 # hush"} in served.mcp.ok("herdr_inspect")["exec_sessions"]
    served.mcp.ok("herdr_exec_kill", session_id=outer)


def test_live_sessions_are_bounded(served):
    start = {"root": str(served.root), "command": "read line < gate"}
    os.mkfifo(served.root / "gate")
    sessions = [served.mcp.ok("herdr_exec_start", **start)["session_id"] for _ in range(MAX_LIVE)]
    assert (
        served.mcp.call("herdr_exec", command="touch ran", idempotency_key="k")["code"] == "too_many_sessions"
    )
    assert not (served.root / "ran").exists()
    served.mcp.ok("herdr_exec_kill", session_id=sessions[0])
    assert served.mcp.ok("herdr_exec", command="touch ran", idempotency_key="k")["exit_code"] == 0
    (served.root / "gate").write_text("")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_command_that_could_not_be_started_leaves_its_key_free(home):
    with ServedRuntime(home, home.repository()) as runtime:
        keeper = int(runtime.mcp.ok("herdr_exec", command="echo $PPID")["output"])
        usual = resource.prlimit(keeper, resource.RLIMIT_NOFILE)
        resource.prlimit(keeper, resource.RLIMIT_NOFILE, (3, usual[1]))
        asked = {"command": "echo ran", "idempotency_key": "k"}
        assert runtime.mcp.call("herdr_exec", **asked)["code"] == "exec_failed"
        resource.prlimit(keeper, resource.RLIMIT_NOFILE, usual)
        assert runtime.mcp.ok("herdr_exec", **asked)["output"] == "ran\n"


def test_the_calls_own_deadline_cuts_a_longer_wait_short(home):
    with ServedRuntime(home, home.repository(), env={"HERDR_MCP_CALL_TIMEOUT": "4"}) as runtime:
        result = runtime.mcp.call("herdr_exec", command="sleep 300", timeout_ms=600_000)
        assert result["code"] == "exec_timeout"
        assert runtime.mcp.ok("herdr_exec_read", session_id=result["session_id"], wait_ms=600_000)["running"]
        runtime.mcp.call("herdr_exec_kill", session_id=result["session_id"])
