"""An installation of the first release, in order: used, updated by its own `update`, and rolled back."""

import re
from types import SimpleNamespace

import pytest

from herdr_mcp import __version__
from herdr_mcp.contract.catalog import CATALOG_SHA256
from herdr_mcp.core.runtime_client import control
from tests.support.chain import HeldCommand
from tests.support.first_release import first_release_program
from tests.support.herdr import herdr_for
from tests.support.home import Home, free_port, until
from tests.support.link_peers import wait_for_link
from tests.support.oauth_client import OAuthClient, send
from tests.support.raw_mcp import RawMcp
from tests.support.releases import OFFLINE, Release
from tests.support.scripted import open_scripted, release
from tests.support.service_manager import StandInManager

SETTINGS = {"audit_days": "9", "workspace": "café", "settle": "0.4", "reconnect_grace": "40"}
MOVES_ON = "_ago_ms$|^runtime_version$"  # fields that tell of the present
KEYED = {"command": "echo once >> once.log", "idempotency_key": "first-release"}


def method(mcp, name, **params):
    answer = mcp.call("herdr_call", method=f"herdr_mcp.{name}", params=params)
    assert answer["ok"], answer
    return answer["result"]


def settled_task(mcp, task_id):
    def task():
        return method(mcp, "agent.task.status", task_id=task_id)["task"]

    until(lambda: task()["state"] == "completed", "the task to end")
    return task()


def listings(world):
    """What the owner can list of what is stored."""
    home = world.home
    return {
        "settings": [{key: value for key, value in home.json("config", "show").items() if key in SETTINGS}],
        "owner's bearer": [home.json("token")],
        "tokens": home.json("token", "list")["tokens"],
        "connectors": home.json("connector", "list")["connectors"],
        "devices": home.json("device", "list")["devices"],
        "changes": home.json("undo", "--list")["changes"],
        "audit": home.json("audit", "--limit", "1000")["entries"],
        "tasks": [method(world.mcp, "agent.task.status", task_id=world.task_id)["task"]],
    }


def assert_opens_whole(world):
    """Every row that the first release listed is listed again, with each of its fields."""
    for name, rows in listings(world).items():
        assert world.listed[name], name
        for stored in world.listed[name]:
            lasting = {key: value for key, value in stored.items() if not re.search(MOVES_ON, key)}
            losses = ([item for item in lasting.items() if item not in row.items()] for row in rows)
            assert min(losses, key=len) == [], name
    assert world.mcp.call("herdr_exec", **KEYED) == world.first_answer | {"idempotent_replay": True}
    assert (world.root / "once.log").read_text() == "once\n"
    reader = local_client(world, world.reader_token)
    assert reader.call("herdr_fs_read", path="once.log")["ok"]
    assert reader.call("herdr_exec", command="true")["code"] == "insufficient_scope"
    assert not world.client.works(world.revoked_tokens)
    world.tokens = world.client.refresh(world.tokens).expect()
    world.mcp = RawMcp(world.url, world.tokens["access_token"])


def local_client(world, token):
    return RawMcp(control(world.home.config, "info")["local_mcp_url"], token)


def bring_the_edge_along(world):
    """Returns the digests of the catalogs that the runtime and the edge then have."""
    world.home.run("service", "restart", "edge")
    until(lambda: world.mcp.call("herdr_inspect")["ok"], "the Link")
    health = send("GET", world.url.replace("/mcp", "/health")).json
    return {control(world.home.config, "info")["catalog_sha256"], health["catalog_sha256"]}


def approved(world, *flags):
    flow = world.client.authorize()
    connector = world.home.json("connector", "approve", "--yes", *flags, input=flow.user_code)
    return world.client.finish(flow), connector


@pytest.fixture(scope="module")
def world():
    """An installation whose every file the first release's own code wrote."""
    with (
        Home(HERDR_MCP_EDGE_PORT=str(free_port())) as home,
        herdr_for(home) as herdr,
        StandInManager(home, "systemctl"),
    ):
        home.program = first_release_program()
        root = home.repository(files={"a.txt": "first\n", "b.txt": "first\n"})
        for key, value in SETTINGS.items():
            home.run("config", "set", key, value)
        world = SimpleNamespace(home=home, root=root, url=home.json("install", "--root", root)["mcp_url"])
        home.program = [str(home.path / ".local/bin/herdr-mcp")]
        wait_for_link(home)
        world.client = OAuthClient(world.url.removesuffix("/mcp"))
        world.revoked_tokens, _ = approved(world, "--scope=read")
        world.client.post("/revoke", token=world.revoked_tokens["refresh_token"])
        world.tokens, _ = approved(world)
        world.reader_token = home.json("token", "create", "--scope=read", "--root", root)["token"]

        mcp = world.mcp = RawMcp(world.url, world.tokens["access_token"])
        world.first_answer = mcp.call("herdr_exec", **KEYED)
        edit = {"old_string": "first", "new_string": "second"}
        world.changes = {
            name: mcp.call("herdr_fs_edit", path=name, **edit)["change_id"] for name in ("a.txt", "b.txt")
        }
        world.command = HeldCommand(root, "held")
        started = mcp.call("herdr_exec_start", root=str(root), command=world.command.arguments["command"])
        world.session_id = started["session_id"]
        pane_id = open_scripted(herdr, root)["pane_id"]
        world.task_id = mcp.call("herdr_prompt", target=pane_id, text="say All done")["task_id"]
        settled_task(mcp, world.task_id)
        world.listed = listings(world)
        world.open_task_id = mcp.call("herdr_prompt", target=pane_id, text="hold gate; say Later")["task_id"]
        yield world


def test_its_update_moves_to_this_release_and_all_that_it_stored_opens(world):
    home = world.home
    outcome = home.json("update", "--from", Release(home, __version__).wheel(), env=OFFLINE)
    assert (outcome["active"]["version"], outcome["previous"]["id"]) == (__version__, "original")
    assert bring_the_edge_along(world) == {CATALOG_SHA256}
    assert_opens_whole(world)
    home.run("undo", world.changes["a.txt"])
    assert (world.root / "a.txt").read_text() == "first\n"


def test_a_command_and_a_task_that_the_first_release_started_are_followed_to_their_end(world):
    world.command.release()
    ended = world.mcp.call("herdr_exec_read", session_id=world.session_id, until_exit=True, wait_ms=40_000)
    assert (ended["exit_code"], ended["text"], world.command.runs) == (0, "finished\n", 1)
    release(world.home, "gate")
    assert "Later" in str(settled_task(world.mcp, world.open_task_id))


def test_rollback_goes_back_and_opens_what_both_releases_stored(world):
    home = world.home
    written = {"path": "new.txt", "content": "new\n", "idempotency_key": "this-release"}
    change_id = world.mcp.call("herdr_fs_write", **written)["change_id"]
    assert world.mcp.call("herdr_exec", command="echo by a command > other.txt")["exit_code"] == 0
    confined_token = home.json("token", "create", "--scope=sandbox")["token"]
    confined_tokens, _ = approved(world, "--scope=sandbox")

    home.run("pause")
    assert "would let connectors back in" in home.run("rollback", check=False).stderr
    home.run("resume")
    home.run("config", "set", "pane_roots", "false")
    assert "no setting named 'pane_roots'" in home.run("rollback", check=False).stderr
    home.run("config", "set", "pane_roots", "")
    assert home.json("rollback")["active"]["id"] == "original"
    assert CATALOG_SHA256 not in bring_the_edge_along(world)
    world.listed["changes"] = [
        row for row in world.listed["changes"] if row["change_id"] != world.changes["a.txt"]
    ]
    assert_opens_whole(world)
    assert world.mcp.call("herdr_fs_write", **written)["idempotent_replay"]
    home.run("undo", change_id)
    home.run("undo", world.changes["b.txt"])
    assert not (world.root / "new.txt").exists() and (world.root / "b.txt").read_text() == "first\n"
    for confined in (local_client(world, confined_token), RawMcp(world.url, confined_tokens["access_token"])):
        assert confined.call("herdr_exec", command="touch escaped")["code"] == "insufficient_scope"
