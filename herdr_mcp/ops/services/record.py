"""What `install` set up. Quick to import.

`services.json`:

    {"version": 1, "manager": "launchd", "folder": "/Users/me/Library/LaunchAgents",
     "services": ["server", "link", "watchdog"], "fingerprint": "<sha256>"}
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from herdr_mcp.contract.results import Json
from herdr_mcp.core.locks import AlreadyRunning, hold_lock
from herdr_mcp.core.stored import read_stored, write_stored
from herdr_mcp.ops.services.definitions import SERVICES, Service


class Record(NamedTuple):
    """The contents of `services.json`."""

    manager: str
    folder: Path
    services: list[Service]
    fingerprint: str


def record_path(home: Path) -> Path:
    return home / "services.json"


def is_installed(home: Path) -> bool:
    return record_path(home).exists()


def read_record(home: Path) -> Record | None:
    def parse(data: Json) -> Record:
        if data["manager"] not in ("launchd", "systemd"):
            raise ValueError
        services = [service for service in SERVICES.values() if service.name in data["services"]]
        return Record(data["manager"], Path(data["folder"]), services, data["fingerprint"])

    return read_stored(record_path(home), parse, if_damaged="Delete it and run `herdr-mcp install`.")


def save_record(home: Path, record: Record) -> None:
    names = [service.name for service in record.services]
    write_stored(record_path(home), record._asdict() | {"folder": str(record.folder), "services": names})


@contextmanager
def maintenance(home: Path) -> Iterator[None]:
    """Hold the lock for starting, stopping or replacing the services. Raise AlreadyRunning if it is taken."""
    with ExitStack() as stack:
        try:
            stack.enter_context(hold_lock(home, "maintenance"))
        except AlreadyRunning:
            busy = "Another install, update, rollback or restart is under way. Try again when it has ended."
            raise AlreadyRunning(busy) from None
        yield
