"""One edit across a folder."""

import json
import os

import pytest

from tests.support.trees import envelope, fill, picture

TREE = {
    "a.py": "load(load_all, reload)\nload()\n",
    "~/b.py": b"# caf\xe9\r\nx.load\r\n",
    "notes.md": "load\n",
    "none.py": "loader\n",
    "build/c.py": "load\n",
    "blob.py": b"\0\1load",
    ".env": "load=1\n",
    ".ignore": "build/\n",
}


def rename(mcp, path, old="load", new="fetch", **more):
    arguments = {"old_string": old, "new_string": new, "replace_all": True} | more
    return mcp.call("herdr_fs_edit", path=str(path), **arguments)


def test_a_rename_changes_whole_words_in_matching_files_as_one_change(mcp, folder):
    (fill(folder, TREE) / "link.py").symlink_to("notes.md")
    before = picture(folder)
    result = rename(mcp, f"{folder}/", glob="*.py", whole_word=True)
    assert result["files"] == [{"file": "a.py", "count": 2}, {"file": "~/b.py", "count": 1}]
    assert result["sample"] == ["a.py:1: fetch(load_all, reload)", "~/b.py:2: x.fetch"]
    assert (result["replacements"], result["skipped"]["ignored"]) == (3, 1)
    assert {name: now[1] for name, now in picture(folder).items() if now != before[name]} == {
        "a.py": b"fetch(load_all, reload)\nfetch()\n",
        "~/b.py": b"# caf\xe9\r\nx.fetch\r\n",
    }
    mcp.method("herdr_mcp.change.undo", change_id=result["change_id"])
    assert picture(folder) == before


def test_text_of_several_lines_is_replaced_and_secrets_are_left(mcp, folder):
    fill(folder, {"a": "x\r\nload\r\n", "b": "x\nload\n", "c": "load\n", ".env": "x\nload\n"})
    assert rename(mcp, folder, "x\nload", "y")["replacements"] == 2
    assert [(folder / name).read_bytes() for name in ("a", "b", "c", ".env")] == [
        *(b"y\r\n", b"y\n", b"load\n", b"x\nload\n")
    ]


@pytest.mark.parametrize(
    ("more", "code"),
    [
        ({"new": "取"}, "encoding_mismatch"),
        ({"old": "absent"}, "no_match"),
        ({"old": "loa", "whole_word": True}, "no_match"),
        ({"glob": "*.rs"}, "no_match"),
        ({"old": "\n"}, "invalid_params"),
        ({"old": ""}, "invalid_params"),
        ({"expected_sha256": "0" * 64}, "invalid_params"),
        ({"replace_all": False, "glob": "*.py"}, "invalid_params"),
        ({"replace_all": False}, "is_a_directory"),
    ],
)
def test_a_refusal_changes_no_file(mcp, folder, more, code):
    before = picture(fill(folder, TREE))
    assert rename(mcp, folder, **more)["code"] == code
    assert picture(folder) == before


def test_one_file_with_uncommitted_work_holds_up_all(served, mcp, folder):
    fill(folder, {"a": "load\n", "b": "load\n"})
    for command in (["init", "-q"], ["add", "a"], ["commit", "-qm", "First"]):
        served.home.git(folder, *command)
    assert rename(mcp, folder)["files"] == [str(folder / "b")]
    assert (folder / "a").read_text() == "load\n"
    assert rename(mcp, folder, confirm_dirty=True)["replacements"] == 2


@pytest.mark.parametrize(
    ("before", "old", "after"),
    [("a aa a_ éa a\u0301 (a)", "a", "X aa a_ éa a\u0301 (X)"), ("f(x) ff(x)", "f(", "Xx) ff(x)")],
)
def test_whole_word_works_on_one_file_too(mcp, folder, before, old, after):
    assert rename(mcp, fill(folder, {"f": before}) / "f", old, "X", whole_word=True)["ok"]
    assert (folder / "f").read_text() == after


def test_a_notebook_in_the_folder_changes_in_its_cells_only(mcp, folder):
    cell = {"cell_type": "code", "source": ['f("source")'], "outputs": [{"text": ["source"]}]}
    fill(folder, {"n.ipynb": json.dumps({"cells": [cell]})})
    assert rename(mcp, folder, '"source"', '"input"')["replacements"] == 1
    assert json.loads((folder / "n.ipynb").read_text()) == {"cells": [cell | {"source": ['f("input")']}]}


def test_hard_links_take_one_edit_alike_but_not_two_different_ones(mcp, folder):
    os.link(fill(folder, {"a": "load\n2\n"}) / "a", folder / "b")
    assert rename(mcp, folder)["ok"]
    patch = envelope("*** Update File: a", "-fetch", "+1", "*** Update File: b", "-2", "+3")
    assert mcp.call("herdr_fs_patch", root=str(folder), patch=patch)["code"] == "invalid_patch"
    assert (folder / "b").read_text() == "fetch\n2\n"


def test_a_file_that_runs_by_itself_holds_up_a_sandboxed_caller(served, folder):
    before = picture(fill(folder, {"a": "load\n", ".vscode/tasks.json": '"load"\n'}))
    assert rename(served.limited_client(["read", "write", "sandbox"]), folder)["code"] == "protected_path"
    assert picture(folder) == before
