"""LaunchAgents, in the user's graphical login session."""

import os
import plistlib
import re
import time
from pathlib import Path
from xml.parsers.expat import ExpatError

from herdr_mcp.core.errors import UserError
from herdr_mcp.ops.services.definitions import RESTART_DELAY_S, STOP_TIMEOUT_S, Service, ServiceJob
from herdr_mcp.ops.services.manager import Manager, ServiceState, complaint, run

# How `launchctl print` exits for no such domain, no such service, and over SSH with nobody at the screen.
_NOT_LOADED = (112, 113, 125)


def _domain() -> str:
    return f"gui/{os.getuid()}"


def _target(service: Service) -> str:
    return f"{_domain()}/{service.label}"


class Launchd(Manager):
    """Writes and controls our services through `launchctl`."""

    name = "launchd"
    extension = "plist"

    @staticmethod
    def default_folder() -> Path:
        return Path.home() / "Library/LaunchAgents"

    def check(self) -> None:
        if (done := run("launchctl", "print", _domain(), check=False)).returncode:
            raise UserError(
                f"launchd has no login session for you ({complaint(done)}). Log in at this Mac's screen "
                "and stay logged in, since SSH is not enough; or run `herdr-mcp up` in a terminal."
            )

    def render(self, job: ServiceJob) -> bytes:
        return plistlib.dumps(
            {
                "Label": job.service.label,
                "ProgramArguments": job.command,
                "EnvironmentVariables": dict(job.environment),
                "WorkingDirectory": str(Path.home()),
                "RunAtLoad": True,
                "KeepAlive": job.service.restarts_after_success or {"SuccessfulExit": False},
                "ThrottleInterval": RESTART_DELAY_S,
                "ExitTimeOut": STOP_TIMEOUT_S,
                "AbandonProcessGroup": True,  # background commands outlive the runtime
                "ProcessType": "Interactive",  # or builds and searches would be throttled
                "SoftResourceLimits": {"NumberOfFiles": 4096},  # from 256
                "StandardOutPath": str(job.log),
                "StandardErrorPath": str(job.log),
            }
        )

    def serves(self, definition: bytes, home: Path) -> bool:
        try:
            variables = plistlib.loads(definition)["EnvironmentVariables"]
            return "HERDR_MCP_SERVICE" in variables and variables["HERDR_MCP_CONFIG_DIR"] == str(home)
        except (ValueError, KeyError, TypeError, ExpatError):
            return False

    def state(self, service: Service) -> ServiceState:
        if (printed := self._print(service)) is None:
            return ServiceState("stopped" if self.path(service).exists() else "missing")
        pid, last_exit = _number(printed, "pid"), _number(printed, "last exit code")
        if pid:
            return ServiceState("running", pid, last_exit)
        finished = last_exit == 0 and not service.restarts_after_success
        pending = _number(printed, "runs") == 0  # it may stay so until it is kickstarted
        return ServiceState("stopped" if finished or pending else "waiting", None, last_exit)

    def start(self, service: Service) -> None:
        if self._print(service) is None:
            self.check()
            run("launchctl", "enable", _target(service))  # a disabled label can't be loaded
            run("launchctl", "bootstrap", _domain(), str(self.path(service)))
        state = self.state(service)
        if state.state == "stopped" or (state.state == "waiting" and state.last_exit is None):
            run("launchctl", "kickstart", _target(service))

    def stop(self, service: Service) -> None:
        """Unload it, since KeepAlive would undo a signal. `bootout` may return before the job has gone."""
        if self._print(service) is None:
            return
        done = run("launchctl", "bootout", _target(service), check=False)
        deadline = time.monotonic() + 2 * STOP_TIMEOUT_S
        while self._print(service) is not None:
            if time.monotonic() > deadline:
                raise UserError(f"launchd did not stop {service.label}: {complaint(done)}")
            time.sleep(0.1)

    def restart(self, service: Service) -> None:
        run("launchctl", "kickstart", "-k", _target(service))

    def remove(self, service: Service) -> None:
        self.stop(service)
        self.path(service).unlink(missing_ok=True)

    def _print(self, service: Service) -> str | None:
        """Give launchd's description of the job, or None if it isn't loaded."""
        done = run("launchctl", "print", _target(service), check=False)
        if done.returncode in _NOT_LOADED:
            return None
        if done.returncode:
            raise UserError(f"launchd can't be asked about {service.label}: {complaint(done)}")
        return done.stdout


def _number(printed: str, key: str) -> int | None:
    """Read a number of the job's own, one tab deep. Nested blocks have keys of the same names."""
    found = re.search(rf"^\t{key} = (\d+)", printed, re.MULTILINE)
    return int(found[1]) if found else None
