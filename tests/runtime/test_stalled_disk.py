"""A root on a disk that stops answering, as a network mount can."""

import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.support.case_blind_disk import case_blind_disk
from tests.support.checkpointed import COMMIT_ALL
from tests.support.home import Home, until
from tests.support.raw_mcp import RawMcp, finish, payload, tool_call
from tests.support.runtime import ServedRuntime
from tests.support.trees import envelope, fill

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the disk is Linux's FUSE")


@pytest.fixture(scope="module")
def site():
    with Home() as home:
        local, watch, mount = home.repository(), home.path / "watch", home.path / "mount"
        watch.mkdir()
        mount.mkdir()
        with case_blind_disk(mount, watch):
            remote = fill(mount / "project", {"a.py": "def f():\n    return 1\n"})
            subprocess.run(["sh", "-ec", COMMIT_ALL], cwd=remote, env=home.env, check=True)
            with ServedRuntime(home, local, remote) as runtime:
                raw = RawMcp(runtime.url, runtime.token)
                yield SimpleNamespace(runtime=runtime, raw=raw, local=local, remote=remote, watch=watch)


def askers(site):
    return (site.watch / "askers").read_text().split()


@contextmanager
def stalled(site):
    (site.watch / "stalled").touch()
    try:
        yield
    finally:
        (site.watch / "stalled").unlink()


def test_the_event_loop_never_asks_a_roots_disk(site):
    root, file = str(site.remote), str(site.remote / "a.py")
    calls = [
        ("herdr_fs_read", {"path": file}),
        ("herdr_fs_read", {"path": root, "symbol": "f"}),
        ("herdr_fs_list", {"path": root}),
        ("herdr_fs_grep", {"root": root, "pattern": "return"}),
        ("herdr_fs_edit", {"path": file, "old_string": "1", "new_string": "2"}),
        (
            "herdr_fs_edit",
            {"path": root, "old_string": "return 2", "new_string": "pass", "replace_all": True},
        ),
        ("herdr_fs_write", {"path": f"{root}/b.txt", "content": "b"}),
        ("herdr_fs_patch", {"root": root, "patch": envelope("*** Add File: c.txt", "+c")}),
        *(("herdr_git", {"root": root, "action": action}) for action in ("status", "diff", "log", "show")),
        ("herdr_git", {"root": root, "action": "blame", "path": "a.py"}),
        ("herdr_exec", {"root": root, "command": "touch d.txt"}),
        ("herdr_inspect", {"project": root}),
        ("herdr_call", {"method": "herdr_mcp.change.list", "params": {"root": root}}),
    ]
    for tool, arguments in calls:
        earlier = len(askers(site))
        answer = site.raw.call(tool, **arguments)
        assert answer["ok"], answer
        asked = askers(site)[earlier:]
        # The first thread's id is the process's.
        assert asked and str(site.runtime.process.pid) not in asked, (tool, arguments)


def test_calls_to_another_root_go_on_while_many_wait_for_the_stalled_one(site):
    assert site.raw.call("herdr_fs_read", path=str(site.remote / "a.py"))["ok"]
    read = tool_call("herdr_fs_read", path=str(site.remote / "a.py"))
    write = tool_call("herdr_fs_write", path=str(site.remote / "late.txt"), content="late")
    earlier = len(askers(site))
    with stalled(site):
        stuck = [site.raw.begin(call) for call in (write, *[read] * 12)]
        until(lambda: len(askers(site)) > earlier, "a request to reach the disk")
        site.runtime.home.run("root", "add", str(site.local))  # so that every root is looked at again
        assert site.raw.call("herdr_fs_write", path=str(site.local / "new.txt"), content="x")["ok"]
        assert site.raw.call("herdr_fs_read", path=str(site.local / "new.txt"))["content"] == "x"
        assert site.raw.call("herdr_git", root=str(site.local), action="status")["ok"]
        assert str(site.remote) in str(site.raw.call("herdr_inspect")["roots"])
    assert [payload(finish(connection)[1])["ok"] for connection in stuck] == [True] * 13
    assert (site.remote / "late.txt").read_text() == "late"
