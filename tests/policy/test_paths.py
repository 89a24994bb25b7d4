import json
import os

from tests.support.herdr import herdr_for
from tests.support.runtime import ServedRuntime
from tests.support.trees import envelope, fill


def test_a_pane_in_a_folder_of_secrets_does_not_open_it(home):
    project = home.repository("project")
    drawer = home.repository("project/secrets", {"db.txt": "hush\n", "store.py": "shown\n"})
    with herdr_for(home) as herdr:
        herdr.open_pane(project)
        herdr.open_pane(drawer)
        with ServedRuntime(home) as runtime:
            mcp, root = runtime.mcp, str(drawer)
            assert root in [row["root"] for row in mcp.ok("herdr_inspect", view="full")["roots"]]
            assert mcp.call("herdr_fs_read", path=f"{root}/db.txt")["code"] == "secret_path_denied"
            for result in (
                mcp.ok("herdr_fs_list", path=root),
                mcp.ok("herdr_fs_grep", root=root, pattern="h"),
                mcp.ok("herdr_git", root=root, action="show"),
            ):
                assert "store.py" in json.dumps(result)
                assert "db.txt" not in json.dumps(result)


def test_a_root_whose_name_is_not_utf8_is_spelt_as_tools_take_it(home):
    root = fill(home.path / os.fsdecode(b"caf\xe9"), {"a": "words", ".env": ""})
    spelt = f"{home.path}/caf\\xe9"
    with ServedRuntime(home, root) as runtime:
        mcp = runtime.mcp
        mcp.ok("herdr_exec_start", root=spelt, command="true")
        seen = mcp.ok("herdr_inspect")
        assert [row["root"] for row in seen["roots"] + seen["exec_sessions"]] == [spelt, spelt]
        assert mcp.ok("herdr_fs_read", path=f"{spelt}/a")["content"] == "words"
        assert mcp.call("herdr_fs_read", path="~/other")["roots"] == [spelt]
        assert spelt in mcp.call("herdr_fs_read", path=f"{spelt}/.env")["message"]
        assert spelt in mcp.call("herdr_git", root=spelt, action="status")["message"]


def test_input_built_to_be_slow_is_refused(home):
    """Each of these would otherwise hold up every caller for longer than a client waits."""
    root = home.repository()
    with ServedRuntime(home, root) as runtime:
        reads = [{"path": f"{home.path}/none" + "/a" * depth} for depth in (200, 1900)] * 16
        answers = runtime.mcp.ok("herdr_fs_read", reads=reads)["reads"]
        assert [answer["code"] for answer in answers] == ["outside_managed_roots", "invalid_params"] * 16
        patch = envelope("*** Add File:" + " " * 1_000_000)
        assert runtime.mcp.call("herdr_fs_patch", root=str(root), patch=patch)["code"] == "invalid_patch"
