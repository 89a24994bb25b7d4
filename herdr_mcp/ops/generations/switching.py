"""Putting another generation in charge of running services, without losing a call.

The runtime drains and is replaced, and only then the Link, so each gap has the edge's whole grace.
"""

from collections.abc import Callable
from pathlib import Path

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.runtime_client import call_tool
from herdr_mcp.core.settings import Settings
from herdr_mcp.link.status import read_link_status
from herdr_mcp.ops.generations.ledger import Ledger, save_ledger
from herdr_mcp.ops.services.control import Services, wait_for_link
from herdr_mcp.ops.services.definitions import EDGE, LINK, SERVER, WATCHDOG, Service
from herdr_mcp.ops.services.draining import drained, runtime_info
from herdr_mcp.ops.services.launcher import write_launcher

_DRAIN_TRIES = 8
_ONLINE_PATIENCE_S = 60


def switch(
    settings: Settings, old: Ledger, new: Ledger, *, force: bool, say: Callable[[str], None]
) -> list[str]:
    """Returns notes. Unless it returns, `old` is in charge again. A stopped service stays stopped."""
    home = settings.home
    services = Services.find(home)
    if services is None:
        _activate(home, new)
        return _left_running(home, None)
    replaced: list[Service] = []
    try:
        if services.runs_the_runtime():
            say("Waiting for running calls to end...")
            with drained(settings, tries=1 if force else _DRAIN_TRIES) as idle:
                if not idle and not force:
                    raise UserError("Calls kept running. Try later, or cut them short with --force.")
                _activate(home, new)
                _replace(services, SERVER, replaced)
        else:
            _activate(home, new)
            if runtime_info(home) is None:
                _replace(services, SERVER, replaced)
        _replace(services, LINK, replaced)
        _replace(services, WATCHDOG, replaced)
    except BaseException:
        _activate(home, old)
        if replaced:
            say(f"Going back to generation {old.active.id}...")
            services.restart(replaced, settings)
        raise
    return _left_running(home, services)


def _activate(home: Path, ledger: Ledger) -> None:
    write_launcher(home, ledger.active.python)
    save_ledger(home, ledger)


def _replace(services: Services, service: Service, replaced: list[Service]) -> None:
    if not services.is_wanted(service):
        return
    home = services.home
    was_online = service is LINK and read_link_status(home)["state"] == "online"
    replaced.append(service)
    services.replace(service)
    if service is SERVER and not (answer := call_tool(home, "herdr_inspect", {}))["ok"]:
        raise UserError(f"The new runtime's herdr_inspect failed: {printable(answer['message'])}")
    if was_online and (link := wait_for_link(home, _ONLINE_PATIENCE_S))["state"] != "online":
        raise UserError(f"The new Link did not come online. {link['last_error'] or ''}".strip())


def _left_running(home: Path, services: Services | None) -> list[str]:
    notes = []
    if runtime_info(home) and not (services and services.runs_the_runtime()):
        notes.append("A runtime that isn't a service still runs the earlier code, until you restart it.")
    if services and services.is_wanted(EDGE):
        notes.append(
            "The embedded edge holds your clients' connections, so it still runs the earlier code. "
            "At a quiet moment, run `herdr-mcp service restart edge`."
        )
    return notes
