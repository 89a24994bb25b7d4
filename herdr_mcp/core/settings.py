"""Every setting, in one table. Flags win over the environment, which wins over config.toml."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

from herdr_mcp.contract import limits
from herdr_mcp.core import setting_values as read
from herdr_mcp.core.config_file import config_path, read_config
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import config_dir


class SettingDefinition(NamedTuple):
    """How one setting is named, read and described."""

    variable: str
    parse: Callable[[object], Any]
    default: Any
    meaning: str
    secret: bool


def _setting(
    default: Any,
    parse: Callable[[object], Any],
    meaning: str,
    *,
    prefix: str = "HERDR_MCP_",
    secret: bool = False,
) -> Any:
    about = {"prefix": prefix, "parse": parse, "meaning": meaning, "secret": secret}
    return field(default=default, metadata=about, repr=not secret)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings that a process started with."""

    home: Path
    sources: Mapping[str, str] = field(
        default_factory=dict
    )  # where each value that isn't a default came from

    host: str = _setting("127.0.0.1", read.text, "Address of the local HTTP door")
    port: int = _setting(8772, read.port, "Port of the local HTTP door; 0 picks a free one")
    token: str | None = _setting(None, read.text, "The owner's local bearer; generated if unset", secret=True)
    allowed_hosts: tuple[str, ...] = _setting((), read.hosts, "Further `Host` names for the local door")
    roots: tuple[str, ...] = _setting((), read.paths, "Folders to serve besides those of live Herdr panes")
    readonly: bool = _setting(False, read.boolean, "Refuse every change, command and prompt")
    write_roots: tuple[str, ...] = _setting((), read.paths, "Allow changes only here; empty means every root")
    pane_roots: bool = _setting(True, read.boolean, "Also serve each folder in which a Herdr pane is open")
    sandbox_hosts: tuple[str, ...] = _setting(
        (), read.hosts, "Further hosts that sandboxed commands may reach: `name`, `*.name` or `host:port`"
    )
    sandbox_read: tuple[str, ...] = _setting((), read.paths, "Further folders that they may read")
    sandbox_write: tuple[str, ...] = _setting((), read.paths, "Further folders that they may write to")
    sandbox_env: tuple[str, ...] = _setting((), read.hosts, "Further variables that they are given")
    log_level: str = _setting("info", read.log_level, "debug, info, warning or error")

    socket_path: str | None = _setting(None, read.path, "Herdr's socket", prefix="HERDR_")
    bin: str | None = _setting(
        None, read.program, "Herdr's program; `herdr` on PATH if unset", prefix="HERDR_"
    )

    edge_url: str | None = _setting(
        None, read.origin, "The edge's origin; saved at enrolment", prefix="HERDR_"
    )
    edge_host: str = _setting("127.0.0.1", read.text, "Address that an embedded or self-hosted edge binds")
    edge_port: int = _setting(8771, read.port, "Port of that edge; 0 picks a free one")
    public_url: str | None = _setting(None, read.origin, "Where web clients reach that edge")
    artifacts: bool = _setting(False, read.boolean, "Turn on that edge's artifact relay")
    client_documents: bool = _setting(
        True, read.boolean, "Advertise client ID metadata documents; with false, clients register dynamically"
    )
    outbound_allow: tuple[str, ...] = _setting(
        (), read.hosts, "`host:port` entries that client documents and webhooks may use although not public"
    )

    link_proxy: str | None = _setting(
        None, read.text, "Proxy for the Link, tried first", prefix="HERDR_", secret=True
    )
    link_relays: tuple[str, ...] = _setting((), read.hosts, "Fallback relays", prefix="HERDR_")
    link_ca_file: str | None = _setting(
        None, read.path, "Certificates to trust besides the system's", prefix="HERDR_"
    )
    link_heartbeat: float = _setting(10.0, read.positive, "Seconds between pings", prefix="HERDR_")
    link_probe_interval: float = _setting(
        120.0, read.positive, "Seconds between checks that the edge still handles frames", prefix="HERDR_"
    )
    link_offline_exit: float = _setting(
        300.0, read.amount, "Seconds offline after which `link run` exits; 0 is never", prefix="HERDR_"
    )

    call_timeout: float = _setting(
        limits.CALL_TIMEOUT_S, read.positive, "Seconds in which a call answers or returns a handle"
    )
    reconnect_grace: float = _setting(
        limits.RECONNECT_GRACE_S, read.amount, "Seconds that a call waits at the edge for its Link"
    )
    recently_online: float = _setting(
        limits.RECENTLY_ONLINE_S, read.amount, "Seconds after a Link's loss in which calls get that grace"
    )
    idempotency_days: float = _setting(7.0, read.positive, "Days that keys and results stay in the journal")
    repeat_window: float = _setting(
        120.0, read.amount, "Seconds in which a keyless repeat of an unanswered change gets the first result"
    )
    audit_days: float = _setting(30.0, read.positive, "Days that the audit log keeps a call")
    audit_commands: bool = _setting(True, read.boolean, "Keep each command's text in the audit log")
    undo_days: float = _setting(7.0, read.positive, "Days that a change can be undone")
    undo_max_mb: float = _setting(256.0, read.positive, "MiB of replaced content kept for undo")
    exec_output_mb: float = _setting(64.0, read.positive, "MiB of one command's output kept for reading")

    watchdog_interval: float = _setting(30.0, read.positive, "Seconds between the watchdog's checks")
    log_max_mb: float = _setting(5.0, read.positive, "MiB at which a service's log is rotated")

    workspace: str = _setting("herdr-mcp", read.text, "The Herdr workspace for new agents")
    code_dir: str = _setting("~/code", read.path, "The parent folder of your projects")
    watch_window: float = _setting(60.0, read.amount, "Seconds that a conversational tool waits")
    settle: float = _setting(4.0, read.amount, "Seconds an agent must stay still to count as settled")
    subscription_ttl_hours: float = _setting(24.0, read.positive, "Life of a pending webhook")
    close_after_hours: float = _setting(6.0, read.amount, "Age at which our finished tab closes; 0 is never")
    advisory_url: str | None = _setting(None, read.text, "OpenAI-compatible URL that refines inbox labels")
    advisory_model: str | None = _setting(None, read.text, "The model to ask there")
    advisory_key: str | None = _setting(None, read.text, "Its API key", secret=True)


DEFINITIONS = {
    item.name: SettingDefinition(
        about["prefix"] + item.name.upper(), about["parse"], item.default, about["meaning"], about["secret"]
    )
    for item in fields(Settings)
    if (about := item.metadata)
}


def definition_of(key: str, source: str) -> SettingDefinition:
    """Look up a setting. For an unknown one, the UserError names `source` and the nearest match."""
    if key not in DEFINITIONS:
        import difflib

        close = difflib.get_close_matches(
            key.lower().removeprefix("herdr_").removeprefix("mcp_"), DEFINITIONS
        )
        advice = f"Did you mean {close[0]}?" if close else "`herdr-mcp config show` lists them."
        raise UserError(f"{source}: there is no setting named {key!r}. {advice}")
    return DEFINITIONS[key]


def parse_setting(key: str, value: object, source: str) -> Any:
    """Check and convert a setting's value. The UserError names `source`, and never shows a secret."""
    definition = definition_of(key, source)
    try:
        return definition.parse(value)
    except ValueError as expected:
        found = "" if definition.secret or "@" in str(value) else f", not {value!r}"
        raise UserError(f"{source}: {key} must be {expected}{found}.") from None


def _is_blank(value: object) -> bool:
    return value is None or value == () or (isinstance(value, str) and not value.strip())


def load_settings(**flags: object) -> Settings:
    """Read the settings from config.toml, the environment and flags. A None or empty flag was not given."""
    home = config_dir()
    given = [(key, value, str(config_path(home))) for key, value in read_config(home).items()]
    given += [(key, os.environ.get(item.variable), item.variable) for key, item in DEFINITIONS.items()]
    given += [(key, value, "the command line") for key, value in flags.items()]
    values: dict[str, Any] = {"code_dir": read.path(DEFINITIONS["code_dir"].default)}
    sources = {}
    for key, value, source in given:
        if not _is_blank(value):
            values[key] = parse_setting(key, value, source)
            sources[key] = source
    return Settings(home=home, sources=sources, **values)
