"""What a connector's roots and the owner's limits leave of Herdr."""

import json

import pytest

from tests.support.home import until
from tests.support.runtime import ServedRuntime

ALL_SCOPES = ("read", "write", "exec", "agents")


def call(mcp, method, **params):
    return mcp.call("herdr_call", method=method, params=json.dumps(params))


@pytest.fixture(scope="module")
def split(site):
    """One shared workspace and one other; all that is out of the connector's sight is named "private"."""
    public, private = site.home.repository("public"), site.home.repository("public-private")
    other = site.open_pane(private, label="private workspace")
    mine = site.open_pane(public, label="shared")
    theirs = site.open_pane(private, workspace_id=mine["workspace_id"], label="private tab")
    site.herdr.report(mine["pane_id"], "working")
    site.herdr.report(theirs["pane_id"], "blocked")
    site.herdr.call("agent.rename", target=theirs["pane_id"], name="private-agent")
    site.mcp.ok("herdr_since")
    return site.runtime.limited_client(ALL_SCOPES, [public]), mine, theirs, other


def test_no_read_tells_a_limited_connector_of_anything_outside_its_roots(site, split):
    client, mine, theirs, other = split
    lists = ("session.snapshot", "workspace.list", "tab.list", "pane.list", "agent.list")
    reads = [
        ("herdr_inspect", {}),
        ("herdr_inspect", {"view": "full"}),
        ("herdr_since", {}),
        *(("herdr_call", {"method": method}) for method in lists),
        ("herdr_call", {"method": "workspace.get", "params": {"workspace_id": mine["workspace_id"]}}),
    ]
    hidden = ["private", "blocked", theirs["pane_id"], theirs["tab_id"], f'"{other["workspace_id"]}']
    for tool, arguments in reads:
        everything, narrowed = (json.dumps(mcp.ok(tool, **arguments)) for mcp in (site.mcp, client))
        assert any(word in everything for word in hidden)
        assert [word for word in hidden if word in narrowed] == [], arguments
        assert mine["workspace_id"] in narrowed
    assert "private" not in json.dumps(client.call("herdr_inspect", workspace=other["workspace_id"]))


def test_what_is_out_of_sight_is_not_found(split):
    client, mine, theirs, other = split
    screen = {"source": "visible"}
    assert call(client, "pane.read", pane_id=mine["pane_id"], **screen)["ok"]
    assert call(client, "agent.get", target=mine["pane_id"])["result"]["agent"]["agent_status"] == "working"
    for method, params, subject in [
        ("pane.get", {"pane_id": theirs["pane_id"]}, "pane"),
        ("pane.read", {"pane_id": theirs["pane_id"], **screen}, "pane"),
        ("pane.read", {"pane_id": "1-1", **screen}, "pane"),  # by position
        ("agent.read", {"target": "private-agent", **screen}, "agent"),
        ("tab.get", {"tab_id": theirs["tab_id"]}, "tab"),
        ("pane.list", {"workspace_id": other["workspace_id"]}, "workspace"),
    ]:
        assert call(client, method, **params)["code"] == f"{subject}_not_found"


def test_a_limited_connector_gets_no_native_change_and_no_read_we_cannot_narrow(site, split):
    client, mine, _, other = split
    assert call(client, "pane.close", pane_id=mine["pane_id"])["code"] == "insufficient_scope"
    assert call(client, "worktree.list", cwd=other["cwd"])["code"] == "insufficient_scope"
    assert call(client, "pane.selection.read", tab_id=mine["tab_id"])["message"] == "pane_id is required."
    assert site.herdr.pane(mine["pane_id"])


def test_a_pane_that_leaves_the_roots_has_closed_for_that_connector(site, split):
    client, mine, _, other = split
    pane_id = site.open_pane(mine["cwd"], label="roaming")["pane_id"]
    cursor = client.ok("herdr_since")["cursor"]
    site.herdr.run(pane_id, f"cd {other['cwd']}")
    until(lambda: site.herdr.pane(pane_id)["cwd"] == other["cwd"])
    assert call(client, "pane.read", pane_id=pane_id, source="visible")["code"] == "pane_not_found"
    (event,) = client.ok("herdr_since", cursor=cursor)["events"]
    assert (event["type"], event["pane_id"], "cwd" in event) == ("pane_closed", pane_id, False)


def test_read_only_mode_refuses_native_changes(home, herdr):
    pane_id = herdr.open_pane(home.repository())["pane_id"]
    with ServedRuntime(home, env={"HERDR_MCP_READONLY": "1"}) as runtime:
        assert call(runtime.mcp, "pane.close", pane_id=pane_id)["code"] == "readonly_mode"
        assert call(runtime.mcp, "pane.read", pane_id=pane_id, source="visible")["ok"]
        assert call(runtime.mcp, "pane.process_info", pane_id=pane_id)["ok"]
        herdr.report(pane_id, "idle")
        assert call(runtime.mcp, "agent.wait", target=pane_id, timeout_ms=5000)["ok"]
        assert [root["writable"] for root in runtime.mcp.ok("herdr_inspect")["roots"]] == [False]


def test_with_write_roots_a_native_change_must_be_aimed_inside_them(home, herdr):
    allowed, barred = home.repository("allowed"), home.repository("barred")
    (allowed / "way-out").symlink_to(barred)
    outside = herdr.open_pane(barred)
    inside = herdr.open_pane(allowed, workspace_id=outside["workspace_id"])
    with ServedRuntime(home, env={"HERDR_MCP_WRITE_ROOTS": str(allowed)}) as runtime:
        for method, params in [
            ("pane.close", {"pane_id": outside["pane_id"]}),
            ("pane.close", {"pane_id": "1-1"}),
            ("tab.close", {"tab_id": outside["tab_id"]}),
            ("workspace.close", {"workspace_id": inside["workspace_id"]}),
            ("pane.split", {"direction": "down"}),
            ("pane.split", {"direction": "down", "target_pane_id": inside["pane_id"], "cwd": str(barred)}),
            ("workspace.create", {"cwd": str(allowed / "way-out")}),
            ("workspace.create", {}),
            ("server.stop", {}),
        ]:
            assert call(runtime.mcp, method, **params)["code"] == "root_not_whitelisted", (method, params)
        assert len(herdr.panes()) == 2
        assert call(runtime.mcp, "tab.create", cwd=str(allowed))["ok"]
        assert call(runtime.mcp, "pane.close", pane_id=inside["pane_id"])["ok"]


def test_a_command_cannot_name_a_workspace_that_is_out_of_sight(site, split):
    client, mine, _, other = split
    for workspace in ("private workspace", "no such workspace"):
        refusal = client.call("herdr_exec", workspace=workspace, command="pwd")
        assert refusal["code"] == "workspace_not_found"
        assert other["workspace_id"] not in json.dumps(refusal)
    aimed = {"workspace": other["workspace_id"], "project_root": mine["cwd"], "confirm_busy": True}
    pane_id = client.ok("herdr_exec", command="pwd", visible=True, **aimed)["pane_id"]
    assert site.herdr.pane(pane_id)["workspace_id"] == mine["workspace_id"]


def test_a_label_that_two_workspaces_have_picks_no_root(site):
    twins = [site.open_pane(site.home.repository(name), label="twin") for name in ("one", "two")]
    refusal = site.mcp.call("herdr_exec", workspace="Twin", command="pwd")
    assert refusal["workspace_ids"] == sorted(pane["workspace_id"] for pane in twins)


def test_a_native_read_of_a_folder_stays_in_the_roots(site):
    reader = site.runtime.limited_client(["read"])
    for folder in (site.home.repository("unserved"), site.home.path / "absent"):
        assert call(reader, "worktree.list", cwd=str(folder))["code"] == "outside_managed_roots"
