"""Starting and stopping installed services. Whoever does so through `Services` holds `maintenance`."""

import shutil
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.settings import Settings, load_settings
from herdr_mcp.link.status import read_link_status
from herdr_mcp.ops.processes import PROCESS_ERRORS
from herdr_mcp.ops.services import logs
from herdr_mcp.ops.services.definitions import EDGE, LINK, SERVER, SERVICES, Service
from herdr_mcp.ops.services.draining import drained, runtime_info
from herdr_mcp.ops.services.environment import settings_or_defaults
from herdr_mcp.ops.services.launchd import Launchd
from herdr_mcp.ops.services.manager import Manager
from herdr_mcp.ops.services.record import maintenance, read_record
from herdr_mcp.ops.services.systemd import Systemd

_START_PATIENCE_S = 60


def local_manager() -> Manager | None:
    """Find this computer's service manager: launchd, systemd or none."""
    if shutil.which("launchctl"):
        return Launchd(Launchd.default_folder())
    return Systemd(Systemd.default_folder()) if shutil.which("systemctl") else None


class Services:
    """The installed services of one settings folder."""

    def __init__(self, home: Path, manager: Manager, installed: Sequence[Service]) -> None:
        self.home = home
        self.manager = manager
        self.installed = installed

    @classmethod
    def find(cls, home: Path) -> "Services | None":
        """Return the services installed for a settings folder, or None."""
        if (record := read_record(home)) is None:
            return None
        manager = Launchd if record.manager == Launchd.name else Systemd
        return cls(home, manager(record.folder), record.services)

    @classmethod
    def require(cls, home: Path) -> "Services":
        """Return the services installed for a settings folder, or raise UserError."""
        if services := cls.find(home):
            return services
        raise UserError("The services are not installed. Run `herdr-mcp install`.")

    def named(self, names: Sequence[str]) -> list[Service]:
        """List the named services, or all that are installed if none is named."""
        for name in names:
            if SERVICES[name] not in self.installed:
                raise UserError(f"The {name} service is not installed here.")
        return [service for service in self.installed if not names or service.name in names]

    def is_wanted(self, service: Service) -> bool:
        """Tell whether a service is running, or waiting to be started again."""
        return service in self.installed and self.manager.state(service).state in ("running", "waiting")

    def owns(self, service: Service, pid: int | None) -> bool:
        """Say whether that is the service's process, or the child of its broker."""
        if pid is None or service not in self.installed:
            return False
        return _is_or_child_of(pid, self.manager.state(service).pid)

    def describe(self) -> list[Json]:
        return [
            {"name": each.name, "label": each.label, "log": str(each.log(self.home))}
            | self.manager.state(each)._asdict()
            for each in self.installed
        ]

    def start(self, chosen: Sequence[Service]) -> None:
        """Start services, and wait until each is up."""
        self.refuse_rivals(chosen)
        for service in chosen:
            if self.manager.definition(service) is None:
                raise UserError(f"{self.manager.path(service)} is missing. Run `herdr-mcp install`.")
        for service in chosen:
            logs.prepare(service.log(self.home))
            self.manager.start(service)
        for service in chosen:
            self.wait_until_up(service)

    def stop(self, chosen: Sequence[Service], settings: Settings) -> None:
        """Stop services. The Link goes after the runtime, whose last answers it carries."""
        if SERVER in chosen:
            with drained(settings, tries=1) if self.runs_the_runtime() else nullcontext():
                self.manager.stop(SERVER)
        for service in reversed(chosen):
            self.manager.stop(service)

    def restart(self, chosen: Sequence[Service], settings: Settings) -> None:
        """Restart services one at a time, so that each gap is shorter than the edge's grace."""
        self.refuse_rivals(chosen)
        for service in chosen:
            drains = service in (EDGE, SERVER) and self.runs_the_runtime()
            with drained(settings, tries=1) if drains else nullcontext():
                self.replace(service)

    def replace(self, service: Service) -> None:
        """Give the service a new process, and wait until it is up."""
        if self.is_wanted(service):
            logs.prepare(service.log(self.home))
            before = self.manager.state(service).pid
            self.manager.restart(service)
            self.wait_until_up(service, besides=before)
        else:
            self.start([service])

    def runs_the_runtime(self) -> bool:
        """Tell whether the runtime that answers is the service's own."""
        return self.owns(SERVER, (runtime_info(self.home) or {}).get("pid"))

    def refuse_rivals(self, chosen: Sequence[Service]) -> None:
        """Refuse to start a service whose part is already running.

        A part that was started by hand holds its lock, so its service could only fail over and over.
        """
        runtime = runtime_info(self.home)
        # One that `serve --stdio` started has no URL, and makes way by itself.
        pids = {SERVER: runtime and runtime["local_mcp_url"] and runtime["pid"], LINK: self._link_pid()}
        for service, pid in pids.items():
            if pid and service in chosen and not self.owns(service, pid):
                raise UserError(
                    f"The {service.title} is already running outside the services (process {pid}). "
                    "Stop it, with Ctrl-C where `up`, `serve` or `link run` was started, and try again."
                )

    def wait_until_up(self, service: Service, *, besides: int | None = None) -> None:
        """Wait until a service answers.

        Raises UserError, with the end of its log, once a new process has failed or the wait is over.
        """
        deadline = time.monotonic() + _START_PATIENCE_S
        first_pid, pause = None, 0.05
        while time.monotonic() < deadline:
            state = self.manager.state(service)
            if first_pid is None and state.pid != besides:
                first_pid = state.pid
            if first_pid and state.pid == first_pid and self._answers(service, first_pid):
                return
            if service is LINK and state.state == "stopped" and self._link_is_revoked():
                return
            if first_pid and state.pid != first_pid:
                break
            time.sleep(pause)
            pause = min(pause * 1.5, 0.25)
        log = service.log(self.home)
        said = "".join(f"\n  {line}" for line in logs.last_lines(log, 5))
        raise UserError(f"The {service.title} did not start. {log} {f'ends:{said}' if said else 'is empty.'}")

    def _answers(self, service: Service, pid: int) -> bool:
        if service is SERVER:
            return _is_or_child_of((runtime_info(self.home) or {}).get("pid"), pid)
        if service is LINK:
            return _is_or_child_of(self._link_pid(), pid)
        if service is EDGE:
            with suppress(*PROCESS_ERRORS):
                sockets = psutil.Process(pid).net_connections("tcp")
                return any(each.status == psutil.CONN_LISTEN for each in sockets)
            return False
        return True

    def _link_pid(self) -> int | None:
        status = read_link_status(self.home)
        return None if status["state"] == "stopped" else status["pid"]

    def _link_is_revoked(self) -> bool:
        return bool(read_link_status(self.home)["stop_reason"] == "revoked")


def _is_or_child_of(pid: int | None, other: int | None) -> bool:
    with suppress(*PROCESS_ERRORS):
        return bool(pid and other and other in (pid, psutil.Process(pid).ppid()))
    return False


def wait_for_link(home: Path, seconds: float) -> Json:
    """Return the Link's status once it is online with a runtime, or has stopped, or the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        status = read_link_status(home)
        ready = status["state"] == "online" and status["runtime"]
        if ready or status["state"] == "stopped" or time.monotonic() > deadline:
            return status
        time.sleep(0.1)


def change_services(action: str, names: Sequence[str]) -> list[Json]:
    """Start, stop or restart services.

    A bad config.toml is refused before it can take working services down, but never prevents a stop.
    """
    services = Services.require(config_dir())
    chosen = services.named(names)
    settings = settings_or_defaults() if action == "stop" else load_settings()
    with maintenance(services.home):
        if action == "start":
            services.start(chosen)
        elif action == "stop":
            services.stop(chosen, settings)
        else:
            services.restart(chosen, settings)
    return services.describe()
