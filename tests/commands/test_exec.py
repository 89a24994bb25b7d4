import json
import sys

import pytest

from tests.commands.helpers import finished, python, read_until, wait_for


def test_a_command_gives_its_output_and_exit_code(served):
    result = served.mcp.call("herdr_exec", command="cat sub/file; echo oops >&2; exit 3")
    assert result == {"ok": True, "exit_code": 3, "output": "text\noops\n"}


def test_it_runs_in_the_chosen_folder_with_no_input_and_no_terminal(served):
    command = "pwd; cat; read line || echo closed; { : </dev/tty; } 2>/dev/null || echo no tty"
    result = served.mcp.ok("herdr_exec", command=command, project_root="sub")
    assert result["output"] == f"{served.root}/sub\nclosed\nno tty\n"


def test_bash_syntax_and_early_closed_pipes_work(served):
    command = "[[ a == a ]] && source /dev/null && yes | head -1; echo out >/dev/stdout"
    assert served.mcp.ok("herdr_exec", command=command)["output"] == "y\nout\n"


def test_plain_words_do_what_they_would_in_a_shell(served):
    (served.root / "no-first-line").write_text("echo ran $1\n")
    (served.root / "no-first-line").chmod(0o755)
    expected = {
        "cat  sub/file": (0, "text"),
        "./no-first-line a=b": (0, "ran a=b"),
        "source no-first-line x": (0, "ran x"),
        "A=1 printenv A": (0, "1"),
        "echo --version": (0, "--version"),
        "exit 3": (3, ""),
        "no-such-program": (127, "command not found"),
    }
    for command, (exit_code, ending) in expected.items():
        result = served.mcp.ok("herdr_exec", command=command)
        assert (result["exit_code"], result["output"].strip().endswith(ending)) == (exit_code, True), command


def test_death_by_signal_is_told_apart_from_an_exit(served):
    result = served.mcp.ok("herdr_exec", command="kill -9 $$")
    assert (result["exit_code"], result["signal"]) == (137, 9)


def test_steps_take_arguments_literally_and_stop_at_the_first_failure(served):
    steps = [
        {"program": "printf", "args": ["%s|", "$HOME; `id` *", "", "é\n"]},
        {"program": "sh", "args": ["-c", "exit 4"]},
        {"program": "touch", "args": ["third"]},
    ]
    result = served.mcp.call("herdr_exec", steps=steps)
    assert result == {"ok": True, "exit_code": 4, "failed_step": 2, "output": "$HOME; `id` *||é\n|"}
    assert not (served.root / "third").exists()
    assert served.mcp.ok("herdr_exec", steps=[steps[0], steps[2]])["exit_code"] == 0
    assert (served.root / "third").exists()


@pytest.mark.parametrize(("program", "exit_code"), [("no-such-program", 127), ("./sub/file", 126)])
def test_a_step_that_cannot_start_fails_as_in_a_shell(served, program, exit_code):
    result = served.mcp.ok("herdr_exec", steps=[{"program": "true"}, {"program": program}])
    assert (result["exit_code"], result["failed_step"]) == (exit_code, 2)
    assert result["output"].startswith(f"{program}: ")


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"command": " "},
        {"command": "touch ran", "steps": [{"program": "true"}]},
        {"command": "touch ran\0"},
        {"command": "touch ran #" + "x" * 200_000},
        {"steps": [{"program": "touch", "args": ["ran"]}, {"program": ""}]},
    ],
)
def test_what_cannot_be_run_is_refused_whole(served, arguments):
    assert served.mcp.call("herdr_exec", **arguments)["code"] == "invalid_params"
    assert not (served.root / "ran").exists()


def test_a_long_command_runs(served):
    command = f"wc -c <<'END'\n{'é' * 50_000}\nEND"
    assert served.mcp.ok("herdr_exec", command=command)["output"].strip() == "100001"


def test_a_command_that_outlasts_its_timeout_runs_on_under_a_session(served):
    result = served.mcp.call(
        "herdr_exec", command=f"echo a; {wait_for('go1')}; echo b; exit 5", timeout_ms=200
    )
    assert (result["code"], result["retryable"], result["running"]) == ("exec_timeout", False, True)
    (served.root / "go1").touch()
    rest = finished(served.mcp, result["session_id"], offset=result["next_offset"])
    assert (result["output"] + rest["text"], rest["exit_code"]) == ("a\nb\n", 5)


def test_a_background_child_neither_holds_the_call_nor_loses_its_output(served):
    result = served.mcp.ok("herdr_exec", command=f"({wait_for('go2')}; echo late) & echo early")
    assert (result["exit_code"], result["output"], result["children_running"]) == (0, "early\n", True)
    (served.root / "go2").touch()
    assert read_until(served.mcp, result["session_id"], "late")["text"] == "early\nlate\n"


def test_a_background_child_that_floods_does_not_hold_the_call(served):
    result = served.mcp.ok("herdr_exec", command="yes & exit 7", max_output_bytes=100)
    assert result["exit_code"] == 7
    assert served.mcp.ok("herdr_exec_kill", session_id=result["session_id"])["killed"]


def test_a_command_that_closes_its_output_is_still_waited_for(served):
    assert served.mcp.ok("herdr_exec", command="exec >&- 2>&-; sleep 0.2; exit 6")["exit_code"] == 6


def test_long_output_keeps_head_and_tail_and_the_rest_is_readable(served):
    whole = "".join(f"{number} 世界\n" for number in range(9000))
    (served.root / "long").write_text(whole)
    result = served.mcp.ok("herdr_exec", command="cat long", max_output_bytes=1000)
    head, _, tail = result["output"].partition("\n[... ")
    omitted, _, tail = tail.partition(" bytes omitted ...]\n")
    assert whole.startswith(head)
    assert whole.endswith(tail)
    assert 990 < len((head + tail).encode()) <= 1000
    assert len((head + tail).encode()) + int(omitted) == result["total_bytes"] == len(whole.encode())
    page, text = result, head
    while page.get("truncated"):
        page = served.mcp.ok(
            "herdr_exec_read", session_id=result["session_id"], offset=page["next_offset"], limit=20_000
        )
        text += page["text"]
    assert text == whole


def test_output_past_the_bound_is_reported_as_skipped(served):
    result = served.mcp.ok("herdr_exec", command="seq 1000000")
    assert result["output"].endswith("\n1000000\n")
    page = served.mcp.ok("herdr_exec_read", session_id=result["session_id"], offset=2_000_000, limit=1 << 20)
    assert page["text"].endswith("\n1000000\n")
    assert (
        2_000_000 + page["skipped_bytes"] + len(page["text"]) == page["next_offset"] == result["total_bytes"]
    )


def test_bytes_that_are_not_text_do_not_spoil_the_rest(served):
    result = served.mcp.ok("herdr_exec", command=r"printf 'a\377b\0c\344'")
    assert result["output"] == "a\ufffdb\0c\ufffd"


def test_streams_can_be_read_apart_and_one_never_splits_a_character_of_the_other(served):
    command = rf"printf 'a\344\270'; {wait_for('go3')}; printf E >&2; {wait_for('go4')}; printf '\226z'"
    session_id = served.mcp.ok("herdr_exec_start", root=str(served.root), command=command)["session_id"]
    assert read_until(served.mcp, session_id, "a")["text"] == "a"
    (served.root / "go3").touch()
    read_until(served.mcp, session_id, "E")
    (served.root / "go4").touch()
    texts = [
        finished(served.mcp, session_id, stream=stream)["text"] for stream in ("both", "stdout", "stderr")
    ]
    assert texts == ["aE世z", "a世z", "E"]


def test_a_read_can_wait_for_output_and_for_the_exit(served):
    command = f"{wait_for('go5')}; echo now; {wait_for('go6')}; exit 2"
    session_id = served.mcp.ok("herdr_exec_start", root=str(served.root), command=command)["session_id"]
    waiting = served.mcp.later("herdr_exec_read", session_id=session_id, wait_ms=10**400)
    idle = served.mcp.ok("herdr_exec_read", session_id=session_id, wait_ms=200)
    assert (idle["text"], idle["running"], waiting.done()) == ("", True, False)
    (served.root / "go5").touch()
    assert waiting.result()["text"] == "now\n"
    waiting = served.mcp.later("herdr_exec_read", session_id=session_id, offset=4, wait_ms=40_000)
    (served.root / "go6").touch()
    assert (waiting.result()["running"], waiting.result()["exit_code"]) == (False, 2)


def test_concurrent_commands_get_their_own_answers(served):
    calls = [served.mcp.later("herdr_exec", command=f"echo {n}; exit {n}") for n in range(30)]
    assert [(call.result()["output"], call.result()["exit_code"]) for call in calls] == [
        (f"{n}\n", n) for n in range(30)
    ]


def test_a_repeated_key_runs_the_command_once(served):
    for _ in range(2):
        result = served.mcp.ok("herdr_exec", command="echo x >> count; cat count", idempotency_key="once")
    assert (result["output"], result["idempotent_replay"]) == ("x\n", True)


@pytest.mark.skipif(sys.platform != "linux", reason="lists /proc")
def test_a_command_inherits_no_descriptor_of_ours(served):
    command = python("import os; print(sorted(os.listdir('/proc/self/fd')))")
    assert served.mcp.ok("herdr_exec", command=command)["output"] == "['0', '1', '2', '3']\n"


def test_the_audit_logs_target_names_the_program_and_not_the_command_line(served):
    for command in ("KEY=hush1 /usr/bin/env true hush2", "KEY='a hush3 b' true", "KEY=hush4"):
        served.mcp.ok("herdr_exec", command=command)
    served.mcp.ok("herdr_exec", steps=[{"program": "echo hush5"}])
    audit = str(
        [entry["target"] for entry in json.loads(served.home.run("audit", "--json").stdout)["entries"]]
    )
    assert f"{served.root} (env)" in audit
    assert "hush" not in audit
