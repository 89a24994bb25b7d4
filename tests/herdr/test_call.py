import json

import pytest

from tests.support.herdr import StandInHerdr
from tests.support.runtime import ServedRuntime


def call(mcp, method, key=None, **params):
    return mcp.call("herdr_call", method=method, params=json.dumps(params), idempotency_key=key)


def test_a_change_runs_once_for_its_key_and_shows_in_the_next_inspect(site):
    root = site.home.repository("opened")
    first = call(site.mcp, "workspace.create", "open", cwd="~/code/opened")
    assert first["result"]["root_pane"]["cwd"] == str(root)
    assert str(root) in [row["root"] for row in site.mcp.ok("herdr_inspect")["roots"]]
    again = call(site.mcp, "workspace.create", "open", cwd="~/code/opened")
    assert (again["idempotent_replay"], again["result"]) == (True, first["result"])
    assert [pane["cwd"] for pane in site.herdr.panes()].count(str(root)) == 1


def test_input_reaches_the_pane_and_its_screen_can_be_read(site):
    pane_id = site.open_pane("/usr")["pane_id"]
    site.mcp.method("pane.send_input", pane_id=pane_id, text="echo $((6 * 7))日本", keys=["enter"])
    wanted = {"type": "substring", "value": "42日本"}
    site.mcp.method("pane.wait_for_output", pane_id=pane_id, source="recent", match=wanted)
    assert "\n42日本\n" in site.mcp.method("pane.read", pane_id=pane_id, source="visible")["read"]["text"]


@pytest.mark.parametrize(
    ("method", "params", "said"),
    [
        ("pane.split", {"direction": "down", "pane_id": "PANE"}, "pane_id. Did you mean target_pane_id"),
        ("pane.close", {"paneId": "PANE"}, "paneId. Did you mean pane_id?"),
        (
            "pane.move",
            {"pane_id": "PANE", "destination": {"type": "new_tab", "workspace": "w1"}},
            "destination.workspace. Did you mean workspace_id?",
        ),
        (
            "pane.move",
            {"pane_id": "PANE", "destination": {"type": "new_workspace", "tab_id": "w1:t1"}},
            "Unknown parameter destination.tab_id.",
        ),
        ("agent.prompt", {"target": "PANE", "text": "a", "wait": {"timeout": 1}}, "wait.timeout. Did you"),
        ("pane.split", {"direction": "sideways"}, "direction: expected 'right' | 'down'."),
        ("pane.rename", {"pane_id": 7}, "pane_id: expected string."),
        ("pane.rename", {"label": "x"}, "pane_id is required."),
        ("pane.rename", {"pane_id": "PANE", "label": float("nan")}, "NaN"),
        ("pane.move", {"pane_id": "PANE", "destination": {"type": "tab"}}, "destination.tab_id is required."),
        ("workspace.create", {"cwd": "/no/such/folder"}, "/no/such/folder is not"),
        ("workspace.create", {"cwd": "."}, "full path"),
        ("workspace.create", {"cwd": "/usr\0"}, "full path"),
        ("events.subscribe", {"subscriptions": []}, "opens a stream"),
    ],
)
def test_a_call_that_herdr_would_misread_is_refused_and_changes_nothing(site, method, params, said):
    before = site.herdr.panes() or [site.open_pane("/usr")]
    text = json.dumps(params).replace("PANE", before[-1]["pane_id"])
    refused = site.mcp.call("herdr_call", method=method, params=text)
    assert (refused["code"], said in refused["message"]) == ("invalid_params", True), refused
    assert [pane["pane_id"] for pane in site.herdr.panes()] == [pane["pane_id"] for pane in before]


def test_free_form_and_null_values_pass_and_a_misspelt_read_only_warns(site):
    created = call(site.mcp, "workspace.create", cwd="/usr", label=None, env={"ANY_NAME": "1"})
    assert (created["ok"], "warnings" in created) == (True, False)
    listed = call(site.mcp, "pane.list", workspace="w1")
    assert listed["warnings"] == ["Unknown parameter workspace. Did you mean workspace_id? Herdr ignored it."]


def test_an_unknown_method_gets_a_suggestion_and_herdrs_refusal_frees_the_key(site):
    unknown = call(site.mcp, "pane.lsit")
    assert (unknown["code"], "pane.list" in unknown["message"]) == ("unknown_method", True)
    assert call(site.mcp, "pane.rename", "name", pane_id="w0:p0", label="x")["code"] == "pane_not_found"
    pane_id = site.open_pane("/usr")["pane_id"]
    assert call(site.mcp, "pane.rename", "name", pane_id=pane_id, label="x")["ok"]


def test_each_kind_of_method_needs_its_own_scope(site):
    pane_id = site.open_pane("/usr")["pane_id"]
    needs = {
        "read": ("pane.get", {}),
        "agents": ("pane.read", {"source": "visible"}),
        "exec": ("pane.rename", {"label": "by exec"}),
    }
    for scope in needs:
        client = site.runtime.limited_client([scope])
        for needed, (method, params) in needs.items():
            answer = call(client, method, pane_id=pane_id, **params)
            assert answer.get("code") == (None if needed == scope else "insufficient_scope")
        assert ("label" in site.herdr.pane(pane_id)) == (scope == "exec")


def test_methods_come_from_the_installed_schema_and_from_us(site):
    listed = {row["method"]: row for row in site.mcp.ok("herdr_methods")["methods"]}
    assert listed["pane.get"] == {
        "method": "pane.get",
        "scope": "read",
        "params": {"pane_id": "string"},
        "required": ["pane_id"],
    }
    assert "type: 'new_tab'" in listed["pane.move"]["params"]["destination"]
    assert listed["pane.send_keys"]["params"]["keys"] == "[string]"
    assert listed["herdr_mcp.request.status"]["params"]["request_id"] == "string"
    assert listed["herdr_mcp.request.status"]["description"]

    def found(query):
        return [row["method"] for row in site.mcp.ok("herdr_methods", query=query)["methods"]]

    assert found("Close TAB") == ["tab.close"]
    assert "pane.split" in found("target_pane_id")
    assert found("no such thing") == []


def test_the_guide_names_real_tools_and_is_followed_by_herdrs_own(site):
    ours = site.mcp.ok("herdr_skill", include_native_reference=False)["content"]
    tools = {tool.name for tool in site.mcp.tools()} - {"herdr_skill"}
    assert [name for name in tools if f"`{name}`" not in ours] == []
    assert "delivery_unknown" in ours
    both = site.mcp.ok("herdr_skill", refresh=True)["content"]
    assert both.startswith(ours)
    assert "name: herdr" in both[len(ours) :]


def test_a_lost_answer_is_told_as_such_and_a_wait_ends_in_time(home):
    with StandInHerdr(home) as herdr, ServedRuntime(home, env={"HERDR_MCP_CALL_TIMEOUT": "30"}) as runtime:
        herdr.fail("workspace.create", "act_then_hang_up")
        for _ in range(2):
            lost = call(runtime.mcp, "workspace.create", "key", cwd="/usr")
            assert (lost["code"], lost["may_have_run"], lost["retryable"]) == (
                "herdr_disconnected",
                True,
                False,
            )
        (pane,) = herdr.panes()

        herdr.fail("pane.get", "hang_up", times=1)
        read = call(runtime.mcp, "pane.get", pane_id=pane["pane_id"])
        assert (read["retryable"], "may_have_run" in read) == (True, False)

        herdr.report(pane["pane_id"], "idle")
        for asked in (None, 10**9, 5):
            runtime.mcp.method("agent.wait", target=pane["pane_id"], timeout_ms=asked)
        *cut, kept = (request["params"]["timeout_ms"] for request in herdr.requests("agent.wait"))
        assert (max(cut) < 30_000, kept) == (True, 5)


def test_without_herdrs_program_reads_work_and_changes_wait_for_it(home):
    program = home.base / "installed-later"
    with StandInHerdr(home) as herdr, ServedRuntime(home, env={"HERDR_BIN": str(program)}) as runtime:
        mcp = runtime.mcp
        assert "weren't checked" in call(mcp, "pane.list")["warnings"][0]
        assert call(mcp, "workspace.create")["code"] == "herdr_program_unavailable"
        assert herdr.panes() == []
        methods = mcp.ok("herdr_methods")
        assert all(row["method"].startswith("herdr_mcp.") for row in methods["methods"])
        assert "HERDR_BIN" in methods["warnings"][0]
        assert "left out" in mcp.ok("herdr_skill")["warnings"][0]

        program.write_text("#!/bin/sh\necho not a schema\n")
        program.chmod(0o755)
        assert "not an API schema" in call(mcp, "workspace.create")["message"]

        program.unlink()
        program.symlink_to(herdr.program)
        assert call(mcp, "workspace.create")["ok"]

        StandInHerdr(home, version="0.9.4")  # upgraded on disk, while the old server still runs
        assert mcp.ok("herdr_methods", query="integration.list")["methods"]
        assert "isn't the installed version" in call(mcp, "pane.list")["warnings"][0]
