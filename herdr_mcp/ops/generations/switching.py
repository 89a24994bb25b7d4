"""Putting another generation in charge of running services, without losing a call.

The runtime drains and is replaced, and only then the Link, so each gap has the edge's whole grace.
Nothing can hold calls for the embedded edge, so that is replaced only while no client is at work.
"""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from herdr_mcp.core.audit import recent_calls
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.runtime_client import call_tool
from herdr_mcp.core.settings import Settings
from herdr_mcp.link.status import read_link_status
from herdr_mcp.ops.generations.in_use import runs_generation
from herdr_mcp.ops.generations.ledger import Generation, Ledger, save_ledger
from herdr_mcp.ops.services.control import Services, wait_for_link
from herdr_mcp.ops.services.definitions import EDGE, LINK, SERVER, WATCHDOG, Service
from herdr_mcp.ops.services.draining import drained, runtime_info
from herdr_mcp.ops.services.launcher import write_launcher

Say = Callable[[str], None]

_DRAIN_TRIES = 8
_ONLINE_PATIENCE_S = 60
_QUIET_S = 60


class Switched(NamedTuple):
    """The services that were replaced, and notes for the owner."""

    replaced: list[Service]
    notes: list[str]


def switch(settings: Settings, old: Ledger, new: Ledger, *, force: bool, say: Say) -> Switched:
    """Move the running services from `old` to `new`. Unless this returns, `old` is in charge again.

    A stopped service stays stopped. One that runs the new generation already is left alone, so a switch
    that was cut off can be repeated.
    """
    home = settings.home
    services = Services.find(home)
    if services is None:
        _activate(home, new)
        return Switched([], _notes(settings, None, edge_stays=False))
    behind = _behind(services, new.active)
    replaced: list[Service] = []
    link_was_online = bool(behind) and read_link_status(home)["state"] == "online"

    def move(service: Service) -> None:
        if service in behind:
            replaced.append(service)
            services.replace(service)
            if service is SERVER and not (answer := call_tool(home, "herdr_inspect", {}))["ok"]:
                raise UserError(f"The new runtime's herdr_inspect failed: {printable(answer['message'])}")

    try:
        if SERVER in behind and services.runs_the_runtime():
            say("Waiting for running calls to end...")
            with drained(settings, tries=1 if force else _DRAIN_TRIES) as idle:
                if not idle and not force:
                    raise UserError("Calls kept running. Try later, or cut them short with --force.")
                _activate(home, new)
                move(SERVER)
        else:
            _activate(home, new)
            if runtime_info(home) is None:
                move(SERVER)
        if EDGE in behind and settings.edge_port and _clients_are_away(home):
            with drained(settings, tries=1) as idle:
                if idle and _clients_are_away(home):
                    move(EDGE)
        move(LINK)
        if link_was_online and (link := wait_for_link(home, _ONLINE_PATIENCE_S))["state"] != "online":
            raise UserError(f"The new Link did not come online. {link['last_error'] or ''}".strip())
        move(WATCHDOG)
    except BaseException as cause:
        with _uninterrupted():
            _activate(home, old)
            if replaced:
                say(f"Going back to generation {old.active.id}...")
                _restart_all(services, replaced, settings, cause)
        raise
    return Switched(replaced, _notes(settings, services, edge_stays=EDGE in behind and EDGE not in replaced))


def _behind(services: Services, generation: Generation) -> list[Service]:
    return [
        service
        for service in services.installed
        if services.is_wanted(service)
        and not runs_generation(services.manager.state(service).pid, generation)
    ]


def _activate(home: Path, ledger: Ledger) -> None:
    write_launcher(home, ledger.active.python)
    save_ledger(home, ledger)


def _clients_are_away(home: Path) -> bool:
    calls = recent_calls(home, 10_000, since_ms=int((time.time() - _QUIET_S) * 1000))
    return all(call["via"] != "edge" for call in calls)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ignore signals meanwhile, since a second Ctrl-C would leave some services on each generation."""
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _restart_all(services: Services, chosen: list[Service], settings: Settings, cause: BaseException) -> None:
    failures = []
    for service in chosen:
        try:
            services.restart([service], settings)
        except UserError as error:
            failures.append(f"Going back failed too. {error}")
    if failures:
        raise UserError("\n".join(filter(None, (str(cause), *failures))))


def _notes(settings: Settings, services: Services | None, *, edge_stays: bool) -> list[str]:
    notes = []
    if runtime_info(settings.home) and not (services and services.runs_the_runtime()):
        notes.append(
            "A runtime that isn't a service keeps the code that it started with, until you restart it."
        )
    if edge_stays:
        why = "could cut off a client that is at work" if settings.edge_port else "would change its port"
        notes.append(
            f"The embedded edge still runs the earlier code, since a restart {why}. "
            "At a quiet moment, run `herdr-mcp service restart edge`."
        )
    return notes
