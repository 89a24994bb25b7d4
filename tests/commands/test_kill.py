import os
import subprocess
import sys

import psutil
import pytest

from herdr_mcp.workstation.commands import record
from herdr_mcp.workstation.commands.tree import ProcessTree
from tests.commands.helpers import alive, finished, python, read_until, wait_for
from tests.support.home import until

ANNOUNCE = "print(os.getpid(), 'up', flush=True); time.sleep(300)"
NO_SESSION = "exec_0123456789abcdef"
ORPHAN = "os.fork() and os._exit(0)"


def child(*statements):
    return python("; ".join(("import os, signal, time", *statements, ANNOUNCE)))


CHILDREN = {
    "plain": child(),
    "in another process group": child("os.setpgid(0, 0)"),
    "in another session, with no environment": "env -i " + child("os.setsid()"),
    "daemonised": child("os.setsid()", ORPHAN),
    "orphaned, with no environment": "env -i " + child("os.setpgid(0, 0)", ORPHAN),
    "deaf to SIGTERM": child("signal.signal(signal.SIGTERM, signal.SIG_IGN)"),
}


def start(served, command):
    session_id = served.mcp.ok("herdr_exec_start", root=str(served.root), command=command)["session_id"]
    return session_id, psutil.Process(int(read_until(served.mcp, session_id, "up")["text"].split()[0]))


@pytest.mark.parametrize("kind", CHILDREN)
def test_kill_ends_a_child(served, kind):
    session_id, process = start(served, f"{CHILDREN[kind]} & sleep 300; touch went-on")
    result = served.mcp.ok("herdr_exec_kill", session_id=session_id)
    assert result == {"ok": True, "killed": True, "running": False, "exit_code": 143, "signal": 15}
    assert not alive(process)
    assert not (served.root / "went-on").exists()


@pytest.mark.parametrize("kind", ["daemonised", "orphaned, with no environment"])
def test_kill_ends_what_a_finished_command_left_behind(served, kind):
    session_id, process = start(served, f"{CHILDREN[kind]}; exit")  # so the orphan is born before it ends
    assert finished(served.mcp, session_id)["children_running"]
    result = served.mcp.ok("herdr_exec_kill", session_id=session_id)
    assert (result["killed"], result["exit_code"], alive(process)) == (True, 0, False)
    assert not served.mcp.ok("herdr_exec_kill", session_id=session_id)["killed"]


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a mark outlive the environment")
def test_kill_ends_a_bare_daemon_born_after_the_command_ended_and_spares_the_keeper(served):
    _, bystander = start(served, child())
    command = f"({wait_for('ended')}; env -i {child('os.setsid()', ORPHAN)}) &"
    session_id = served.mcp.ok("herdr_exec_start", root=str(served.root), command=command)["session_id"]
    finished(served.mcp, session_id)
    (served.root / "ended").touch()
    daemon = psutil.Process(int(read_until(served.mcp, session_id, "up")["text"].split()[0]))
    keeper = bystander.parent()
    result = served.mcp.ok("herdr_exec_kill", session_id=session_id)
    assert result == {"ok": True, "killed": True, "running": False, "exit_code": 0}
    assert [alive(process) for process in (daemon, bystander, keeper)] == [False, True, True]


@pytest.mark.skipif(sys.platform != "linux", reason="only there does it show as a zombie")
def test_kill_ends_a_process_whose_first_thread_has_left(served):
    thread = "threading.Thread(target=time.sleep, args=(300,)).start()"
    code = f"import ctypes, os, threading, time; {thread}; print(os.getpid(), 'up', flush=True)"
    session_id, process = start(served, python(f"{code}; ctypes.CDLL(None).pthread_exit(0)"))
    until(lambda: process.status() == psutil.STATUS_ZOMBIE)
    assert served.mcp.ok("herdr_exec_kill", session_id=session_id)["exit_code"] == 143


def test_kill_spares_other_commands_and_lets_this_one_clean_up(served):
    _, bystander = start(served, child())
    session_id, _ = start(served, "trap 'echo tidied; exit 0' TERM; echo $$ up; sleep 300 & wait")
    assert served.mcp.ok("herdr_exec_kill", session_id=session_id)["killed"]
    assert finished(served.mcp, session_id)["text"].endswith("tidied\n")
    assert alive(bystander)


def test_no_step_starts_after_a_kill(served):
    steps = [
        {"program": "sh", "args": ["-c", "trap 'exit 0' TERM; echo up; sleep 300 & wait"]},
        {"program": "touch", "args": ["next-step"]},
    ]
    session_id = served.mcp.call("herdr_exec", steps=steps, timeout_ms=1)["session_id"]
    read_until(served.mcp, session_id, "up")
    assert served.mcp.ok("herdr_exec_kill", session_id=session_id)["exit_code"] == 143
    assert not (served.root / "next-step").exists()


def test_a_process_that_took_over_a_steps_pid_is_left_alone():
    before = record.process_clock()
    with subprocess.Popen(["sleep", "300"], start_new_session=True) as stranger:
        try:
            after = record.process_clock()
            booted = record.booted_at()
            long_gone = record.StepRecord(stranger.pid, before - 60, before - 60, before - 30)
            unreaped = record.StepRecord(stranger.pid, before - 60, before - 60)
            same_moment = record.StepRecord(stranger.pid, before, after)
            assert ProcessTree(NO_SESSION, [long_gone], booted, kept=True).end() == (0, 0)
            assert ProcessTree(NO_SESSION, [unreaped], booted, kept=False).end() == (0, 0)
            assert ProcessTree(NO_SESSION, [same_moment], booted - 3600, kept=False).end() == (0, 0)
            assert os.getsid(stranger.pid) == stranger.pid
            assert stranger.poll() is None
            assert ProcessTree(NO_SESSION, [same_moment], booted, kept=False).end() == (1, 0)
        finally:
            stranger.kill()
