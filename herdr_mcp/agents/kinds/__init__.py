"""The kinds of agent that we know well. To add one, add a module here that defines `KIND`."""

import importlib
import pkgutil

from herdr_mcp.agents.kinds.kind import AgentKind

_MODULES = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
KNOWN: dict[str, AgentKind] = {
    module.KIND.name: module.KIND for module in _MODULES if hasattr(module, "KIND")
}


def kind_named(name: str | None) -> AgentKind:
    """Return a kind's record. Any other kind that Herdr can run gets the defaults."""
    return KNOWN.get(name or "") or AgentKind(name=name or "")
