"""A throwaway user: a home folder, an environment, and the real command line run as them."""

import atexit
import functools
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.forked import Forked, can_fork
from tests.support.proxies import install_scutil

CHECKOUT = Path(__file__).resolve().parents[2]
REAL_HERDR = os.environ.get("HERDR_BIN") or os.environ.get("REAL_HERDR")
PATIENCE = 90  # seconds; only a failing test waits this long
PORT_BLOCKS = range(20_000, 32_000, 200)  # below those that Linux and macOS pick for port 0
PROGRAM = [sys.executable, "-m", "herdr_mcp"]
FORKED_COMMANDS = ("serve", "link", "edge", "relay", "status", "doctor")
from_nothing = functools.partial(subprocess.Popen, stdin=subprocess.PIPE, start_new_session=True)


def is_personal(name):
    return name.startswith(
        ("HERDR_", "XDG_", "CLOUDFLARE_", "CLAUDE_", "CODEX_", "PI_", "SSH_")
    ) or name.upper().endswith("_PROXY")


def missing(what):
    """Skip on a developer's machine; in CI, fail."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed; run bin/test")


def not_in_a_quick_run(what):
    """Fail a test that would start something too slow for `bin/test --quick`."""
    if os.environ.get("QUICK_TESTS"):
        pytest.fail(f"This test starts {what}, so take it out of tests/quick.txt")


def until(condition, what="the condition", timeout=PATIENCE):
    """Poll until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


@functools.cache
def _own_ports():
    """Claim a block of ports for this process, by holding the UDP port that has its first number."""
    claim, starts = socket.socket(type=socket.SOCK_DGRAM), list(PORT_BLOCKS)
    atexit.register(claim.close)
    turn = os.getpid() % len(starts)  # so that a run seldom gets the ports of the one before
    for start in starts[turn:] + starts[:turn]:
        with suppress(OSError):
            claim.bind(("127.0.0.1", start))
            return itertools.cycle(range(start, start + PORT_BLOCKS.step))
    raise AssertionError("every block of ports is taken")


def free_port():
    """A port that nothing listens on, and that neither another test process nor the system hands out."""
    for port in itertools.islice(_own_ports(), PORT_BLOCKS.step):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("every port of this process is taken")


class Process:
    """A command that keeps running, with its output in files."""

    def __init__(self, launch, argv, env, cwd, logs):
        folder = Path(tempfile.mkdtemp(dir=logs))
        self._out, self._err = folder / "out", folder / "err"
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.popen = launch(argv, env=env, cwd=cwd, stdout=out, stderr=err)
        self.pid = self.popen.pid

    @property
    def stdout(self):
        return self._out.read_text(errors="replace")

    @property
    def stderr(self):
        return self._err.read_text(errors="replace")

    def wait_for(self, text):
        def seen():
            ended = self.popen.poll() is not None
            found = text in self.stdout or text in self.stderr
            assert found or not ended, f"exited before printing {text!r}:\n{self.stdout}\n{self.stderr}"
            return found

        until(seen, repr(text))

    def first_json(self):
        until(lambda: "\n" in self.stdout or self.popen.poll() is not None, "a first line")
        assert "\n" in self.stdout, f"exited with no output:\n{self.stderr}"
        return json.loads(self.stdout.splitlines()[0])

    def type(self, line):
        self.popen.stdin.write(f"{line}\n".encode())
        self.popen.stdin.flush()

    def wait(self):
        return self.popen.wait(PATIENCE)

    def stop(self, how=signal.SIGTERM):
        self.popen.send_signal(how)
        try:
            return self.popen.wait(30)
        finally:
            self.kill()

    def kill(self):
        self.popen.kill()
        self.popen.wait()
        self.popen.stdin.close()


class Home:
    """Use as a context manager; leaving it ends every process it started."""

    forks = False  # the tests turn it on; the benchmark measures what users run

    def __init__(self, **env):
        # Short, because Unix socket paths are.
        self.base = Path(tempfile.mkdtemp(prefix="hm-", dir="/tmp")).resolve()
        self.path = self.base / "home"
        self.config = self.path / ".config/herdr-mcp"
        self.path.mkdir()
        (self.base / "logs").mkdir()
        (self.base / "bin").mkdir()
        install_scutil(self.base / "bin")  # on a Mac, the real one would name the developer's proxy
        self.program = PROGRAM
        self.processes = []
        self.env = {name: value for name, value in os.environ.items() if not is_personal(name)} | {
            "HOME": str(self.path),
            "PATH": f"{self.base / 'bin'}:{os.environ['PATH']}",
            "SHELL": "/bin/sh",
            "HERDR_MCP_PORT": "0",
            "HERDR_MCP_EDGE_PORT": "0",
            "HERDR_SOCKET_PATH": str(self.base / "herdr.sock"),
            "HERDR_BIN": str(self.base / "no-herdr"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_AUTHOR_NAME": "Test",
            "GIT_AUTHOR_EMAIL": "test@example.com",
            "GIT_COMMITTER_NAME": "Test",
            "GIT_COMMITTER_EMAIL": "test@example.com",
            **env,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self.processes):
            process.stop()
            print(process.stderr[-6000:], file=sys.stderr)  # pytest shows it when the test has failed
        shutil.rmtree(self.base, ignore_errors=True)

    def run(self, *args, input="", env=None, cwd=None, check=True):
        """Run `herdr-mcp ARGS` to its end."""
        done = subprocess.run(
            [*self.program, *map(str, args)],
            input=input,
            env=self.env | (env or {}),
            cwd=cwd or self.path,
            capture_output=True,
            text=True,
            timeout=2 * PATIENCE,
        )
        assert not check or done.returncode == 0, f"exit {done.returncode}:\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *args, **options):
        done = self.run(*args, "--json", check=False, **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def start(self, *args, env=None, cwd=None):
        """Start `herdr-mcp ARGS` and leave it running."""
        args, env = [*map(str, args)], self.env | (env or {})
        if self.forks and self.program == PROGRAM and args[0] in FORKED_COMMANDS and can_fork(env):
            return self.spawn(args, env, cwd, launch=Forked)
        return self.spawn([*self.program, *args], env, cwd)

    def spawn(self, argv, env=None, cwd=None, launch=from_nothing):
        env = self.env | (env or {})
        self.processes.append(Process(launch, argv, env, cwd or self.path, self.base / "logs"))
        return self.processes[-1]

    def git(self, repository, *args):
        command = ["git", "-C", str(repository), *map(str, args)]
        return subprocess.run(command, env=self.env, check=True, capture_output=True, text=True).stdout

    def repository(self, name="project", files=None):
        """A Git checkout at ~/code/NAME with `files` (name to text or bytes) committed."""
        root = self.path / "code" / name
        root.mkdir(parents=True)
        for relative, content in (files or {"README.md": "# Project\n"}).items():
            (root / relative).parent.mkdir(parents=True, exist_ok=True)
            (root / relative).write_bytes(content.encode() if isinstance(content, str) else content)
        self.git(root, "init", "-q", "-b", "main")
        self.git(root, "add", "-A")
        self.git(root, "commit", "-q", "-m", "First commit")
        return root
