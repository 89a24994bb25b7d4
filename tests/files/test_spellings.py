"""A file is known by what it is, however its path is typed."""

import os

import pytest

from tests.support.case_blind_disk import case_blind_disk
from tests.support.runtime import ServedRuntime
from tests.support.trees import envelope, fill, fresh, picture


@pytest.fixture(scope="module")
def mount(served):
    (served.root / "disk").mkdir()
    with case_blind_disk(served.root / "disk") as mounted:
        yield mounted


@pytest.fixture
def disk(mount):
    return fresh(mount, {})


def patch(mcp, root, *lines):
    return mcp.call("herdr_fs_patch", root=str(root), patch=envelope(*lines))


def contents(folder):
    return {name: data.decode() for name, (_, data) in picture(folder).items() if data is not None}


MOVE = ("*** Update File: readme.md", "*** Move to: README.md")


@pytest.mark.parametrize(
    ("lines", "text"),
    [
        (MOVE, "one\n"),
        ((*MOVE, "-one", "+two"), "two\n"),
        ((*MOVE, "*** Update File: Readme.md", "-one", "+two"), "two\n"),
        (("*** Delete File: readme.md", "*** Add File: README.md", "+new"), "new\n"),
    ],
)
def test_a_file_can_be_renamed_to_another_case_and_back(mcp, disk, lines, text):
    result = patch(mcp, fill(disk, {"readme.md": "one\n"}), *lines)
    assert contents(disk) == {"README.md": text}, result
    mcp.method("herdr_mcp.change.undo", change_id=result["change_id"])
    assert contents(disk) == {"readme.md": "one\n"}


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        (("*** Delete File: README.md", *MOVE), "not_found"),
        (("*** Add File: README.md", "+x"), "file_exists"),
        (("*** Add File: new", "+x", "*** Add File: NEW", "+y"), "file_exists"),
        (("*** Update File: docs/a", "*** Move to: Docs/a"), "invalid_patch"),
    ],
)
def test_two_spellings_of_one_file_never_cost_its_content(mcp, disk, lines, code):
    before = picture(fill(disk, {"readme.md": "one\n", "docs/a": "a\n"}))
    assert patch(mcp, disk, *lines)["code"] == code
    assert picture(disk) == before


def test_a_patch_that_spells_a_file_two_ways_keeps_both_edits(mcp, disk):
    fill(disk, {"é/b.txt": "1\n2\n"})
    patch(mcp, disk, "*** Update File: é/b.txt", "-1", "+one", "*** Update File: E\u0301/B.txt", "-2", "+two")
    assert contents(disk) == {"é/b.txt": "one\ntwo\n"}


@pytest.mark.parametrize("stored", ["c.txt", "C.TXT"])
def test_uncommitted_work_is_guarded_under_any_spelling(served, disk, stored):
    fill(disk, {"sub/c.txt": "committed\n"})
    for command in (["init", "-q", "--template="], ["add", "-A"], ["commit", "-qm", "First"]):
        served.home.git(disk, *command)
    (disk / "sub/c.txt").unlink()
    fill(disk, {f"sub/{stored}": "my work\n"})
    result = served.mcp.call("herdr_fs_write", path=f"{disk}/SUB/C.txt", content="x", overwrite=True)
    assert result["code"] == "file_dirty_confirmation_required"
    assert contents(disk) == {f"sub/{stored}": "my work\n"}


def test_roots_limits_and_secrets_hold_under_any_spelling(home, disk):
    fill(disk, {"Code/App/a": "a\n", "Code/App/.env": "KEY=1\n", "Code/Lib/b": "b\n", "Other/c": "c\n"})
    with ServedRuntime(home, disk / "code", env={"HERDR_MCP_WRITE_ROOTS": f"{disk}/CODE/app"}) as runtime:
        mcp, limited = runtime.mcp, runtime.limited_client(["read"], [disk / "cODE/aPP"])
        assert limited.ok("herdr_fs_read", path=f"{disk}/CODE/APP/A")["path"] == f"{disk}/Code/App/a"
        assert limited.call("herdr_fs_read", path=f"{disk}/Code/LIB/b")["code"] == "outside_managed_roots"
        assert mcp.call("herdr_fs_read", path="APP/.ENV")["code"] == "secret_path_denied"
        assert mcp.call("herdr_fs_read", path="../OTHER/c")["code"] == "outside_managed_roots"
        assert mcp.call("herdr_fs_write", path="LIB/new", content="")["code"] == "root_not_whitelisted"
        assert mcp.ok("herdr_fs_write", path="aPp/new", content="")["path"] == f"{disk}/Code/App/new"


@pytest.mark.skipif(os.uname().sysname == "Darwin", reason="needs a disk that tells case apart")
def test_where_case_counts_two_spellings_are_two_files(mcp, folder):
    fill(folder, {"b": "1\n", "B": "2\n"})
    patch(mcp, folder, "*** Update File: B", "-2", "+3", "*** Add File: c", "+4", "*** Add File: C", "+5")
    assert contents(folder) == {"b": "1\n", "B": "3\n", "c": "4\n", "C": "5\n"}


@pytest.mark.parametrize(
    ("stored", "typed", "content"),
    [
        ("a b%.py", "file://{}/a%20b%25.py", "1\n2\n"),
        ("f.py", "file://localhost{}/f.py", "1\n2\n"),
        ("f.py", "{}/f.py:2", "2\n"),
        ("f.py", "{}/f.py:2:5", "2\n"),
        ("f.py", "file://{}/f.py#L2", "2\n"),
        ("f:2", "{}/f:2", "1\n2\n"),
        ("Shot at 9.41\u202fAM.txt", "{}/Shot at 9.41 AM.txt", "1\n2\n"),
        ("cafe\u0301/e\u0301", "{}/café/é", "1\n2\n"),
        ("café", "{}/cafe\u0301", "1\n2\n"),
    ],
)
def test_a_path_is_taken_as_people_and_models_type_it(mcp, folder, stored, typed, content):
    path = typed.format(fill(folder, {stored: "1\n2\n"}))
    read = mcp.ok("herdr_fs_read", path=path)
    assert (read["path"], read["content"]) == (f"{folder}/{stored}", content)
    mcp.ok("herdr_fs_edit", path=path, old_string="2", new_string="two")
    assert contents(folder) == {stored: "1\ntwo\n"}


def test_a_loosely_typed_path_makes_no_stray_file_and_passes_no_gate(served, mcp, folder):
    fill(folder, {"f.py": "1\n2\n", ".env": "KEY=1\n"})
    (folder / "way\u202fout").symlink_to(fill(served.home.path, {"outside/x": "private\n"}) / "outside")
    before = picture(served.root / folder.name)
    for path in (f"{folder}/f.py:2", f"file://elsewhere{folder}/g", "https://example.invalid/g"):
        assert mcp.call("herdr_fs_write", path=path, content="x", overwrite=True)["code"] == "invalid_params"
    assert mcp.call("herdr_fs_read", path=f"{folder}/.env:1")["code"] == "secret_path_denied"
    assert mcp.call("herdr_fs_read", path=f"file://{folder}/%2Eenv")["code"] == "secret_path_denied"
    assert mcp.call("herdr_fs_read", path=f"{folder}/way out/x")["code"] == "symlink_escape"
    assert picture(folder) == before
    assert mcp.ok("herdr_fs_write", path=f"file://{folder}/new", content="x")["path"] == f"{folder}/new"
