import json
import signal

import pytest

from herdr_mcp.ops.services.logs import rotate


@pytest.fixture
def logs(home):
    (home.config / "logs").mkdir(parents=True)
    return [home.config / f"logs/{name}.launchd.err.log" for name in ("server", "link-prod")]


def test_logs_are_merged_by_time_and_shown_as_harmless_text(home, logs):
    server, link = logs
    server.write_bytes(b"2026-01-01T00:00:01Z one\n  its traceback\n2026-01-01T00:00:03Z three \x1b[2J\xff\n")
    link.write_text("2026-01-01T00:00:02Z two via http://me:hunter2@proxy\n")
    assert home.run("logs").stdout.splitlines() == [
        "server   2026-01-01T00:00:01Z one",
        "server     its traceback",
        "link     2026-01-01T00:00:02Z two via http://[redacted]@proxy",
        "server   2026-01-01T00:00:03Z three \\x1b[2J\ufffd",
    ]


def test_the_last_lines_reach_back_into_a_rotated_file(home, logs):
    logs[0].write_text("".join(f"{number:0100}\n" for number in range(3000)))
    rotate(logs[0], 1)
    logs[0].write_text("3000\n")
    assert list(map(int, home.run("logs", "server", "-n", 2000).stdout.split())) == list(range(1001, 3001))
    assert home.run("logs", "server", "-n", 0).stdout == ""


def test_following_misses_and_repeats_nothing_across_a_rotation(home, logs):
    server, link = logs
    server.write_text("old\n")
    following = home.start("logs", "-f", "--json")
    following.wait_for("old")
    with server.open("a", buffering=1) as service:
        following.popen.send_signal(signal.SIGSTOP)
        service.write("before\n")
        rotate(server, 1)
        service.write("after, and longer than all that came before\n")
        following.popen.send_signal(signal.SIGCONT)
    following.wait_for("after")
    link.write_text("a new file\n")
    following.wait_for("a new file")
    assert following.stop(signal.SIGINT) == 0
    lines = [json.loads(line)["line"].split(",")[0] for line in following.stdout.splitlines()]
    assert lines == ["old", "before", "after", "a new file"]


def test_with_no_logs_it_says_where_output_goes(home):
    assert "No logs yet" in home.run("logs").stderr
