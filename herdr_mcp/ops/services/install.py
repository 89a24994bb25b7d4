"""`install`: bring the services to what the settings and this shell call for, touching only what differs."""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core.config_file import config_path, save_config
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings, load_settings
from herdr_mcp.link.run import check_settings
from herdr_mcp.net.identity import enrolment_path, load_enrolment
from herdr_mcp.ops.enrolment import remote_enrolment
from herdr_mcp.ops.generations.ledger import Generation, Ledger, read_ledger, running_copy, save_ledger
from herdr_mcp.ops.permissions.broker import broker_path, ensure_broker
from herdr_mcp.ops.services import command_link, macos_privacy
from herdr_mcp.ops.services.control import Services, local_manager, wait_for_link
from herdr_mcp.ops.services.definitions import EDGE, SERVER, SERVICES, Service, ServiceJob
from herdr_mcp.ops.services.draining import runtime_info
from herdr_mcp.ops.services.environment import carried_variables, settings_to_save
from herdr_mcp.ops.services.launchd import Launchd
from herdr_mcp.ops.services.launcher import (
    SERVICE_MARK,
    launcher_path,
    private_variables_path,
    write_launcher,
    write_private_variables,
)
from herdr_mcp.ops.services.manager import Manager
from herdr_mcp.ops.services.record import Record, is_installed, maintenance, read_record, save_record
from herdr_mcp.ops.services.systemd import Systemd

_ONLINE_PATIENCE_S = 20
_LOCAL_ONLY = (
    "That MCP URL works on this computer only. For a web client such as ChatGPT, run `herdr-mcp worker "
    "bootstrap`, or `herdr-mcp config set public_url` with your tunnel's address; then install again."
)


def install(settings: Settings, roots: list[str]) -> Json:
    """Install and start the services. `roots` are added to those of `settings`."""
    home = settings.home
    with maintenance(home):
        wanted = _wanted_services(settings)
        manager = _checked_manager(settings, roots)
        services = Services(home, manager, wanted)
        services.refuse_rivals(wanted)

        notes: list[str] = []
        generation = _choose_generation(home, manager, notes)
        notes += _save_settings(settings, roots)
        if isinstance(manager, Launchd):
            try:
                ensure_broker(home)
            except UserError as error:
                notes.append(str(error))
        variables = carried_variables(settings)
        write_private_variables(home, variables.private)
        fingerprint = _fingerprint(home, generation)
        environment = variables.public | {"HERDR_MCP_CONFIG_DIR": str(home), SERVICE_MARK: "1"}
        jobs = [_job(home, manager, service, environment) for service in wanted]

        record = read_record(home)
        inputs_changed = not record or record.fingerprint != fingerprint
        stale = [j for j in jobs if inputs_changed or manager.definition(j.service) != manager.render(j)]
        services.stop([job.service for job in stale], settings)
        if EDGE not in wanted and manager.definition(EDGE):
            manager.remove(EDGE)
        if record and record.folder != manager.folder:
            _remove_unread_units(home, Systemd(record.folder))
        save_record(home, Record(manager.name, manager.folder, wanted, fingerprint))
        for job in stale:
            manager.write(job)
        link_refusal = command_link.make_link(home)
        services.start(wanted)
    notes += filter(None, [link_refusal, *manager.notes()])
    return _report(settings, services, notes) | {"changed": [job.service.name for job in stale]}


def _wanted_services(settings: Settings) -> list[Service]:
    remote = remote_enrolment(settings)
    return [service for service in SERVICES.values() if not (remote and service is EDGE)]


def _checked_manager(settings: Settings, roots: list[str]) -> Manager:
    """Find the service manager, after refusing whatever can be refused before a file is written."""
    for root in roots:
        if not os.path.isdir(root):
            raise UserError(f"{root} is not a folder, so it can't be a root.")
    for key, value in (settings_to_save(settings) | {"--root": roots}).items():
        for text in value if isinstance(value, list | tuple) else [value]:
            if isinstance(text, str) and re.search(r"[\ud800-\udfff]", text):
                raise UserError(f"The value of {key} is not UTF-8, so config.toml can't hold it.")
    if not str(settings.home).isprintable():
        raise UserError(f"A service file can't hold the path {str(settings.home)!r}; use another folder.")
    check_settings(settings)
    before = Services.find(settings.home)
    if (manager := before.manager if before else local_manager()) is None:
        raise UserError("There is no launchd or systemd here. Run `herdr-mcp up` under your own supervisor.")
    manager.check()
    if isinstance(manager, Launchd):
        macos_privacy.refuse_protected_settings(settings.home)
    elif (folder := Systemd.folder_in_use()) and folder.resolve() != manager.folder.resolve():
        manager = Systemd(folder)
    for service in SERVICES.values():
        if (found := manager.definition(service)) and not manager.serves(found, settings.home):
            raise UserError(
                f"{manager.path(service)} is not for {settings.home}, and a user has one set of services. "
                "Run `herdr-mcp uninstall` with the HERDR_MCP_CONFIG_DIR that it names, or delete it."
            )
    return manager


def _remove_unread_units(home: Path, earlier: Manager) -> None:
    """Delete the units that an earlier `install` put in a folder that systemd doesn't read."""
    for service in SERVICES.values():
        if (found := earlier.definition(service)) and earlier.serves(found, home):
            earlier.path(service).unlink()


def _save_settings(settings: Settings, roots: list[str]) -> list[str]:
    values = settings_to_save(settings)
    notes = [f"Saved this shell's {', '.join(values)} in {config_path(settings.home)}."] if values else []
    if roots:
        values["roots"] = tuple(dict.fromkeys((*settings.roots, *roots)))
    try:
        if values:
            save_config(settings.home, **values)
    except OSError as error:
        raise UserError(f"Can't write {config_path(settings.home)}: {error.strerror}.") from None
    return notes


def _choose_generation(home: Path, manager: Manager, notes: list[str]) -> Generation:
    """Activate the copy that is running this, unless installed services have been updated to another."""
    ledger, here = read_ledger(home), running_copy()
    active = ledger.active
    if active.python == here.python:
        ledger = ledger if active.is_managed else replace(ledger, active=here)
    elif active.is_managed and is_installed(home) and os.path.exists(active.python):
        notes.append(f"The services keep generation {active.id}; `herdr-mcp update --from` changes that.")
    else:
        ledger = Ledger(here, previous=active)
    if isinstance(manager, Launchd) and not ledger.active.is_managed:
        ledger = replace(ledger, active=macos_privacy.readable_copy(home, ledger.active, notes))
    save_ledger(home, ledger)
    write_launcher(home, ledger.active.python)
    return ledger.active


def _fingerprint(home: Path, generation: Generation) -> str:
    """Hash what the services read as they start, to tell later whether they must restart."""
    digest = hashlib.sha256(ascii((generation.python, generation.version)).encode())
    for path in (config_path(home), private_variables_path(home), enrolment_path(home, embedded=False)):
        with suppress(FileNotFoundError):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _job(home: Path, manager: Manager, service: Service, environment: dict[str, str]) -> ServiceJob:
    command = (str(launcher_path(home)), *service.arguments)
    if service is SERVER and isinstance(manager, Launchd) and broker_path(home).exists():
        command = (str(broker_path(home)), *command)
    return ServiceJob(service, command, environment, service.log(home))


def _report(settings: Settings, services: Services, notes: list[str]) -> Json:
    link, enrolment = wait_for_link(settings.home, _ONLINE_PATIENCE_S), load_enrolment(settings)
    if link["state"] != "online":
        notes.append(f"The Link is {link['state']}. {link['last_error'] or ''} See `herdr-mcp doctor`.")
    if enrolment and isinstance(services.manager, Launchd):
        notes += macos_privacy.local_network_notes(settings, enrolment.origins)
    if not load_settings().roots:
        notes.append("No root is saved, so only Herdr's panes are served. Add one with `install --root DIR`.")
    if problem := command_link.path_problem(settings.home):
        notes.append(f"{problem['message']} {problem['next_step']}")
    origin = enrolment and ((enrolment.embedded and settings.public_url) or enrolment.origin)
    if enrolment and enrolment.embedded and not settings.public_url:
        notes.insert(0, _LOCAL_ONLY)
    return {
        "manager": services.manager.name,
        "services": services.describe(),
        "mcp_url": origin and f"{origin}/mcp",
        "local_mcp_url": (runtime_info(settings.home) or {}).get("local_mcp_url"),
        "link": link["state"],
        "notes": notes,
    }
