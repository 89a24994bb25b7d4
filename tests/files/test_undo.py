import json
import os
import sys
import time
from contextlib import closing

import pytest

from herdr_mcp.core.settings import Settings
from herdr_mcp.core.stored import write_stored
from herdr_mcp.workstation.undo.history import History
from tests.support.runtime import ServedRuntime
from tests.support.trees import envelope, fill, picture


def write(mcp, path, content):
    return mcp.ok("herdr_fs_write", path=str(path), content=content, overwrite=True)["change_id"]


def undo(mcp, change_id):
    return mcp.call("herdr_call", method="herdr_mcp.change.undo", params=json.dumps({"change_id": change_id}))


def listed(mcp, **params):
    return [change["change_id"] for change in mcp.method("herdr_mcp.change.list", **params)["changes"]]


def test_undo_is_refused_whole_if_any_file_has_changed_since(mcp, folder):
    text = envelope("*** Add File: a", "+1", "*** Add File: b", "+2")
    change = mcp.ok("herdr_fs_patch", root=str(folder), patch=text)["change_id"]
    before = picture(fill(folder, {"b": "the owner's"}))
    refusal = undo(mcp, change)
    assert (refusal["code"], refusal["files"], picture(folder)) == ("file_changed", [f"{folder}/b"], before)
    fill(folder, {"b": "2\n"})
    assert undo(mcp, change)["result"]["restored"] == [f"{folder}/a", f"{folder}/b"]
    assert picture(folder) == {}
    assert [undo(mcp, name)["code"] for name in (change, "chg_none")] == [
        "already_undone",
        "change_not_found",
    ]


def test_an_undo_can_itself_be_undone(mcp, folder):
    change = write(mcp, fill(folder, {"a": "old"}) / "a", "new")
    assert undo(mcp, undo(mcp, change)["result"]["change_id"])["ok"]
    assert (folder / "a").read_text() == "new"
    assert undo(mcp, change)["ok"]
    assert (folder / "a").read_text() == "old"


def test_undo_leaves_what_the_change_did_not_do(mcp, folder):
    edit, creation = write(mcp, fill(folder, {"a": "old"}) / "a", "new"), write(mcp, folder / "x/y/z", "")
    fill(folder, {"x/theirs": ""})
    (folder / "a").chmod(0o700)
    assert undo(mcp, edit)["ok"] and undo(mcp, creation)["ok"]
    assert sorted(picture(folder)) == ["a", "x", "x/theirs"]
    assert (folder / "a").stat().st_mode & 0o777 == 0o700


@pytest.mark.skipif(sys.platform != "linux", reason="Python sets extended attributes on Linux only")
def test_a_deleted_file_comes_back_with_its_extended_attributes(mcp, folder):
    os.setxattr(fill(folder, {"a": "x"}) / "a", "user.note", b"kept")
    undo(mcp, mcp.ok("herdr_fs_patch", root=str(folder), patch=envelope("*** Delete File: a"))["change_id"])
    assert os.getxattr(folder / "a", "user.note") == b"kept"


def test_changes_are_listed_newest_first_in_pages_and_without_content(mcp, folder):
    made = [write(mcp, folder / "a", f"content {n}") for n in range(3)]
    page = mcp.method("herdr_mcp.change.list", root=str(folder), limit=2)
    newest = page["changes"][0]
    assert (newest["change_id"], newest["tool"], newest["undone"]) == (made[2], "herdr_fs_write", False)
    assert newest["files"] == [{"path": f"{folder}/a", "action": "update"}]
    assert page["truncated"] and "content" not in json.dumps(page)
    assert listed(mcp, root=str(folder), before=page["next_before"]) == made[:1]


def test_a_change_exists_only_for_callers_whose_roots_hold_all_of_it(served, folder):
    mine, other = write(served.mcp, folder / "mine/a", ""), write(served.mcp, folder / "other/a", "")
    text = envelope("*** Add File: mine/b", "*** Add File: other/b")
    both = served.mcp.ok("herdr_fs_patch", root=str(folder), patch=text)["change_id"]
    narrow, before = served.limited_client(["read", "write"], [folder / "mine"]), picture(folder)
    assert listed(narrow) == [mine]
    assert {undo(narrow, change)["code"] for change in (other, both)} == {"change_not_found"}
    assert picture(folder) == before
    assert undo(narrow, mine)["ok"]


def test_the_command_walks_back_through_changes_with_or_without_a_runtime(home):
    root = fill(home.path / "code", {"a": "0"})
    with ServedRuntime(home, root) as runtime:
        made = [write(runtime.mcp, root / "a", content) for content in "123"]
        assert made[2] in home.run("undo").stdout
        assert (root / "a").read_text() == "2"
        assert undo(runtime.mcp, made[2])["code"] == "already_undone"
    refusal = home.run("undo", made[0], check=False)
    assert refusal.returncode == 1 and "has changed since" in refusal.stderr
    assert home.json("undo")["undone_change_id"] == made[1]
    home.run("undo", made[0], env={"HERDR_MCP_READONLY": "1"})
    assert (root / "a").read_text() == "0"
    assert "no change to undo" in home.run("undo", check=False).stderr
    assert home.run("undo", "--list").stdout.count("undone") == 3
    assert "herdr_mcp.change.undo" in home.run("audit", "--tool", "undo", "--limit", "1").stdout


def test_history_is_kept_within_its_size_and_age(home, monkeypatch):
    root = fill(home.path / "code", {"a": "0" * 300_000})
    with ServedRuntime(home, root, env={"HERDR_MCP_UNDO_MAX_MB": "1"}) as runtime:
        made = [write(runtime.mcp, root / "a", str(n % 10) * 300_000) for n in range(1, 21)]
        assert listed(runtime.mcp) == made[:-4:-1]
        assert undo(runtime.mcp, made[0])["code"] == "change_not_found"
    assert sum(path.stat().st_size for path in home.config.glob("undo*")) < 2 * 1024 * 1024
    now = time.time()
    # A clock that leaps ahead is not believed; one that the runtime has followed there is.
    for days, trusted_days, kept in ((400, 0, 3), (6.9, 6.9, 3), (7.1, 7.1, 0)):
        trust = {"trusted_ms": (now + trusted_days * 86400) * 1000, "leap_ms": 0, "leap_age_ms": 0}
        write_stored(home.config / "clock.json", trust)
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86400)
        with closing(History(Settings(home=home.config))) as history:
            assert len(history.find(lambda _: True, 99)) == kept
