"""`uninstall`: remove what runs by itself, and say what remains."""

import shlex
from contextlib import suppress
from pathlib import Path

from herdr_mcp.browser import registration
from herdr_mcp.browser.copies import standalone_path
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.identity import read_enrolment
from herdr_mcp.ops.cloudflare.saved import read_deployment
from herdr_mcp.ops.generations.ledger import read_ledger, running_copy
from herdr_mcp.ops.permissions.broker import broker_path
from herdr_mcp.ops.services import command_link
from herdr_mcp.ops.services.control import Services, local_manager
from herdr_mcp.ops.services.definitions import SERVICES
from herdr_mcp.ops.services.environment import settings_or_defaults
from herdr_mcp.ops.services.launcher import launcher_path, private_variables_path
from herdr_mcp.ops.services.purging import purge_folder, refuse_more_than_ours
from herdr_mcp.ops.services.record import maintenance, record_path


def uninstall(*, purge: bool) -> Json:
    """Remove the services, the link and the native host.

    It works with damaged settings too, which may be why the owner is here.
    """
    settings = settings_or_defaults()
    home = settings.home
    if not home.exists():
        return {"removed": _remove_all_but_data(settings), "remains": _remains(settings, purge=True)}
    try:
        if purge:
            refuse_more_than_ours(settings)
        with maintenance(home):
            removed, remains = _remove_all_but_data(settings), _remains(settings, purge=purge)
            if purge:
                purge_folder(home)
                removed.append(str(home))
    except OSError as error:
        raise UserError(f"Can't remove {error.filename}: {error.strerror}.") from None
    return {"removed": removed, "remains": remains}


def _remove_all_but_data(settings: Settings) -> list[str]:
    home, removed = settings.home, []
    if services := _our_services(home):
        services.stop(services.installed, settings)
        for service in services.installed:
            services.manager.remove(service)
            removed.append(str(services.manager.path(service)))
    record_path(home).unlink(missing_ok=True)
    private_variables_path(home).unlink(missing_ok=True)
    if command_link.remove_link(home):
        removed.append(str(command_link.link_path()))
    return [*removed, *map(str, registration.uninstall(home))]


def _our_services(home: Path) -> Services | None:
    """Find our services by their definitions, which works even if the record or its folder is lost."""
    recorded = None
    with suppress(UserError):
        recorded = Services.find(home)
    if (manager := recorded.manager if recorded else local_manager()) is None:
        return None
    ours = []
    for service in SERVICES.values():
        found = manager.definition(service)
        if manager.serves(found, home) if found else recorded and service in recorded.installed:
            ours.append(service)
    return Services(home, manager, ours) if ours else None


def _remains(settings: Settings, *, purge: bool) -> list[Json]:
    home, remains = settings.home, []

    def add(kind: str, name: object, how: str) -> None:
        remains.append({"kind": kind, "name": str(name), "to_remove": how})

    launcher = launcher_path(home)
    command = shlex.quote(str(launcher)) if launcher.exists() else "herdr-mcp"
    deployment = enrolment = None
    with suppress(UserError):
        deployment = read_deployment(home)
    with suppress(UserError):
        enrolment = read_enrolment(settings, embedded=False)
    if deployment:
        dashboard = "Delete it in Cloudflare's dashboard, under Workers & Pages."
        add("worker", deployment.name, dashboard if purge else f"{command} worker destroy")
    elif enrolment:
        add("device", enrolment.origin, f"On an admin device: herdr-mcp device revoke {enrolment.device_id}")
    if not purge:
        add("data", home, f"{command} uninstall --purge")
    if standalone_path(home).exists():
        add("extension", "herdr-mcp", "Remove it at chrome://extensions.")
    if broker_path(home).exists():
        add("privacy_grant", broker_path(home).name, "If you gave one: System Settings, Full Disk Access.")
    copies = [running_copy()]
    with suppress(UserError):
        ledger = read_ledger(home)
        copies += filter(None, (ledger.active, ledger.previous))
    for location in dict.fromkeys(copy.location for copy in copies):
        if location.exists() and not location.is_relative_to(home):
            add("program", location, "Uninstall it with pip, pipx or uv, or delete its checkout.")
    return remains
