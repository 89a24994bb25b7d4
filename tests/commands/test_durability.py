import json
import shutil
import signal

import psutil

from tests.commands.helpers import alive, finished, python, read_until, stored_bytes, wait_for
from tests.support.home import until
from tests.support.runtime import ServedRuntime

MIB = 1024 * 1024


def start(runtime, root, command):
    session_id = runtime.mcp.ok("herdr_exec_start", root=str(root), command=f"echo $$ up; {command}")[
        "session_id"
    ]
    return session_id, psutil.Process(int(read_until(runtime.mcp, session_id, "up")["text"].split()[0]))


def test_commands_outlive_a_stop_and_a_sigkill_of_the_runtime(home):
    root = home.repository()
    with ServedRuntime(home, root, env={"HERDR_MCP_EXEC_OUTPUT_MB": "2"}) as runtime:
        flood, flooding = start(runtime, root, f"{wait_for('down')}; seq 3000000; exit 7")
        first_keeper = flooding.parent()
        runtime.stop()
        runtime.start()
        later, _ = start(runtime, root, f"{wait_for('again')}; echo back; {wait_for('end')}; exit 8")
        victim, sleeping = start(runtime, root, "sleep 300")
        runtime.kill()

        (root / "down").touch()
        until(lambda: not alive(first_keeper), "the first keeper to leave with its last command")
        assert MIB < stored_bytes(home) <= 2 * MIB + 100

        runtime.start()
        listed = {
            row["session_id"]: row["running"] for row in runtime.mcp.ok("herdr_inspect")["exec_sessions"]
        }
        assert listed == {flood: False, later: True, victim: True}
        head = finished(runtime.mcp, flood)
        tail = finished(runtime.mcp, flood, offset=head["total_bytes"] - 16)
        assert "up\n1\n2\n" in head["text"]
        assert (tail["text"], tail["exit_code"]) == ("2999999\n3000000\n", 7)

        offset = runtime.mcp.ok("herdr_exec_read", session_id=later)["next_offset"]
        for name, expected in (("again", ("back\n", None)), ("end", ("", 8))):
            waiting = runtime.mcp.later("herdr_exec_read", session_id=later, offset=offset, wait_ms=40_000)
            (root / name).touch()
            assert (waiting.result()["text"], waiting.result()["exit_code"]) == expected
            offset = waiting.result()["next_offset"]
        assert runtime.mcp.ok("herdr_exec_kill", session_id=victim)["killed"]
        assert not alive(sleeping)


def test_losing_the_keeper_is_admitted_and_the_next_command_works(served):
    session_id, process = start(served.runtime, served.root, "sleep 300")
    waiting = served.mcp.later("herdr_exec", command=f"touch begun; {wait_for('never')}")
    until((served.root / "begun").exists)
    process.parent().send_signal(signal.SIGKILL)
    assert (waiting.result()["code"], waiting.result()["retryable"]) == ("exec_lost", False)
    page = finished(served.mcp, session_id)
    assert (page["lost"], page["exit_code"]) == (True, None)
    assert served.mcp.ok("herdr_exec", command="echo fine")["output"] == "fine\n"
    for lost in (session_id, waiting.result()["session_id"]):
        assert served.mcp.ok("herdr_exec_kill", session_id=lost)["killed"]
    assert not alive(process)


def test_a_command_that_signals_its_parent_does_not_end_the_others(served):
    assert served.mcp.ok("herdr_exec", command="kill $PPID; kill -HUP $PPID; echo on")["output"] == "on\n"


def test_a_gigabyte_on_one_line_costs_little_memory_and_other_calls_go_on(served):
    _, process = start(served.runtime, served.root, "sleep 300")
    ours = [psutil.Process(served.runtime.process.pid), process.parent()]
    before = peak = sum(each.memory_info().rss for each in ours)
    stored = stored_bytes(served.home)
    printer = python("import os\nfor _ in range(1024): os.write(1, b'x' * 2**20)\nprint('END')")
    result = served.mcp.call("herdr_exec", command=printer, timeout_ms=1)
    page = {"running": True, "total_bytes": 0}
    while page["running"]:
        assert served.mcp.ok("herdr_exec", command="echo quick")["output"] == "quick\n"
        page = served.mcp.ok("herdr_exec_read", session_id=result["session_id"], offset=2**30, wait_ms=100)
        peak = max(peak, sum(each.memory_info().rss for each in ours))
    assert (page["text"], page["exit_code"]) == ("END\n", 0)
    assert peak - before < 30 * MIB
    assert stored_bytes(served.home) - stored <= MIB


def test_a_command_is_not_held_up_when_its_output_cannot_be_stored(served):
    session_id, _ = start(served.runtime, served.root, f"{wait_for('spoilt')}; seq 200000; exit 3")
    shutil.rmtree(served.home.config / "commands" / session_id)
    (served.root / "spoilt").touch()
    page = finished(served.mcp, session_id)
    assert (page["exit_code"], page["output_lost"]) == (3, True)


def test_what_a_crash_or_a_newer_release_left_does_not_stop_a_start(home):
    stores = home.config / "commands"
    records = {"empty": b"", "torn": b'{"format": 1, "fol', "newer": json.dumps({"format": 2}).encode()}
    for name, content in records.items():
        (stores / name).mkdir(parents=True)
        (stores / name / "record").write_bytes(content)
    (stores / ".DS_Store").touch()
    with ServedRuntime(home, home.repository()) as runtime:
        assert runtime.mcp.ok("herdr_exec", command="echo fine")["output"] == "fine\n"
        assert runtime.mcp.ok("herdr_inspect")["exec_sessions"] == []
        until(lambda: sorted(path.name for path in stores.iterdir()) == [".DS_Store", "newer"])
