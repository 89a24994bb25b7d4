"""A `launchctl` or `systemctl` on a Home's PATH, which really supervises what it is given."""

import shlex
import socketserver
import sys
import threading
from pathlib import Path

import pytest

from tests.support.launchctl import Launchctl
from tests.support.supervisor import Refusal
from tests.support.systemctl import Systemctl

LABELS = {"edge": "edge", "server": "server", "link": "link-prod", "watchdog": "health-watchdog"}
CLIENT = """\
import _socket, os, sys
connection = _socket.socket(_socket.AF_UNIX)
connection.connect(sys.argv[1])
connection.sendall("\\0".join(sys.argv[2:]).encode())
connection.shutdown(_socket.SHUT_WR)
reply = b"".join(iter(lambda: connection.recv(65536), b""))
os.write(2 if reply[0] else 1, reply[1:])
sys.exit(reply[0])
"""


def put_on_path(home, name, script):
    (path := home.base / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


class StandInManager:
    """Use as a context manager, inside the Home; leaving it ends every service."""

    def __init__(self, home, kind="launchctl"):
        if kind == "systemctl" and sys.platform == "darwin":
            pytest.skip("on a Mac, launchd is always chosen")
        self.home = home
        self.system = system = (Launchctl if kind == "launchctl" else Systemctl)(home)
        self.folder = system.folder

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                try:
                    status, text = 0, system.run(*self.rfile.read().decode().split("\0")) or ""
                except Refusal as refusal:
                    status, text = refusal.status, f"{refusal}\n"
                self.wfile.write(bytes([status]) + text.encode())

        address = str(home.base / "manager.sock")
        self._server = socketserver.ThreadingUnixStreamServer(address, Handler)
        put_on_path(
            home, kind, f'exec {shlex.join([sys.executable, "-I", "-S", "-c", CLIENT, address])} "$@"'
        )
        put_on_path(home, "loginctl", "echo Linger=no")
        put_on_path(home, "open", "exit 0")

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        logs = [Path(job.spec.stderr) for job in list(self.system.jobs.values())]
        self.log_out()
        self._server.shutdown()
        self._server.server_close()
        for log in filter(Path.exists, logs):  # pytest shows them when the test has failed
            print(log.name, log.read_text(errors="replace")[-3000:], file=sys.stderr)

    def log_out(self):
        for _, job in sorted(self.system.jobs.items(), key=lambda item: "watchdog" not in item[0]):
            job.stop()
        self.system.jobs.clear()

    def job(self, name):
        """`.pid`, `.runs`, `.active`, `.last_exit` and `.spec`; None if it isn't loaded."""
        return self.system.jobs.get(f"dev.herdr-mcp.{LABELS[name]}")

    def pids(self):
        return {name: job.pid for name in LABELS if (job := self.job(name)) and job.pid}

    def definitions(self):
        return {path.name: path.read_text() for path in self.folder.glob("*") if path.is_file()}
