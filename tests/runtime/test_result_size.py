"""With no limit given, every tool's whole result fits what clients show, however much there is to say."""

import json

import pytest

from herdr_mcp.contract.budget import RESULT_BYTES, fitting_text, json_size
from herdr_mcp.contract.catalog import tool_names
from herdr_mcp.contract.effects import PRIVATE_EFFECTS
from tests.support.home import until
from tests.support.scripted_world import world_of_agents

COSTLY = 'needle "q" \\ \x01\x02 中文 '  # JSON makes most of these longer
LINES = "".join(f"{number} {COSTLY * 20}\n" for number in range(1500))
NAMES = [f'many/{number:03} "{"长" * 60}".txt' for number in range(250)]
SPOKEN = 'a "quoted" \\ 中文 ' * 2500
PATCH = "".join(f"*** Add File: patched/{name}\n+{COSTLY}\n" for name in NAMES)

# A tool or method, and arguments for which it has far too much to say. The order matters.
CALLS = [
    ("herdr_fs_read", {"path": "big.txt"}),
    ("herdr_fs_read", {"path": "one-line.txt"}),
    ("herdr_fs_read", {"reads": [{"path": "big.txt"}] * 32}),
    ("herdr_fs_read", {"path": "code.py", "outline": True}),
    ("herdr_fs_list", {"path": "many"}),
    ("herdr_fs_list", {"path": ".", "depth": 3}),
    ("herdr_fs_grep", {"root": ".", "pattern": "needle", "context": 20}),
    ("herdr_fs_grep", {"root": ".", "pattern": "needle", "output": "files"}),
    ("herdr_fs_edit", {"path": "big.txt", "old_string": "needle", "new_string": "pin"}),
    ("herdr_fs_edit", {"path": "big.txt", "old_string": "needle", "new_string": "pin", "replace_all": True}),
    (
        "herdr_fs_edit",
        {"path": "many", "glob": "*", "old_string": "q", "new_string": "r", "replace_all": True},
    ),
    ("herdr_fs_write", {"path": "one-line.txt", "content": LINES, "overwrite": True}),
    (
        "herdr_fs_patch",
        {"root": ".", "patch": f"*** Begin Patch\n{PATCH}*** End Patch\n", "idempotency_key": "k"},
    ),
    ("herdr_mcp.request.status", {"idempotency_key": "k"}),
    ("herdr_mcp.change.diff", {"change_id": "CHANGE"}),
    ("herdr_mcp.change.list", {}),
    *[("herdr_git", {"root": ".", "action": action}) for action in ("status", "diff", "log", "show")],
    ("herdr_git", {"root": ".", "action": "diff", "stat": True}),
    ("herdr_git", {"root": ".", "action": "blame", "path": "big.txt"}),
    ("herdr_mcp.change.undo", {"change_id": "CHANGE"}),
    ("herdr_exec", {"command": "cat big.txt; cat big.txt >&2; cp -r many copied"}),
    ("herdr_exec_read", {"session_id": "SESSION"}),
    (
        "herdr_exec",
        {"command": "cat big.txt; cp -r many again", "patch": f"*** Begin Patch\n{PATCH}*** End Patch\n"},
    ),
    ("herdr_exec", {"steps": [{"program": "cat", "args": ["big.txt"]}] * 4}),
    ("herdr_exec_start", {"root": ".", "command": "cat big.txt; echo ready; sleep 9", "until_text": "ready"}),
    ("herdr_exec_kill", {"session_id": "SESSION"}),
    ("herdr_inspect", {"view": "full", "project": "."}),
    ("herdr_since", {}),
    ("herdr_call", {"method": "session.snapshot"}),
    ("herdr_call", {"method": "pane.list"}),
    ("herdr_methods", {}),
    ("herdr_skill", {}),
    ("herdr_prompt", {"target": "AGENT", "text": f"say {SPOKEN}", "wait": {"timeout_ms": 40_000}}),
    ("prompt_herdr_agent", {"agent": "AGENT", "text": f"say {SPOKEN}"}),
    ("herdr_mcp.agent.task.status", {"task_id": "TASK"}),
    ("herdr_mcp.agent.task.inbox", {"include_acknowledged": True}),
    ("get_herdr_agent", {"agent": "AGENT"}),
    ("watch_herdr_agent", {"agent": "AGENT"}),
    ("list_herdr_agents", {}),
]
# These answer with a few fields, or with a task or an agent's state as some of those above do.
BRIEF = {
    "herdr_fs_image",
    *(f"{verb}_herdr_agent" for verb in ("start", "stop", "close", "resume")),
    "answer_herdr_permission",
    *(f"herdr_mcp.agent.{verb}" for verb in ("start", "answer", "steer", "task.ack")),
    "herdr_mcp.artifact.import",
    "herdr_mcp.note.write",
}


@pytest.fixture(scope="module")
def world():
    with world_of_agents() as world:
        code = "".join(f"def function_with_a_long_name_{number}():\n    pass\n" for number in range(1500))
        files = {"big.txt": LINES, "one-line.txt": COSTLY * 9000, "code.py": code, "AGENTS.md": LINES}
        world.root = world.home.repository(files=files | dict.fromkeys(NAMES, COSTLY))
        world.home.git(world.root, "commit", "-q", "--allow-empty", "-m", SPOKEN)
        world.ids = {"AGENT": world.agent("project")}
        for number in range(60):
            world.herdr.open_pane(world.root, label=f"{number} {'长' * 190}", shell=False)
        until(lambda: len(world.mcp.ok("herdr_inspect", max_bytes=1 << 20)["panes"]) == 61, "the panes")
        yield world


def test_every_tool_and_method_is_tried_or_known_to_be_brief():
    offered = tool_names("workstation") | tool_names("agents") | set(PRIVATE_EFFECTS)
    assert {name for name, _ in CALLS} | BRIEF == offered


@pytest.mark.parametrize(("name", "arguments"), CALLS, ids=[name for name, _ in CALLS])
def test_the_result_fits(world, name, arguments):
    client = world.voice if name in tool_names("agents") else world.mcp
    arguments = {key: world.ids.get(str(value), value) for key, value in arguments.items()}
    if name in PRIVATE_EFFECTS:
        name, arguments = "herdr_call", {"method": name, "params": arguments}
    text = client.result(name, arguments).content[0].text
    result = json.loads(text)
    for placeholder, key in (("CHANGE", "change_id"), ("SESSION", "session_id"), ("TASK", "task_id")):
        world.ids[placeholder] = result.get(key) or world.ids.get(placeholder)
    assert result["ok"] or result["code"] == "ambiguous_match", text[:500]
    assert len(text.encode()) <= RESULT_BYTES


def test_what_is_cut_from_herdrs_answers_can_still_be_had(world):
    cut = world.mcp.ok("herdr_inspect", method="pane.list", max_bytes=2000)
    whole = world.mcp.ok("herdr_call", method="pane.list", max_bytes=1 << 20)
    assert cut["truncated"] and "truncated" not in whole and len(whole["result"]["panes"]) == 61
    assert cut["result"]["panes"] == whole["result"]["panes"][: len(cut["result"]["panes"])]

    pages = [world.mcp.ok("herdr_since")]
    while pages[-1].get("truncated"):
        pages.append(world.mcp.ok("herdr_since", cursor=pages[-1]["cursor"]))
    cursors = [event["cursor"] for page in pages for event in page["events"]]
    assert len(pages) > 1 and cursors == list(range(cursors[0], cursors[-1] + 1))


@pytest.mark.parametrize("room", [0, 2, 3, 20, 21, 22, 23, 1000])
def test_a_text_is_cut_at_the_last_character_that_fits(room):
    kept = fitting_text(LINES, room)
    assert LINES.startswith(kept) and json_size(kept) <= max(room, 2)
    assert json_size(LINES[: len(kept) + 1]) > room
