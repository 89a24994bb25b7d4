import codecs
import os
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.files.document import Document
from herdr_mcp.workstation.files.hunks import apply_hunks
from herdr_mcp.workstation.files.patch_text import parse_patch
from tests.support.trees import envelope, fill, fresh, picture

CLASSES = "class A:\n    def run():\n        pass\nclass B:\n    def run():\n        pass\n"


def patch(mcp, root, text, **more):
    return mcp.call("herdr_fs_patch", root=str(root), patch=text, **more)


def update(*lines):
    return envelope("*** Update File: f", *lines)


def unified(*lines):
    return "\n".join(["--- a/f", "+++ b/f", *lines, ""])


def test_one_patch_adds_updates_moves_and_deletes_and_one_undo_takes_it_back(mcp, folder):
    fill(folder, {"edit": "a\nb\n", "gone": b"\0binary", "old": "x\n", "moved": "same\n"})
    for name in ("old", "gone"):
        (folder / name).chmod(0o750)
    (folder / "link").symlink_to("edit")
    os.link(folder / "moved", folder / "twin")
    before = picture(folder)
    text = envelope(
        *("*** Add File: new/deep/file", "+one", "+", "+three"),
        *("*** Update File: edit", "@@", " a", "-b", "+c"),
        *("*** Update File: old", "*** Move to: sub/renamed", "-x", "+y"),
        *("*** Update File: moved", "*** Move to: there"),
        *("*** Delete File: gone", "*** Delete File: link"),
    )
    rehearsal = patch(mcp, folder, text, dry_run=True)
    assert (rehearsal["change_id"], picture(folder)) == (None, before)
    result = patch(mcp, folder, text)
    assert result["affected_files"] == rehearsal["affected_files"]
    assert [(file["action"], file["path"]) for file in result["affected_files"]] == [
        *(("add", "new/deep/file"), ("update", "edit"), ("move", "sub/renamed"), ("move", "there")),
        *(("delete", "gone"), ("delete", "link")),
    ]
    assert {name: content for name, (_, content) in picture(folder).items() if content} == {
        "new/deep/file": b"one\n\nthree\n",
        "edit": b"a\nc\n",
        "sub/renamed": b"y\n",
        "there": b"same\n",
        "twin": b"same\n",
    }
    assert (folder / "sub/renamed").stat().st_mode & 0o777 == 0o750
    assert (folder / "there").samefile(folder / "twin")
    mcp.method("herdr_mcp.change.undo", change_id=result["change_id"])
    assert picture(folder) == before
    assert (folder / "moved").samefile(folder / "twin")


@pytest.mark.parametrize(
    ("before", "text", "after"),
    [
        (b"a\r\nb\r\n", update(" a", "+new", " b"), b"a\r\nnew\r\nb\r\n"),
        (b"a\r\nb\r\n", unified("@@ -1,2 +1,3 @@", " a", "+new", " b"), b"a\r\nnew\r\nb\r\n"),
        (b"a\nb\r\nc\n", update("-a", "-b", "+A", "+B", " c"), b"A\nB\r\nc\n"),
        (b"a\rb\r", update(" a", "+new"), b"a\rnew\rb\r"),
        ("e\u0301\nu\u0308\n".encode(), update(" é", "-ü", "+x"), "e\u0301\nx\n".encode()),
        (codecs.BOM_UTF8 + b"a\nb\n", update("-a", "+x"), codecs.BOM_UTF8 + b"x\nb\n"),
        (codecs.BOM_UTF8 + b"a\n", unified("@@ -1 +1 @@", "-\ufeffa", "+\ufeffx"), codecs.BOM_UTF8 + b"x\n"),
        ("ä\r\n".encode("utf-16"), update("-ä", "+ö"), "ö\r\n".encode("utf-16")),
        ("café\n".encode("cp1252"), update(" café", "+thé"), "café\nthé\n".encode("cp1252")),
        ("ä\r\n".encode("utf-16"), envelope("*** Delete File: f", "*** Add File: f", "+ä"), "ä\n".encode()),
        (b"a\nb", update(" b", "+c"), b"a\nb\nc"),
        (b"a\r\nb", update("-b", "+c"), b"a\r\nc"),
        (b"a\n", update("+end"), b"a\nend\n"),
        (b"a\nb\n", update("@@ a", "+under"), b"a\nunder\nb\n"),
        (b"x\nx\n", update("-x", "+y", "*** End of File"), b"x\ny\n"),
        (b"x\nx\n", update("@@", "-x", "+1", "@@", "-x", "+2"), b"1\n2\n"),
        (b"a  \n\nb\n", update(" a", "", "-b", "+$& \\1"), b"a  \n\n$& \\1\n"),
        (b"a\n", update("-a", "+b").replace("\n", "\r\n"), b"b\n"),
        (b"a\n", "apply_patch <<'EOF'\n" + update("-a", "+b") + "EOF\n", b"b\n"),
        (b"a\n", "```diff\n" + unified("@@ ... @@", "-a", "+b") + "```\n", b"b\n"),
        (b"0\na\nb\n", unified("@@ -7,9 +7,1 @@", " a", "-b", "+c", "+d", ""), b"0\na\nc\nd\n"),
        (b"x\n-\nx\n", unified("@@ -3 +3 @@", "-x", "+y"), b"x\n-\ny\n"),
        (b"a\nb\n", unified("@@ -1,0 +2 @@", "+new"), b"a\nnew\nb\n"),
        (b"-- sql\n", unified("@@ -1 +1 @@", "--- sql", "+++ c"), b"++ c\n"),
        (b"a\n", "--- f.orig\t2020-01-01\n+++ f\t2020-01-02\n@@ -1 +1 @@\n-a\n+b\n-- \n2.39\n", b"b\n"),
        (
            CLASSES.encode(),
            update("@@ class B:", "@@     def run():", "-        pass", "+        go()"),
            CLASSES.encode()[:-5] + b"go()\n",
        ),
    ],
    ids=lambda _: "",
)
def test_a_hunk_changes_only_its_lines_and_follows_the_files_ways(mcp, folder, before, text, after):
    result = patch(mcp, fill(folder, {"f": before}), text)
    assert result["ok"], result
    assert (folder / "f").read_bytes() == after


@pytest.mark.parametrize(
    ("last", "code"),
    [
        (["*** Update File: f", "-absent", "+x"], "no_match"),
        (["*** Update File: f", "@@ class C:", "-        pass"], "no_match"),
        (["*** Update File: f", "-        pass"], "ambiguous_match"),
        (["*** Update File: none", "-a"], "not_found"),
        (["*** Delete File: none"], "not_found"),
        (["*** Delete File: sub"], "is_a_directory"),
        (["*** Add File: f", "+x"], "file_exists"),
        (["*** Update File: f", "*** Move to: sub/g"], "file_exists"),
        (["*** Add File: new/file/below", "+x"], "not_a_directory"),
        (["*** Add File: g", "no plus"], "invalid_patch"),
        (["*** Update File: f"], "invalid_patch"),
    ],
)
def test_a_patch_with_one_bad_part_changes_no_file(mcp, folder, last, code):
    before = picture(fill(folder, {"f": CLASSES, "sub/g": "a\n"}))
    text = envelope("*** Add File: new/file", "+x", "*** Update File: sub/g", "-a", "+b", *last)
    assert patch(mcp, folder, text)["code"] == code
    assert picture(folder) == before


@pytest.mark.parametrize(
    "text",
    [
        "",
        "just words",
        "*** Begin Patch\n*** Add File: g\n+cut sho",
        unified("@@ -1,3 +1,3 @@", "-a", "+x", "b", "-c", "+y"),
        "diff --git a/g b/g\nnew file mode 120000\n--- /dev/null\n+++ b/g\n@@ -0,0 +1 @@\n+f\n",
        "diff --git a/f b/f\nindex 1..2 100644\nBinary files a/f and b/f differ\n",
    ],
)
def test_a_patch_that_is_cut_short_or_unclear_is_refused(mcp, folder, text):
    before = picture(fill(folder, {"f": "a\nb\nc\n"}))
    assert patch(mcp, folder, text)["code"] == "invalid_patch"
    assert picture(folder) == before


def test_gits_copy_starts_from_the_source_as_it_was(mcp, folder):
    text = unified("@@ -1 +1 @@", "-a", "+b") + "diff --git a/f b/g\ncopy from f\ncopy to g\n"
    assert patch(mcp, fill(folder, {"f": "a\n"}), text)["ok"]
    assert [(folder / name).read_text() for name in "fg"] == ["b\n", "a\n"]


def test_a_failed_hunk_says_where_to_look(mcp, folder):
    fill(folder, {"f": CLASSES})
    assert patch(mcp, folder, update("-        pass"))["lines"] == [3, 6]
    closest = patch(mcp, folder, update(" class B:", "-  def run():"))["closest"]
    assert (closest["start_line"], closest["content"]) == (4, "class B:\n    def run():\n")


LINE = st.sampled_from(["a\n", "b\n", "c\n", "\n", "-- x\n", "++ y\n", "é\n", "@@\n", "a\r\n", " \n"])
FILE = st.tuples(st.lists(LINE, max_size=14).map("".join), st.sampled_from(["", "", "end"]), st.booleans())
TREE = st.dictionaries(st.sampled_from(["f", "two words", "sub/é", 'q"uote', "sub/deep/g"]), FILE, max_size=4)


def plant(folder, tree):
    for name, (body, end, executable) in tree.items():
        (fill(folder, {name: body + end}) / name).chmod(0o755 if executable else 0o644)
    return folder


def files_of(folder):
    return {name: (mode & 0o100, data) for name, (mode, data) in picture(folder).items() if data is not None}


@settings(max_examples=80)
@given(TREE, TREE, st.sampled_from(["-U3", "-U1", "-U0"]))
def test_any_diff_by_git_applies_and_undo_gives_back_the_bytes(served, old, new, context):
    source, target = plant(fresh(served.root, {}), old), plant(fresh(served.root, {}), new)
    store = served.home.path / "store.git"
    if not store.exists():
        served.home.git(served.home.path, "init", "-q", "--bare", store)

    def git(work_tree, *args):
        command = ["git", f"--git-dir={store}", "--work-tree=.", *args]
        return subprocess.check_output(command, cwd=work_tree, env=served.home.env).decode()

    git(source, "add", "-A")
    tree = git(source, "write-tree").strip()
    git(target, "add", "-A")
    if diff := git(target, "diff", "--cached", "-M", context, tree):
        before = picture(source)
        result = patch(served.mcp, source, diff)
        assert result["ok"], (result, diff)
        assert files_of(source) == files_of(target), diff
        served.mcp.method("herdr_mcp.change.undo", change_id=result["change_id"])
        assert picture(source) == before


FRAGMENT = st.sampled_from(
    [
        *("*** Begin Patch", "*** End Patch", "*** Update File: f", "*** Add File: f", "*** Delete File: f"),
        *("*** Move to: g", "*** End of File", "@@", "@@ a", "@@ -1,2 +1 @@", "@@ -9,0 +0,0 @@", "--- a/f"),
        *("+++ b/f", "--- /dev/null", "diff --git a/f b/f", 'rename from "\\303"', "rename to g", " a", "-a"),
        *("+b", "", "\\ No newline at end of file", "new mode 100755", "deleted file mode 100644"),
    ]
)


@settings(max_examples=600)
@given(st.lists(FRAGMENT | st.text(max_size=5), max_size=10), st.sampled_from([update, unified, envelope]))
def test_any_text_is_a_patch_or_a_clean_refusal(lines, frame):
    with suppress(ToolError):
        for file in parse_patch(frame(*lines)):
            assert file.path
            for content in (b"", b"\xef\xbb\xbfa", b"a\r\nb\n"):
                assert isinstance(apply_hunks(Document.decode("f", content), file.hunks), str)
