"""A crash, a full disk or a lack of permission in the middle of a change."""

import itertools
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from herdr_mcp.core.settings import Settings
from herdr_mcp.workstation.undo.history import History
from tests.support.runtime import ServedRuntime
from tests.support.trees import envelope, fill, fresh, picture

PATCH = envelope(
    *("*** Update File: first", "-old", "+new", "*** Update File: linked", "-old", "+much newer"),
    *("*** Add File: new/added", "+new", "*** Update File: moving", "*** Move to: moved"),
    *("*** Update File: last", "-old", "+new", "*** Delete File: doomed"),
)

# Applies the patch, and dies before its Nth step on the disk.
DYING = """
import os, signal, sys
from pathlib import Path
from herdr_mcp.core.settings import Settings
from herdr_mcp.workstation.files import patching
from herdr_mcp.workstation.files.patch_text import parse_patch
from herdr_mcp.workstation.undo.history import History
from herdr_mcp.workstation.undo.records import Origin

def run(home, root, left):
    def dying(function):
        def step(*args, **options):
            nonlocal left
            if (left := left - 1) < 0:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **options)
        return step

    history = History(Settings(home=Path(home)))
    located = patching.locate_all(parse_patch(sys.argv[1]), lambda path, _: f"{root}/{path}")
    steps, _ = patching.plan(located, root)
    for name in ("mkdir", "pwrite", "ftruncate", "link", "rename", "unlink"):
        setattr(os, name, dying(getattr(os, name)))
    history.apply(Origin(root, "test", "test"), steps, dying(lambda: None))

for line in sys.stdin:
    home, root, left = line.split()
    if not os.fork():
        run(home, root, int(left))
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""

# As sitecustomize, kills the runtime just before it switches in the file named "last".
DIE_AT_LAST = """
import os, signal, sys

def die(event, args):
    if event == "os.rename" and args[1] == "last":
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
"""


def project(home):
    root = fresh(home.path, dict.fromkeys(["first", "linked", "moving", "last", "doomed"], "old\n"))
    os.link(root / "linked", root / "twin")
    return root


def test_a_patch_killed_at_any_step_is_all_or_nothing(home):
    outcomes = []
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", DYING, PATCH], stdin=pipe, stdout=pipe, text=True
    ) as applier:
        for step in itertools.count():
            root = project(home)
            before = picture(root)
            print(home.config, root, step, file=applier.stdin, flush=True)
            status = int(applier.stdout.readline())
            history = History(Settings(home=home.config))
            recorded = history.find(lambda change, root=root: change.origin.root == str(root), 9)
            outcomes.append((picture(root), len(recorded)))
            for change in recorded:
                history.undo([change], change.origin)
            history.close()
            assert picture(root) == before
            if status != -signal.SIGKILL:
                break
    assert status == 0 and len(outcomes) > 15
    nothing, everything = (before, 0), outcomes[-1]
    assert outcomes == [nothing] * (len(outcomes) - 2) + [everything] * 2
    assert everything[0]["twin"][1] == b"much newer\n"


def test_a_runtime_killed_in_a_patch_rolls_it_back_at_its_next_start_but_keeps_later_work(home):
    root = project(home)
    expected = picture(root)
    hook = fill(home.base / "hook", {"sitecustomize.py": DIE_AT_LAST})
    runtime = ServedRuntime(home, root, env={"PYTHONPATH": str(hook)})
    runtime.start()
    runtime.mcp.later("herdr_fs_patch", root=str(root), patch=PATCH)
    assert runtime.process.wait() == -signal.SIGKILL
    runtime.kill()
    assert [(root / name).read_text() for name in ("first", "last")] == ["new\n", "old\n"]
    fill(root, {"linked": "the owner's\n"})
    expected |= {name: picture(root)[name] for name in ("linked", "twin")}
    with ServedRuntime(home, root) as runtime:
        assert picture(root) == expected
        assert runtime.mcp.method("herdr_mcp.change.list")["changes"] == []


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_disk_that_takes_no_more_refuses_the_change_and_loses_nothing(home):
    root = project(home)
    before, much = picture(fill(root, {"large": "x" * 3_000_000})), "+" + "y" * 3_000_000
    with ServedRuntime(home, root) as runtime:
        process = psutil.Process(runtime.process.pid)
        process.rlimit(psutil.RLIMIT_FSIZE, (2_000_000, psutil.RLIM_INFINITY))
        for last in (
            ["*** Add File: sub/big", much],
            ["*** Update File: linked", much],
            ["*** Delete File: large"],
        ):
            patch = envelope("*** Update File: first", "+more", *last)
            arguments = {"root": str(root), "patch": patch, "idempotency_key": last[0]}
            assert runtime.mcp.call("herdr_fs_patch", **arguments)["code"] == "disk_full"
            assert picture(root) == before
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
        assert runtime.mcp.ok("herdr_fs_patch", **arguments)["change_id"]
        assert not (root / "large").exists()


def test_permissions_are_respected_and_what_they_hide_is_counted(home):
    if os.getuid() == 0:  # root, without its power to ignore permissions
        if not shutil.which("setpriv"):
            pytest.skip("root ignores permissions")
        home.program = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", *home.program]
    files = ["first", "read-only", "closed", "locked/file", "sealed/file", "theirs"]
    root = fill(home.path / "code", dict.fromkeys(files, "old\n"))
    for name, mode in {
        "read-only": 0o444,
        "closed": 0,
        "locked": 0o555,
        "sealed": 0,
        "theirs": 0o666,
    }.items():
        (root / name).chmod(mode)
    if os.getuid() == 0:
        os.chown(root / "theirs", 1234, 1234)
    owner = (root / "theirs").stat().st_uid
    with ServedRuntime(home, root) as runtime:
        mcp = runtime.mcp
        for path in ("closed", "sealed/file"):
            assert mcp.call("herdr_fs_read", path=path)["code"] == "permission_denied"
        assert mcp.ok("herdr_fs_grep", root=".", pattern="old")["skipped"] == {"unreadable": 2}
        for last in (["*** Update File: read-only", "+x"], ["*** Delete File: locked/file"]):
            patch = envelope("*** Update File: first", "+x", *last)
            assert mcp.call("herdr_fs_patch", root=".", patch=patch)["code"] == "permission_denied"
            assert (root / "first").read_text() == "old\n"
        for path in ("locked/file", "theirs"):
            mcp.ok("herdr_fs_edit", path=path, old_string="old", new_string="new")
            assert (root / path).read_text() == "new\n"
    assert (root / "theirs").stat().st_uid == owner
    for name in ("locked", "sealed"):
        (root / name).chmod(0o700)
