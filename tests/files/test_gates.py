import errno
import json
import os
import sys
import threading
from contextlib import suppress

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from herdr_mcp.workstation.opening import reading
from herdr_mcp.workstation.os_errors import tool_error
from tests.support.herdr import herdr_for
from tests.support.home import until
from tests.support.runtime import ServedRuntime
from tests.support.trees import envelope, fill, fresh, picture

PRIVATE = "private words"
HIDDEN = "hidden words, of a length that nothing else has"


def reads(path):
    return [
        ("herdr_fs_read", {"path": path}),
        ("herdr_fs_image", {"path": path}),
        ("herdr_fs_list", {"path": path}),
        ("herdr_fs_list", {"path": path, "recursive": True}),
        ("herdr_fs_grep", {"root": path, "pattern": "words"}),
    ]


def changes(root, path):
    """Each would change a file that holds the line PRIVATE."""
    return [
        ("herdr_fs_edit", {"path": path, "old_string": "words", "new_string": "changed"}),
        ("herdr_fs_write", {"path": path, "content": "changed", "overwrite": True}),
        ("herdr_fs_patch", {"root": str(root), "patch": envelope(f"*** Update File: {path}", "+changed")}),
        (
            "herdr_fs_patch",
            {"root": str(root), "patch": envelope(f"*** Update File: {path}", "*** Move to: out")},
        ),
        ("herdr_fs_patch", {"root": str(root), "patch": envelope(f"*** Delete File: {path}")}),
    ]


def codes(mcp, calls, **more):
    return {mcp.call(tool, **arguments, **more).get("code") for tool, arguments in calls}


def committed(served, files):
    root = fresh(served.root, files)
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "First"]):
        served.home.git(root, *command)
    return root


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("~/code-next-door/file", "outside_managed_roots"),
        ("{folder}/../../code-next-door/file", "outside_managed_roots"),
        ("{folder}/away/file", "symlink_escape"),
        ("{folder}/away/not-there", "symlink_escape"),
        ("{folder}/.env", "secret_path_denied"),
        ("{folder}/.git/config", "secret_path_denied"),
        ("{folder}/keys/id_ed25519", "secret_path_denied"),
        ("{folder}/alias/config", "secret_path_denied"),
        ("{folder}/\\x5c/../.env", "secret_path_denied"),
    ],
)
def test_a_refused_path_is_neither_read_nor_changed(served, folder, path, code):
    outside = fill(served.home.path / "code-next-door", {"file": PRIVATE})
    fill(folder, dict.fromkeys([".env", ".git/config", "keys/id_ed25519"], PRIVATE))
    (folder / "away").symlink_to(outside)
    (folder / "alias").symlink_to(".git")
    before = picture(folder), picture(folder / ".git"), picture(outside)
    path = path.format(folder=folder)
    assert codes(served.mcp, reads(path) + changes(folder, path)) == {code}
    assert (picture(folder), picture(folder / ".git"), picture(outside)) == before


def test_listing_and_search_hide_the_secrets_that_reading_refuses(mcp, folder):
    secret = [".env", ".env.local", "a/server.pem", "a/.ssh/config", "secrets/db.txt", "credentials.json"]
    plain = [".env.example", "a/id_rsa.pub", "secrets.py", "secrets/store.py", "tokenizer.py"]
    fill(folder, dict.fromkeys(secret + plain, "words"))
    assert {
        name for name in secret + plain if mcp.call("herdr_fs_read", path=str(folder / name))["ok"]
    } == set(plain)
    for glob in (None, "*"):
        listed = mcp.ok("herdr_fs_list", path=str(folder), recursive=True, glob=glob)["entries"]
        assert {entry["name"] for entry in listed if entry["type"] == "file"} == set(plain)
        found = mcp.ok("herdr_fs_grep", root=str(folder), pattern="words", glob=glob)
        assert {match["file"] for match in found["matches"]} == set(plain)
        assert found["skipped"] == {"secret": len(secret)}
    assert [entry["name"] for entry in mcp.ok("herdr_fs_list", path=str(folder / "a"))["entries"]] == [
        "id_rsa.pub"
    ]


@pytest.fixture(scope="module")
def maze(served):
    outside = fill(served.home.path / "outside", dict.fromkeys(["file", "sub/file"], HIDDEN))
    root = fresh(served.root, dict.fromkeys([".env", "sub/.git/file", "sub/.env"], HIDDEN))
    links = {"out": outside, "up": "../..", "here": ".", "loop": "loop", "alias": ".env", "git": "sub/.git"}
    links |= {"dangling": outside / "new", "sub/back": "../out", "knot": "loop/../out"}
    return root, outside, links


PART = st.sampled_from(
    [
        *("..", "..", ".", "", "sub", "file", "new", "outside", ".env", ".ENV", ".git", ".g\u200cit", "~"),
        *(
            "out",
            "up",
            "here",
            "loop",
            "alias",
            "git",
            "dangling",
            "back",
            "knot",
            "\\x2e\\x2e",
            "\\xff",
            "\0",
        ),
    ]
)


@settings(max_examples=120)
@given(st.sampled_from(["{root}", "/{root}", "~", "{name}"]), st.lists(PART, min_size=1, max_size=4))
def test_no_path_however_spelt_reaches_outside_a_root_or_into_a_secret(served, maze, start, parts):
    root, outside, links = maze
    for name, target in links.items():
        (root / name).unlink(missing_ok=True)
        (root / name).symlink_to(target)

    def protected():
        return (
            picture(outside),
            picture(root / "sub/.git"),
            sorted(os.listdir(served.home.path)),
            [(root / name).read_text() for name in (".env", "sub/.env")],
        )

    before = protected()
    path = "/".join([start.format(root=root, name=root.name), *parts])
    # Even a broken gate must not let this test out of its own folder.
    aimed_at = os.path.realpath(
        served.root / path.replace("~", str(served.home.path), start == "~").replace("\0", "0")
    )
    assume(aimed_at.startswith(f"{served.home.base}/"))
    for tool, arguments in reads(path) + changes(root, path):
        result = served.mcp.call(tool, **arguments)
        assert result.get("code") != "internal_error"
        assert "hidden" not in json.dumps(result)
        assert not any(entry["size"] == len(HIDDEN) for entry in result.get("entries", ()))
    assert protected() == before


def test_a_symlink_swapped_in_after_the_gates_is_not_followed(served, folder):
    outside = fill(served.home.path / "swapped", {"file": PRIVATE})
    fill(folder, {"real/file": "public words"})
    (folder / "link").symlink_to(outside)
    before, done = picture(outside), threading.Event()

    def swap():
        while not done.wait(0.0001):
            for name in ("real", "link"):
                with suppress(OSError):
                    os.rename(folder / name, folder / "dir")
                    done.wait(0.0001)
                    os.rename(folder / "dir", folder / name)

    thread = threading.Thread(target=swap)
    thread.start()
    try:
        calls = reads(f"{folder}/dir/file") + changes(folder, f"{folder}/dir/file")[:1]
        for tool, arguments in calls * 50:
            result = served.mcp.call(tool, **arguments)
            assert "private" not in json.dumps(result) and result.get("code") != "internal_error"
    finally:
        done.set()
        thread.join()
    assert picture(outside) == before


def test_opening_refuses_a_symlink_at_any_depth(folder):
    fill(folder, {"real/file": "x"})
    (folder / "link").symlink_to("real")
    (folder / "real/alias").symlink_to("file")
    for path in ("link/file", "real/alias"):
        with pytest.raises(OSError) as refusal, reading(str(folder / path)):
            pass
        assert tool_error(refusal.value, path).code == "symlink_escape"


def test_a_root_named_through_a_symlink_serves_its_files_by_either_name(home):
    real = fill(home.path / "real", {"a": "words"})
    (home.path / "link").symlink_to(real)
    with ServedRuntime(home, home.path / "link") as runtime:
        for path in ("~/link/a", "~/real/a", "a"):
            assert runtime.mcp.ok("herdr_fs_read", path=path)["content"] == "words"


@pytest.mark.parametrize(
    ("env", "code"),
    [
        ({"HERDR_MCP_READONLY": "1"}, "readonly_mode"),
        ({"HERDR_MCP_WRITE_ROOTS": "~/other"}, "root_not_whitelisted"),
    ],
)
def test_the_owners_limits_refuse_every_change_and_undo(home, env, code):
    root = fill(home.path / "code", {"file": PRIVATE})
    with ServedRuntime(home, root) as runtime:
        change = runtime.mcp.ok("herdr_fs_write", path="made", content="x")["change_id"]
    before = picture(root)
    undo = ("herdr_call", {"method": "herdr_mcp.change.undo", "params": json.dumps({"change_id": change})})
    with ServedRuntime(home, root, env=env) as runtime:
        assert codes(runtime.mcp, [*changes(root, "file"), undo]) == {code}
        assert runtime.mcp.ok("herdr_fs_read", path="file")["content"] == PRIVATE
    assert picture(root) == before


def test_a_connector_is_held_to_its_scopes_and_roots(served, folder):
    before = picture(fill(folder, {"mine/file": PRIVATE, "other/file": PRIVATE}))
    mine, other = folder / "mine", str(folder / "other/file")
    assert codes(served.limited_client(["read"]), changes(mine, str(mine / "file"))) == {"insufficient_scope"}
    narrow = served.limited_client(["read", "write"], [mine])
    assert codes(narrow, reads(other) + changes(mine, other)) == {"outside_managed_roots"}
    assert picture(folder) == before


def test_a_working_agent_holds_changes_back_until_confirmed(home):
    root = home.repository(files={"file": PRIVATE})
    with herdr_for(home) as herdr:
        herdr.report(herdr.open_pane(root)["pane_id"], "working")
        with ServedRuntime(home) as runtime:
            rehearsal = {"root": str(root), "patch": envelope("*** Delete File: file"), "dry_run": True}
            until(lambda: runtime.mcp.call("herdr_fs_patch", **rehearsal).get("code") == "agent_working")
            before = picture(root)
            assert codes(runtime.mcp, changes(root, "file")) == {"agent_working"}
            assert picture(root) == before
            change = runtime.mcp.ok("herdr_fs_write", path="new", content="", confirm_busy=True)["change_id"]
            undo = runtime.mcp.call(
                "herdr_call", method="herdr_mcp.change.undo", params=json.dumps({"change_id": change})
            )
            assert (undo["code"], (root / "new").exists()) == ("agent_working", True)
            runtime.mcp.method("herdr_mcp.change.undo", change_id=change, confirm_busy=True)
            assert picture(root) == before


@pytest.mark.parametrize("name", ["modified", "staged", "new/untracked"])
def test_uncommitted_work_needs_confirming_once(served, name):
    mcp, root = served.mcp, committed(served, {"modified": "old", "staged": "old"})
    fill(root, {name: PRIVATE})
    served.home.git(root, "add", "staged")
    before, path = picture(root), str(root / name)
    assert codes(mcp, changes(root, path)) == {"file_dirty_confirmation_required"}
    assert codes(mcp, changes(root, path), expected_sha256="0" * 64, confirm_dirty=True) == {"file_changed"}
    assert picture(root) == before
    for consent in (
        {"confirm_dirty": True},
        {"expected_sha256": mcp.ok("herdr_fs_read", path=path)["sha256"]},
    ):
        first = mcp.ok("herdr_fs_edit", path=path, old_string="words", new_string="one", **consent)
        second = mcp.ok("herdr_fs_edit", path=path, old_string="one", new_string="two")
        for change in (second, first):
            mcp.method("herdr_mcp.change.undo", change_id=change["change_id"])
        assert codes(mcp, changes(root, path)) == {"file_dirty_confirmation_required"}


def test_clean_and_ignored_files_need_no_confirming_until_someone_else_writes(served):
    root = committed(served, {"clean": "words", "other": "old", ".gitignore": "built\n"})
    fill(root, {"built": "words", "other": "dirty"})
    for name in ("clean", "built"):
        served.mcp.ok("herdr_fs_edit", path=str(root / name), old_string="words", new_string="ours")
    fill(root, {"clean": PRIVATE})
    assert codes(served.mcp, changes(root, str(root / "clean"))) == {"file_dirty_confirmation_required"}


@pytest.mark.parametrize("mark", ["--skip-worktree", "--assume-unchanged"])
def test_local_edits_that_git_was_told_to_overlook_need_confirming(served, mark):
    root = committed(served, {"file": "old"})
    served.home.git(root, "update-index", mark, "file")
    fill(root, {"file": PRIVATE})
    assert codes(served.mcp, changes(root, str(root / "file"))) == {"file_dirty_confirmation_required"}
    assert (root / "file").read_text() == PRIVATE


@pytest.mark.parametrize("path", ["new/", "new/.", "new/sub/.."])
def test_a_path_that_names_a_folder_makes_no_file(mcp, folder, path):
    assert mcp.call("herdr_fs_write", path=f"{folder}/{path}", content="x")["code"] == "is_a_directory"
    assert picture(folder) == {}


def test_a_file_counts_as_dirty_when_git_cannot_say(served):
    root = committed(served, {"file": PRIVATE})
    fill(root, {".git/index": "damaged"})
    assert codes(served.mcp, changes(root, str(root / "file"))) == {"file_dirty_confirmation_required"}
    assert (root / "file").read_text() == PRIVATE


def test_no_file_tool_runs_a_program_that_the_repository_names(served):
    root = committed(served, {"file": "old words", ".gitattributes": "* filter=spy\n"})
    mark = served.home.path / "ran"
    for key in ("core.fsmonitor", "filter.spy.clean"):
        served.home.git(root, "config", key, f"touch {mark}; cat")
    os.utime(root / "file", (1, 1))
    codes(served.mcp, reads(str(root)))
    served.mcp.ok("herdr_fs_edit", path=str(root / "file"), old_string="old", new_string="new")
    assert not mark.exists()
    served.home.git(root, "status")
    assert mark.exists()


def test_macos_privacy_protection_is_told_from_permissions_and_absence(monkeypatch):
    def code(number):
        return tool_error(OSError(number, os.strerror(number)), "~/Documents/a").code

    monkeypatch.setattr(sys, "platform", "darwin")
    expected = ["macos_tcc_access_blocked", "permission_denied", "not_found"]
    assert [code(errno.EPERM), code(errno.EACCES), code(errno.ENOENT)] == expected
    monkeypatch.setattr(sys, "platform", "linux")
    assert code(errno.EPERM) == "permission_denied"
