"""What the owner is offered at approval, and changing a connector afterwards."""

import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from herdr_mcp.contract import frames
from herdr_mcp.contract.callers import SCOPES
from herdr_mcp.contract.results import encode_result
from herdr_mcp.policy.offer import Workstation, make_offer, roots_within
from herdr_mcp.workstation.sandbox.availability import sandbox_problem
from tests.support import workerd_link
from tests.support.edges import start_edge
from tests.support.home import PATIENCE, missing, until
from tests.support.workerd_link import RUNTIME, ScriptedLink

REQUEST = {"client_host": None, "default_scopes": ["read", "write", "exec", "agents"], "known_scopes": SCOPES}
HERE = Workstation([("/code/app", "named"), ("/code/lib", "git")], pane_roots=True, sandbox_problem=None)


def caller_of(call):
    return encode_result({"ok": True} | call.header["caller"])


@pytest.fixture(scope="module")
def server():
    with start_edge("server") as running:
        yield running


@pytest.fixture
def owner(server, home):
    server.enrol(home)
    return home


@pytest.mark.parametrize(
    ("request_", "here", "preselected", "obstacle"),
    [
        (REQUEST, HERE, "sandbox", None),
        (REQUEST, HERE._replace(sandbox_problem="Install {it}."), "read_only", "Install {it}."),
        (
            {"client_host": None, "default_scopes": REQUEST["default_scopes"]},
            HERE,
            "read_only",
            "worker update",
        ),
    ],
)
def test_the_sandbox_is_preselected_only_where_it_works(request_, here, preselected, obstacle):
    offer = make_offer(request_, here)
    read_only, sandbox, full = offer["choices"]
    assert offer["preselected"] == preselected and sandbox["recommended"] == (obstacle is None)
    assert obstacle in sandbox["unavailable"]["text"] if obstacle else sandbox["unavailable"] is None
    assert (read_only["scopes"], sandbox["scopes"]) == (("read",), ("read", "write", "sandbox"))
    assert [each["code"] for each in full["warnings"]] == ["beyond_roots"] and not sandbox["warnings"]


def test_the_offer_names_pane_roots_and_what_a_limit_leaves_of_them():
    offer = make_offer(REQUEST | {"device_count": 2}, HERE)
    app, lib = offer["roots"]
    assert (app["from_pane"], lib["from_pane"]) == (False, True)
    assert [note["code"] for note in offer["root_notes"]] == ["pane_roots", "other_devices"]
    assert roots_within(offer["roots"], "/code") == [app, lib]
    assert roots_within(offer["roots"], "/code/lib/src") == [{"path": "/code/lib/src", "from_pane": True}]
    assert roots_within(offer["roots"], "/code/apple") == []


def test_the_conversational_endpoint_is_offered_agents_alone():
    (only,) = make_offer(REQUEST | {"default_scopes": ["agents"]}, HERE)["choices"]
    assert only["scopes"] == ("agents",)


@pytest.mark.parametrize(("typed", "scope"), [("\ny\n", "read write sandbox"), ("1\n", "read")])
def test_a_person_at_a_terminal_chooses_and_sees_the_roots(server, owner, typed, scope):
    if sandbox_problem():
        missing("bubblewrap")
    client, (terminal, its_end) = server.client(), pty.openpty()
    flow = client.authorize()
    os.write(terminal, f"{flow.user_code}\n{typed}".encode())
    env = owner.env | {"HERDR_MCP_ROOTS": str(owner.base / "bin")}
    command = [*owner.program, "connector", "approve"]
    done = subprocess.run(command, env=env, stdin=its_end, capture_output=True, text=True, timeout=PATIENCE)
    os.close(terminal)
    os.close(its_end)
    assert "2. Work in the sandbox (recommended)" in done.stdout, done.stderr
    assert str(owner.base / "bin") in done.stdout and "open a Herdr pane" in done.stdout
    assert client.finish(flow)["scope"] == scope


def test_a_scripts_yes_still_grants_full_access(server, owner):
    client = server.client()
    flow = client.authorize()
    assert "y for full access" in owner.run("connector", "approve", input=f"{flow.user_code}\ny\n").stderr
    assert client.finish(flow)["scope"] == "read write exec agents"


def test_an_edit_holds_from_the_next_call_with_the_same_token(server, owner):
    client, tokens = server.connect(devices=["workstation"])
    connector_id, folder = tokens["connector_id"], str(owner.path)

    def after(*flags):
        owner.run("connector", "edit", connector_id, *flags)
        seen = client.call(tokens, "herdr_inspect")
        return seen["scopes"], seen["roots"]

    with ScriptedLink(server.origin, server.key, caller_of):
        assert "exec" in client.call(tokens, "herdr_inspect")["scopes"]
        assert after("--scope", "read,sandbox", "--root", folder) == (["read", "sandbox"], [folder])
        assert folder in (owner.config / "pinned-folders.json").read_text()
        assert after("--scope", "read") == (["read"], [folder])
        assert after("--all-roots") == (["read"], None)
    assert client.refresh(tokens).expect()["scope"] == "read"
    for flags in ([], ["--root", ""], ["--root", folder, "--all-roots"]):
        assert owner.run("connector", "edit", connector_id, *flags, check=False).returncode == 2
    assert "no connector" in owner.run("connector", "edit", "con_0", "--scope", "read", check=False).stderr


@pytest.fixture
def key(edge):
    paired = edge.pair(name="chosen")
    yield paired
    edge.admin("POST", "/admin/devices/revoke", {"device": paired.device_id}).expect()


def test_a_call_that_waits_at_the_edge_does_not_keep_its_earlier_scopes(edge, key):
    client, tokens = edge.connect(devices=[key.device_id])
    narrower = {"connector_id": tokens["connector_id"], "scopes": ["read"]}
    assert edge.admin("POST", "/admin/connectors/edit", narrower, key=key).refusal == (403, "admin_required")
    with ScriptedLink(edge.origin, key) as link, ThreadPoolExecutor() as pool:
        link.send(frames.encode("runtime", runtime=RUNTIME | {"draining": True}))
        link.send(frames.encode("probe", id="1"))
        link.expect("probed")
        held = pool.submit(client.call, tokens, "herdr_exec", command="true")
        until(lambda: edge.admin("POST", "/admin/connectors/edit", narrower).expect() and held.done())
    assert (held.result()["code"], held.result()["delivery_state"]) == ("connector_changed", "not_delivered")


def test_a_runtime_that_knows_no_sandbox_gets_no_edit_from_a_sandboxed_connector(edge, key, monkeypatch):
    def write(scopes):
        client, tokens = edge.connect(scopes=scopes, devices=[key.device_id])
        assert client.call(tokens, "herdr_fs_read", path="a")["ok"]
        return client.call(tokens, "herdr_fs_write", path=".git/hooks/pre-commit", content="x")

    with ScriptedLink(edge.origin, key):
        refused = write(["read", "write", "sandbox"])
        assert (refused["code"], refused["delivery_state"]) == ("contract_rejected", "not_delivered")
        assert write(["read", "write"])["ok"]
    monkeypatch.setattr(workerd_link, "RUNTIME", RUNTIME | {"confines": True})
    with ScriptedLink(edge.origin, key):
        assert write(["read", "write", "sandbox"])["ok"]
