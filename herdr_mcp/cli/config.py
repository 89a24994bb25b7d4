"""`herdr-mcp config`: showing and saving settings."""

import os

import click

from herdr_mcp.cli.output import json_option, print_json, print_table
from herdr_mcp.core.config_file import config_path, save_config
from herdr_mcp.core.paths import config_dir
from herdr_mcp.core.redaction import HIDDEN, redact
from herdr_mcp.core.settings import DEFINITIONS, Settings, definition_of, load_settings, parse_setting


def _shown(settings: Settings, key: str) -> object:
    value = getattr(settings, key)
    if value is None or not definition_of(key, "config get").secret:
        return value
    return redact(value) if key == "link_proxy" and "@" not in value else HIDDEN


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:g}"
    return "" if value is None else str(value)


@click.group("config", epilog="Example: herdr-mcp config set roots ~/code/app,~/code/site")
def command() -> None:
    """Show and change settings. Flags win over the environment, which wins over config.toml."""


@command.command(epilog="Example: herdr-mcp config show --json")
@json_option
def show(as_json: bool) -> None:
    """Show every setting, its value and where that came from. Secrets are hidden."""
    settings = load_settings()
    values = {key: _shown(settings, key) for key in DEFINITIONS}
    if as_json:
        print_json(values | {"config_file": str(config_path(settings.home)), "sources": settings.sources})
        return
    rows = (
        (key, _text(value) or None, settings.sources.get(key, "default")) for key, value in values.items()
    )
    print_table(("KEY", "VALUE", "FROM"), rows, empty="")


@command.command(epilog="Example: herdr-mcp config get port")
@click.argument("key")
@json_option
def get(key: str, as_json: bool) -> None:
    """Print one setting's value."""
    definition_of(key, "config get")
    value = _shown(load_settings(), key)
    if as_json:
        print_json({key: value})
    else:
        click.echo(_text(value))


@command.command("set", epilog="Example: herdr-mcp config set readonly true")
@click.argument("key")
@click.argument("value")
@json_option
def set_value(key: str, value: str, as_json: bool) -> None:
    """Save a setting in config.toml; an empty VALUE removes it. Running parts see it when restarted."""

    parsed = parse_setting(key, value, "config set") if value.strip() else None
    save_config(config_dir(), **{key: parsed})
    variable = DEFINITIONS[key].variable if key in DEFINITIONS else ""
    overridden_by = variable if os.environ.get(variable) else None
    if as_json:
        print_json({"saved": key, "overridden_by": overridden_by})
        return
    click.echo(f"{'Removed' if parsed is None else 'Saved'} {key}. Restart herdr-mcp for it to take effect.")
    if overridden_by:
        click.echo(f"{overridden_by} is set in this shell, and wins over it.")
