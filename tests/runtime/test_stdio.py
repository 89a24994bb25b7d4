import json
import os
import signal
import sys

import pytest
from mcp import StdioServerParameters

from herdr_mcp.core.runtime_client import call_tool, control
from tests.support.chain import audited
from tests.support.home import until
from tests.support.raw_mcp import payload, request, tool_call
from tests.support.runtime import McpClient, ServedRuntime


def stdio_client(home, *args, **options):
    arguments = [*home.program[1:], "serve", "--stdio", *map(str, args)]
    return McpClient(StdioServerParameters(command=home.program[0], args=arguments, env=home.env), **options)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_with_no_runtime_it_is_the_runtime_until_a_full_one_starts(home, mode):
    root = home.repository()
    with stdio_client(home, "--root", root, mode=mode) as client:
        assert len(client.tools()) == 18
        first = client.ok("herdr_exec", command="echo once >> log", idempotency_key="k")
        with ServedRuntime(home) as runtime:
            assert client.ok("herdr_inspect")["boot_id"] == runtime.mcp.ok("herdr_inspect")["boot_id"]
            again = client.ok("herdr_exec", command="echo once >> log", idempotency_key="k")
            assert again == first | {"idempotent_replay": True}
            # Its own root is still served to it, and to nobody else.
            assert client.ok("herdr_fs_read", path="log")["content"] == "once\n"
            assert (
                runtime.mcp.call("herdr_fs_read", path=str(root / "log"))["code"] == "outside_managed_roots"
            )


def ask(process, message):
    answered = process.stdout.count("\n")
    process.type(json.dumps(message))
    until(lambda: process.stdout.count("\n") > answered, "an answer")
    return payload(json.loads(process.stdout.splitlines()[-1]))


def test_the_client_that_is_the_runtime_keeps_its_root_and_cannot_hang_the_others(home):
    first_root, second_root = home.repository("first"), home.repository("second")
    first = home.start("serve", "--stdio", "--root", first_root)
    assert ask(first, tool_call("herdr_fs_read", path="README.md"))["ok"]
    second = home.start("serve", "--stdio", "--root", second_root, env={"HERDR_MCP_CALL_TIMEOUT": "2"})
    assert [root["root"] for root in ask(second, tool_call("herdr_inspect"))["roots"]] == [str(second_root)]
    assert [root["root"] for root in call_tool(home.config, "herdr_inspect", {})["roots"]] == [
        str(first_root)
    ]

    first.popen.send_signal(signal.SIGSTOP)
    try:
        late = ask(second, tool_call("herdr_exec", command="true"))
    finally:
        first.popen.send_signal(signal.SIGCONT)
    assert (late["code"], late["delivery_state"], late["retryable"]) == ("timeout", "delivery_unknown", False)


def test_it_never_attaches_to_a_runtime_with_looser_limits(home):
    with ServedRuntime(home, home.repository()):
        done = home.run("serve", "--stdio", env={"HERDR_MCP_READONLY": "yes"}, check=False)
        assert done.returncode == 1 and "readonly" in done.stderr
        assert control(home.config, "info")["ok"]


def test_bad_lines_get_errors_and_what_was_asked_is_answered_before_it_exits(home):
    lines = [
        "nonsense",
        "",
        json.dumps([request("ping", id="in a batch")]),
        "x" * (17 << 20),
        json.dumps(tool_call("herdr_exec", command="sleep 0.2; echo late")),
    ]
    done = home.run("serve", "--stdio", "--root", home.repository(), input="\r\n".join(lines))
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert [{"jsonrpc": "2.0", "id": "in a batch", "result": {}}] in replies
    singles = [reply for reply in replies if isinstance(reply, dict)]
    assert [reply["error"]["code"] for reply in singles if "error" in reply] == [-32700, -32600]
    assert [payload(reply)["output"] for reply in singles if "result" in reply] == ["late\n"]


def test_the_agents_catalog_can_take_the_main_place(home):
    with stdio_client(home, "--catalog", "agents") as client:
        names = [tool.name for tool in client.tools()]
    assert len(names) == 9 and "list_herdr_agents" in names


def test_the_tools_are_listed_while_the_runtime_is_still_being_imported(home):
    held = home.base / "held"
    os.mkfifo(held)
    hold_the_import = (
        "import sys; from herdr_mcp.cli.main import main\n"
        "slow = {'herdr_mcp.runtime.server', 'aiohttp', 'pydantic', 'mcp'}\n"
        f"def hold(event, args):\n if event == 'import' and args[0] in slow: slow.clear(); open('{held}')\n"
        "sys.addaudithook(hold); main()"
    )
    root = home.repository()
    server = home.spawn([sys.executable, "-c", hold_the_import, "serve", "--stdio", "--root", root])
    server.type(json.dumps(request("initialize", {"protocolVersion": "2024-11-05"})))
    server.type(json.dumps(request("tools/list", id=2)))
    until(lambda: server.stdout.count("\n") == 2, "the listing")
    hello, listing = (json.loads(line)["result"] for line in server.stdout.splitlines())
    assert (hello["protocolVersion"], len(listing["tools"])) == ("2024-11-05", 18)

    held.write_text("")
    call = request("tools/call", {"name": "herdr_inspect", "_meta": {"threadId": "thread-1"}})
    assert ask(server, call)["roots"][0]["root"] == str(root)
    assert until(lambda: audited(home, chat="thread-1"), "the chat's audit entry")
