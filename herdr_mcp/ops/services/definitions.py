"""The services, in the order in which they start."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

RESTART_DELAY_S = 3  # well inside the edge's reconnect grace
STOP_TIMEOUT_S = 20  # after which the manager kills; the broker's own limit is shorter


@dataclass(frozen=True)
class Service:
    """One of our background services, and the command that it runs."""

    name: str
    suffix: str
    title: str
    arguments: tuple[str, ...]
    restarts_after_success: bool = True

    @property
    def label(self) -> str:
        return f"dev.herdr-mcp.{self.suffix}"

    def log(self, home: Path) -> Path:
        """Name the file of both output streams.

        The name is the same under systemd, so that one manual serves both.
        """
        return log_folder(home) / f"{self.suffix}.launchd.err.log"


EDGE = Service("edge", "edge", "embedded edge", ("edge", "serve", "--embedded"))
SERVER = Service("server", "server", "runtime", ("serve",))
# A revoked Link exits 0, and no restart would mend it.
LINK = Service("link", "link-prod", "Link", ("link", "run", "--service"), restarts_after_success=False)
WATCHDOG = Service("watchdog", "health-watchdog", "watchdog", ("service", "watch"))
SERVICES = {service.name: service for service in (EDGE, SERVER, LINK, WATCHDOG)}


@dataclass(frozen=True)
class ServiceJob:
    """What a manager needs to run a service."""

    service: Service
    command: tuple[str, ...]
    environment: Mapping[str, str]
    log: Path


def log_folder(home: Path) -> Path:
    return home / "logs"
