"""An edge and a workstation are upgraded at different times, so each must work with the other, older."""

import sys

import pytest

from tests.support.chain import (
    FAILING_PROJECT,
    Workstation,
    connect,
    fix_the_failing_test,
    wait_for_connection,
)
from tests.support.edges import start_edge
from tests.support.first_release import first_release_program
from tests.support.home import Home
from tests.support.raw_mcp import RawMcp, payload, request
from tests.support.runtime import McpClient


@pytest.fixture(scope="module", params=["old runtime", "old edge"])
def mixed(request):
    with start_edge("server") as edge, Home() as home:
        edge.enrol(home)
        mixed = Workstation(home, home.repository(files=FAILING_PROJECT))
        mixed.edge, mixed.old = edge, request.param
        # Only this release's edge can grant the scope, and a grant outlives that edge's rollback.
        mixed.confined = connect(edge, scopes=["read", "write", "sandbox"])
        if request.param == "old runtime":
            home.program = first_release_program()
        else:
            edge.kill()
            edge.home.program = first_release_program()
            edge.start()
        mixed.start()
        wait_for_connection(mixed.confined, "online")
        yield mixed


def test_the_owner_approves_a_client_which_then_fixes_a_test(mixed):
    client = mixed.edge.client()
    flow = client.authorize()
    scopes = ["--scope=read", "--scope=write", "--scope=exec"]
    mixed.home.run("connector", "approve", "--yes", *scopes, input=flow.user_code)
    url, token = f"{mixed.edge.origin}/mcp", client.finish(flow)["access_token"]
    with McpClient.over_http(url, token) as mcp:
        fix_the_failing_test(mcp, mixed.root, sys.executable)
    in_a_chat = request("tools/call", {"name": "herdr_inspect", "_meta": {"threadId": "1"}})
    assert payload(RawMcp(url, token).send(in_a_chat)[1])["ok"]
    assert "Test client" in mixed.home.run("connector", "list").stdout


@pytest.mark.parametrize("tool", ["herdr_exec", "herdr_exec_start"])
def test_a_sandbox_callers_command_never_runs_unconfined(mixed, tool):
    outside = mixed.home.path / f"escaped-{tool}"
    folder = {"project_root" if tool == "herdr_exec" else "root": str(mixed.root)}
    answer = mixed.confined.call(tool, command=f"touch {outside}", **folder)
    if mixed.old == "old runtime":
        assert answer["code"] == "insufficient_scope"
        assert not mixed.confined.call(tool, command=f"touch {outside}", unsandboxed=True, **folder)["ok"]
    elif answer.get("code") != "sandbox_unavailable":
        assert answer["sandboxed"] is True, answer
        if tool == "herdr_exec_start":
            until_exit = {"session_id": answer["session_id"], "until_exit": True, "wait_ms": 40_000}
            answer = mixed.confined.call("herdr_exec_read", **until_exit)
        assert answer["exit_code"] is not None
    assert not outside.exists()


def test_approving_with_the_sandbox_scope_never_grants_exec(mixed):
    client = mixed.edge.client()
    flow = client.authorize()
    done = mixed.home.run(
        "connector", "approve", "--yes", "--scope=sandbox", input=flow.user_code, check=False
    )
    assert done.returncode and "sandbox" in done.stderr
    assert "redirect_to" not in client.poll(flow)
