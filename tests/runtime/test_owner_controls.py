"""Pausing, and changing the roots, with no restart. And that nothing else ever widens a limit."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from herdr_mcp.contract.callers import Caller, owner
from herdr_mcp.core.config_file import read_config, save_config
from herdr_mcp.core.runtime_client import call_tool, control
from herdr_mcp.core.settings import Settings
from herdr_mcp.policy.gates import Policy
from herdr_mcp.runtime.doors import stdio_backend
from herdr_mcp.runtime.succession import no_looser
from tests.runtime.test_stdio import ask
from tests.support.chain import HeldCommand, Workstation, audited, connect
from tests.support.edges import start_edge
from tests.support.herdr import StandInHerdr
from tests.support.home import until
from tests.support.raw_mcp import RawMcp, finish, payload, tool_call
from tests.support.runtime import ServedRuntime


def test_a_pause_refuses_all_but_the_owner_outlives_a_restart_and_shows_in_status(home):
    root = home.repository()
    token = home.json("token", "create", "--scope=read", "--scope=write")["token"]
    write = {"path": "a.txt", "content": "a", "idempotency_key": "k"}
    with ServedRuntime(home, root) as runtime:
        assert RawMcp(runtime.url, token).call("herdr_fs_write", **write)["ok"]
        assert home.json("pause")["runtime_running"]
        assert control(home.config, "resume")["ok"]  # what `update` sends after draining
        for refusals in (3, 6):
            limited = RawMcp(runtime.url, token)
            for refusal in (
                limited.call("herdr_fs_read", path="README.md"),
                limited.call("herdr_fs_write", **write),
                limited.call("herdr_fs_write", path="b.txt", content="b"),
            ):
                assert (refusal["code"], refusal["retryable"]) == ("paused", False)
            assert refusal["delivery_state"] == "not_delivered" and not (root / "b.txt").exists()
            runtime.mcp.ok("herdr_fs_read", path="README.md")
            until(lambda count=refusals: len(audited(home, failed=True)) == count, "the audit entries")
            runtime.kill()
            runtime.start()
        status = home.start("status", "--json").first_json()
        assert status["paused"] and status["ok"] and status["layers"][1]["code"] == "paused"
        assert len(audited(home, failed=True)) == 6

        home.run("resume")
        assert RawMcp(runtime.url, token).call("herdr_fs_write", **write)["idempotent_replay"]
        assert not home.start("status", "--json").first_json()["paused"]
    assert home.json("pause") == {"paused": True, "stopped_commands": 0, "runtime_running": False}
    assert home.start("status", "--json").first_json()["paused"]


def test_a_pause_stops_a_connectors_commands_but_not_the_owners_nor_the_doctors_probe(home):
    with start_edge("server") as edge:
        edge.enrol(home)
        root = Workstation(home, home.repository()).start().root
        connector = connect(edge)
        theirs, ours = HeldCommand(root, "theirs"), HeldCommand(root, "ours")
        waiting = connector.begin(tool_call("herdr_exec", **theirs.arguments))
        start = {"root": str(root), "command": ours.arguments["command"]}
        session_id = call_tool(home.config, "herdr_exec_start", start)["session_id"]
        theirs.wait_until_running()

        assert home.json("pause")["stopped_commands"] == 1
        assert "finished" not in payload(finish(waiting)[1])["output"]
        assert connector.call("herdr_inspect")["code"] == "paused"
        assert call_tool(home.config, "herdr_exec_read", {"session_id": session_id})["running"]
        assert home.start("doctor", "--json").first_json()["chain_verified"]
        ours.release()


def read(client, path):
    answer = client.call("herdr_fs_read", path=str(path))
    return answer.get("code") or answer["content"]


def test_roots_are_added_and_removed_at_once_for_every_client_and_saved(home):
    first, second, paned = (home.repository(name) for name in ("first", "second", "paned"))
    save_config(home.config, roots=(str(first),))
    with StandInHerdr(home) as herdr, ServedRuntime(home) as runtime:
        stdio = home.start("serve", "--stdio")
        assert ask(stdio, tool_call("herdr_fs_read", path=str(first / "README.md")))["ok"]
        herdr.open_pane(paned, shell=False)
        until(lambda: read(runtime.mcp, paned / "README.md") == "# Project\n")
        assert home.start("status", "--json").first_json()["pane_roots"] == [str(paned)]

        assert home.json("root", "add", "second", cwd=second.parent)["added"] == str(second)
        assert read(runtime.mcp, second / "README.md") == "# Project\n"
        assert home.json("root", "remove", first)["still_served_by"] == []
        assert read(runtime.mcp, first / "README.md") == "outside_managed_roots"
        assert not ask(stdio, tool_call("herdr_fs_read", path=str(first / "README.md")))["ok"]
        assert read_config(home.config)["roots"] == [str(second)]
        assert [(row["path"], row["kind"], row["saved"]) for row in home.json("root", "list")["roots"]] == [
            (str(second), "named", True),
            (str(paned), "git", False),
        ]
        for verb, folder, cause in (("remove", paned, "pane_roots"), ("add", first / "x", "not a folder")):
            refused = home.run("root", verb, folder, check=False)
            assert refused.returncode == 1 and cause in refused.stderr


@pytest.fixture
def site(tmp_path):
    """A checkout with `docs` and `src`, and a way to start afresh on it, as a restart does."""
    repo = tmp_path.resolve() / "repo"
    for name in (".git", "docs", "src"):
        (repo / name).mkdir(parents=True)

    def policy(pane=None, **settings):
        panes = {"p": SimpleNamespace(cwd=str(pane))} if pane else {}
        named = {key: tuple(map(str, value)) for key, value in settings.items() if key != "pane_roots"}
        settings = Settings(home=tmp_path / "settings", **settings | named)
        return Policy(settings, SimpleNamespace(revision=0, panes=panes))

    def swap(target=".."):
        shutil.rmtree(repo / "docs")
        (repo / "docs").symlink_to(target)

    return SimpleNamespace(repo=repo, docs=repo / "docs", policy=policy, swap=swap)


def served(policy, caller=None):
    return [root.path for root in policy.roots.of(caller or owner("cli"))]


@pytest.mark.parametrize("target", [".", "..", "src", "/"])
@pytest.mark.parametrize("used_before", [True, False])
def test_no_root_limit_or_write_root_follows_a_symlink_put_in_its_place(site, target, used_before):
    limited = Caller("c", "c", frozenset(), "edge", (str(site.docs),))
    if used_before:
        assert served(site.policy(roots=[site.docs])) == [str(site.docs)]
        assert served(site.policy(roots=[site.repo]), limited) == [str(site.docs)]
        assert site.policy(write_roots=[site.docs]).roots.owner_allows_changes(str(site.docs))
    site.swap(target)
    whole = site.policy(roots=[site.repo])
    assert served(whole, limited) == [] and not whole.sees(limited, str(site.repo / "src"))
    assert served(site.policy(pane=site.docs)) == []
    if used_before:
        assert served(site.policy(roots=[site.docs])) == []
        assert served(site.policy(), owner("stdio", (str(site.docs),))) == []
        assert not site.policy(write_roots=[site.docs]).roots.owner_allows_changes(str(site.repo / "src"))


def test_a_symlink_that_the_owner_named_is_served_and_panes_can_be_left_out(site):
    link = site.repo.with_name("link")
    link.symlink_to(site.repo)
    limited = Caller("c", "c", frozenset(), "edge", (str(link / "src"),))
    assert served(site.policy(roots=[link])) == served(site.policy(pane=link)) == [str(site.repo)]
    assert served(site.policy(roots=[link]), limited) == [str(site.repo / "src")]
    assert served(site.policy(pane=site.repo, roots=[site.docs], pane_roots=False)) == [str(site.docs)]


def test_a_running_runtime_drops_a_swapped_root_and_status_says_why(home):
    repo = home.repository(files={"docs/a.md": "a", "private.txt": "private"})
    save_config(home.config, roots=(str(repo / "docs"),))
    with ServedRuntime(home) as runtime:
        shutil.rmtree(repo / "docs")
        (repo / "docs").symlink_to(".")
        until(lambda: runtime.mcp.ok("herdr_inspect")["roots"] == [])
        assert read(runtime.mcp, repo / "docs/private.txt") == "outside_managed_roots"
        findings = home.start("status", "--json").first_json()["layers"][1]["findings"]
        assert "root_moved" in [finding["code"] for finding in findings]
        home.run("root", "add", repo / "docs")
        assert read(runtime.mcp, repo / "private.txt") == "private"
        assert read_config(home.config)["roots"] == [str(repo)]


def test_stdio_takes_over_with_the_limits_saved_since_and_those_of_the_last_runtime(home):
    root = home.repository()
    at_once = f"import {stdio_backend.__name__} as b; b._SUCCESSOR_WAIT_S = 0"
    with ServedRuntime(home, root, env={"HERDR_MCP_WRITE_ROOTS": str(root / "src")}):
        program = f"{at_once}; from herdr_mcp.cli.main import main; main()"
        stdio = home.spawn([home.program[0], "-c", program, "serve", "--stdio", "--root", root])
        assert ask(stdio, tool_call("herdr_inspect"))["ok"]
        save_config(home.config, readonly=True)
    assert ask(stdio, tool_call("herdr_exec", command="touch ran"))["code"] == "readonly_mode"
    assert call_tool(home.config, "herdr_exec", {"command": "touch ran"})["code"] == "readonly_mode"
    info = control(home.config, "info")
    assert (info["pid"], info["write_roots"]) == (stdio.pid, [str(root / "src")])


@pytest.mark.parametrize(
    ("own", "inherited", "expected"),
    [
        ({}, {"readonly": True, "pane_roots": False}, {"readonly": True, "pane_roots": False}),
        ({"write_roots": ("/a", "/c")}, {"write_roots": ["/a/b"]}, {"write_roots": ("/a/b",)}),
        ({"write_roots": ("/a",)}, {"write_roots": ["/b"]}, {"readonly": True}),
        ({"write_roots": ("/a",)}, {}, {"write_roots": ("/a",)}),
        ({"sandbox_write": ("/a", "/b")}, {"sandbox_write": ["/b", "/c"]}, {"sandbox_write": ("/b",)}),
    ],
)
def test_a_successor_keeps_the_stricter_of_each_limit(tmp_path, own, inherited, expected):
    plain = Settings(home=tmp_path)
    assert no_looser(replace(plain, **own), inherited) == replace(plain, **expected)
