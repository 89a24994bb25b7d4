from herdr_mcp import __version__
from tests.support.herdr import StandInHerdr, herdr_for
from tests.support.home import until
from tests.support.runtime import ServedRuntime


def kinds(answer):
    return [event["type"] for event in answer["events"]]


def test_inspect_shows_roots_workspaces_panes_and_agents(site):
    root = site.home.repository("shown", {"src/a.py": ""})
    shell = site.open_pane(root / "src", label="Shown")
    workspace_id = shell["workspace_id"]
    agent = site.open_pane(root, workspace_id=workspace_id, label="second")
    site.herdr.report(agent["pane_id"], "blocked")
    site.herdr.call("agent.rename", target=agent["pane_id"], name="fixer")
    site.herdr.show(agent["pane_id"], "\x1b]0;✳ " + "long " * 50 + "\x07")
    until(lambda: "terminal_title" in site.herdr.pane(agent["pane_id"]))
    site.open_pane("/usr")

    full = site.mcp.ok("herdr_inspect", workspace=workspace_id, view="full")
    assert [tab["label"] for tab in full["tabs"]] == ["1", "second"]
    assert [pane["terminal_id"] for pane in full["panes"]] == [shell["terminal_id"], agent["terminal_id"]]

    seen = site.mcp.ok("herdr_inspect", workspace="shown")  # by label
    assert seen["runtime"] == {"version": __version__, "contract_epoch": 5}
    assert seen["herdr"] == {"available": True, "version": site.herdr.call("ping")["version"]}
    assert {"root": str(root), "kind": "git", "writable": True} in seen["roots"]
    assert [(w["label"], w["pane_count"], w["agent_status"]) for w in seen["workspaces"]] == [
        ("Shown", 2, "blocked")
    ]
    assert [pane["cwd"] for pane in seen["panes"]] == [str(root / "src"), str(root)]
    assert seen["agents"] == [
        {
            "pane_id": agent["pane_id"],
            "workspace_id": workspace_id,
            "agent": "claude",
            "agent_status": "blocked",
            "cwd": str(root),
            "name": "fixer",
            "title": ("long " * 40)[:199] + "…",
        }
    ]
    assert (seen["exec_sessions"], seen["warnings"]) == ([], [])


def test_an_unknown_workspace_is_answered_with_those_there_are(site):
    pane = site.open_pane("/usr", label="listed")
    for tool in ("herdr_inspect", "herdr_since"):
        refused = site.mcp.call(tool, workspace="nowhere")
        assert refused["code"] == "workspace_not_found"
        assert {"workspace_id": pane["workspace_id"], "label": "listed"} in refused["workspaces"]


def test_since_gives_each_event_once_also_for_a_workspace_that_has_closed(site):
    site.open_pane("/usr")
    cursor = site.mcp.ok("herdr_inspect")["cursor"]
    pane = site.open_pane("/usr", label="brief")
    site.open_pane("/usr")
    site.herdr.report(pane["pane_id"], "working")
    first = site.mcp.ok("herdr_since", cursor=cursor, workspace=pane["workspace_id"])
    assert kinds(first) == ["workspace_created", "tab_created", "pane_created", "agent_detected"]
    assert [agent["agent_status"] for agent in first["agents"]] == ["working"]
    assert first["cursor_reset"] is False
    assert site.mcp.ok("herdr_since", cursor=first["cursor"])["events"] == []

    site.herdr.call("workspace.close", workspace_id=pane["workspace_id"])
    last = site.mcp.ok("herdr_since", cursor=first["cursor"], workspace=pane["workspace_id"])
    assert (kinds(last), last["agents"]) == (["pane_closed", "tab_closed", "workspace_closed"], [])


def test_without_herdr_the_tools_say_so_and_pick_it_up_when_it_starts(home):
    root = home.repository()
    herdr = herdr_for(home)
    with ServedRuntime(home, root) as runtime:
        seen = runtime.mcp.ok("herdr_inspect", workspace="w1")
        assert seen["herdr"]["available"] is False
        assert herdr.socket_path in seen["herdr"]["reason"]
        assert seen["roots"] == [{"root": str(root), "kind": "named", "writable": True}]
        assert (seen["workspaces"], seen["panes"], seen["agents"]) == ([], [], [])
        assert runtime.mcp.ok("herdr_since")["events"] == []
        create = {"method": "workspace.create", "params": {"cwd": "/usr"}, "idempotency_key": "once"}
        refused = runtime.mcp.call("herdr_call", **create)
        assert (refused["code"], refused["retryable"]) == ("herdr_unavailable", True)
        with herdr:
            until(lambda: runtime.mcp.ok("herdr_inspect")["herdr"]["available"])
            assert runtime.mcp.ok("herdr_call", **create)["result"]["root_pane"]["cwd"] == "/usr"
            cursor = runtime.mcp.ok("herdr_since", cursor=seen["cursor"])["cursor"]
            runtime.stop()
            runtime.start()
            assert runtime.mcp.ok("herdr_inspect")["boot_id"] != seen["boot_id"]
            after = runtime.mcp.ok("herdr_since", cursor=cursor)
            assert after["cursor_reset"] is True
            assert runtime.mcp.ok("herdr_since", cursor=after["cursor"])["cursor_reset"] is False


def test_many_events_are_paged_and_failing_snapshots_are_worked_round(home):
    root = home.repository()
    with StandInHerdr(home, version="0.9.4") as herdr, ServedRuntime(home) as runtime:
        cursor = runtime.mcp.ok("herdr_inspect")["cursor"]
        herdr.fail("session.snapshot")
        opened = [herdr.open_pane(root, shell=False)["pane_id"] for _ in range(70)]
        first = runtime.mcp.ok("herdr_since", cursor=cursor)
        rest = runtime.mcp.ok("herdr_since", cursor=first["cursor"])
        assert (first["truncated"], len(first["events"]), "truncated" in rest) == (True, 200, False)
        events = first["events"] + rest["events"]
        assert [event["pane_id"] for event in events if event["type"] == "pane_created"] == opened

        seen = runtime.mcp.ok("herdr_inspect")
        assert (len(seen["panes"]), seen["roots"][0]["root"]) == (70, str(root))
        assert "TaskGroup" in seen["warnings"][0]
        snapshot = runtime.mcp.ok("herdr_call", method="session.snapshot", max_bytes=200_000)
        assert (len(snapshot["result"]["snapshot"]["panes"]), snapshot["warnings"]) == (70, seen["warnings"])
