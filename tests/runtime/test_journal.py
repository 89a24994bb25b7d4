"""At most once, as a local client sees it. The simulation and the chain's tests cover the faults."""

import sqlite3
from contextlib import closing

import pytest

from herdr_mcp.contract.callers import owner
from herdr_mcp.contract.delivery import RequestId
from herdr_mcp.contract.results import decode_result, encode_result
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.changes import Changes
from herdr_mcp.runtime.journal import Journal
from tests.support.chain import HeldCommand, audited
from tests.support.home import Home, until
from tests.support.raw_mcp import RawMcp, tool_call
from tests.support.runtime import ServedRuntime

STATUS = "herdr_mcp.request.status"
DAY_MS = 86_400_000


@pytest.fixture(scope="module")
def runtime():
    with Home() as home:
        started = ServedRuntime(home, root := home.repository())
        started.root = root
        with started:
            yield started


def test_a_duplicate_joins_the_running_call_and_a_key_belongs_to_one_connector(runtime):
    held = HeldCommand(runtime.root, "joined")
    arguments = held.arguments | {"idempotency_key": "join"}
    first = runtime.mcp.later("herdr_exec", **arguments)
    held.wait_until_running()
    second = runtime.mcp.later("herdr_exec", **arguments)
    until(lambda: audited(runtime.home)[-1]["outcome"] == "replayed")
    assert runtime.mcp.method(STATUS, idempotency_key="join")["state"] == "running"
    held.release()
    assert second.result() == first.result() | {"idempotent_replay": True}
    assert runtime.mcp.method(STATUS, idempotency_key="join")["result"] == first.result()
    assert (
        runtime.mcp.call("herdr_exec", command="true", idempotency_key="join")["code"]
        == "idempotency_key_conflict"
    )
    assert held.runs == 1

    assert "idempotent_replay" not in runtime.limited_client(["exec"]).ok("herdr_exec", **arguments)
    assert held.runs == 2


def test_a_refusal_does_not_use_up_its_key(runtime):
    arguments = {"path": "README.md", "content": "new\n", "idempotency_key": "refused"}
    assert not runtime.mcp.call("herdr_fs_write", **arguments)["ok"]
    assert runtime.mcp.method(STATUS, idempotency_key="refused") == {"state": "never_ran"}
    assert "idempotent_replay" not in runtime.mcp.ok("herdr_fs_write", **arguments, overwrite=True)


def test_a_command_that_outlasts_its_call_is_not_started_again(runtime):
    held = HeldCommand(runtime.root, "slow")
    arguments = held.arguments | {"timeout_ms": 1, "idempotency_key": "slow"}
    first = runtime.mcp.call("herdr_exec", **arguments)
    assert first["code"] == "exec_timeout"
    assert runtime.mcp.call("herdr_exec", **arguments)["session_id"] == first["session_id"]
    held.release()


def test_reads_write_nothing_to_the_journal(runtime):
    with closing(sqlite3.connect(runtime.home.config / "journal.sqlite3")) as journal:
        before = journal.execute("PRAGMA data_version").fetchone()
        runtime.mcp.ok("herdr_fs_read", path="README.md")
        runtime.mcp.ok("herdr_git", root=str(runtime.root), action="status")
        assert journal.execute("PRAGMA data_version").fetchone() == before
        runtime.mcp.ok("herdr_exec", command="true")
        assert journal.execute("PRAGMA data_version").fetchone() != before


def test_a_journal_that_cannot_be_written_refuses_the_change(runtime):
    runtime.mcp.ok("herdr_exec", command="true", idempotency_key="earlier")
    with closing(sqlite3.connect(runtime.home.config / "journal.sqlite3", isolation_level=None)) as journal:
        journal.execute(
            "CREATE TRIGGER full BEFORE INSERT ON calls BEGIN SELECT raise(FAIL, 'disk is full'); END"
        )
        refusal = runtime.mcp.call("herdr_exec", command="touch unrecorded", idempotency_key="full")
        assert runtime.mcp.ok("herdr_fs_read", path="README.md")
        assert runtime.mcp.ok("herdr_exec", command="true", idempotency_key="earlier")["idempotent_replay"]
        journal.execute("DROP TRIGGER full")
    assert refusal["code"] == "journal_unavailable" and "disk is full" in refusal["message"]
    assert not (runtime.root / "unrecorded").exists()
    assert runtime.mcp.ok("herdr_exec", command="touch unrecorded", idempotency_key="full")


def test_a_result_that_found_the_disk_full_is_recorded_once_there_is_room(runtime):
    with closing(sqlite3.connect(runtime.home.config / "journal.sqlite3", isolation_level=None)) as journal:
        journal.execute("CREATE TRIGGER full BEFORE UPDATE ON calls BEGIN SELECT raise(FAIL, 'full'); END")
        first = runtime.mcp.ok("herdr_exec", command="echo $$", idempotency_key="unsaved")
        asked = runtime.mcp.call("herdr_call", method=STATUS, params={"idempotency_key": "unsaved"})
        journal.execute("DROP TRIGGER full")
    assert (asked["code"], asked["retryable"]) == ("journal_unavailable", True)
    assert (
        runtime.mcp.ok("herdr_exec", command="echo $$", idempotency_key="unsaved")["output"]
        == first["output"]
    )


def test_results_outlast_a_crash_and_a_call_cut_off_by_it_is_not_repeated_blindly(runtime):
    keyed = runtime.mcp.ok("herdr_exec", command="echo $$", idempotency_key="kept")
    held = HeldCommand(runtime.root, "cut")
    connection = RawMcp(runtime.url, runtime.token).begin(tool_call("herdr_exec", **held.arguments))
    held.wait_until_running()
    runtime.kill()
    connection.close()
    held.release()
    runtime.start()
    assert (
        runtime.mcp.ok("herdr_exec", command="echo $$", idempotency_key="kept")["output"] == keyed["output"]
    )
    assert runtime.mcp.call("herdr_exec", **held.arguments)["code"] == "outcome_unknown"
    assert held.runs == 1


class Timeline:
    """The rules on a real journal file, with a clock that the test moves."""

    def __init__(self, folder):
        self.now, self.count = 1_800_000_000_000, 0
        self.journal = Journal.open(folder)
        self.changes = Changes(self.journal, lambda: self.now, 120)

    def new_id(self, changes=True):
        self.count += 1
        return RequestId("dev_test", self.journal.id, self.now, changes, f"n{self.count}")

    def runs(self, request_id, **arguments):
        self.answers = []
        call = Call(owner("cli"), "herdr_exec", {"command": "true", **arguments}, 0)
        admitted = self.changes.admit(request_id, call, self.answers.append, None).outcome == "run"
        if admitted:
            self.changes.finish(str(request_id), encode_result({"ok": True}), acted=True)
        return admitted


def test_a_keyless_twin_is_a_repeat_for_two_minutes_only(tmp_path):
    line = Timeline(tmp_path)
    for wait_ms, runs_again in ((119_000, False), (121_000, True)):
        first = line.new_id()
        assert line.runs(first)
        line.changes.abandon(str(first), None)
        line.now += wait_ms
        assert line.runs(line.new_id()) is runs_again


def test_a_keyless_twin_is_told_first_of_all_that_it_did_not_run_and_can_then_run(tmp_path):
    line = Timeline(tmp_path)
    first = line.new_id()
    assert line.runs(first)
    line.changes.abandon(str(first), None)
    assert not line.runs(line.new_id())
    replay = decode_result(line.answers[0])
    assert list(replay)[:2] == ["ok", "replay_notice"] and replay["idempotent_replay"]
    assert replay["replay_notice"].startswith("NOT RUN AGAIN")
    assert line.runs(line.new_id()) and decode_result(line.answers[0]) == {"ok": True}


def test_once_pruned_a_key_is_free_but_its_request_is_unknown_and_cannot_run(tmp_path):
    line = Timeline(tmp_path)
    old = line.new_id()
    assert line.runs(old, idempotency_key="k")
    line.now += 6 * DAY_MS
    line.journal.prune(line.now - 7 * DAY_MS)
    assert not line.runs(line.new_id(), idempotency_key="k")
    line.now += 2 * DAY_MS
    line.journal.prune(line.now - 7 * DAY_MS)
    assert line.changes.status_by_id(old, "owner")["state"] == "unknown"
    assert not line.runs(old) and decode_result(line.answers[0])["delivery_state"] == "delivery_unknown"
    assert line.runs(line.new_id(), idempotency_key="k")


def test_a_copied_journal_does_not_speak_for_calls_that_its_original_may_have_taken(tmp_path):
    line = Timeline(tmp_path / "original")
    sent = line.new_id()
    line.journal.close()
    (tmp_path / "copy").mkdir()
    (tmp_path / "copy/journal.sqlite3").write_bytes((tmp_path / "original/journal.sqlite3").read_bytes())
    copy = Timeline(tmp_path / "copy")
    assert not copy.runs(sent)
    assert copy.changes.status_by_key("k", "owner", copy.now)["state"] == "unknown"
    copy.journal.prune(copy.journal.gap_ms + 1)
    assert copy.changes.status_by_key("k", "owner", copy.now)["state"] == "never_ran"
    assert Timeline(tmp_path / "original").runs(sent)


def test_a_read_is_never_said_not_to_have_run(tmp_path):
    line = Timeline(tmp_path)
    assert line.changes.status_by_id(line.new_id(changes=False), "owner")["state"] == "unknown"
