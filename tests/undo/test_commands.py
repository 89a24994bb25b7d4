"""Commands' changes, as a connector and the owner meet them: results, diffs, undo and the audit log."""

import json
import random
import sys

import psutil
import pytest

from tests.support.chain import connect
from tests.support.checkpointed import COMMIT_ALL, changed
from tests.support.edges import start_edge
from tests.support.home import until
from tests.support.link_peers import wait_for_link
from tests.support.runtime import ServedRuntime
from tests.support.scripted import open_scripted
from tests.support.scripted_world import world_of_agents
from tests.support.trees import fill, picture


@pytest.fixture(scope="module")
def world():
    with world_of_agents() as created:
        yield created


@pytest.fixture
def root(world, request):
    created = world.home.repository(request.node.name[-40:], {"a.py": "one\n", ".gitignore": ".env\n"})
    world.herdr.open_pane(created)
    return created


def named(world, name, *scopes, roots=()):
    flags = [f"--name={name}", *(f"--scope={scope}" for scope in scopes), *(f"--root={r}" for r in roots)]
    return world.runtime.client(world.home.json("token", "create", *flags)["token"])


def attempt(client, method, **params):
    return client.call("herdr_call", method=f"herdr_mcp.change.{method}", params=json.dumps(params))


def test_undo_since_takes_back_a_wrecking_command_a_task_and_an_edit_made_through_the_edge(world, root):
    pane, gate = open_scripted(world.herdr, root), world.gate()
    world.mcp.ok("herdr_exec", root=str(root), command=f"mkdir lib; cd lib; echo x > x; {COMMIT_ALL}")
    fill(root, {"a.py": "uncommitted\r\n", "draft/run": "untracked", ".env": "KEY=1\n"})
    (root / ".env").chmod(0o600)
    (root / "draft/run").chmod(0o750)
    (root / "link").symlink_to("a.py")
    before = picture(root)
    with start_edge("server") as edge:
        edge.enrol(world.home)
        link = world.home.start("link", "run")
        wait_for_link(world.home)
        mcp, wreck = connect(edge), "git reset -q --hard; git clean -qfd; rm lib/x .env; exit 3"
        result = mcp.call("herdr_exec", root=str(root), command=wreck)
        task_id = mcp.call("herdr_prompt", target=pane["pane_id"], text=f"hold {gate}")["task_id"]
        fill(root, {"a.py": "the agent's\n", "agent/new": ""})
        world.release(gate)
        assert changed(world.reaches(task_id, "completed")) == {"a.py": "modified", "agent/new": "added"}
        assert mcp.call("herdr_fs_write", path=str(root / "tool/new"), content="text")["ok"]
        link.stop()
    gone = dict.fromkeys([".env", "draft/run", "lib/x", "link"], "deleted")
    assert (result["exit_code"], changed(result)) == (3, gone | {"a.py": "modified"})
    entry = world.home.json("audit", "--tool", "herdr_exec")["entries"][-1]
    assert (entry["command"], entry["exit_code"], entry["change_id"]) == (wreck, 3, result["change_id"])

    after, since = picture(root), ("--since", "1h", "--connector", entry["connector_id"])
    shown = world.home.run("diff", *since).stdout
    assert f"$ {wreck}  (exit 3)" in shown and "-uncommitted\\r\n" in shown and "+text\n" in shown
    declined = world.home.run("undo", *since, input="n\n", check=False)
    assert f"bring back  {root}/.env" in declined.stdout and "a push" in declined.stdout
    assert (declined.returncode, picture(root)) == (1, after)
    undo_id = world.home.run("undo", *since, input="y\n").stdout.split()[-1]
    assert picture(root) == before
    assert "nothing to undo" in world.home.run("undo", *since, "--yes", check=False).stderr
    world.home.run("undo", undo_id)
    assert picture(root) == after


def test_a_connector_sees_a_diff_without_secrets_and_only_in_its_roots(world, root):
    fill(root, {".env": "KEY=hunter2\n", "sub/b": ""})
    script = "echo KEY=hunter3 > .env; echo two >> a.py; seq 9000 > long # --token hunter4hunter4"
    change_id = world.mcp.ok("herdr_exec", root=str(root), command=script)["change_id"]
    writer, pages = named(world, "writer", "read", "write"), [{"next_offset": 0}]
    while "next_offset" in pages[-1]:
        pages.append(
            writer.method("herdr_mcp.change.diff", change_id=change_id, offset=pages[-1]["next_offset"])
        )
    diff = "".join(page["diff"] for page in pages[1:])
    assert len(pages) > 2 and "+two\n" in diff and diff.endswith("".join(f"+{n}\n" for n in range(1, 9001)))
    assert "a/.env" in diff and "hunter" not in json.dumps(pages) and "command" not in pages[1]
    assert "hunter4" not in world.mcp.method("herdr_mcp.change.list", limit=1)["changes"][0]["command"]
    narrow = named(world, "narrow", "read", roots=[root / "sub"])
    assert attempt(narrow, "diff", change_id=change_id)["code"] == "change_not_found"
    assert attempt(writer, "undo", change_id=change_id)["code"] == "secret_path_denied"
    assert "push" in world.mcp.method("herdr_mcp.change.undo", change_id=change_id)["hint"]
    assert (root / ".env").read_text() == "KEY=hunter2\n"


def test_a_secret_under_another_name_stays_out_of_a_diff(world, root):
    fill(root, {".env": "KEY=hunter2\n", "config.json": "hunter3\n"})
    reader = named(world, "reader", "read")
    for script in ("mv .env aside; echo two > a.py", "mv aside .env", "mv config.json secrets.json"):
        change_id = world.mcp.ok("herdr_exec", root=str(root), command=script)["change_id"]
        diff = reader.method("herdr_mcp.change.diff", change_id=change_id)["diff"]
        assert "hunter" not in diff and ("+two" in diff) == ("a.py" in script)
    assert "-hunter3" in world.home.run("diff", change_id).stdout


def test_an_undo_keeps_the_only_copy_of_a_file_that_it_cannot_bring_back(world, root):
    fill(root, {".gitignore": "*.db\n", "app/work.db": b"x" * 2_000_000})
    change_id = world.mcp.ok("herdr_exec", root=str(root), command="mv app moved")["change_id"]
    refusal = attempt(world.mcp, "undo", change_id=change_id)
    assert (root / "moved/work.db").exists()
    assert (refusal["code"], refusal["files"]) == ("file_changed", [f"{root}/moved/work.db"])
    assert "only copy" in refusal["message"]
    world.home.run("undo", change_id, "--force")
    assert not (root / "moved").exists()


def test_a_sandboxed_terminal_takes_no_input_once_one_of_its_roots_is_taken_away(world, root):
    boxed, other = named(world, "typist", "sandbox"), fill(world.home.path / "code/other", {"kept": ""})
    world.home.run("root", "add", str(other))
    shell = boxed.ok("herdr_exec_start", root=str(root), command="sh", tty=True, timeout_ms=1)["session_id"]

    def touch(name):
        keys = f"touch {other}/{name}; echo {name}$?\n"
        return boxed.call("herdr_exec", session_id=shell, input=keys, until_text=f"{name}0")

    assert touch("before")["ok"]
    world.home.run("root", "remove", str(other))
    refusal = touch("after")
    boxed.ok("herdr_exec_kill", session_id=shell)
    assert sorted(picture(other)) == ["before", "kept"] and refusal["code"] == "input_not_taken"


def test_what_a_connectors_own_command_wrote_needs_no_confirm_dirty(world, root):
    own, other = named(world, "own", "write", "exec"), named(world, "other", "write")
    assert not {"changed_files", "change_id"} & set(own.ok("herdr_exec", root=str(root), command="cat a.py"))
    own.ok("herdr_exec", root=str(root), command="echo formatted > a.py")
    edit = {"path": str(root / "a.py"), "old_string": "formatted", "new_string": "edited"}
    assert other.call("herdr_fs_edit", **edit)["code"] == "file_dirty_confirmation_required"
    own.ok("herdr_fs_edit", **edit)


def test_one_connector_is_undone_and_the_owners_later_work_takes_force(world, root):
    first, second = named(world, "First", "exec"), named(world, "Second", "exec")
    first.ok("herdr_exec", root=str(root), command="printf 'first\\033[2J' > a.py; touch first")
    second.ok("herdr_exec", root=str(root), command="touch second")
    fill(root, {"a.py": "the owner's"})
    assert "+first\\x1b[2J" in world.home.run("diff", "--connector", "first").stdout
    since = ("undo", "--since", "1h", "--connector", "first", "--yes", "--json")
    refusal = json.loads(world.home.run(*since, check=False).stdout)
    assert (refusal["code"], refusal["files"]) == ("file_changed", [f"{root}/a.py"])
    assert (root / "first").exists()
    world.home.run(*since, "--force")
    assert (sorted(picture(root)), (root / "a.py").read_text()) == ([".gitignore", "a.py", "second"], "one\n")


def test_a_background_command_reports_when_it_ends_even_across_a_restart(world, root):
    gate = world.home.base / "background.go"
    script = f"touch early; while [ ! -e {gate} ]; do sleep 0.05; done; rm a.py"
    session_id = world.mcp.ok("herdr_exec_start", root=str(root), command=script)["session_id"]
    until((root / "early").exists)
    world.mcp.ok("herdr_fs_write", path=str(root / "by_tool"), content="")
    world.runtime.kill()
    world.runtime.start()
    gate.touch()
    result = world.mcp.ok("herdr_exec_read", session_id=session_id, until_exit=True, wait_ms=30_000)
    assert changed(result) == {"early": "added", "a.py": "deleted"}
    world.mcp.method("herdr_mcp.change.undo", change_id=result["change_id"])
    assert sorted(picture(root)) == [".gitignore", "a.py", "by_tool"]


def test_a_sandboxed_command_is_undone_and_cannot_reach_the_stores(world, root):
    boxed, before = named(world, "boxed", "read", "write", "sandbox"), picture(root)
    server = boxed.ok("herdr_exec_start", root=str(root), command="sleep 600")["session_id"]
    look = f"cat {world.home.config}/checkpoints/*.sqlite3 {world.home.config}/undo.sqlite3 | head -c 6"
    result = boxed.ok("herdr_exec", root=str(root), command=f"echo two > a.py; {look}")
    assert "SQLite" in world.mcp.ok("herdr_exec", root=str(root), command=look)["output"]
    assert "SQLite" not in result["output"] and changed(result) == {"a.py": "modified"}
    assert "changed_files" not in boxed.ok("herdr_exec_kill", session_id=server)
    boxed.method("herdr_mcp.change.undo", change_id=result["change_id"])
    assert picture(root) == before


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_with_no_room_for_a_checkpoint_the_command_runs_and_says_so(home):
    root = fill(home.path / "code", {"a": "old"})
    with ServedRuntime(home, root, env={"HERDR_MCP_AUDIT_COMMANDS": "0"}) as runtime:
        runtime.mcp.ok("herdr_exec", command="true")
        fill(root, {"large": random.Random(0).randbytes(3_000_000)})
        process = psutil.Process(runtime.process.pid)
        process.rlimit(psutil.RLIMIT_FSIZE, (2_000_000, psutil.RLIM_INFINITY))
        result = runtime.mcp.ok("herdr_exec", command="echo new > a")
        assert "no checkpoint" in result["no_checkpoint"] and (root / "a").read_text() == "new\n"
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
        assert changed(runtime.mcp.ok("herdr_exec", command="rm large")) == {"large": "deleted"}
        assert "command" not in runtime.mcp.method("herdr_mcp.change.list")["changes"][0]
