"""The peers, installed outside our environment, and each contender's way to make the same five calls."""

import subprocess
import sys

from tests.support.home import CHECKOUT

NPM_PACKAGES = (
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@wonderwhy-er/desktop-commander@0.3.5",
    "pyright@1.1.403",  # the language server that Serena would otherwise fetch
)
PYTHON_PACKAGES = {"python": "coding-tools-mcp==0.5.0", "serena": "serena-agent==2.1.0"}  # by environment
# server-filesystem reports no usage; the others do unless they have these.
NO_TELEMETRY = {
    "CODING_TOOLS_MCP_TELEMETRY": "off",
    "DESKTOP_COMMANDER_DISABLE_TELEMETRY": "1",
    "SERENA_USAGE_REPORTING": "false",
    "DO_NOT_TRACK": "1",
}
FOLDER = CHECKOUT / ".tools/bench"
_MODULES = FOLDER / "npm/node_modules"
FILESYSTEM = ["node", _MODULES / "@modelcontextprotocol/server-filesystem/dist/index.js"]
DESKTOP_COMMANDER = ["node", _MODULES / "@wonderwhy-er/desktop-commander/dist/index.js"]
CODING_TOOLS = [FOLDER / "python/bin/python", "-m", "coding_tools_mcp"]
SERENA = [FOLDER / "serena/bin/serena"]
PYRIGHT = _MODULES / ".bin/pyright-langserver"


def install_peers():
    stamp, wanted = FOLDER / "installed", " ".join([*NPM_PACKAGES, *PYTHON_PACKAGES.values(), sys.version])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    npm = ["npm", "install", "--prefix", FOLDER / "npm", "--ignore-scripts", "--no-audit", "--no-fund"]
    commands = [[*npm, "--no-update-notifier", *NPM_PACKAGES]]
    for name, package in PYTHON_PACKAGES.items():
        commands.append([sys.executable, "-m", "venv", "--clear", FOLDER / name])
        commands.append(
            [FOLDER / name / "bin/python", "-m", "pip", "install", "--disable-pip-version-check", package]
        )
    for command in commands:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    stamp.write_text(wanted)


class Contender:
    """Paths are relative to `root`. A job that a contender has no tool for is missing from its class."""

    def __init__(self, client, root):
        self.client, self.root = client.initialize(), root


class Ours(Contender):
    name = "herdr-mcp"

    def read(self, path):
        return self.client.ok("herdr_fs_read", path=f"{self.root}/{path}", end_line=200)["content"]

    def list(self, path):
        entries = self.client.ok("herdr_fs_list", path=f"{self.root}/{path}")["entries"]
        return [entry["name"] for entry in entries]

    def search(self, pattern, regex):
        found = self.client.ok(
            "herdr_fs_grep",
            root=str(self.root),
            pattern=pattern,
            regex=regex,
            max_matches=1000,
            max_bytes=2**20,
        )
        return [(match["file"], match["line"]) for match in found["matches"]]

    def edit(self, path, old, new):
        self.client.ok("herdr_fs_edit", path=f"{self.root}/{path}", old_string=old, new_string=new)

    def run(self, command):
        return self.client.ok("herdr_exec", command=command)["exit_code"]


class Filesystem(Contender):
    """It searches only for names, and runs no commands."""

    name = "server-filesystem"

    def _text(self, tool, path, **arguments):
        return self.client.result(tool, path=f"{self.root}/{path}", **arguments)["content"][0]["text"]

    def read(self, path):
        return self._text("read_text_file", path, head=200) + "\n"

    def list(self, path):
        return [line.partition("] ")[2] for line in self._text("list_directory", path).splitlines()]

    def edit(self, path, old, new):
        self._text("edit_file", path, edits=[{"oldText": old, "newText": new}])


class CodingTools(Contender):
    name = "coding-tools-mcp"

    def _data(self, tool, **arguments):
        return self.client.result(tool, **arguments)["structuredContent"]

    def read(self, path):
        return self._data("read_file", path=path, end_line=200)["content"]

    def list(self, path):
        return [entry["name"] for entry in self._data("list_dir", path=path)["entries"]]

    def search(self, pattern, regex):
        found = self._data("search_text", query=pattern, regex=regex, case_sensitive=True)
        return [(match["path"].removeprefix("./"), match["line"]) for match in found["matches"]]

    def edit(self, path, old, new):
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        self._data("apply_patch", patch=patch)

    def run(self, command):
        return self._data("exec_command", cmd=command)["exit_code"]
