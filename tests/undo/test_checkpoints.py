"""What a checkpoint keeps, what it says, and whom it blames."""

import math
import os
import random
import shutil
from types import SimpleNamespace

import pytest

from herdr_mcp.contract.results import ToolError
from herdr_mcp.workstation.checkpoints import copying, scan
from herdr_mcp.workstation.undo.snapshots import take
from tests.support.checkpointed import COMMIT_ALL, GIT, Checkpointed, changed
from tests.support.trees import fill, picture

MEGABYTE = 1024 * 1024
PROJECT = {
    ".gitattributes": "* text eol=crlf ident filter=spy\n",
    ".gitignore": ".env\ndist/\ndata/\n*.o\n*.dump\n",
    "a.txt": "one\r\ntwo\n$Id: x $\n",
    "src/b.py": "b\n",
    "build/by_hand.sh": "echo\n",
    "inner/c.txt": "c\n",
    ".env": "KEY=1\n",
    "data/notes": "irreplaceable\n",
    "dist/bundle.js": "made\n",
    "node_modules/x/index.js": "installed\n",
}


def refusal(action):
    with pytest.raises(ToolError) as caught:
        action()
    return caught.value.payload()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("true", {}),
        ("touch a.txt; cp src/b.py x; mv x src/b.py", {}),
        ("echo > dist/new; echo > node_modules/x/y; echo > b.o; mkdir src/__pycache__", {}),
        ("printf 'ONE\\r\\ntwo\\n$Id: x $\\n' > a.txt", {"a.txt": "modified"}),
        ("cp -p a.txt t; tr o O < t > a.txt; touch -r t a.txt; rm t", {"a.txt": "modified"}),
        ("rm .env data/notes inner/c.txt", dict.fromkeys([".env", "data/notes", "inner/c.txt"], "deleted")),
        ("rm -r build", {"build/by_hand.sh": "deleted"}),
        ("chmod 640 a.txt; chmod 700 src", {"a.txt": "modified", "src/": "modified"}),
        ("mkdir -p x/y; rmdir empty", {"x/y/": "added", "empty/": "deleted"}),
        ("rm -r src; echo > src", {"src": "modified", "src/b.py": "deleted"}),
        ("rm a.txt; mkdir a.txt; echo > a.txt/x", {"a.txt": "modified", "a.txt/x": "added"}),
        ("rm -r src; ln -s inner src", {"src": "modified", "src/b.py": "deleted"}),
        ("ln -sfn nowhere link", {"link": "modified"}),
        ("ln -f src/b.py a.txt", {"a.txt": "modified"}),
        ("mv a.txt A.txt; mkfifo pipe; rm pipe", {"a.txt": "deleted", "A.txt": "added"}),
        ("echo src >> .gitignore; echo x > src/b.py", {".gitignore": "modified", "src/b.py": "modified"}),
        ("rm .gitignore", {".gitignore": "deleted"}),
        ("echo > '-\n\"'", {'-\n"': "added"}),
    ],
)
def test_a_command_is_reported_and_undone_exactly(site, script, expected):
    fill(site.root, PROJECT)
    site.shell(f"chmod 600 .env; mkdir empty; ln -s a.txt link; cd inner; {COMMIT_ALL}")
    before = picture(site.root)
    result = site.command(script)
    assert changed(result) == expected
    if not expected:
        assert result == {}
        return
    after = picture(site.root)
    undone = site.undo(result["change_id"])
    assert picture(site.root) == before
    site.undo(undone["change_id"])
    assert picture(site.root) == after


def test_a_root_that_was_deleted_comes_back(site):
    before = picture(fill(site.root, {"a": "1", "b/c": "2"}))
    site.undo(site.command('rm -r "$PWD"')["change_id"])
    assert picture(site.root) == before


def test_the_users_repository_is_neither_changed_nor_obeyed(site):
    fill(site.root, PROJECT)
    site.shell(
        f"{COMMIT_ALL}; git config filter.spy.clean 'touch ran'; git config core.fsmonitor 'touch ran'"
    )
    own = picture(site.root / ".git")
    site.undo(site.command("echo more >> a.txt")["change_id"])
    assert picture(site.root / ".git") == own and not (site.root / "ran").exists()


def test_a_tracked_file_is_kept_wherever_it_is(site):
    fill(site.root, PROJECT | {"big.dump": b"x" * 2 * MEGABYTE, "prebuilt.o": "o", "src/dist/made": ""})
    site.shell(f"{COMMIT_ALL}; git add -f dist big.dump prebuilt.o")
    before = picture(site.root)
    result = site.command("rm dist/bundle.js big.dump prebuilt.o node_modules/x/index.js; touch src/dist/x")
    assert len(changed(result)) == 4 and "not_kept" not in result
    (site.root / "src/dist/x").unlink()
    site.undo(result["change_id"])
    assert picture(site.root) == before


def test_what_was_not_kept_is_named_and_the_rest_is_undone(site):
    fill(site.root, PROJECT | {"film": b"x" * 17 * MEGABYTE, "old.dump": b"x" * 2 * MEGABYTE})
    result = site.command("echo >> film; rm -r old.dump node_modules a.txt; head -c 17000000 film > copy")
    assert result["not_kept"] == ["film", "node_modules", "old.dump"]
    assert changed(result)["old.dump"] == "deleted" and "not_kept" in result["changes_note"]
    restored = site.undo(result["change_id"], force=True)["restored"]
    assert restored == [f"{site.root}/a.txt", f"{site.root}/copy"]
    assert "change_id" not in site.command("rm film")


@pytest.mark.parametrize(
    ("script", "at_risk"),
    [
        ("mv old.dump new.dump", ["new.dump"]),
        ("gzip old.dump", ["old.dump.gz"]),
        ("mv old.dump a.txt", ["a.txt"]),
        ("mv old.dump rotated; touch old.dump", ["rotated"]),
        ("mv dist saved", ["saved/bundle.js"]),
        ("echo >> old.dump; echo new > new", []),
        ("rm -r dist; mv src lib; echo >> a.txt; touch empty", []),
    ],
)
def test_removing_what_may_be_the_only_copy_takes_force(site, script, at_risk):
    fill(site.root, PROJECT | {"old.dump": b"x" * 2 * MEGABYTE})
    plan = site.history.preview(site.history.whole(site.command(script)["change_id"]))
    assert plan.conflicts == {f"{site.root}/{name}": "only_copy" for name in at_risk}


def test_a_long_list_is_counted_and_cut(site):
    result = site.command("for n in $(seq 300); do : > file$n; done")
    assert result["changed_files_total"] == 300 and 10 < len(result["changed_files"]) <= 50
    site.undo(result["change_id"])
    assert picture(site.root) == {}


def test_nothing_outside_the_root_is_read_or_written_through_a_link(site, tmp_path, monkeypatch):
    outside = fill(tmp_path / "outside", {"b.py": "decoy secret", "HEAD": "a" * 40})
    fill(site.root, {"src/b.py": "b"})
    site.shell(f"mkfifo .gitignore; ln -s {outside} door; echo 'gitdir: {outside}' > .git")
    key, walk = site.begin(), scan.Scan.run
    site.shell("echo changed > src/b.py")
    fill(outside, {"HEAD": "b" * 40})

    def walk_then_swap(self, only):
        walk(self, only)
        site.shell(f"rm -r src; ln -s {outside} src")

    monkeypatch.setattr(scan.Scan, "run", walk_then_swap)
    result, untouched = site.end(key), picture(outside)
    assert "decoy" not in site.diff(result["change_id"]) and "moved_refs" not in result
    assert refusal(lambda: site.undo(result["change_id"], force=True))["code"] == "file_changed"
    assert picture(outside) == untouched


def test_an_ignore_rule_that_would_take_ages_to_match_is_passed_over(site):
    fill(site.root, {".gitignore": "*a" * 30 + "b\n[z-a]\n\\\n", "a" * 200 + "/x": ""})
    assert list(changed(site.command("rm a*/x")).values()) == ["deleted"]


def test_a_moved_branch_is_shown_with_the_way_back(site):
    fill(site.root, {"a": "1"})
    site.shell(f"{COMMIT_ALL}; echo 2 > a; {GIT} commit -qam Two; git branch 'side;x'; git pack-refs --all")
    state = "git rev-parse HEAD 'side;x'; git symbolic-ref HEAD"
    before = site.shell(state)
    for script, refs in (
        ("git reset -q --hard HEAD~; git branch -D 'side;x'", {"main", "side;x"}),
        ("git checkout -q --detach", {"HEAD"}),
    ):
        result = site.command(script)
        assert {moved["ref"] for moved in result["moved_refs"]} == refs
        assert {moved["old"] for moved in result["moved_refs"]} == {before.split()[0]}
        if "change_id" in result:
            site.undo(result["change_id"])
        site.shell("; ".join(moved["to_go_back"] for moved in result["moved_refs"]))
        assert (site.shell(state), site.shell("git status --short")) == (before, "")
    assert len(site.timeline.runs_without_changes(0)) == 1


def test_a_linked_worktrees_branch_is_watched_too(site, tmp_path):
    site.shell(f"mkdir ../main; cd ../main; touch a; {COMMIT_ALL}; git worktree add -q -b work {site.root}")
    (moved,) = site.command(f"{GIT} commit -q --allow-empty -m More")["moved_refs"]
    assert moved["ref"] == "work"


def test_the_owners_edits_between_commands_are_nobodys_change(site):
    site.command("echo 1 > a")
    site.shell("echo mine > b; echo 2 > a")
    assert changed(site.command("echo > c")) == {"c": "added"}


def test_later_work_is_discarded_only_by_force_and_can_be_brought_back(site):
    fill(site.root, {"a": "0"})
    site.command("printf 1 > a")
    site.shell("printf mine > a")
    site.command("printf ' too' >> a")
    assert refusal(site.undo_all)["files"] == [f"{site.root}/a"]
    forced = site.undo_all(force=True)
    assert (site.root / "a").read_text() == "0"
    site.undo(forced["change_id"])
    assert (site.root / "a").read_text() == "mine too"
    assert [change.state for change in site.history.since(0)] == ["applied", "applied", "undone", "applied"]


def test_overlapping_commands_say_so_and_each_difference_is_recorded_once(site):
    server = site.begin("one")
    site.shell("echo 1 > early")
    short = site.command("echo 1 > shared", who="two")
    site.shell("echo 1 > late")
    long = site.end(server)
    assert changed(short) == {"shared": "added"} and changed(long) == {"early": "added", "late": "added"}
    assert short["overlapped"] and long["overlapped"] and short["change_id"] in long["changes_note"]
    only_two = site.history.whole(short["change_id"])
    assert site.history.preview(only_two, chosen="some").conflicts == {f"{site.root}/shared": "maybe_others"}
    assert site.history.preview(only_two, chosen="all").conflicts == {}
    site.undo(long["change_id"])
    assert list(picture(site.root)) == ["shared"]


def test_an_edit_in_the_middle_of_a_command_is_not_its_change(site):
    key = site.begin()
    site.shell("printf 1 > a")
    site.edit("a", b"2")
    site.edit("deep/er/b", b"2")
    site.shell("printf 3 > a")
    result = site.end(key)
    assert changed(result) == {"a": "added"}
    assert refusal(lambda: site.undo(result["change_id"]))["code"] == "file_changed"
    site.undo_all()
    assert picture(site.root) == {}


def test_what_changed_under_a_command_that_still_runs_needs_force(site):
    site.begin()
    site.shell("echo 'perhaps the owner' > a")
    assert "someone else's" in refusal(site.undo_all)["message"]
    site.undo_all(force=True)
    site.checkpoints.catch_up()
    assert picture(site.root) == {} and len(site.history.since(0)) == 2


def test_a_dev_servers_change_may_be_the_owners_so_even_its_id_needs_force(site, monkeypatch):
    key, an_hour_on = site.begin(), site.history.now_ms() + 3_600_000
    site.shell("echo 'an hour of work' > a")
    monkeypatch.setattr(site.history, "now_ms", lambda: an_hour_on)
    result = site.end(key)
    assert "Whatever the owner or another program edited" in result["changes_note"]
    assert refusal(lambda: site.undo(result["change_id"]))["files"] == [f"{site.root}/a"]
    site.undo(result["change_id"], force=True)
    assert picture(site.root) == {}


def test_a_command_in_an_inner_root_is_not_blamed_on_one_in_the_outer(site):
    fill(site.root, {"inner/a": "0"})
    outer, inner = site.begin("one"), site.begin("two", site.root / "inner")
    site.shell("echo 1 > inner/a")
    assert changed(site.end(inner)) == {"a": "modified"}
    assert changed(site.end(outer)) == {}


def test_only_a_connectors_own_command_vouches_for_a_file(site):
    def vouched(name, who="chat"):
        return site.history.wrote(str(site.root / name), take(str(site.root / name)), who)

    site.command("echo 1 > own")
    task = site.begin(is_task=True)
    site.command("echo 1 > overlapped")
    site.shell("echo 1 > agents")
    site.end(task)
    site.begin()
    site.shell("echo 1 > meanwhile")
    site.checkpoints.catch_up()
    assert vouched("own") and not vouched("own", "another")
    assert not any(map(vouched, ["overlapped", "agents", "meanwhile"]))


def test_a_lost_or_damaged_checkpoint_is_said_and_never_makes_every_file_new(site):
    fill(site.root, {"a": "0"})
    for spoil in (os.unlink, lambda path: path.write_bytes(b"rubbish" * 1000)):
        key = site.begin()
        spoil(*(site.home / "checkpoints").glob("*.sqlite3"))
        assert list(site.end(key)) == ["no_checkpoint"]
    assert changed(site.command("echo 1 > a")) == {"a": "modified"}


def test_a_root_that_is_too_large_or_too_slow_has_no_checkpoint(site, monkeypatch):
    fill(site.root, dict.fromkeys("abc", ""))
    assert "took too long" in site.end(site.begin(seconds=-1))["no_checkpoint"]
    monkeypatch.setattr(scan, "MAX_ENTRIES", 2)
    assert "too many files" in site.command("rm a")["no_checkpoint"]


def test_the_mirrors_stay_within_the_undo_settings(tmp_path):
    noise = random.Random(1).randbytes
    with Checkpointed(tmp_path, undo_max_mb=1) as site:
        for name in "abc":
            root = fill(site.root / name, {"small": "s"} | {f"large{n}": noise(300_000) for n in range(5)})
            key = site.begin(root=root)
            assert sum(path.stat().st_size for path in site.home.glob("checkpoints/*")) <= MEGABYTE
            assert site.end(key) == {}
        key = site.begin(root=root)
        shutil.rmtree(root)
        result = site.end(key)
        assert len(changed(result)) == 6 and 2 <= len(result["not_kept"]) <= 3
        site.undo(result["change_id"])
        assert sorted([*os.listdir(root), *result["not_kept"]]) == sorted(changed(result))


def test_a_diff_applies_as_a_patch(site):
    lines = [f"line {number}\n" for number in range(40)]
    fill(site.root, {"text": "".join(lines), "same": "x\n" * 30, "gone": "no end", "picture": b"\0\1"})
    before = picture(site.root)
    script = (
        "sed '3d; 30s/$/!/' text > t; mv t text; echo x >> same; rm gone; echo new > new; echo >> picture"
    )
    diff = site.diff(site.command(script)["change_id"])
    assert "Binary content is not shown" in diff and "@@ -1,6 +1,5 @@\n" in diff
    (site.home / "diff").write_text(diff.replace("diff --git", "diff"))
    site.shell(f"git apply -R {site.home}/diff; printf '\\0\\1' > picture")
    assert picture(site.root) == before


def test_files_that_a_checkpoint_had_no_time_for_are_named_if_changed_and_copied_later(site, monkeypatch):
    fill(site.root, {f"a{number}": "1" for number in range(250)} | {"b": "2"})
    with monkeypatch.context() as patch:
        patch.setattr(copying, "time", SimpleNamespace(monotonic=lambda: math.inf))
        key = site.begin()
    site.shell("rm a*")
    result = site.end(key)
    assert (result["not_kept"][0], result["not_kept_total"], result["changed_files_total"]) == (
        "a0",
        250,
        250,
    )
    site.undo(site.command("rm b")["change_id"])
    assert (site.root / "b").read_text() == "2"


def test_a_root_that_keeps_taking_too_long_is_left_alone_for_a_while(site):
    for _ in range(3):
        site.end(site.begin(seconds=-1))
    assert "took too long" in site.command("touch a")["no_checkpoint"]


SUBMODULE_STATUS = "git status --short; cd lib; git rev-parse --show-toplevel HEAD; git status --short"


@pytest.fixture
def with_submodule(site):
    """A root whose submodule `lib` has a changed, an untracked and an ignored file."""
    upstream = fill(site.root.parent / "upstream", {"code.py": "released\n", ".gitignore": ".env\n"})
    site.shell(f"cd {upstream}; {COMMIT_ALL}")
    site.shell(f"{GIT} init -q; git -c protocol.file.allow=always submodule -q add {upstream} lib")
    site.shell(COMMIT_ALL)
    fill(site.root, {"lib/code.py": "unfinished\n", "lib/draft.py": "new\n", "lib/.env": "KEY=1\n"})
    return site


def test_work_that_was_reset_in_a_submodule_comes_back(with_submodule):
    site = with_submodule
    before = picture(site.root), site.shell(SUBMODULE_STATUS)
    result = site.command("git submodule -q foreach 'git reset -q --hard; git clean -qfdx'")
    assert changed(result) == {"lib/code.py": "modified", "lib/draft.py": "deleted", "lib/.env": "deleted"}
    site.undo(result["change_id"])
    assert (picture(site.root), site.shell(SUBMODULE_STATUS)) == before


@pytest.mark.parametrize("script", ["git submodule -q deinit -f lib", "rm -rf lib"])
def test_a_removed_submodules_files_come_back_and_the_manuals_step_ties_them_to_git(with_submodule, script):
    site = with_submodule
    files, status = picture(site.root), site.shell(SUBMODULE_STATUS)
    site.undo(site.command(script)["change_id"])
    assert picture(site.root) == {name: file for name, file in files.items() if name != "lib/.git"}
    site.shell("echo 'gitdir: ../.git/modules/lib' > lib/.git && git submodule init lib")
    assert (picture(site.root), site.shell(SUBMODULE_STATUS)) == (files, status)
