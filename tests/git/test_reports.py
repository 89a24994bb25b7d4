import os
import subprocess
import sys

import pytest

ODD_NAMES = ["with space.txt", "héllo 世界.txt", "-n", ":(top)x", "st*r", 'quo"te', "new\nline", "a b/c b/d"]


def test_status_and_diff_show_staged_unstaged_and_untracked_work(checkout):
    repo = checkout({"a.py": "one\n", "b.py": "two\n", ".gitignore": "*.log\n"})
    repo.write({"a.py": "uno\n", "b.py": "dos\n", "new/c.py": "tres\n", "noise.log": "noise\n"})
    repo.git("add", "b.py")
    assert repo.output("status") == "## main\n M a.py\nM  b.py\n?? new/c.py\n"

    def added(**arguments):
        return [line[1:] for line in repo.output("diff", **arguments).split() if line[1:] in words]

    words = {"uno", "dos", "tres", "noise"}
    assert added() == ["uno", "tres"]
    assert added(staged=True) == ["dos"]
    assert added(ref="HEAD") == ["uno", "dos", "tres"]
    assert added(path="new") == ["tres"]


def test_a_diff_with_untracked_files_is_a_patch_that_git_applies(checkout, tmp_path):
    repo = checkout({"a.py": "one\n"})
    files = {
        "a.py": "uno\n",
        "empty": "",
        "blank": "\n",
        "open end": "x\ny",
        "crlf": "a\r\nb\r\n",
        "run": "#!\n",
    }
    files |= dict.fromkeys(ODD_NAMES, "odd\n")
    repo.write(files)
    (repo.root / "run").chmod(0o755)
    (repo.root / "link").symlink_to("a.py")
    (tmp_path / "patch").write_bytes(repo.output("diff").encode())
    repo.git("stash", "-q", "-u")
    repo.git("apply", tmp_path / "patch")
    assert {name: (repo.root / name).read_bytes().decode() for name in files} == files
    assert os.access(repo.root / "run", os.X_OK)
    assert os.readlink(repo.root / "link") == "a.py"


def test_untracked_things_that_are_not_text_are_named_but_not_shown(checkout):
    repo = checkout()
    repo.write({"image": b"\x89\0\1", "huge": "x" * (5 << 20), "nested/file": "inner text\n"})
    repo.at(repo.root / "nested").git("init", "-q")
    os.mkfifo(repo.root / "fifo")
    diff = repo.output("diff")
    assert "Binary files /dev/null and b/image differ" in diff
    assert "huge is not shown: it is over 4 MiB" in diff
    assert "nested/ is not shown: it is a repository of its own" in diff
    assert len(diff) < 500


def test_a_path_is_literal_whatever_it_looks_like(checkout):
    repo = checkout(dict.fromkeys([*ODD_NAMES, "star", "x"], "old\n"))
    repo.write({name: f"new {number}\n" for number, name in enumerate([*ODD_NAMES, "star", "x"])})
    for number, name in enumerate(ODD_NAMES):
        diff = repo.output("diff", path=name)
        assert diff.count("diff --git") == 1
        assert f"+new {number}\n" in diff
    status = repo.output("status")
    assert " M héllo 世界.txt\n" in status
    assert ' M "new\\nline"\n' in status


@pytest.mark.skipif(sys.platform == "darwin", reason="its file systems refuse such names")
def test_a_name_that_is_not_utf8_is_shown_in_a_form_that_can_be_passed_back(checkout):
    name = os.fsdecode(b"caf\xe9")
    repo = checkout({name: "old\n", "other": "old\n"})
    repo.write({name: b"cr\xe8me\n", "other": "new\n"})
    assert " M caf\\xe9\n" in repo.output("status")
    assert repo.output("diff", path="caf\\xe9").endswith("+cr\\xe8me\n")
    assert repo.output("show", ref="HEAD:caf\\xe9") == "old\n"


def test_log_and_show_read_history(checkout):
    repo = checkout({"a": "1\n", "dir/b": "1\n"})
    second = repo.commit("Second\n\ndiff --git is mentioned here.", {"a": "2\n"})
    repo.git("tag", "-a", "-m", "Release", "v1")
    repo.commit("Third", {"dir/b": "3\n"})

    def subjects(**arguments):
        return [line.rpartition(": ")[2] for line in repo.output("log", **arguments).splitlines()]

    assert subjects() == ["Third", "Second", "First commit"]
    assert subjects(path="a") == ["Second", "First commit"]
    assert subjects(ref="v1..") == ["Third"]
    assert repo.call("log", max_count=2)["more_commits"]
    assert "more_commits" not in repo.call("log", max_count=3)
    shown = repo.output("show", ref="v1")
    assert shown.startswith(f"commit {second}")
    assert "    diff --git is mentioned here.\n" in shown
    assert shown.endswith("-1\n+2\n")
    assert repo.output("show").endswith("+3\n")
    assert "new file mode" in repo.output("show", ref="HEAD~2")
    assert repo.output("diff", ref="HEAD~2...v1").endswith("-1\n+2\n")
    assert repo.output("show", ref="HEAD~2:a") == "1\n"
    assert repo.output("show", ref=":dir/b") == "3\n"
    assert repo.output("show", ref="HEAD:") == "a\ndir/\n"
    assert repo.call("show", ref="HEAD:absent")["code"] == "not_found"


def test_a_deleted_file_can_still_be_asked_about(checkout):
    repo = checkout({"gone/file": "was here\n", "kept": ""})
    repo.git("rm", "-q", "gone/file")
    assert "-was here\n" in repo.output("diff", staged=True, path="gone/file")
    assert "First commit" in repo.output("log", path="gone/file")


def test_a_conflict_and_the_merge_that_ends_it_are_shown(checkout):
    repo = checkout({"sub/f": "base\n", "sub/.env": "base\n"})
    repo.git("checkout", "-q", "-b", "side")
    repo.commit("Side", {"sub/f": "theirs\n", "sub/.env": "hush1\n"})
    repo.git("checkout", "-q", "main")
    repo.commit("Main", {"sub/f": "ours\n", "sub/.env": "hush2\n"})
    with pytest.raises(subprocess.CalledProcessError):
        repo.git("merge", "side")
    sub = repo.at(repo.root / "sub")
    assert sub.output("status") == "## main\nUU f\n"
    for arguments in ({}, {"ref": "HEAD"}):
        diff = sub.output("diff", **arguments)
        assert "+<<<<<<< HEAD\n" in diff
        assert "+theirs\n" in diff
        assert "hush" not in diff
        assert ".env" not in diff
    assert sub.output("diff", staged=True) == "* Unmerged path f\n"
    assert sub.output("show", ref=":3:f") == "theirs\n"
    repo.commit("Merge", {"sub/f": "both\n"})
    assert repo.output("show").endswith("-ours\n+both\n")


def test_a_repository_with_no_commit_answers_every_action(checkout):
    repo = checkout()
    repo = repo.at(repo.root.with_name("unborn"))
    repo.write({"staged": "one\n", "loose": "two\n"})
    repo.git("init", "-q", "-b", "main")
    repo.git("add", "staged")
    assert repo.output("status") == "## No commits yet on main\nA  staged\n?? loose\n"
    assert "+two" in repo.output("diff")
    assert "+one" in repo.output("diff", staged=True)
    assert {"+one", "+two"} < set(repo.output("diff", ref="HEAD").split())
    for action in ("log", "show"):
        assert repo.call(action) == {"ok": True, "output": "", "hint": "This branch has no commit yet."}


def test_a_linked_worktree_shows_its_own_state(checkout):
    repo = checkout({"a": "1\n"})
    linked = repo.at(repo.root.with_name("linked"))
    repo.git("worktree", "add", "-q", "-b", "topic", linked.root)
    linked.write({"a": "2\n"})
    assert linked.output("status") == "## topic\n M a\n"
    assert linked.output("diff").endswith("-1\n+2\n")
    assert repo.output("diff") == ""


def test_work_in_a_submodule_shows_from_outside_and_inside(checkout):
    repo = checkout()
    inner = repo.add_submodule(checkout({"lib.py": "1\n"}), "vendor/lib")
    moved = inner.commit("Inner work", {"more.py": ""})
    inner.write({"lib.py": "2\n", "new.py": "3\n"})
    assert repo.output("status") == "## main\n M vendor/lib\n M vendor/lib/lib.py\n?? vendor/lib/new.py\n"
    diff = repo.output("diff")
    assert f"+Subproject commit {moved}\n" in diff
    assert "+++ b/vendor/lib/lib.py\n@@ -1 +1 @@\n-1\n+2\n" in diff
    assert "+++ b/vendor/lib/new.py\n" in diff
    assert "Inner work" in repo.output("log", path="vendor/lib/more.py")
    assert inner.output("status").endswith("\n M lib.py\n?? new.py\n")


def test_the_owners_display_settings_do_not_change_the_format(checkout):
    repo = checkout({"a": "1\n", "b": "same\n"})
    repo.write({"a": "2\n"})
    os.utime(repo.root / "b", (1, 1))
    before = [repo.output(action) for action in ("status", "diff", "log", "show")]
    for key, value in {
        "color.ui": "always",
        "diff.noprefix": "true",
        "diff.mnemonicPrefix": "true",
        "diff.orderFile": "absent",
        "format.pretty": "raw",
        "status.showUntrackedFiles": "no",
        "i18n.logOutputEncoding": "UTF-16",
    }.items():
        repo.git("config", key, value)
    assert [repo.output(action) for action in ("status", "diff", "log", "show")] == before
    assert before[1].count("diff --git") == 1


@pytest.mark.parametrize("max_bytes", [1, 997])
def test_pages_add_up_to_the_whole(checkout, max_bytes):
    repo = checkout({"a": "é世😀" if max_bytes == 1 else "世界\n" * 300 + "😀" * 900})
    pages = [repo.call("show", ref="HEAD:a", max_bytes=max_bytes)]
    while pages[-1].get("truncated"):
        pages.append(repo.call("show", ref="HEAD:a", max_bytes=max_bytes, offset=pages[-1]["next_offset"]))
    assert len(pages) > 2
    assert "".join(page["output"] for page in pages) == (repo.root / "a").read_text()
    assert all(len(page["output"].encode()) <= max(max_bytes, 4) for page in pages)


def test_a_long_diff_can_be_left_early_and_entered_late(checkout):
    repo = checkout({"a": ""})
    repo.write({"a": "".join(f"line {number}\n" for number in range(100_000))})
    whole = repo.git("diff")
    first = repo.call("diff")
    assert first["output"] == whole[: first["next_offset"]]
    assert repo.call("diff", offset=len(whole) - 50) == {"ok": True, "output": whole[-50:]}


def test_mistakes_are_named(served, checkout):
    repo = checkout()
    assert repo.at(served.home.path / "code").call("status")["code"] == "not_a_git_repository"
    assert repo.at(served.home.path).call("status")["code"] == "outside_managed_roots"
    assert repo.call("log", ref="nowhere")["code"] == "unknown_ref"
    assert repo.call("log", path="..")["code"] == "invalid_params"
    (repo.root / ".git/index").write_text("spoilt")
    failure = repo.call("status")
    assert failure["code"] == "git_failed"
    assert "index" in failure["message"]
