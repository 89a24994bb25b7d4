"""The variables and settings that the services run with."""

import os
from typing import NamedTuple

from herdr_mcp.core.config_file import config_path
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.redaction import redact
from herdr_mcp.core.settings import DEFINITIONS, Settings, load_settings
from herdr_mcp.net import proxies

_CARRIED = (
    *("PATH", "HOME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "XDG_CONFIG_HOME"),
    *(proxies.LINK_PROXY, *proxies.VARIABLES, "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("HERDR_SESSION", "CLAUDE_CONFIG_DIR", "CODEX_HOME"),
    *("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR"),
)


class Variables(NamedTuple):
    """The services' variables, split into those that anyone may read and the private ones."""

    public: dict[str, str]  # for the plists and units, which anyone may read
    private: dict[str, str]  # secrets, and what those formats can't hold


def carried_variables(settings: Settings) -> Variables:
    """Choose the variables that the services get from this shell, keeping secret ones apart."""
    variables = Variables({}, {name: os.environ[name] for name in _kept_out_of_config(settings)})
    for name in _CARRIED:
        if value := os.environ.get(name):
            has_login = "@" in value and name.upper().endswith("_PROXY")
            is_private = has_login or redact(value) != value or not value.isprintable()
            (variables.private if is_private else variables.public)[name] = value
    agent = os.environ.get("SSH_AUTH_SOCK", "")
    # launchd's own agent has a new socket at each login, and launchd hands that to its services.
    if agent and "/com.apple.launchd." not in agent:
        (variables.public if agent.isprintable() else variables.private)["SSH_AUTH_SOCK"] = agent
    return variables


def settings_to_save(settings: Settings) -> dict[str, object]:
    """Pick the settings that `install` saves.

    Settings given as variables go to config.toml: in a plist, they would overrule `config set` forever.
    """
    return {
        key: getattr(settings, key)
        for key, item in DEFINITIONS.items()
        if settings.sources.get(key) == item.variable
        and item.variable not in (*_CARRIED, *_kept_out_of_config(settings))
    }


def _kept_out_of_config(settings: Settings) -> list[str]:
    """List the secret variables that config.toml must not hold.

    A config.toml that is a link lives with the owner's dotfiles, which others may read.
    """
    if not config_path(settings.home).is_symlink():
        return []
    secret = {key: item.variable for key, item in DEFINITIONS.items() if item.secret}
    return [variable for key, variable in secret.items() if settings.sources.get(key) == variable]


def settings_or_defaults() -> Settings:
    """Load the settings, or the defaults if config.toml is broken.

    Stopping, uninstalling and the watchdog must work even then.
    """
    try:
        return load_settings()
    except UserError:
        return Settings(home=config_dir())
