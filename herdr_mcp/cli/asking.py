"""What the commands that talk to the edge share."""

import sys
from typing import TYPE_CHECKING

import click

from herdr_mcp.core.errors import UserError

if TYPE_CHECKING:
    from herdr_mcp.net.edge_client import EdgeClient


def edge_client() -> "EdgeClient":
    """Make a client of the edge that this computer is enrolled with."""
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.net.edge_client import EdgeClient

    return EdgeClient.enrolled(load_settings())


def ask(question: str) -> str | None:
    """Read a line from the terminal or a pipe, or None at its end. Standard output stays clean for --json."""
    click.echo(f"{question} ", nl=False, err=True)
    line = sys.stdin.buffer.readline(1024) if sys.stdin else b""
    if not (line and sys.stdin.isatty()):
        click.echo(err=True)
    return line.decode(errors="replace").strip() if line else None


def ask_for_code(question: str) -> str:
    """Ask for a code. It is never an argument, which other users could read in the process list."""
    if not (typed := ask(question)):
        raise UserError("No code was given. Type it, or send it on standard input.")
    return typed
