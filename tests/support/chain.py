"""A workstation whose runtime and Link are separate real processes, enrolled with a real edge."""

from herdr_mcp.core.audit import AuditLog
from tests.support.home import until
from tests.support.link_peers import wait_for_link
from tests.support.raw_mcp import RawMcp

FAILING_PROJECT = {
    "shop.py": "def total(prices):\n    return sum(prices) - 1\n",
    "test_shop.py": "import unittest\n\nfrom shop import total\n\n\n"
    "class Total(unittest.TestCase):\n    def test_total(self):\n"
    "        self.assertEqual(total([2, 3]), 5)\n",
    ".gitignore": "__pycache__/\n",
}


def fix_the_failing_test(mcp, root, python):
    """The main job, by an McpClient, in a checkout of FAILING_PROJECT."""
    assert str(root) in [each["root"] for each in mcp.ok("herdr_inspect")["roots"]]
    run_tests = {"command": f"{python} -B -m unittest", "project_root": str(root)}
    failed = mcp.ok("herdr_exec", **run_tests)
    assert failed["exit_code"] == 1 and "4 != 5" in failed["output"]
    assert "shop.py" in [entry["name"] for entry in mcp.ok("herdr_fs_list", path=str(root))["entries"]]
    (match,) = mcp.ok("herdr_fs_grep", root=str(root), pattern="def total")["matches"]
    path = str(root / match["file"])
    assert mcp.ok("herdr_fs_read", path=path)["content"] == FAILING_PROJECT["shop.py"]
    mcp.ok("herdr_fs_edit", path=path, old_string="sum(prices) - 1", new_string="sum(prices)")
    mcp.ok("herdr_fs_write", path=str(root / "docs/notes.md"), content="Totals are exact.\n")
    assert mcp.ok("herdr_exec", **run_tests)["exit_code"] == 0
    diff = mcp.ok("herdr_git", root=str(root), action="diff")["output"]
    assert "-    return sum(prices) - 1\n+    return sum(prices)\n" in diff and "+Totals are exact." in diff
    assert (root / "shop.py").read_text() == "def total(prices):\n    return sum(prices)\n"


class Workstation:
    def __init__(self, home, root):
        self.home, self.root = home, root

    def start(self, link_env=None):
        self.start_runtime()
        self.start_link(link_env)
        return self

    def start_runtime(self):
        self.runtime = self.home.start("serve", "--json", "--root", self.root)
        self.runtime.first_json()

    def start_link(self, env=None):
        self.link = self.home.start("link", "run", env=env)
        return wait_for_link(self.home)


def connect(edge, **limits):
    return RawMcp(f"{edge.origin}/mcp", edge.token(**limits))


def wait_for_connection(mcp, *states):
    def connections():
        return [device["connection"] for device in mcp.call("herdr_devices")["devices"]]

    until(lambda: sorted(connections()) == sorted(states), f"devices that are {states}")


def audited(home, **filters):
    log = AuditLog.open(home.config)
    try:
        return log.entries(limit=10_000, **filters)
    finally:
        log.close()


class HeldCommand:
    """A command that adds a line to a file, then waits until the test lets it end."""

    def __init__(self, root, name):
        self.log, self._gate = root / f"{name}.log", root / f"{name}.go"
        wait = f"while [ -d '{root}' ] && [ ! -e '{self._gate}' ]; do sleep 0.05; done"
        self.arguments = {"command": f"echo ran >> '{self.log}'; {wait}; echo finished", "timeout_ms": 44_000}

    @property
    def runs(self):
        return self.log.read_text().count("ran") if self.log.exists() else 0

    def wait_until_running(self):
        until(lambda: self.runs, "the command to start")

    def release(self):
        self._gate.touch()
