"""The `herdr-mcp` command. A subcommand's module is imported only when it is used."""

import importlib

import click

from herdr_mcp import __version__
from herdr_mcp.core.errors import UserError

# Each name is a module in this package (with _ for -) that defines `command`, unless `_SHARED` has it.
COMMANDS = (
    "up",
    "status",
    "doctor",
    "connect",
    "call",
    "connector",
    "root",
    "pause",
    "resume",
    "request",
    "command",
    "audit",
    "diff",
    "undo",
    "logs",
    "worker",
    "device",
    "install",
    "uninstall",
    "service",
    "update",
    "rollback",
    "generation",
    "serve",
    "link",
    "edge",
    "relay",
    "token",
    "config",
    "artifact",
    "permissions",
    "extension",
    "native-host",
)
# These are `NAME_command` in the module of the command that they go with.
_SHARED = {"resume": "pause", "uninstall": "install", "update": "generation", "rollback": "generation"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"herdr_mcp.cli.{_SHARED.get(cmd_name, cmd_name).replace('-', '_')}")
        command: click.Command = getattr(module, f"{cmd_name}_command" if cmd_name in _SHARED else "command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands with whole sentences, wrapped. Click would cut each at the terminal's edge."""
        commands = ((name, self.get_command(ctx, name)) for name in COMMANDS)
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, command.get_short_help_str(200)) for name, command in commands if command]
            )

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UserError as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_LazyGroup,
    epilog="Example: herdr-mcp up --root ~/code/app",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="herdr-mcp")
def cli() -> None:
    """Let ChatGPT and other MCP clients work on this computer."""


def main() -> None:
    cli(prog_name="herdr-mcp")
