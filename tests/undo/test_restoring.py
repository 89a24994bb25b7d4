"""Undoing many changes as one: at random, killed half-way, and from the first release's history."""

import fcntl
import itertools
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest

from herdr_mcp.contract.results import ToolError
from tests.support.case_blind_disk import case_blind_disk
from tests.support.checkpointed import Checkpointed
from tests.support.home import CHECKOUT
from tests.support.trees import fill, picture

NAMES = ("a", "b", "A", "é")
MODES = (0o600, 0o644, 0o444, 0o755, 0o4711)

# Undoes everything, and dies before its Nth step on the disk.
DYING = """
import os, signal, sys
from pathlib import Path
from tests.support.checkpointed import Checkpointed

def run(base, left):
    def dying(function):
        def step(*args, **options):
            nonlocal left
            if (left := left - 1) < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **options)
        return step

    site = Checkpointed(Path(base))
    for name in ("mkdir", "rmdir", "fchmod", "symlink", "link", "rename", "unlink"):
        setattr(os, name, dying(getattr(os, name)))
    site.history.undo(site.history.since(0), site.origin(), dying(lambda: None), chosen="all")

for line in sys.stdin:
    if not os.fork():
        run(sys.argv[1], int(line))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


# Undoes a command that locked one folder and made another, and then undoes that undo.
LOCKING = """
import sys
from pathlib import Path
from tests.support.checkpointed import Checkpointed
from tests.support.trees import fill, picture

site = Checkpointed(Path(sys.argv[1]))
before = picture(fill(site.root, {"old/a": "1", "old/b": "2"}))
result = site.command("rm old/a; echo 3 > old/b; mkdir -p new/deep; touch new/deep/c; chmod -R a-w old new")
after = picture(site.root)
undone = site.undo(result["change_id"])
assert picture(site.root) == before
site.undo(undone["change_id"])
assert picture(site.root) == after
site.shell("chmod -R u+w .")
"""


def clear(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def random_path(root, chance):
    """A path whose parents are real folders or missing, so that nothing is done through a symlink."""
    path = root.joinpath(*chance.choices(NAMES, k=chance.randint(1, 3)))
    blocked = [p for p in (path, *path.parents) if p.is_symlink() or p.is_file()]
    return blocked[-1] if blocked else path


def random_operation(root, chance):
    path, kind = random_path(root, chance), chance.randrange(8)
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == 0 and path.exists() and not path.is_symlink():
        return path.chmod(chance.choice((0o700, 0o750, 0o755) if path.is_dir() else MODES))
    if kind == 1:
        with suppress(OSError):
            random_path(root, chance).rename(path)
        return None
    clear(path)
    if kind == 2:
        path.symlink_to(chance.choice(("..", "a", "nowhere")))
    elif kind == 3:
        path.mkdir()
    elif kind > 4:
        path.write_bytes(chance.choice((b"", b"x\r\n", chance.randbytes(3))))
    return None


@pytest.mark.parametrize("seed", range(40, 65))
def test_any_mix_of_commands_tasks_edits_and_undos_is_taken_back_exactly(site, seed):
    chance, running = random.Random(seed), []
    for _ in range(15):
        random_operation(site.root, chance)
    start = picture(site.root)
    for _ in range(25):
        kind, who = chance.randrange(8), chance.choice(("one", "two"))
        if kind < 2 or not running:
            running.append(site.begin(who, is_task=kind == 0))
        elif kind == 2:
            site.end(running.pop(chance.randrange(len(running))))
        elif kind == 3 and not (path := random_path(site.root, chance)).is_dir() and not path.is_symlink():
            site.edit(path.relative_to(site.root), chance.randbytes(2), who)
        elif kind == 4 and (changes := site.history.since(0)):
            try:
                site.undo(chance.choice(changes[-3:]).id)
            except ToolError as refusal:
                assert refusal.code in ("file_changed", "already_undone")
        else:
            for _ in range(3):
                random_operation(site.root, chance)
    for key in running:
        site.end(key)
    end = picture(site.root)
    undone = site.undo_all()
    assert picture(site.root) == start
    site.undo(undone["change_id"])
    assert picture(site.root) == end


def test_an_undo_of_many_changes_killed_at_any_step_is_all_or_nothing(site, tmp_path):
    fill(site.root, dict.fromkeys(["edited", "mode", "was_file", "was_folder/x", "gone/deep/y"], "old"))
    site.shell("ln -s edited link; chmod 700 gone")
    start = picture(site.root)
    site.command("chmod 600 mode; rm -r was_* gone link; mkdir was_file; touch was_file/z was_folder")
    site.edit("edited", b"new")
    site.edit("made/here", b"new")
    end, outcomes = picture(site.root), []
    pipe = subprocess.PIPE
    arguments = [sys.executable, "-c", DYING, tmp_path]
    with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, text=True, cwd=CHECKOUT) as undoer:
        for step in itertools.count():
            print(step, file=undoer.stdin, flush=True)
            assert int(undoer.stdout.readline()) == -signal.SIGKILL
            states = {change.state for change in site.history.since(0)[:3]}
            outcomes.append((picture(site.root), states))
            if states != {"applied"}:
                break
    assert len(outcomes) > 20
    assert outcomes == [(end, {"applied"})] * (len(outcomes) - 1) + [(start, {"undone"})]


def test_files_and_folders_that_a_command_made_read_only_are_undone(tmp_path):
    program = [sys.executable, "-c", LOCKING, tmp_path]
    if os.getuid() == 0:  # root, without its power to ignore permissions
        if not shutil.which("setpriv"):
            pytest.skip("root ignores permissions")
        program = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *program]
    subprocess.run(program, cwd=CHECKOUT, check=True)


def test_a_command_that_only_changes_a_names_letter_case_is_undone_on_a_disk_that_ignores_it(site):
    with case_blind_disk(site.root):
        before = picture(fill(site.root, {"readme.md": "text", "docs/a": "1"}))
        result = site.command("mv readme.md x; mv x README.md; mv docs x; mv x Docs; echo 2 > Docs/b")
        after = picture(site.root)
        undone = site.undo(result["change_id"])
        assert picture(site.root) == before
        site.undo(undone["change_id"])
        assert picture(site.root) == after != before


def test_where_the_system_can_flush_the_drive_each_change_does_so_once(site, monkeypatch):
    change_id, flushes = site.command("mkdir d; touch a b d/c")["change_id"], []
    undo_id = site.undo(change_id)["change_id"]
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda _, command: flushes.append((command, os.listdir(site.root))))
    site.undo(undo_id)
    site.edit("e", b"new")
    assert [command for command, _ in flushes] == [51, 51] and "e" not in flushes[1][1]


def test_a_history_that_the_first_release_stored_still_opens_shows_and_undoes(tmp_path):
    root = fill(tmp_path.resolve() / "root", {"a": "one\n", "new/b": "bee\n"})
    stored = Path(__file__).with_name("first_release.sql").read_text()
    stored = stored.replace(b"/ROOT".hex().upper(), os.fsencode(root).hex()).replace("/ROOT", str(root))
    (tmp_path / "settings").mkdir()
    with closing(sqlite3.connect(tmp_path / "settings/undo.sqlite3", isolation_level=None)) as database:
        database.executescript(stored)
        database.execute("UPDATE changes SET at_ms = ?", (int(time.time() * 1000),))
    with Checkpointed(tmp_path) as site:
        first, patch, second, undo = site.history.since(0)
        assert "-zero\n+one\n" in site.diff(first.id) and "+bee\n" in site.diff(patch.id)
        site.undo(undo.id)
        assert (root / "a").read_text() == "two\n" and site.history.whole(second.id)[0].state == "applied"
        site.undo_all()
    assert {name: content for name, (_, content) in picture(root).items()} == {
        "a": b"zero\n",
        "gone": b"precious\n",
    }
    assert (root / "gone").stat().st_mode & 0o777 == 0o600
