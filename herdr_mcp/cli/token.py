"""`herdr-mcp token`: bearers for the local HTTP door."""

import os
import time
from contextlib import closing, suppress

import click

from herdr_mcp.cli.output import ago, json_option, print_json, print_table
from herdr_mcp.contract.callers import SCOPES
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control
from herdr_mcp.core.settings import load_settings
from herdr_mcp.core.tokens import Tokens, owner_token
from herdr_mcp.policy.pins import Pins


@click.group("token", invoke_without_command=True, epilog="Example: herdr-mcp token")
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Print the owner's bearer for the local HTTP door, or manage narrower ones."""
    if context.invoked_subcommand is None:
        token = owner_token(load_settings())
        if as_json:
            print_json({"token": token})
        else:
            click.echo(token)


@command.command(epilog="Example: herdr-mcp token create --scope read --name dashboard")
@click.option(
    "--scope", "scopes", type=click.Choice(SCOPES), multiple=True, required=True, help="Repeat for more."
)
@click.option(
    "--root", "roots", multiple=True, metavar="DIR", help="Limit it to this folder. Repeat for more."
)
@click.option("--name", help="What the audit log calls it.")
@json_option
def create(scopes: tuple[str, ...], roots: tuple[str, ...], name: str | None, as_json: bool) -> None:
    """Make a bearer with only these scopes. It is shown once."""
    folders = [os.path.realpath(os.path.expanduser(root)) for root in roots]
    for folder in folders:
        if not os.path.isdir(folder):
            raise click.BadParameter(f"{folder} is not a folder.", param_hint="--root")
    home = load_settings().home
    Pins(home).pin(folders)
    with closing(Tokens(home)) as tokens:
        created = tokens.create(name, scopes, folders)
    if as_json:
        print_json(created)
    else:
        click.echo(created["token"])
        click.echo(
            f"It won't be shown again. To end it: herdr-mcp token revoke {created['token_id']}", err=True
        )


@command.command("list", epilog="Example: herdr-mcp token list --json")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the narrower bearers."""
    with closing(Tokens(load_settings().home)) as tokens:
        listed = tokens.listed()
    if as_json:
        print_json({"tokens": listed})
        return
    rows = (
        (
            item["token_id"],
            item["name"],
            " ".join(item["scopes"]),
            ", ".join(item["roots"]) or "all",
            ago(time.time() * 1000 - item["created_ms"]),
        )
        for item in listed
    )
    print_table(("ID", "NAME", "SCOPES", "ROOTS", "CREATED"), rows, empty="Only the owner's bearer exists.")


@command.command(epilog="Example: herdr-mcp token revoke tok_0a1b2c3d4e")
@click.argument("token_id", metavar="ID")
@json_option
def revoke(token_id: str, as_json: bool) -> None:
    """End a bearer, from its next call."""
    home = load_settings().home
    with closing(Tokens(home)) as tokens:
        tokens.revoke(token_id)
    with suppress(RuntimeUnavailable):  # a runtime that starts later looks for itself
        control(home, "tokens_revoked")
    if as_json:
        print_json({"revoked": token_id})
    else:
        click.echo(f"Revoked {token_id}.")
