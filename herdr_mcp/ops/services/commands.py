"""`service start`, `stop` and `restart`."""

from collections.abc import Sequence

from herdr_mcp.contract.results import Json
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.settings import load_settings
from herdr_mcp.ops.services.control import Services
from herdr_mcp.ops.services.environment import settings_or_defaults
from herdr_mcp.ops.services.record import maintenance


def change_services(action: str, names: Sequence[str]) -> list[Json]:
    """Start, stop or restart services.

    A bad config.toml is refused before it can take working services down, but never prevents a stop.
    """
    services = Services.require(config_dir())
    chosen = services.named(names)
    settings = settings_or_defaults() if action == "stop" else load_settings()
    with maintenance(services.home):
        if action == "start":
            services.start(chosen)
        elif action == "stop":
            services.stop(chosen, settings)
        else:
            services.restart(chosen, settings)
    return services.describe()
