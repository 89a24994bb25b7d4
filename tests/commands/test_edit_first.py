"""An edit or a patch, and then a command, in one call."""

import json
import resource
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.commands.helpers import finished, wait_for
from tests.support.home import until
from tests.support.raw_mcp import RawMcp, hang_up, tool_call
from tests.support.runtime import ServedRuntime

PATCH = (
    "*** Begin Patch\n*** Update File: a.py\n@@\n-n = 1\n+n = 2\n*** Add File: b.py\n+m = (\n*** End Patch\n"
)


@pytest.fixture
def folder(served):
    """A new folder in the root, with a committed `a.py`."""
    folder = Path(tempfile.mkdtemp(dir=served.root))
    (folder / "a.py").write_text("n = 1\n")
    served.home.git(served.root, "add", folder)
    served.home.git(served.root, "commit", "-qm", "Add a folder")
    return folder


@pytest.fixture
def hold(home):
    """A file that holds up the runtime's Git, and so an edit, while it exists. Git then makes `held`."""
    wait = f"while [ -e {home.base}/hold ]; do touch {home.base}/held; sleep 0.05; done"
    (home.base / "bin/git").write_text(f'#!/bin/sh\n{wait}\nexec {shutil.which("git")} "$@"\n')
    (home.base / "bin/git").chmod(0o755)
    return home.base / "hold"


def edit_of(folder, old="1", new="2", **more):
    return {"path": str(folder / "a.py"), "old_string": old, "new_string": new, **more}


def run(mcp, folder, command="cp a.py seen", **arguments):
    return mcp.call("herdr_exec", root=str(folder), command=command, **arguments)


def is_untouched(folder):
    return (folder / "a.py").read_text() == "n = 1\n" and not (folder / "seen").exists()


def test_the_command_sees_the_edit_and_each_is_a_change_of_its_own(served, folder):
    result = run(served.mcp, folder, "cp a.py seen; exit 3", edit=edit_of(folder))
    assert (result["exit_code"], result["edited"]["replacements"]) == (3, 1)
    assert (folder / "seen").read_text() == "n = 2\n"
    assert result["changed_files"] == [{"path": f"{folder.name}/seen", "change": "added"}]

    def logged():
        entries = served.home.json("audit")["entries"]
        changes = {entry["change_id"]: entry["tool"] for entry in entries}
        return result["change_id"] in changes and changes

    tools = until(logged)
    assert (tools[result["edited"]["change_id"]], tools[result["change_id"]]) == (
        "herdr_fs_edit",
        "herdr_exec",
    )
    ran, edited = served.mcp.ok("herdr_inspect", project=str(folder))["project"]["recent"]["activity"]
    assert ran.endswith("(exit 3)") and edited.endswith("edited a.py")
    served.mcp.method("herdr_mcp.change.undo", change_id=result["edited"]["change_id"])
    assert (folder / "a.py").read_text() == "n = 1\n" and (folder / "seen").exists()


def test_a_patch_starts_from_the_commands_folder_and_its_syntax_errors_stop_nothing(served, folder):
    result = run(served.mcp, folder, "cat a.py b.py", patch=PATCH)
    assert result["output"] == "n = 2\nm = (\n" and "change_id" not in result
    assert [row["path"] for row in result["edited"]["files"]] == ["a.py", "b.py"]
    assert [error["path"] for error in result["edited"]["syntax_errors"]] == ["b.py"]


def test_a_relative_path_starts_from_the_commands_folder(served, folder):
    (served.root / "a.py").write_text("n = 1\n")
    result = run(served.mcp, folder, "cat a.py", edit=edit_of(folder, path="a.py"), confirm_dirty=True)
    assert (result["output"], result["edited"]["path"]) == ("n = 2\n", str(folder / "a.py"))
    assert (served.root / "a.py").read_text() == "n = 1\n"


def test_a_long_list_of_files_is_cut_and_counted(served, folder):
    for number in range(200):
        (folder / f"{number}.txt").write_text("old\n")
    edit = {"path": str(folder), "old_string": "old", "new_string": "new", "replace_all": True}
    result = run(served.mcp, folder, "cat *.txt", edit=json.dumps(edit), confirm_dirty=True)
    assert result["output"] == "new\n" * 200
    assert len(result["edited"]["files"]) < result["edited"]["total_files"] == 200


def test_a_refused_edit_runs_nothing_and_leaves_its_key_free(served, folder):
    refused = run(served.mcp, folder, edit=edit_of(folder, "7"), idempotency_key="refused")
    assert refused["code"] == "no_match" and refused["message"].endswith("The command was not run.")
    assert "edited" not in refused and is_untouched(folder)
    assert run(served.mcp, folder, edit=edit_of(folder), idempotency_key="refused")["exit_code"] == 0


def test_sent_again_with_its_key_neither_half_is_repeated(served, folder):
    arguments = {"edit": edit_of(folder, "1", "1 + 1", replace_all=True), "idempotency_key": "twice"}
    first, second = (run(served.mcp, folder, "cat a.py >> seen", **arguments) for _ in range(2))
    assert second == first | {"idempotent_replay": True}
    assert (folder / "seen").read_text() == (folder / "a.py").read_text() == "n = 1 + 1\n"


def test_the_edit_passes_the_file_tools_gates(served, folder):
    no_write = served.runtime.limited_client(["read", "exec"])
    for change in ({"edit": edit_of(folder)}, {"patch": PATCH}):
        refused = run(no_write, folder, **change)
        assert (refused["code"], refused["required_scope"]) == ("insufficient_scope", "write")
    (folder / ".env").write_text("n = 1\n")
    secret = edit_of(folder, path=str(folder / ".env"), confirm_dirty=True)
    assert run(served.mcp, folder, edit=secret)["code"] == "secret_path_denied"
    assert run(served.mcp, folder, edit=edit_of(folder, expected_sha256="0" * 64))["code"] == "file_changed"
    assert run(served.mcp, folder, edit=edit_of(served.home.path))["code"] == "outside_managed_roots"
    assert is_untouched(folder)
    (folder / "a.py").write_text("n = 1\n# the owner's\n")
    for change in ({"edit": edit_of(folder)}, {"patch": PATCH}):
        assert "confirm_dirty" in run(served.mcp, folder, **change)["hint"]
    assert run(served.mcp, folder, "cat a.py", patch=PATCH, confirm_dirty=True)["output"].startswith("n = 2")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"patch": PATCH}, "either edit or patch"),
        ({"unsandboxed": True, "reason": "why"}, "unsandboxed"),
        ({"session_id": "exec_0", "input": "y"}, "session_id"),
        ({"command": None}, "either command or steps"),
        ({"tty": True, "stdin": "y"}, "stdin"),
        ({"edit": {"path": "a.py", "old_string": "1"}}, "edit.new_string is required"),
        ({"edit": {"path": "a.py", "old_string": "1", "new_string": "2", "all": True}}, "edit.all"),
        ({"edit": "s/1/2/"}, "edit"),
    ],
)
def test_bad_arguments_change_nothing(served, folder, arguments, cause):
    refused = run(served.mcp, folder, **{"edit": edit_of(folder)} | arguments)
    assert refused["code"] == "invalid_params" and cause in refused["message"]
    assert is_untouched(folder)


def test_a_fault_within_edit_lists_the_arguments_of_edit(served, folder):
    hint = run(served.mcp, folder, edit=edit_of(folder, idempotency_key="k"))["hint"]
    assert hint.startswith("Accepted in edit:") and "old_string" in hint and "idempotency_key" not in hint


def test_the_blanks_of_a_strict_client_are_no_edit(served, folder):
    blank = {"path": "", "old_string": "", "new_string": "", "replace_all": False, "glob": None}
    assert run(served.mcp, folder, "true", edit=blank, patch="") == {"ok": True, "exit_code": 0, "output": ""}


def test_a_command_that_its_gates_refuse_gets_no_edit_either(served, folder):
    confined = served.runtime.limited_client(["read", "write", "sandbox"])
    assert run(confined, folder, edit=edit_of(folder), visible=True)["required_scope"] == "exec"
    assert run(served.mcp, served.home.path, edit=edit_of(folder))["code"] == "outside_managed_roots"
    assert is_untouched(folder)


def test_a_command_that_outlasts_the_call_still_reports_the_edit(served, folder):
    late = run(served.mcp, folder, f"{wait_for('go')}; cat a.py", edit=edit_of(folder), timeout_ms=1)
    assert (late["code"], late["edited"]["replacements"]) == ("exec_timeout", 1)
    (folder / "go").touch()
    assert finished(served.mcp, late["session_id"])["text"] == "n = 2\n"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_command_that_cannot_start_reports_the_edit_and_keeps_its_key(home):
    root = home.repository(files={"a.py": "n = 1\n"})
    with ServedRuntime(home, root) as runtime:
        keeper = int(runtime.mcp.ok("herdr_exec", command="echo $PPID")["output"])
        usual = resource.prlimit(keeper, resource.RLIMIT_NOFILE)
        resource.prlimit(keeper, resource.RLIMIT_NOFILE, (3, usual[1]))
        asked = {"edit": edit_of(root, "= 1", "= 1 + 1"), "idempotency_key": "k"}
        failed = run(runtime.mcp, root, **asked)
        resource.prlimit(keeper, resource.RLIMIT_NOFILE, usual)
        assert (failed["code"], failed["edited"]["replacements"]) == ("exec_failed", 1)
        assert failed["message"].startswith("The edit was made")
        assert run(runtime.mcp, root, **asked) == failed | {"idempotent_replay": True}
        assert (root / "a.py").read_text() == "n = 1 + 1\n"


def test_an_earlier_edit_whose_caller_left_does_not_stand_in_for_this_one(home, hold):
    root = home.repository(files={"a.py": "n = 1\n"})
    with ServedRuntime(home, root) as runtime:
        hold.touch()
        connection = RawMcp(runtime.url, runtime.token).begin(tool_call("herdr_fs_edit", **edit_of(root)))
        until((home.base / "held").exists)
        hang_up(connection)
        runtime.mcp.ok("herdr_fs_read", path="a.py")  # by its answer, the runtime has seen the caller go
        hold.unlink()
        until(lambda: (root / "a.py").read_text() == "n = 2\n")
        runtime.mcp.ok("herdr_exec", command="git checkout -q a.py")
        assert run(runtime.mcp, root, "cat a.py", edit=edit_of(root))["output"] == "n = 2\n"


@pytest.mark.parametrize("code", ["paused", "outside_managed_roots"])
def test_no_command_starts_if_the_owner_stepped_in_during_the_edit(home, hold, code):
    root = home.repository(files={"a.py": "n = 1\n"})
    for folder in (root, home.repository("other")):
        home.run("root", "add", folder)
    with ServedRuntime(home) as runtime:
        mcp = runtime.limited_client(["read", "write", "exec"])
        hold.touch()
        waiting = mcp.later("herdr_exec", root=str(root), command="touch ran", edit=edit_of(root))
        until((home.base / "held").exists)
        home.run(*(["pause"] if code == "paused" else ["root", "remove", root]))
        hold.unlink()
        assert (waiting.result()["code"], waiting.result()["edited"]["replacements"]) == (code, 1)
        assert "delivery_state" not in waiting.result() and not (root / "ran").exists()


def test_a_confined_caller_gets_the_sandbox_and_cannot_edit_a_protected_file(home, working_sandbox):
    root = home.repository(files={"a.py": "n = 1\n", ".husky/pre-commit": "n = 1\n"})
    with ServedRuntime(home, root) as runtime:
        mcp = runtime.limited_client(["read", "write", "sandbox"])
        hook = edit_of(root, path=".husky/pre-commit")
        assert run(mcp, root, edit=hook)["code"] == "protected_path" and is_untouched(root)
        result = run(mcp, root, "cat a.py", edit=edit_of(root))
        assert (result["output"], result["sandboxed"]) == ("n = 2\n", True)
