"""Standard input, terminals, and waiting for text or for the end."""

import json
import sys

import pytest

from herdr_mcp.contract.results import ToolError
from herdr_mcp.runtime.arguments import validate
from herdr_mcp.runtime.features.commands import Exec
from herdr_mcp.workstation.commands.screen import as_seen
from tests.commands.helpers import python, wait_for
from tests.support.runtime import ServedRuntime

NOISY = (
    "import sys\n"
    "for step in range(40000): print(f'\\x1b[32mcompiling\\x1b[0m {step}')\n"
    "for done in range(101): print(f'\\r\\x1b[K{done}%', end='')\n"
    "print('\\n\\x1b[1;31merror\\x1b[0m: no'); sys.exit(2)"
)


def test_stdin_is_given_and_closed(served):
    text = "é; $(touch ran)\n" * 30_000
    result = served.mcp.ok("herdr_exec", command="wc -c; cat", stdin=text, root="sub")
    assert result["output"].strip() == str(len(text.encode()))
    steps = [{"program": "sh", "args": ["-c", "read a; echo 1$a"]}, {"program": "cat"}]
    assert served.mcp.ok("herdr_exec", steps=steps, stdin="x\ny\n")["output"] == "1x\ny\n"


def test_a_prompt_is_answered_on_a_terminal(served):
    command = 'read -p "Name? " name; read -s -p "Word? " word </dev/tty; echo; echo "$name/${#word}"; exit 3'
    asked = served.mcp.ok("herdr_exec", command=command, tty=True, timeout_ms=40_000, until_text="Name?")
    assert (asked["output"], asked["running"], asked["matched"]) == ("Name? ", True, True)
    session = {"session_id": asked["session_id"]}
    again = served.mcp.ok("herdr_exec", input="Zoë\n", until_text="Word?", **session)
    assert (again["output"], again["running"]) == ("Zoë\nWord? ", True)
    last = served.mcp.ok("herdr_exec", input="hush\n", until_text="never", **session)
    assert (last["output"], last["exit_code"], last["matched"]) == ("\nZoë/4\n", 3, False)
    assert served.mcp.call("herdr_exec", input="more\n", **session)["code"] == "input_not_taken"
    assert "hush" not in served.home.run("audit", "--json").stdout


def test_a_repl_answers_when_it_waits_and_its_echo_is_no_match(served):
    started = served.mcp.ok(
        "herdr_exec_start", root=".", command=f"{sys.executable} -qS", tty=True, until_text=">>> "
    )
    session = {"session_id": started["session_id"]}
    typed = f"import os; os.system({wait_for('go-repl')!r}); print('done')\n"
    early = served.mcp.ok("herdr_exec", input=typed, until_text="done", timeout_ms=500, **session)
    assert (early["matched"], early["running"]) == (False, True)
    (served.root / "go-repl").touch()
    assert served.mcp.ok("herdr_exec_read", until_text="done\n>>> ", **session)["matched"]
    assert served.mcp.ok("herdr_exec", input="6 * 7\n", **session)["output"] == "6 * 7\n42\n>>> "
    assert served.mcp.ok("herdr_exec", input="\x04", until_text="never", **session)["exit_code"] == 0


def test_ctrl_c_interrupts_and_each_step_has_the_terminal(served):
    steps = [{"program": "test", "args": ["-t", "0"]}, {"program": "sh", "args": ["-c", "echo on; exec cat"]}]
    started = served.mcp.ok("herdr_exec", steps=steps, tty=True, until_text="on")
    result = served.mcp.ok("herdr_exec", session_id=started["session_id"], input="\x03", until_text="never")
    assert (result["exit_code"], result["signal"], result["failed_step"]) == (130, 2, 2)


def test_a_terminal_takes_input_after_a_restart(home):
    root = home.repository()
    with ServedRuntime(home, root) as runtime:
        command = "echo ready; read a; echo got $a"
        session_id = runtime.mcp.ok("herdr_exec", command=command, tty=True, until_text="ready\n")[
            "session_id"
        ]
    with ServedRuntime(home, root) as runtime:
        result = runtime.mcp.ok("herdr_exec", session_id=session_id, input="it\n", until_text="never")
    assert (result["output"], result["exit_code"]) == ("it\ngot it\n", 0)


def test_until_text_finds_coloured_text_from_a_server_and_says_when_it_does_not(served):
    command = f"printf 'Listening \\033[1mon\\033[0m 80\\n'; {wait_for('go-server')}"
    up = served.mcp.ok("herdr_exec_start", root=".", command=command, until_text="Listening on")
    assert (up["matched"], up["running"]) == (True, True)
    late = served.mcp.ok("herdr_exec_read", session_id=up["session_id"], until_text="bye", wait_ms=100)
    assert (late["matched"], late["running"]) == (False, True)
    (served.root / "go-server").touch()
    ended = served.mcp.ok("herdr_exec_read", session_id=up["session_id"], until_text="bye")
    assert (ended["matched"], ended["running"], ended["exit_code"]) == (False, False, 0)
    crashed = served.mcp.ok("herdr_exec_start", root=".", command="echo no; exit 1", until_text="Listening")
    assert (crashed["matched"], crashed["running"], crashed["output"]) == (False, False, "no\n")


def test_a_noisy_build_is_waited_out_and_its_last_lines_are_plain(served):
    expected = "compiling 39999\n100%\nerror: no\n"
    session_id = served.mcp.ok("herdr_exec_start", root=".", command=python(NOISY))["session_id"]
    read = served.mcp.ok("herdr_exec_read", session_id=session_id, until_exit=True, tail_lines=3)
    assert (read["text"], read["exit_code"], read["earlier_output"]) == (expected, 2, True)
    assert served.mcp.ok("herdr_exec", command=python(NOISY), tail_lines=3)["output"] == expected


def test_with_no_limit_even_output_that_json_inflates_fits_a_client(served):
    result = served.mcp.ok("herdr_exec", command="head -c 100000 /dev/zero")
    page = served.mcp.ok("herdr_exec_read", session_id=result["session_id"])
    assert max(len(json.dumps(answer)) for answer in (result, page)) < 32_000
    assert page["text"] == "\0" * page["next_offset"] and page["next_offset"] > 4000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"tty": True, "stdin": "x"}, "stdin"),
        ({"input": "x"}, "tty"),
        ({"tty": True, "input": "x" * 1001}, "lines of 1000"),
        ({"tty": True, "input": "x\n" * 5000}, "8192"),
        ({"session_id": "exec_0"}, "not command"),
        ({"root": "sub", "project_root": "."}, "differ"),
        ({"tail_lines": -1}, "tail_lines"),
        ({"until_text": "x" * 1001}, "until_text"),
    ],
)
def test_bad_arguments_run_nothing(served, arguments, cause):
    result = served.mcp.call("herdr_exec", command="touch ran", **arguments)
    assert (result["code"], cause in result["message"]) == ("invalid_params", True), result
    assert not (served.root / "ran").exists()


def test_half_a_character_is_refused_before_it_reaches_the_keeper():
    for name in ("stdin", "input", "until_text", "reason"):
        with pytest.raises(ToolError, match=name):
            validate(Exec, {"command": "cat", name: "\ud800"})


def test_input_needs_a_terminal(served):
    session_id = served.mcp.ok("herdr_exec_start", root=".", command=wait_for("never"))["session_id"]
    assert "no terminal" in served.mcp.call("herdr_exec", session_id=session_id, input="x")["message"]


@pytest.mark.parametrize(
    ("printed", "seen"),
    [
        ("a\r\nb", "a\nb"),
        ("10%\r100%\n", "100%\n"),
        ("long line\r\x1b[Kok\n", "ok\n"),
        ("abc\b\bX", "aXc"),
        ("a 1\nb 1\n\x1b[2A\x1b[2Ka 2\n\x1b[2Kb 2\n", "a 2\nb 2\n"),
        ("\x1b]0;title\x07\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\\x1b(B\x1b[?25l\t.", "link\t."),
        ("old\nlines\n\x1b[H\x1b[2Jnew", "new"),
        (">>> ac\b\x1b[1@b", ">>> abc"),
        ("\x1b7spin\x1b8\x1b[Jdone", "done"),
        ("x\x1b[99999999Cy", "xy"),
    ],
)
def test_output_is_shown_as_a_person_would_see_it(printed, seen):
    assert as_seen(printed) == seen
