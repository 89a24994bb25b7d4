import codecs
import hashlib
import json
import os
import subprocess
import sys

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.trees import fill, fresh, picture


def edit(mcp, path, old, new, **more):
    return mcp.call("herdr_fs_edit", path=str(path), old_string=old, new_string=new, **more)


def test_an_edit_returns_its_diff_checksum_and_change(mcp, folder):
    fill(folder, {"a.py": "".join(f"line {n}\n" for n in range(1, 301))})
    result = edit(mcp, folder / "a.py", "line 150\n", "half\nway\n")
    assert result["diff"].splitlines()[2:] == [
        *("@@ -147,7 +147,8 @@", " line 147", " line 148", " line 149", "-line 150"),
        *("+half", "+way", " line 151", " line 152", " line 153"),
    ]
    assert result["sha256"] == hashlib.sha256((folder / "a.py").read_bytes()).hexdigest()
    assert result["change_id"]


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb\n", "a\nx\ny\n", b"a\r\nx\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\n", "a", "a\nz", b"a\r\nz\r\nb\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\r\nx\r\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n"),
        (b"a\r\nb\r\n", "a\r\nb\r\n", "a\nb\n", b"a\nb\n"),
        (b"a\nb\n", "a\r\nb", "a\r\nc", b"a\nc\n"),
        (b"a\rb\rc\r", "a\nb", "a\nx\nb", b"a\rx\rb\rc\r"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd\n", "a\nB\nc\nD\n", b"a\r\nB\nc\r\nD\n"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\n", "a\nc\n", b"a\r\nc\r\nd\n"),
        (b"a\nb", "a", "x", b"x\nb"),
        (codecs.BOM_UTF8 + b"a\nb\n", "a\n", "x\n", codecs.BOM_UTF8 + b"x\nb\n"),
        ("\ufeffä\r\nb".encode("utf-16-le"), "ä\nb", "😀\nb", "\ufeff😀\r\nb".encode("utf-16-le")),
        ("\ufeffä\nb".encode("utf-16-be"), "b", "ö", "\ufeffä\nö".encode("utf-16-be")),
        ("one\ntwo\n".encode("utf-16-le"), "two", "2", "one\n2\n".encode("utf-16-le")),
        ("café = 1\n".encode("cp1252"), "café", "thé €", "thé € = 1\n".encode("cp1252")),
        ("é ü ok".encode() + b" \xff x\n", "\ufffd x", "\ufffd y", "é ü ok".encode() + b" \xff y\n"),
        ("e\u0301\r\nb\r\n".encode(), "é\nb", "é\nü", "e\u0301\r\nu\u0308\r\n".encode()),
        ("é b\n".encode(), "e\u0301 b", "e\u0301 c", "é c\n".encode()),
        ("é e\u0301\n".encode(), "é", "ü", "ü e\u0301\n".encode()),
        (b"price\n", "price", r"$$ $& \1 \g<0> \n", rb"$$ $& \1 \g<0> \n" + b"\n"),
        ("a\fb\u2028c\n".encode(), "c\n", "d\n", "a\fb\u2028d\n".encode()),
        ("It’s 1–2.\r\nx\r\n".encode(), "It's 1-2.\nx", "It's 1-3.\ny", "It’s 1–3.\r\ny\r\n".encode()),
        ("a–b a-b\n".encode(), "a-b", "c", "a–b c\n".encode()),
        (b'say "hi"\n', "say “hi”", "say “ho”", b'say "ho"\n'),
        (b"", "", "first\n", b"first\n"),
    ],
)
def test_an_edit_changes_only_the_bytes_it_was_asked_to(mcp, folder, before, old, new, after):
    result = edit(mcp, fill(folder, {"f": before}) / "f", old, new)
    assert result["ok"], result
    assert (folder / "f").read_bytes() == after


def test_an_edit_keeps_mode_owner_and_extended_attributes(mcp, folder):
    path = fill(folder, {"run": "one\n"}) / "run"
    if os.getuid() == 0:
        os.chown(path, 1234, 5678)
    path.chmod(0o2751)
    if sys.platform == "linux":
        os.setxattr(path, "user.note", b"\0kept")
    before = path.stat()
    assert edit(mcp, path, "one", "two")["ok"]
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert sys.platform != "linux" or os.getxattr(path, "user.note") == b"\0kept"
    assert os.listdir(folder) == ["run"]


@pytest.mark.parametrize("new", ["1", "a much longer text"])
def test_an_edit_keeps_hard_links_and_the_symlink_it_came_through(mcp, folder, new):
    fill(folder, {"real": "one two\n"})
    os.link(folder / "real", folder / "twin")
    (folder / "link").symlink_to("real")
    change = edit(mcp, folder / "link", "one", new)["change_id"]
    assert os.readlink(folder / "link") == "real"
    assert (folder / "twin").read_text() == f"{new} two\n"
    mcp.method("herdr_mcp.change.undo", change_id=change)
    assert (folder / "twin").read_text() == "one two\n"
    assert (folder / "twin").samefile(folder / "real")


def test_a_failed_match_shows_the_closest_place(mcp, folder):
    text = "".join(f"x{n} = {n}\n" for n in range(500)) + "def total(items):\n\treturn sum(items)\n"
    path = fill(folder, {"a.py": text}) / "a.py"
    for old in ("def total(items):\n    return sum(items)", "def totals(item):\n return sum(item)"):
        result = edit(mcp, path, old, "x")
        assert result["code"] == "no_match"
        content = "def total(items):\n\treturn sum(items)\n"
        assert result["closest"] == {"start_line": 501, "end_line": 502, "content": content}
    assert path.read_text() == text


def test_an_ambiguous_match_lists_the_lines_and_replace_all_takes_them(mcp, folder):
    path = fill(folder, {"a": "x\r\ny\r\nz\r\nx\r\ny\r\n"}) / "a"
    result = edit(mcp, path, "x\ny", "w")
    assert (result["code"], result["lines"]) == ("ambiguous_match", [1, 4])
    assert edit(mcp, path, "x\ny", "w", replace_all=True)["replacements"] == 2
    assert path.read_bytes() == b"w\r\nz\r\nw\r\n"


@pytest.mark.parametrize(
    ("content", "old", "new", "code"),
    [
        (b"aaa", "aa", "b", "ambiguous_match"),
        ("a–b a—b".encode(), "a-b", "c", "ambiguous_match"),
        (b"a", "", "b", "invalid_params"),
        (b"a", "a", "a", "invalid_params"),
        (b"a\0\1\2", "a", "b", "binary_file"),
        ("café".encode("cp1252"), "café", "咖啡", "encoding_mismatch"),
        ("\ufeffab".encode("utf-16-le") + b"c", "a", "b", "encoding_mismatch"),
    ],
)
def test_an_edit_that_cannot_be_made_exactly_is_refused(mcp, folder, content, old, new, code):
    before = picture(fill(folder, {"f": content}))
    assert edit(mcp, folder / "f", old, new)["code"] == code
    assert picture(folder) == before


def test_a_file_too_large_to_undo_is_refused(mcp, folder):
    with (folder / "huge").open("wb") as file:
        file.truncate(65 * 1024 * 1024)
    assert edit(mcp, folder / "huge", "a", "b")["code"] == "file_too_large"


def test_concurrent_edits_to_one_file_all_land(mcp, folder):
    path = fill(folder, {"a": "".join(f"<{n}>\n" for n in range(16))}) / "a"
    calls = [
        mcp.later("herdr_fs_edit", path=str(path), old_string=f"<{n}>", new_string=f"[{n}]")
        for n in range(16)
    ]
    assert all(call.result()["ok"] for call in calls)
    assert path.read_text() == "".join(f"[{n}]\n" for n in range(16))


def test_a_write_creates_folders_and_replaces_only_when_told_to(mcp, folder):
    path = folder / "new/deep/a.txt"
    assert mcp.ok("herdr_fs_write", path=str(path), content="one\n")["created"]
    assert path.stat().st_mode == (fill(folder, {"usual": ""}) / "usual").stat().st_mode
    assert mcp.call("herdr_fs_write", path=str(path), content="two\n")["code"] == "file_exists"
    assert path.read_text() == "one\n"
    assert not mcp.ok("herdr_fs_write", path=str(path), content="two\n", overwrite=True)["created"]
    assert path.read_text() == "two\n"


def test_a_write_to_something_that_is_no_file_is_refused(mcp, folder):
    os.mkfifo(fill(folder, {"file": ""}) / "pipe")
    before = picture(folder)
    for name, code in {
        "": "is_a_directory",
        "new/": "is_a_directory",
        "pipe": "not_a_regular_file",
        "file/below": "not_a_directory",
        "new/" + "n" * 300: "invalid_params",
    }.items():
        assert (
            mcp.call("herdr_fs_write", path=f"{folder}/{name}", content="x", overwrite=True)["code"] == code
        )
    assert picture(folder) == before


def test_an_overwrite_is_in_kind_or_says_why_not(mcp, folder):
    fill(folder, {"wide": "\ufeffold\r\n".encode("utf-16-le"), "latin": "café\n".encode("cp1252")})
    mcp.ok("herdr_fs_write", path=str(folder / "wide"), content="a\nb\n", overwrite=True)
    assert (folder / "wide").read_bytes() == "\ufeffa\r\nb\r\n".encode("utf-16-le")
    result = mcp.ok("herdr_fs_write", path=str(folder / "latin"), content="咖啡\n", overwrite=True)
    assert "now UTF-8" in result["warnings"][0]
    assert (folder / "latin").read_text() == "咖啡\n"


def test_an_object_is_the_content_of_a_json_file_only(mcp, folder):
    for name, value in {"a.json": {"name": "é", "list": [1, None]}, "b.json": [], "c.json": {}}.items():
        mcp.ok("herdr_fs_write", path=str(folder / name), content=value)
        assert json.loads((folder / name).read_text()) == value
    for more in ({"content": {"a": 1}}, {}):
        assert mcp.call("herdr_fs_write", path=str(folder / "a.py"), **more)["code"] == "invalid_params"


def test_far_apart_changes_in_a_large_file_get_a_short_diff(mcp, folder):
    path = fill(folder, {"f": "key\n" + "same\n" * 50_000 + "key\n"}) / "f"
    diff = edit(mcp, path, "key", "lock", replace_all=True)["diff"].splitlines()
    assert [line for line in diff[2:] if line != " same"] == [
        *("@@ -1,4 +1,4 @@", "-key", "+lock", "@@ -49999,4 +49999,4 @@", "-key", "+lock")
    ]


def test_a_reader_never_sees_half_a_write(mcp, folder):
    versions = {letter * 500_000 for letter in "abcdef"}
    path = fill(folder, {"a": "a" * 500_000}) / "a"
    for content in versions:
        call = mcp.later("herdr_fs_write", path=str(path), content=content, overwrite=True)
        while not call.done():
            assert path.read_text() in versions
        assert call.result()["ok"]


LINES = st.lists(st.tuples(st.text("abé \t", max_size=4), st.sampled_from(["\n", "\n", "\r\n"])), max_size=12)


@settings(max_examples=60)
@given(
    LINES, st.text("xy\n", max_size=5), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]), st.data()
)
def test_any_edit_does_what_it_says_and_undo_gives_back_the_bytes(served, lines, new, codec, data):
    text = "".join(body + ending for body, ending in lines) + data.draw(st.sampled_from(["", "end"]))
    plain = text.replace("\r\n", "\n")
    start = data.draw(st.integers(0, len(plain)))
    old = plain[start : start + data.draw(st.integers(1, 15))]
    assume(old and old != new and "ééééé" not in text)
    path = fresh(served.root, {"f": text.encode(codec)}) / "f"
    result = edit(served.mcp, path, old, new, replace_all=True)
    assert path.read_bytes().decode(codec).replace("\r\n", "\n") == plain.replace(old, new)
    served.mcp.method("herdr_mcp.change.undo", change_id=result["change_id"])
    assert path.read_bytes() == text.encode(codec)


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(["a", "b", "", "key", "long " * 60]), min_size=1, max_size=60),
    st.text("x\n", max_size=4),
)
def test_git_can_apply_the_diff_of_any_edit(served, lines, new):
    text = "\n".join([*lines, "key"])
    folder = fresh(served.root, {"f": text})
    diff = edit(served.mcp, folder / "f", "key", new, replace_all=True)["diff"]
    subprocess.run(
        ["git", "apply", "-R"], cwd=served.root, input=diff.encode(), check=True, env=served.home.env
    )
    assert (folder / "f").read_text() == text
