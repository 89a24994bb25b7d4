"""The settings with which `serve --stdio` takes over from a runtime that has stopped.

The Link and other clients will attach to it, so taking over must loosen none of the owner's limits.
"""

from dataclasses import replace
from typing import Any

from herdr_mcp.contract.results import Json
from herdr_mcp.core.config_file import config_path, read_config
from herdr_mcp.core.settings import DEFINITIONS, Settings, load_settings, parse_setting
from herdr_mcp.policy.pins import within

_ALLOW_LISTS = ("sandbox_hosts", "sandbox_read", "sandbox_write", "sandbox_env", "outbound_allow")
_LIMITS = ("readonly", "pane_roots", "write_roots", *_ALLOW_LISTS)


def reloaded(settings: Settings) -> Settings:
    """Read the settings file again, keeping this process's flags."""
    flags = (key for key, source in settings.sources.items() if source == "the command line")
    return load_settings(**{key: getattr(settings, key) for key in flags})


def unsaved_limits(settings: Settings) -> Json:
    """Return the limits that came from flags or variables, which a successor can't find for itself."""
    saved = (None, str(config_path(settings.home)))
    return {key: getattr(settings, key) for key in _LIMITS if settings.sources.get(key) not in saved}


def no_looser(own: Settings, inherited: Json) -> Settings:
    """Tighten `own` to the limits that the last runtime would have if it were started again now.

    `inherited` is that runtime's `unsaved_limits`.
    """
    given, source = read_config(own.home) | inherited, str(config_path(own.home))
    theirs: dict[str, Any] = {key: DEFINITIONS[key].default for key in _LIMITS}
    theirs |= {key: parse_setting(key, given[key], source) for key in _LIMITS if given.get(key, "") != ""}
    write_roots = own.write_roots or theirs["write_roots"]
    if own.write_roots and theirs["write_roots"]:
        both = (own.write_roots, theirs["write_roots"])
        write_roots = tuple(path for path in (*both[0], *both[1]) if all(covers(each, path) for each in both))
    nowhere_in_common = bool(own.write_roots) and not write_roots  # an empty list would mean everywhere
    lists: dict[str, Any] = {
        key: tuple(item for item in getattr(own, key) if item in theirs[key]) for key in _ALLOW_LISTS
    }
    return replace(
        own,
        readonly=own.readonly or theirs["readonly"] or nowhere_in_common,
        pane_roots=own.pane_roots and theirs["pane_roots"],
        write_roots=tuple(dict.fromkeys(write_roots)),
        **lists,
    )


def covers(folders: tuple[str, ...], path: str) -> bool:
    """Tell whether a path is in one of the folders."""
    return any(within(path, folder) for folder in folders)
