"""What launchd and systemd have in common."""

import os
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.ops.services.definitions import STOP_TIMEOUT_S, Service, ServiceJob

_PATIENCE_S = 3 * STOP_TIMEOUT_S


class ServiceState(NamedTuple):
    """How a service stands.

    `waiting` has no process, and will be given one. `stopped` stays so until it is started.
    """

    state: Literal["running", "waiting", "stopped", "missing"]
    pid: int | None = None
    last_exit: int | None = None


class Manager(ABC):
    """A service manager. Every operation may be repeated."""

    name: ClassVar[str]
    extension: ClassVar[str]

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, service: Service) -> Path:
        """Give the path of the file that defines a service."""
        return self.folder / f"{service.label}.{self.extension}"

    def definition(self, service: Service) -> bytes | None:
        """Read the file that defines a service. None if there is none."""
        try:
            return self.path(service).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise UserError(f"Can't read {self.path(service)}: {error.strerror}.") from None

    def write(self, job: ServiceJob) -> None:
        """Write a service's definition.

        The folder is shared with other programs, so its mode stays. launchd refuses a writable plist.
        """
        path = self.path(job.service)
        draft = path.with_name(f".{path.name}.draft")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(self.render(job))
            draft.chmod(0o644)
            draft.replace(path)
        except OSError as error:
            raise UserError(f"Can't write {path}: {error.strerror}.") from None

    def notes(self) -> list[str]:
        """List what the owner should know after installing."""
        return []

    @abstractmethod
    def check(self) -> None:
        """Raise UserError unless the manager answers for this user."""

    @abstractmethod
    def render(self, job: ServiceJob) -> bytes: ...

    @abstractmethod
    def serves(self, definition: bytes, home: Path) -> bool:
        """Say whether we wrote that definition, for that settings folder."""

    @abstractmethod
    def state(self, service: Service) -> ServiceState: ...

    @abstractmethod
    def start(self, service: Service) -> None:
        """Start a service now and at each login, from its definition as it stands."""

    @abstractmethod
    def stop(self, service: Service) -> None:
        """Stop a service until `start` or the next login. Returns once its process has ended."""

    @abstractmethod
    def restart(self, service: Service) -> None:
        """Restart a service that isn't stopped."""

    @abstractmethod
    def remove(self, service: Service) -> None: ...


def run(*command: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    """Run one of the service manager's commands. Raises UserError if it can't run, or with `check` fails."""
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE_S,
            env=os.environ | {"LC_ALL": "C"},
        )
    except OSError as error:
        raise UserError(f"Can't run {command[0]}: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"`{' '.join(command)}` did not end in {_PATIENCE_S} s.") from None
    if check and done.returncode:
        raise UserError(f"`{' '.join(command)}` failed: {complaint(done)}")
    return done


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    """Give what a failed command said, on one printable line."""
    return printable(" ".join((done.stderr or done.stdout).split())) or f"exit status {done.returncode}"
