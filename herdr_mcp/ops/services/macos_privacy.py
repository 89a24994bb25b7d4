"""What macOS keeps from a LaunchAgent although it lets a terminal have it: some folders, and the LAN."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import herdr_mcp
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import LOCAL_NETWORK_ADVICE, is_loopback, is_on_lan
from herdr_mcp.net.proxies import Proxy
from herdr_mcp.net.routes import plan_routes
from herdr_mcp.ops.generations import building
from herdr_mcp.ops.generations.ledger import Generation
from herdr_mcp.policy.pins import within

_PROTECTED = ("Documents", "Desktop", "Downloads", "Library/Mobile Documents", "Library/CloudStorage")


def protected_folder(*paths: str | Path) -> str | None:
    """Name the first protected folder that holds one of these paths, as spelled or as resolved."""
    home = os.path.realpath(Path.home())
    spellings = [spelling.casefold() for path in paths for spelling in (str(path), os.path.realpath(path))]
    for name in _PROTECTED:
        if any(within(spelling, f"{home}/{name}".casefold()) for spelling in spellings):
            return f"~/{name}"
    return None


def refuse_protected_settings(home: Path) -> None:
    """Raise UserError if macOS would keep a service out of the settings folder."""
    if folder := protected_folder(home):
        raise UserError(
            f"The settings folder is in {folder}, which macOS won't let a service read. "
            "Move it, and set HERDR_MCP_CONFIG_DIR to the new place."
        )


def readable_copy(home: Path, running: Generation, notes: list[str]) -> Generation:
    """Return the running copy, or one installed from its source if a service couldn't read it."""
    folder = protected_folder(running.location, running.python, Path(herdr_mcp.__file__).parent)
    if folder is None:
        return running
    trouble = f"This copy of herdr-mcp is in {folder}, which macOS won't let a service read."
    advice = "Move it elsewhere, such as ~/code, delete its .venv and install again."
    if running.source is None or protected_folder(os.path.realpath(running.python)):
        raise UserError(f"{trouble} {advice}")
    target = building.new_folder(home)
    try:
        python = building.build(target, running.source)
    except UserError as error:
        shutil.rmtree(target, ignore_errors=True)
        raise UserError(f"{trouble} {advice} A copy for the services could not be made. {error}") from None
    notes.append(f"{trouble} So the services run a copy in {target}; after a pull, run `herdr-mcp update`.")
    return replace(running, id=target.name, python=python)


def local_network_notes(settings: Settings, origins: tuple[str, ...]) -> list[str]:
    """Warn if the Link may have to reach a proxy or an edge on the LAN."""
    for route in plan_routes(settings, origins):
        proxy = route.way.proxy
        host = (proxy.address if isinstance(proxy, Proxy) else route.address).host
        if is_on_lan(host) and not is_loopback(host):
            return [f"The Link uses {host}, which is on your LAN. {LOCAL_NETWORK_ADVICE}"]
    return []
