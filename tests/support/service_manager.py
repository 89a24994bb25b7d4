"""A `launchctl` or `systemctl` on a Home's PATH, which really supervises what it is given."""

import secrets
import socketserver
import sys
import threading
from pathlib import Path

import pytest

from tests.support.launchctl import Launchctl
from tests.support.supervisor import Refusal
from tests.support.systemctl import Systemctl

LABELS = {"edge": "edge", "server": "server", "link": "link-prod", "watchdog": "health-watchdog"}
# It is run hundreds of times, and bash starts in a fifth of Python's time. The key keeps other users out.
CLIENT = """\
exec 3<>/dev/tcp/127.0.0.1/{port}
IFS=$'\\t'
printf '{key}\\t%s\\n' "$*" >&3
read -r status <&3 || exit 1
IFS= read -r -d '' text <&3
printf %s "$text" >&$((status ? 2 : 1))
exit "$status"
"""


def put_on_path(home, name, script, shell="/bin/sh"):
    (path := home.base / "bin" / name).write_text(f"#!{shell}\n{script}\n")
    path.chmod(0o755)


class StandInManager:
    """Use as a context manager, inside the Home; leaving it ends every service."""

    def __init__(self, home, kind="launchctl"):
        if kind == "systemctl" and sys.platform == "darwin":
            pytest.skip("on a Mac, launchd is always chosen")
        self.home = home
        self.system = system = (Launchctl if kind == "launchctl" else Systemctl)(home)
        self.folder = system.folder

        key = secrets.token_hex(16)

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                given, *arguments = self.rfile.readline().decode().removesuffix("\n").split("\t")
                assert given == key
                try:
                    status, text = 0, system.run(*arguments) or ""
                except Refusal as refusal:
                    status, text = refusal.status, f"{refusal}\n"
                self.wfile.write(f"{status}\n{text}".encode())

        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        put_on_path(home, kind, CLIENT.format(port=self._server.server_address[1], key=key), "/bin/bash")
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
