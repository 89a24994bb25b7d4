"""The broker as a process. What macOS makes of it can't be tested here."""

import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from herdr_mcp.ops.permissions.broker import broker_path, ensure_broker
from tests.support.home import missing, until
from tests.support.service_manager import StandInManager, put_on_path

ECHO_SIGNALS = """\
import os, signal, sys, time
signal.signal(signal.SIGHUP, lambda *_: os.write(1, b"hung up"))
signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
print(f"[{os.getpid()}, {os.getppid()}]", flush=True)
time.sleep(200)
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    shutil.which("cc") or missing("a C compiler")
    ensure_broker(folder := tmp_path_factory.mktemp("settings"))
    return broker_path(folder)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_is_a_binary_that_stays_the_parent_and_passes_signals_on(home, broker):
    assert not broker.read_bytes().startswith(b"#!")
    process = home.spawn([broker, sys.executable, "-c", ECHO_SIGNALS])
    child, parent = process.first_json()
    assert parent == process.pid != child and psutil.Process(parent).exe() == str(broker.resolve())
    process.popen.send_signal(signal.SIGHUP)
    process.wait_for("hung up")
    family = [each.pid for each in psutil.Process(parent).children()]
    assert process.stop() == 7 and all(map(is_gone, family))


def test_killing_it_leaves_no_orphan(home, broker):
    process = home.spawn([broker, sys.executable, "-c", ECHO_SIGNALS])
    child, _ = process.first_json()
    process.kill()
    until(lambda: is_gone(child), "the child to end")


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ([], 2),
        (["/no/such/program"], 127),
        (["/bin/sh", "-c", "exit 0"], 0),
        (["/bin/sh", "-c", "kill -9 $$"], 137),
    ],
)
def test_its_exit_status_says_what_happened(broker, command, status):
    assert subprocess.run([broker, *command], capture_output=True).returncode == status


def test_without_a_compiler_the_services_still_run_and_setup_adds_the_broker_later(home):
    with StandInManager(home) as manager:
        put_on_path(home, "cc", "echo 'xcode-select: note: No developer tools were found' >&2; exit 1")
        root = home.repository()
        assert any("xcode-select --install" in note for note in home.json("install", "--root", root)["notes"])
        assert home.json("permissions", "status")["runtime_under_broker"] is False
        assert "needs a C compiler" in home.run("permissions", "setup", check=False).stderr

        (home.base / "bin/cc").unlink()
        assert "Full Disk Access" in home.run("permissions", "setup").stdout
        built, pids = broker_path(home.config).stat().st_ino, manager.pids()
        assert home.json("permissions", "setup")["runtime_under_broker"] is True
        assert home.json("install")["changed"] == []
        assert (broker_path(home.config).stat().st_ino, manager.pids()) == (built, pids)
        verified = home.json("permissions", "verify")
        assert verified["ok"] and verified["roots"] == [{"root": str(root), "ok": True}]
        unseen = home.run("permissions", "verify", env={"HERDR_MCP_ROOTS": "~/elsewhere"}, check=False)
        assert unseen.returncode == 1 and f"doesn't see {home.path}/elsewhere" in unseen.stdout
