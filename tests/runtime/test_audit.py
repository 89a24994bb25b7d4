import json

from herdr_mcp.contract.callers import owner
from herdr_mcp.core import audit
from herdr_mcp.core.call import Call
from tests.support.chain import HeldCommand
from tests.support.home import until
from tests.support.runtime import ServedRuntime


def test_every_call_is_recorded_without_content_or_secrets_and_can_be_filtered_and_followed(home):
    root = home.repository()
    with ServedRuntime(home, root) as runtime:
        change = runtime.mcp.ok("herdr_fs_write", path="plan.txt", content="the private plan")
        runtime.mcp.ok("herdr_exec", command="true --password hunter2")
        runtime.mcp.call("herdr_fs_read", path="/etc/\x1b[31mpasswd")
        runtime.mcp.call("herdr_fs_read", path=f"/{runtime.token}", surprise=1)
        runtime.mcp.method("herdr_mcp.change.list")

        entries = home.json("audit")["entries"]
        assert [(entry["tool"], entry["outcome"]) for entry in entries] == [
            ("herdr_fs_write", "ok"),
            ("herdr_exec", "ok"),
            ("herdr_fs_read", "outside_managed_roots"),
            ("herdr_fs_read", "invalid_params"),
            ("herdr_call herdr_mcp.change.list", "ok"),
        ]
        assert (
            entries[0]["target"] == str(root / "plan.txt") and entries[0]["change_id"] == change["change_id"]
        )
        assert entries[0]["connector"] == "owner" and entries[0]["duration_ms"] > 0
        stored = b"".join(path.read_bytes() for path in home.config.glob("audit.*"))
        assert [text for text in ("private plan", "hunter2", runtime.token) if text.encode() in stored] == []

        table = home.run("audit", "--failed", "--tool", "READ", "--since", "1h").stdout
        assert len(table.splitlines()) == 3 and "\x1b" not in table and "\\x1b[31mpasswd" in table

        follower = home.start("audit", "-f", "--json", "-n", "1")
        follower.first_json()
        held = HeldCommand(root, "followed")
        running = runtime.mcp.later("herdr_exec", **held.arguments)
        follower.wait_for('"running"')
        held.release()
        running.result()
        until(lambda: follower.stdout.count("\n") == 3)
        assert [json.loads(line)["outcome"] for line in follower.stdout.splitlines()] == [
            "ok",
            "running",
            "ok",
        ]


def test_it_keeps_no_more_than_its_age_and_its_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(audit, "MAX_ROWS", 3)
    log = audit.AuditLog.open(tmp_path)
    for number in range(5):
        log.record(Call(owner("cli"), "herdr_fs_read", {"path": str(number)}, 0), "ok", 1, {})
    log.prune(0)
    assert [entry["target"] for entry in log.entries()] == ["2", "3", "4"]
    log.prune(log.entries()[-1]["at_ms"] + 1000)
    assert log.entries() == []
