"""Codex and Claude Code as our clients: over stdio, and signed in to the Worker on workerd."""

import json
import os
import re
import subprocess

import pytest

from herdr_mcp.contract.catalog import tool_names
from tests.real.mock_model import JavaScript, Use
from tests.real.programs import ClaudeCode, Codex
from tests.support.chain import FAILING_PROJECT, Workstation, audited
from tests.support.edges import start_edge
from tests.support.home import PATIENCE, Home, until
from tests.support.oauth_client import query_of, send

WIDE_TEXT = "".join(f"{number}: " + 'a \\ and a "中文" ' * 15 + "\n" for number in range(400))


class CodexClient(Codex):
    connect_name = "codex"
    document = "https://chatgpt.com/oauth/codex/client.json"
    tool_prefix = "mcp__herdr."
    flags = (
        '--config=mcp_servers.herdr.default_tools_approval_mode="approve"',
        "--config=tool_output_token_limit=10000",  # as its own models have
    )

    def start_signing_in(self, url):
        self.flags += ("--config=mcp_servers.herdr.required=true",)
        return ["mcp", "add", "herdr", "--url", url]


class ClaudeCodeClient(ClaudeCode):
    connect_name = "claude-code"
    document = "https://claude.ai/oauth/claude-code-client-metadata"
    tool_prefix = "mcp__herdr__"
    flags = ("--allowedTools", "mcp__herdr")

    def start_signing_in(self, url):
        self.run("mcp", "add", "--scope", "user", "--transport", "http", "herdr", url)
        return ["mcp", "login", "herdr"]


each_client = pytest.mark.parametrize("kind", [CodexClient, ClaudeCodeClient], ids=["codex", "claude-code"])


def result_in(seen):
    """Our result in what a client gave its model. It parses only if nothing was cut from it."""
    return json.JSONDecoder().raw_decode(seen, seen.index('{"ok"'))[0]


def assert_whole_first_page(seen):
    page = result_in(seen)
    assert page["truncated"] and len(seen.encode()) > 15_000 and WIDE_TEXT.startswith(page["content"])


@each_client
def test_after_connect_the_first_turn_has_our_tools_and_a_page_arrives_whole(home, model, kind):
    root = home.repository(files={"wide.txt": WIDE_TEXT})
    client = kind(home, model, trusted=[root])
    home.run("connect", client.connect_name, "--write", cwd=root)
    model.on("Read it", Use(f"{client.tool_prefix}herdr_fs_read", path="wide.txt"), "I have read it.")

    assert client.ask("Read it", *client.flags, cwd=root) == "I have read it."
    first, last = (turn for turn in model.turns if turn.tools)
    assert {client.tool_prefix + name for name in tool_names("workstation")} <= set(first.tools)
    assert_whole_first_page(last.results[0])


def test_codex_with_its_own_model_finds_our_tools_from_javascript_and_sees_a_whole_page(home, model):
    root = home.repository(files={"wide.txt": WIDE_TEXT})
    codex = Codex(home, model, trusted=[root])
    home.run("connect", "codex", "--write", cwd=root)
    model.on(
        "Read it",
        JavaScript('text(ALL_TOOLS.map((tool) => tool.name).join(" "))'),
        JavaScript('text((await tools.mcp__herdr__herdr_fs_read({path: "wide.txt"})).content[0].text)'),
    )
    codex.ask("Read it", "--model=gpt-6.3-astra", cwd=root)
    listed, page = model.turns[-1].results
    assert {f"mcp__herdr__{name}" for name in tool_names("workstation")} <= set(listed.split())
    assert_whole_first_page(page)


@pytest.fixture(scope="module")
def edge():
    with start_edge("worker") as started:
        yield started


def sign_in(client, edge, owner):
    """Open the address that the client prints, and approve its code. Returns the client id that it gave."""
    command = [client.path, *client.start_signing_in(f"{edge.origin}/mcp")]
    printed, env = client.home.base / "printed", client.env | {"BROWSER": "/bin/true"}
    keyboard, terminal = os.openpty()  # Claude Code signs in only at a terminal
    with open(keyboard), open(terminal), printed.open("w") as output:
        streams = {"stdin": terminal, "stdout": output, "stderr": output}
        process = subprocess.Popen(command, env=env, cwd=client.home.path, **streams)
        try:
            address = until(
                lambda: re.search(r"(http\S+/authorize\S+)\s", printed.read_text()), "the address"
            )[1]
            page = send("GET", address, {"accept": "application/json"}).expect()
            owner.run("connector", "approve", "--yes", input=page["user_code"])
            send("GET", send("GET", page["poll_url"]).json["redirect_to"])
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
            print(printed.read_text())  # pytest shows it when the test has failed
    return query_of(address)["client_id"]


@each_client
def test_it_signs_in_to_the_worker_and_fixes_a_failing_test_through_the_link(home, model, edge, kind):
    with Home() as owner:
        root = owner.repository(files=FAILING_PROJECT)
        edge.enrol(owner)
        Workstation(owner, root).start()
        elsewhere = home.repository()
        client = kind(home, model, trusted=[elsewhere])
        # There is no network here, so the edge can't fetch this document.
        assert sign_in(client, edge, owner) == client.document

        def use(tool, **arguments):
            return Use(client.tool_prefix + tool, **arguments)

        def run_tests(turn):
            served = result_in(turn.results[0])["roots"][0]["root"]
            return use("herdr_exec", command="python3 -B -m unittest", project_root=served)

        model.on(
            "Fix the failing test",
            use("herdr_inspect"),
            run_tests,
            use("herdr_fs_read", path="shop.py"),
            use("herdr_fs_edit", path="shop.py", old_string="sum(prices) - 1", new_string="sum(prices)"),
            run_tests,
            lambda turn: f"The tests exit with {result_in(turn.results[-1])['exit_code']}.",
        )
        answer = client.ask("Fix the failing test", *client.flags, cwd=elsewhere)

        assert answer == "The tests exit with 0."
        _, failed, read, _, passed = map(result_in, model.turns[-1].results)
        assert "4 != 5" in failed["output"] and "OK" in passed["output"]
        assert read["content"] == FAILING_PROJECT["shop.py"]
        assert (root / "shop.py").read_text() == "def total(prices):\n    return sum(prices)\n"
        calls = [call for call in audited(owner) if call["via"] == "edge"]
        assert len(calls) == 5
        if kind is CodexClient:
            assert len({call["chat_id"] for call in calls} - {None}) == 1
