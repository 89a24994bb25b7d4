"""`permissions status`, `setup` and `verify`."""

import os
import plistlib
from contextlib import suppress
from pathlib import Path

import psutil

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.ops.permissions.access import check_roots
from herdr_mcp.ops.permissions.broker import broker_path, ensure_broker
from herdr_mcp.ops.processes import PROCESS_ERRORS
from herdr_mcp.ops.services.control import Services, local_manager
from herdr_mcp.ops.services.definitions import SERVER, ServiceJob
from herdr_mcp.ops.services.draining import runtime_info
from herdr_mcp.ops.services.launchd import Launchd
from herdr_mcp.ops.services.manager import run
from herdr_mcp.ops.services.record import maintenance

_FULL_DISK_ACCESS = "x-apple.systempreferences:com.apple.preference.security?Privacy_AllFiles"


def permission_status(home: Path) -> Json:
    """Say whether the broker is needed, built and in use.

    macOS doesn't tell a program which grants exist, so that is left to `verify`.
    """
    return {
        "needed": isinstance(local_manager(), Launchd),
        "broker": str(broker_path(home)),
        "broker_built": broker_path(home).exists(),
        "runtime_under_broker": _runs_under_broker(home),
    }


def _runs_under_broker(home: Path) -> bool | None:
    if (runtime := runtime_info(home)) is None:
        return None
    with suppress(*PROCESS_ERRORS, OSError):
        parent = psutil.Process(runtime["pid"]).parent()
        return parent is not None and os.path.samefile(parent.exe(), broker_path(home))
    return False


def set_up(settings: Settings) -> Json:
    """On a Mac, build the broker and run the services through it. Return the permissions' status."""
    home = settings.home
    if isinstance(local_manager(), Launchd):
        with maintenance(home):
            ensure_broker(home)
            if services := Services.find(home):
                _put_broker_first(services, settings)
    return permission_status(home)


def _put_broker_first(services: Services, settings: Settings) -> None:
    """Make launchd start the runtime through the broker.

    The plist is edited as it stands: this shell's PATH and proxy may not be those of the installing one.
    """
    definition, broker = services.manager.definition(SERVER), str(broker_path(settings.home))
    if definition is None or not services.manager.serves(definition, settings.home):
        raise UserError(f"{services.manager.path(SERVER)} is missing or not ours. Run `herdr-mcp install`.")
    plist = plistlib.loads(definition)
    if plist["ProgramArguments"][0] == broker:
        return
    wanted = services.is_wanted(SERVER)
    services.stop([SERVER], settings)
    command = (broker, *plist["ProgramArguments"])
    services.manager.write(
        ServiceJob(SERVER, command, plist["EnvironmentVariables"], SERVER.log(settings.home))
    )
    if wanted:
        services.start([SERVER])


def show_where_to_grant(home: Path) -> None:
    """Open the Full Disk Access list and, to drag into it, the broker's folder.

    The printed steps work without either.
    """
    with suppress(UserError):
        run("open", "-R", str(broker_path(home)))
        run("open", _FULL_DISK_ACCESS)


def verify(settings: Settings) -> Json:
    """Try each root, and return the permissions' status with the outcomes."""
    roots = check_roots(settings)
    return permission_status(settings.home) | {"ok": all(each["ok"] for each in roots), "roots": roots}
