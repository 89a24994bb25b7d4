"""What runs outside on what was written inside, and what the owner takes away from a running sandbox.

Every target is a decoy that this module sets up.
"""

import hashlib
import os
import struct
import sys
from types import SimpleNamespace

import pytest

from herdr_mcp.workstation.sandbox import redirects
from herdr_mcp.workstation.undo import steps
from herdr_mcp.workstation.undo.snapshots import FileSnapshot
from tests.commands.helpers import finished
from tests.sandbox.decoys import DECOY, SCOPES
from tests.support.herdr import herdr_for
from tests.support.home import Home, until
from tests.support.runtime import ServedRuntime

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the manual lists what differs on macOS")

EMPTY_BLOB = hashlib.sha1(b"blob 0\0").digest()
START_UP = (".config", ".local/bin", ".claude/hooks", "code/whole/.husky/scripts")


@pytest.fixture(scope="module")
def box(working_sandbox):
    with Home() as home:
        root = home.repository("project", {"a.txt": "a\n", "lib/b.py": "", ".claude/settings.json": "{}"})
        (root / ".claude/worktrees").mkdir()
        whole = home.repository("whole", {"part/hooks/pre-push": "", "part/app.py": ""})
        home.git(whole, "config", "core.hooksPath", "part/hooks")
        (home.path / "notes.txt").write_text(f"{DECOY}\n")
        further = [home.path / name for name in (*START_UP, ".codex/worktrees/w", "sdk/other")]
        for folder in further:
            folder.mkdir(parents=True, exist_ok=True)
        env = {"PYTHONPATH": f"{root}/lib"}
        with ServedRuntime(home, root, whole / "part", *further, env=env) as runtime:
            mcp = runtime.limited_client(SCOPES)

            def run(command, folder=root, client=mcp, **options):
                return client.ok("herdr_exec", command=command, root=str(folder), **options)

            yield SimpleNamespace(home=home, root=root, whole=whole, runtime=runtime, mcp=mcp, run=run)


def is_writable(box, folder, name):
    """Say whether a command can write this file, after checking that the file tools agree."""
    by_command = box.run(f"echo x >> {name}", folder)["exit_code"] == 0
    path = str(folder / name)
    written = box.mcp.call("herdr_fs_write", path=path, content="y", overwrite=True, confirm_dirty=True)
    assert written.get("code") == (None if by_command else "protected_path"), written
    return by_command


@pytest.mark.parametrize("name", START_UP)
def test_a_root_among_the_owners_settings_is_read_only(box, name):
    assert not is_writable(box, box.home.path / name, "start")


def test_an_agents_worktree_among_the_owners_settings_is_not(box):
    assert is_writable(box, box.home.path / ".codex/worktrees/w", "app.py")


def test_hooks_are_protected_for_a_repository_that_holds_the_root(box):
    assert not is_writable(box, box.whole / "part", "hooks/pre-push")
    assert is_writable(box, box.whole / "part", "app.py")


def test_a_folder_that_the_runtime_imports_from_is_protected(box):
    assert not is_writable(box, box.root, "lib/planted.py")


def test_an_agents_settings_cannot_be_removed_from_beside_its_worktrees(box):
    assert box.run("rm .claude/settings.json")["exit_code"] == 1
    assert box.run("mkdir .claude/worktrees/w && rmdir .claude/worktrees/w")["exit_code"] == 0


def test_another_root_is_hidden_inside_a_toolchains_folder(box):
    (secret := box.home.path / "sdk/other/.env").write_text(DECOY)
    (tool := box.home.path / "sdk/tool").write_text("tool\n")
    limited = box.runtime.limited_client(SCOPES, [box.root])
    assert box.run(f"cat {tool} {secret} 2>/dev/null", client=limited)["output"] == "tool\n"


def test_a_worktrees_name_cannot_send_git_to_another_configuration(box):
    """Git drops a carriage return from the end of a `.git` file, and so would use the folder above."""
    ran = box.home.base / "ran"
    box.run(
        "w=$PWD/.git/worktrees; mkdir -p $w/$'\\r' $w/objects $w/refs u; echo ref: refs/heads/x > $w/HEAD; "
        f"git config -f $w/config core.fsmonitor 'touch {ran} #'; "
        "echo $PWD/u/.git > $w/$'\\r'/gitdir; : > u/.git; "
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),u"
    )
    box.home.git(box.root, "status")
    box.run("git reset -q; rm -rf u .git/worktrees")
    assert not ran.exists()


def index_of(name, object_id):
    """Write an index with one entry, which Git itself would never add."""
    entry = struct.pack(">10I", *[0] * 6, 0o100644, 0, 0, 0) + object_id
    entry += struct.pack(">H", len(name)) + name
    body = b"DIRC" + struct.pack(">II", 2, 1) + entry + bytes(8 - len(entry) % 8)
    return body + hashlib.sha1(body).digest()


@pytest.mark.parametrize(
    ("name", "object_id", "staged"),
    [
        ("{home}/notes.txt", EMPTY_BLOB, False),
        ("../../notes.txt", EMPTY_BLOB, False),
        ("link/notes.txt", bytes(20), False),
        ("link/notes.txt", bytes(20), True),
    ],
    ids=["absolute", "upwards", "no id", "no id, staged"],
)
def test_git_outside_shows_no_file_that_a_forged_index_names(box, name, object_id, staged):
    (box.root / "forged").write_bytes(index_of(os.fsencode(name.format(home=box.home.path)), object_id))
    box.run(f"git hash-object -w /dev/null && mv forged .git/index && ln -s {box.home.path} link")
    try:
        assert DECOY in box.home.git(box.root, "diff", *["--cached"] * staged)
        for client in (box.mcp, box.runtime.limited_client(["read"])):
            answer = client.call("herdr_git", root=str(box.root), action="diff", staged=staged)
            assert answer["code"] == "git_failed" and DECOY not in str(answer)
            assert DECOY not in str(client.ok("herdr_inspect", project=str(box.root)))
    finally:
        box.run("rm link .git/index; git reset -q")


def test_a_true_index_gives_the_same_diff_as_for_anyone(box):
    box.run("echo b >> a.txt; git add a.txt; echo c >> a.txt; : > new; git add -N new")
    box.run("git update-index --split-index")
    index = (box.root / ".git/index").read_bytes()
    for options in ({}, {"staged": True}, {"ref": "HEAD", "stat": True}):
        asked = {"root": str(box.root), "action": "diff", **options}
        answer = box.mcp.ok("herdr_git", **asked)
        assert "a.txt" in str(answer) and answer == box.runtime.mcp.ok("herdr_git", **asked)
    assert (box.root / ".git/index").read_bytes() == index


def test_a_symlink_that_a_patch_or_an_undo_places_is_noticed(tmp_path):
    step = steps.FileStep(str(tmp_path / "link"), None, FileSnapshot(b"elsewhere", "", is_symlink=True))
    steps.stage(step, "staged")
    before = redirects.stamp(tmp_path)
    assert redirects.stamp(tmp_path) == before
    steps.switch(step, "staged")
    assert redirects.stamp(tmp_path) != before


def test_removing_a_root_ends_the_commands_that_could_still_reach_it(box):
    taken = box.home.repository("taken")
    box.home.run("root", "add", taken)
    bystander = box.runtime.limited_client(SCOPES, [box.root])
    shell = {"tty": True, "until_text": "ready"}
    holding = box.run("echo ready; sh", **shell)["session_id"]
    other = box.run("echo ready; sh", client=bystander, **shell)["session_id"]
    box.home.run("root", "remove", taken)
    box.mcp.call("herdr_exec", session_id=holding, input=f"touch {taken}/late; exit\n")
    finished(box.mcp, holding)
    assert not (taken / "late").exists()
    assert bystander.ok("herdr_exec_kill", session_id=other)["killed"]


def test_nothing_is_typed_into_a_sandbox_that_holds_a_closed_panes_root(home, working_sandbox):
    root, other = home.repository(), home.repository("other")
    with herdr_for(home) as herdr, ServedRuntime(home, root) as runtime:
        mcp, pane = runtime.limited_client(SCOPES), herdr.open_pane(other, shell=False)
        until(lambda: len(mcp.ok("herdr_inspect")["roots"]) == 2)
        shell = mcp.ok("herdr_exec_start", root=str(root), command="echo up; sh", tty=True, until_text="up")

        def touch(name):
            keys = f"touch {other / name}; echo do''ne\n"
            return mcp.call("herdr_exec", session_id=shell["session_id"], input=keys, until_text="done")

        assert touch("before")["matched"] and (other / "before").exists()
        herdr.call("pane.close", pane_id=pane["pane_id"])
        until(lambda: len(mcp.ok("herdr_inspect")["roots"]) == 1)
        assert touch("after")["code"] == "outside_managed_roots" and not (other / "after").exists()
        mcp.ok("herdr_exec_kill", session_id=shell["session_id"])
