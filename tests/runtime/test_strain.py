"""The runtime while another program holds its databases, or its descriptors are used up."""

import sqlite3
import sys
from contextlib import ExitStack, closing

import psutil
import pytest

from tests.support.chain import audited
from tests.support.home import Home, until
from tests.support.raw_mcp import RawMcp, finish, payload, request, tool_call
from tests.support.runtime import ServedRuntime


@pytest.fixture(scope="module")
def runtime():
    with Home() as home:
        started = ServedRuntime(home, root := home.repository())
        started.root, started.raw = root, None
        with started:
            started.raw = RawMcp(started.url, started.token)
            yield started


@pytest.mark.parametrize("name", ["journal.sqlite3", "audit.sqlite3", "undo.sqlite3"])
def test_reads_go_on_while_a_change_waits_for_another_programs_lock(runtime, name):
    path = runtime.root / f"{name}.txt"
    with closing(sqlite3.connect(runtime.home.config / name, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        change = runtime.raw.begin(tool_call("herdr_fs_write", path=str(path), content="late"))
        for _ in range(5):
            assert runtime.raw.call("herdr_fs_read", path="README.md")["ok"]
        assert not path.exists()
    # Had the reads waited for it, the change would have given up first.
    assert payload(finish(change)[1])["ok"] and path.read_text() == "late"
    assert until(lambda: [e for e in audited(runtime.home, target=path.name) if e["outcome"] == "ok"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can set another process's limit")
def test_with_descriptors_used_up_calls_say_so_and_then_it_recovers(runtime):
    process = psutil.Process(runtime.process.pid)
    write = {"path": "after.txt", "content": "x", "idempotency_key": "short"}
    calls = [
        ("herdr_fs_read", {"path": "README.md"}),
        ("herdr_fs_grep", {"root": str(runtime.root), "pattern": "Project"}),
        ("herdr_git", {"root": str(runtime.root), "action": "status"}),
        ("herdr_exec", {"command": "true"}),
        ("herdr_fs_write", write),
    ]
    usual = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (process.num_fds() + 40, usual[1]))
    with ExitStack() as idle:
        # Taking the last descriptor is logged before that connection is served.
        while "connections must wait" not in runtime.process.stderr:
            connection = idle.enter_context(closing(runtime.raw.begin(request("ping"))))
            assert b'"result"' in connection.getresponse().read()
        for tool, arguments in calls:  # each on a new connection
            refusal = runtime.raw.call(tool, **arguments)
            assert (refusal["code"], refusal["retryable"]) == ("too_many_open_files", True), tool
    until(lambda: runtime.raw.call("herdr_inspect")["ok"])
    assert [tool for tool, arguments in calls if not runtime.raw.call(tool, **arguments)["ok"]] == []
    assert "Traceback" not in runtime.process.stderr
    process.rlimit(psutil.RLIMIT_NOFILE, usual)
