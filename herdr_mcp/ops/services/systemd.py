"""systemd user units."""

import os
import re
from contextlib import suppress
from pathlib import Path

from herdr_mcp.core.errors import UserError
from herdr_mcp.ops.services.definitions import RESTART_DELAY_S, STOP_TIMEOUT_S, Service, ServiceJob
from herdr_mcp.ops.services.manager import Manager, ServiceState, complaint, run

# KillMode: background commands outlive the runtime. OOMPolicy: nor does one of them take it down.
_UNIT = """\
# Written by `herdr-mcp install`, which replaces it. Add your own lines with `systemctl --user edit`.
[Unit]
Description=herdr-mcp {title}
StartLimitIntervalSec=0

[Service]
ExecStart={command}
{environment}
Restart={restart}
RestartSec={delay}
TimeoutStopSec={timeout}
KillMode=process
OOMPolicy=continue
StandardOutput=append:{log}
StandardError=inherit

[Install]
WantedBy=default.target
"""


def _quoted(text: str) -> str:
    """Quote text as systemd.syntax(7) has it. A % would begin a specifier."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _assignment(name: str, value: str) -> str:
    return f"Environment={_quoted(f'{name}={value}')}"


def _systemctl(*arguments: str) -> str:
    return run("systemctl", "--user", *arguments).stdout


class Systemd(Manager):
    """Writes and controls our services through `systemctl --user`."""

    name = "systemd"
    extension = "service"

    @staticmethod
    def default_folder() -> Path:
        return Systemd.folder_in_use() or Path.home() / ".config/systemd/user"

    @staticmethod
    def folder_in_use() -> Path | None:
        """Ask the manager where it reads the user's units. Its XDG_CONFIG_HOME may not be this shell's."""
        shown = run("systemctl", "--user", "show", "--property=UnitPath", check=False).stdout
        # The first of its folders is always the one beside the user's. One with a space in it is quoted.
        found = re.match(r'UnitPath="?(/.*?/systemd/user)\.control\b', shown)
        return Path(re.sub(r"\\(.)", r"\1", found[1])) if found else None

    def check(self) -> None:
        if (done := run("systemctl", "--user", "show", "--property=Version", check=False)).returncode:
            raise UserError(
                f"systemd has no manager for your user here ({complaint(done)}). Log in directly, not "
                "through su or sudo; or, as in a container, run `herdr-mcp up` under your own supervisor."
            )

    def notes(self) -> list[str]:
        with suppress(UserError):
            if "=no" in run("loginctl", "show-user", str(os.getuid()), "--property=Linger").stdout:
                return ["The services stop when you log out. To keep them: loginctl enable-linger"]
        return []

    def render(self, job: ServiceJob) -> bytes:
        # Through sh, since systemd refuses a program whose own path has a quote. $ begins a variable.
        arguments = (_quoted(argument).replace("$", "$$") for argument in job.command)
        return _UNIT.format(
            title=job.service.title,
            command=" ".join(("/bin/sh", *arguments)),
            environment="\n".join(_assignment(*item) for item in sorted(job.environment.items())),
            restart="always" if job.service.restarts_after_success else "on-failure",
            delay=RESTART_DELAY_S,
            timeout=STOP_TIMEOUT_S,
            log=str(job.log).replace("%", "%%"),
        ).encode()

    def serves(self, definition: bytes, home: Path) -> bool:
        return os.fsencode(_assignment("HERDR_MCP_CONFIG_DIR", str(home))) in definition.splitlines()

    def state(self, service: Service) -> ServiceState:
        shown = _systemctl("show", self._unit(service), "--property=ActiveState,MainPID,ExecMainStatus")
        found = dict(line.split("=", 1) for line in shown.splitlines() if "=" in line)
        last_exit = int(found.get("ExecMainStatus", 0))
        if pid := int(found.get("MainPID", 0)):
            return ServiceState("running", pid)
        if found.get("ActiveState") == "activating":
            return ServiceState("waiting", None, last_exit)
        return ServiceState("stopped" if self.path(service).exists() else "missing", None, last_exit)

    def start(self, service: Service) -> None:
        _systemctl("daemon-reload")
        _systemctl("enable", "--now", self._unit(service))

    def stop(self, service: Service) -> None:
        if self.state(service).state in ("running", "waiting"):
            _systemctl("stop", self._unit(service))

    def restart(self, service: Service) -> None:
        _systemctl("restart", self._unit(service))

    def remove(self, service: Service) -> None:
        self.stop(service)
        if self.path(service).exists():
            _systemctl("disable", self._unit(service))
            self.path(service).unlink()
            _systemctl("daemon-reload")

    def _unit(self, service: Service) -> str:
        return self.path(service).name
