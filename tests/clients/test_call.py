import json

import pytest

from tests.support.chain import audited
from tests.support.runtime import ServedRuntime


def test_with_no_runtime_it_serves_the_checkout_and_prints_text_as_text(home):
    content = "café \x1b[2J \x9b \u202e\n"
    root = home.repository(files={"a.txt": content})
    printed = home.run("call", "herdr_fs_read", '{"path": "a.txt"}', cwd=root).stdout
    assert json.loads(printed)["content"] == content
    assert "café" in printed and printed.replace("\n", "").isprintable()
    assert [(entry["tool"], entry["via"]) for entry in audited(home)] == [("herdr_fs_read", "cli")]


def test_it_uses_a_running_runtime_and_exits_1_for_a_failure(home):
    root, other = home.repository(), home.repository("other")
    with ServedRuntime(home, root):
        write = json.dumps({"path": str(other / "new.txt"), "content": "new\n"})
        refused = home.run("call", "herdr_fs_write", "-", "--json", input=write, cwd=other, check=False)
        assert (refused.returncode, json.loads(refused.stdout)["code"]) == (1, "outside_managed_roots")
        assert home.json("call", "herdr_fs_write", write, "--root", other)["ok"]
    assert (other / "new.txt").read_text() == "new\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["fs_read"], "herdr_fs_read"),
        (["herdr_git", "{root: 1}"], "not JSON"),
        (["herdr_git", "[]"], "object"),
    ],
)
def test_wrong_usage_names_its_cause(home, words, cause):
    done = home.run("call", *words, check=False)
    assert done.returncode == 2 and cause in done.stderr
