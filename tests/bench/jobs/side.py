"""One server's side of a job: its connection, what its calls have cost, and what they have shown."""

import json
import shutil
import sys
from dataclasses import astuple, dataclass
from pathlib import Path

from tests.bench.clients import StdioClient
from tests.bench.peers import NO_TELEMETRY

# No network but its own loopback, and nothing that it starts outlives it.
ISOLATED = (
    "bwrap",
    "--dev-bind",
    "/",
    "/",
    "--proc",
    "/proc",
    "--unshare-net",
    "--unshare-pid",
    "--die-with-parent",
)
TAIL_BYTES = 4000  # what a user asks for of a noisy command, where only bytes can be asked for
START_MS = 8000  # what a user waits for a server, where only time can be waited for


class CannotDo(Exception):
    """The server has no tool for a step of the job."""


@dataclass(frozen=True)
class Cost:
    calls: int = 0
    confirmations: int = 0
    size: int = 0

    def __add__(self, other):
        return Cost(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __str__(self):
        return f"{self.calls:3} calls, {self.confirmations:2} to confirm, {self.size:7,} bytes"


class Side:
    """A subclass gives `command`, and does each step that the jobs name in the best way that it can."""

    name = ""
    folder = None  # where the server starts, if not in the project
    lacks = ()  # the steps that it has no tool for

    def __init__(self, home):
        self.home, self.cost, self.client = home, Cost(), None

    def __getattr__(self, step):
        raise CannotDo(step) if step in self.lacks else AttributeError(step)

    def connect(self, root):
        self.root = root
        (self.home.base / "bin/node").symlink_to(shutil.which("node"))
        (self.home.base / "bin/rg").symlink_to(shutil.which("rg"))
        path = f"{Path(sys.executable).parent}:{self.home.base / 'bin'}:/usr/bin:/bin"
        env = {"HOME": str(self.home.path), "PATH": path, "SHELL": "/bin/sh", "LANG": "C.UTF-8"}
        (self.home.path / ".profile").write_text(f"export PATH={path}\n")  # for those who use a login shell
        self.client = StdioClient(
            [*ISOLATED, "--chdir", self.folder or root, *self.command()], env | NO_TELEMETRY
        )
        self.client.initialize()
        tools = self.client.ask("tools/list", {})["tools"]
        self._read_only = {tool["name"] for tool in tools if tool.get("annotations", {}).get("readOnlyHint")}
        self.new_chat()

    def new_chat(self):
        self.seen = self.client.instructions

    def close(self):
        if self.client:
            self.client.close()

    def call(self, tool, /, **arguments):
        """Make and count one call, and return the text that a model would get."""
        self.result = self.client.ask("tools/call", {"name": tool, "arguments": arguments})
        text = "\n".join(block["text"] for block in self.result["content"])
        self.cost += Cost(1, tool not in self._read_only, len(text.encode()))
        self.last = _unescaped(text)
        self.seen += self.last
        return text

    def edit_and_run(self, file, old, new, command, *, noisy=False):
        self.edit(file, old, new)
        (self.run_noisy if noisy else self.run)(command)

    def rename_and_run(self, old, new, command):
        self.rename(old, new)
        self.run(command)

    def has_seen(self, fact):
        return fact in self.seen

    def must_have_seen(self, *facts):
        """Check that a script uses nothing that this chat hasn't been shown."""
        for fact in facts:
            assert self.has_seen(fact), (
                f"{self.name} has not shown {fact!r}; it last said {self.last[-1500:]}"
            )

    def must_have_said(self, fact):
        assert fact in self.last, f"{self.name} did not say {fact!r}, but {self.last[-1500:]}"


def _unescaped(text):
    """Return every name and value in a result that is JSON, or else the text."""
    parts = [text]
    try:
        pending = [json.loads(text)]
    except ValueError:
        return text
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            parts.append(value)
        elif isinstance(value, dict | list):
            pending += reversed(list(value.values() if isinstance(value, dict) else value))
    return "\n".join(parts)
