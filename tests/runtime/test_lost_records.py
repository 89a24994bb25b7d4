"""Restored backups, wrong clocks and damaged databases: nothing is lost, and no answer is false."""

import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from herdr_mcp.core import audit, retention
from herdr_mcp.core.database import find_damage
from herdr_mcp.core.retention import DAY_S, TrustedClock, prune_before_ms
from herdr_mcp.runtime.journal import Journal
from tests.runtime.test_journal import DAY_MS, STATUS, Timeline
from tests.support.chain import audited
from tests.support.home import until
from tests.support.runtime import ServedRuntime


def run_and_close(folder, key):
    line = Timeline(folder)
    line.count = ord(key)
    sent = line.new_id()
    assert line.runs(sent, idempotency_key=key)
    line.journal.close()
    return sent


def states(line, sent):
    by_key = line.changes.status_by_key("b", "owner", line.now)
    return by_key["state"], line.changes.status_by_id(sent, "owner")["state"]


@pytest.mark.parametrize("copy", [shutil.copyfile, shutil.copy2])
@pytest.mark.parametrize("restored", ["journal.sqlite3", "*"])
def test_a_journal_restored_in_place_does_not_deny_what_it_missed(tmp_path, copy, restored):
    live, backup = tmp_path / "live", tmp_path / "backup"
    run_and_close(live, "a")
    shutil.copytree(live, backup)
    sent = run_and_close(live, "b")
    time.sleep(0.3 if restored == "*" else 0)  # only the system can date a file's change
    for path in backup.glob(restored):
        copy(path, live / path.name)
    for _ in range(2):  # nor after another restart
        line = Timeline(live)
        assert states(line, sent) == ("unknown", "unknown") and not line.runs(sent)
        line.journal.close()


def test_nor_does_one_that_is_restored_while_open_or_is_deleted(tmp_path):
    path = tmp_path / "journal.sqlite3"
    run_and_close(tmp_path, "a")
    backup = path.read_bytes()
    line = Timeline(tmp_path)
    sent = line.new_id()
    assert line.runs(sent, idempotency_key="b")
    line.journal.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    line.journal._tell_witness()  # as after a checkpoint that a write of its own brings on
    subprocess.run(["tee", path], input=backup, stdout=subprocess.DEVNULL, check=True)
    line.journal.database.execute("PRAGMA shrink_memory")
    assert states(line, sent) == ("unknown", "unknown")
    line.journal.close()
    for _ in range(2):
        line = Timeline(tmp_path)
        assert states(line, sent) == ("unknown", "unknown")
        line.journal.close()
        path.unlink()


def test_an_ordinary_restart_or_crash_casts_no_doubt(tmp_path):
    sent = run_and_close(tmp_path, "a")
    crash = f"import os, pathlib, {Journal.__module__} as j; kept = j.Journal.open(pathlib.Path.cwd())"
    subprocess.run([sys.executable, "-c", f"{crash}; os._exit(0)"], cwd=tmp_path, check=True)
    assert (tmp_path / "journal.sqlite3-wal").exists()
    assert states(Timeline(tmp_path), sent) == ("never_ran", "finished")


def test_one_start_with_the_clock_400_days_ahead_prunes_nothing(home):
    root = home.repository()
    with ServedRuntime(home, root) as runtime:
        made = runtime.mcp.ok("herdr_fs_write", path="a.txt", content="a", idempotency_key="k")
        session_id = runtime.mcp.ok("herdr_exec_start", root=str(root), command="echo kept")["session_id"]
        until(lambda: not runtime.mcp.ok("herdr_exec_read", session_id=session_id)["running"])
    usual = home.program
    ahead = "import time; real = time.time; time.time = lambda: real() + 400 * 86400"
    home.program = [sys.executable, "-c", f"{ahead}; from herdr_mcp.cli.main import main; main()"]
    with ServedRuntime(home, root) as runtime:
        runtime.mcp.ok("herdr_fs_write", path="b.txt", content="b")
    home.program = usual
    with ServedRuntime(home, root) as runtime:
        assert runtime.mcp.method(STATUS, idempotency_key="k")["result"] == made
        assert "kept" in str(runtime.mcp.ok("herdr_exec_read", session_id=session_id))
        assert audited(home)[0]["change_id"] == made["change_id"]
        runtime.mcp.method("herdr_mcp.change.undo", change_id=made["change_id"])
    assert not (root / "a.txt").exists()


def test_a_leap_of_the_clock_is_believed_only_after_three_days_of_running(tmp_path, monkeypatch):
    clock = {"wall": 1000 * DAY_MS, "up": 0}
    monkeypatch.setattr(retention, "_wall_ms", lambda: clock["wall"])

    def run_from(day, hours):
        """Start a runtime on that day, and return the day before which a day-old record is pruned."""
        clock["wall"] = int(day * DAY_MS)
        trusted = TrustedClock(tmp_path, wall_ms=lambda: clock["wall"], uptime_ms=lambda: clock["up"])
        trusted.advance()
        for _ in range(hours // 12):
            clock.update(wall=clock["wall"] + DAY_MS // 2, up=clock["up"] + DAY_MS // 2)
            trusted.advance()
        return prune_before_ms(tmp_path, DAY_S) / DAY_MS

    assert run_from(1000, 24) == 1000
    assert [run_from(1400 + crash, 0) for crash in range(5)] == [1000] * 5
    assert run_from(1001, 24) == 1001  # put right
    assert run_from(1030, 48) == 1003  # back from a holiday
    assert run_from(1500, 24) == 1032  # the holiday is believed now, and the new leap is not
    (tmp_path / "clock.json").write_text("damaged")
    assert run_from(1501, 24) == 0


def test_an_entry_from_the_future_keeps_no_older_one_alive(tmp_path):
    log = audit.AuditLog.open(tmp_path)
    for at_ms in (10, 9000, 20, 200):
        row = (
            "INSERT INTO calls (at_ms, connector_id, connector, via, tool, outcome) VALUES (?,'','','','','')"
        )
        log.database.execute(row, (at_ms,))
    log.prune(100)
    assert [entry["at_ms"] for entry in log.entries()] == [9000, 200]


def test_a_damaged_database_is_named_and_kept_and_the_advice_works(home):
    root = home.repository()
    with ServedRuntime(home, root) as runtime:
        runtime.mcp.ok("herdr_fs_read", path="README.md")
    assert find_damage(home.config) == []
    (home.config / "agents.db").write_bytes(b"not a database" * 500)
    with closing(sqlite3.connect(log := home.config / "audit.sqlite3")) as database:
        (page,) = database.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = 'running_calls'"
        ).fetchone()
    with log.open("r+b") as file:  # it opens, and fails only when it is used
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    damaged = {name: (home.config / name).read_bytes() for name in ("audit.sqlite3", "agents.db")}

    layer = home.json("doctor")["layers"][1]
    found = [finding for finding in layer["findings"] if finding["code"] == "database_damaged"]
    assert layer["code"] == "database_damaged" and len(found) == 2
    for (name, content), held in zip(damaged.items(), ("audit log", "tasks"), strict=True):
        refused = home.start("serve", "--root", root)
        assert refused.wait() == 1 and f"{name} is damaged" in refused.stderr and held in refused.stderr
        subprocess.run(re.search("`(mkdir.*?)`", refused.stderr)[1], shell=True, check=True)
        assert [path.read_bytes() for path in home.config.glob(f"damaged/*/{name}")] == [content]
    with ServedRuntime(home, root) as runtime:
        runtime.mcp.ok("herdr_fs_read", path="README.md")
