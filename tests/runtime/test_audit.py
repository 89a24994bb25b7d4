import json

import pytest

from herdr_mcp.contract.callers import owner
from herdr_mcp.core import audit
from herdr_mcp.core.call import Call
from herdr_mcp.core.database import open_database
from herdr_mcp.core.redaction import redact_command
from tests.support.chain import HeldCommand, audited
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

        until(lambda: len(audited(home)) == 5, "the last read's entry, which follows its answer")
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
        assert (entries[1]["command"], entries[1]["exit_code"]) == ("true --password [redacted]", 0)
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


def test_an_older_log_gains_chats_and_commands_and_a_late_ending_finds_its_call(home):
    before = open_database(home.config / "audit.sqlite3", audit.MIGRATIONS[:1])
    before.execute(
        "INSERT INTO calls VALUES (1, 5, 'c', 'Old', 'edge', 't', NULL, 'ok', 1, NULL, NULL, NULL)"
    )
    before.close()
    log = audit.AuditLog.open(home.config)
    steps = {"steps": [{"program": "make", "args": ["a b"]}, {"program": "ls"}]}
    start = Call(owner("cli"), "herdr_exec", steps, 0, request_id="r1", chat_id="v1/first-chat")
    row = log.record(start, "running", None, {})
    log.record(start, "replayed", 1, {})
    log.command_ended("r1", 2, "chg_1")
    log.record(start, "ok", 1, {"exit_code": None}, row=row)
    log.record(Call(owner("cli"), "herdr_exec_read", {}, 0), "ok", 1, {"exit_code": 2, "change_id": "chg_1"})
    log.record(Call(owner("cli"), "herdr_exec", {"steps": "nonsense"}, 0), "invalid_params", 1, {})

    assert [(entry["command"], entry["exit_code"], entry["change_id"]) for entry in log.entries()] == [
        (None, None, None),
        ("make 'a b' && ls", 2, "chg_1"),
        ("make 'a b' && ls", None, None),
        (None, None, None),
        (None, None, None),
    ]
    lines = home.run("audit", "--chat", "rst-chat", "--command", "MAKE").stdout.splitlines()
    assert len(lines) == 3 and "(chat rst-chat)" in lines[1] and "ok (exit 2)" in lines[1]

    audit.AuditLog.open(home.config, commands=False).record(start, "ok", 1, {"exit_code": 1})
    assert [(entry["command"], entry["exit_code"]) for entry in log.entries(limit=1)] == [(None, 1)]


@pytest.mark.parametrize(
    "command",
    [
        "API_TOKEN=§ make deploy",
        "export DB_PASSWORD=§; make",
        "AWS_SECRET_ACCESS_KEY=§ MYSQL_PWD=§ ./run",
        "deploy --api-key § --password=§ -v",
        "curl -u § https://example.com/?key=§&page=2",
        "curl -H 'X-Api-Key: §' -H 'Authorization: Bearer §' -H 'Authorization: token §' example.com",
        "git clone https://§@example.com/app.git",
        "mysql -u root -p§ shop && sshpass -p § ssh host && docker login -u me -p §",
        "echo § | sudo -S true",
        "npm config set //example.com/:_authToken §",
        "PASS=§ KEY=§ GH_PAT=§ PATH=bin COMPASS=north ./run",
        "cat > app.toml <<EOF\napi_key = §\npassword\t= §\nEOF",
        "gh secret set DEPLOY --body § && openssl pkcs12 -passin pass:§ -in a.p12",
        "curl -d x https://hooks.slack.com/services/§ https://discord.com/api/webhooks/§",
        "zip -P § a.zip a && curl -b § example.com",
    ],
)
def test_a_command_loses_its_secrets_and_nothing_else(command):
    assert redact_command(command.replace("§", "hunter2x")) == command.replace("§", "[redacted]")


def test_quoted_secrets_go_whole_and_what_a_shell_would_run_is_never_hidden():
    assert (
        redact_command("PASSWORD='two words' run ghp_0123456789abcdef")
        == "PASSWORD=[redacted] run [redacted]"
    )
    assert redact_command("""curl -d '{"password": "a b"}'""") == """curl -d '{"password": [redacted]}'"""
    assert redact_command("TOKEN=x;rm -rf src") == "TOKEN=[redacted];rm -rf src"
    assert redact_command("X=1 DB_PASSWORD='a;b|c`d' run") == "X=1 DB_PASSWORD=[redacted] run"
    assert redact_command('run --token "a;b|c" sk_test_0123456789') == "run --token [redacted] [redacted]"
    for command in ("echo 'TOKEN=';rm x;echo ''", "test $token == x", 'TOKEN="`reboot`"'):
        assert redact_command(command) == command
    for command in ('TOKEN="$(rm -rf src)"', "TOKEN=`rm x`", "mkdir -p src", "pytest tests/test_token.py -x"):
        assert redact_command(command) == command
