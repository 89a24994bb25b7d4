"""`herdr-mcp worker`: the edge on Cloudflare, and joining an edge."""

import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from herdr_mcp.cli.output import json_option, print_json
from herdr_mcp.cli.worker_pairing import connect, pair
from herdr_mcp.contract.results import Json
from herdr_mcp.core.redaction import printable

if TYPE_CHECKING:
    from herdr_mcp.ops.cloudflare.account import AccountChoice
    from herdr_mcp.ops.cloudflare.target import Target

_TOKEN_HELP = """\
This needs a Cloudflare API token, which is used once and not stored.
This link opens the form for one, filled in:
  {url}
It needs the permissions
  Account > Workers Scripts > Edit
  Account > Account Settings > Read
  Account > Workers R2 Storage > Edit   only for --artifacts
  Zone > Workers Routes > Edit          only for --domain"""

_NEXT_STEPS = """
Your MCP URL is {mcp_url}

1. Keep this computer connected: herdr-mcp install --root YOUR_PROJECT
   (or `herdr-mcp up` in the foreground; restart either if it is running already).
2. For ChatGPT, open https://chatgpt.com/plugins and choose +, then Add custom MCP server.
   Give that URL and OAuth, create it as a plugin, and install it.
3. Its sign-in page shows six digits. Run `herdr-mcp connector approve` and type them.
4. In a new chat, type @ and pick the plugin."""

account_option = click.option(
    "--account",
    envvar="CLOUDFLARE_ACCOUNT_ID",
    show_envvar=True,
    help="The account's id or name, if you have several.",
)
name_option = click.option("--name", help="The Worker's name; the last one used, at first herdr-mcp.")
domain_option = click.option("--domain", help="Serve on this name too, from a zone of the account.")
artifacts_option = click.option(
    "--artifacts/--no-artifacts", default=None, help="Turn the artifact relay (an R2 bucket) on or off."
)
wait_option = click.option(
    "--wait",
    "wait_s",
    type=click.FloatRange(0),
    default=300,
    help="Seconds to wait for the Worker to answer.",
)
replace_option = click.option(
    "--replace", is_flag=True, help="Give up this computer's place at another edge."
)


@click.group(epilog="Example: herdr-mcp worker bootstrap")
def command() -> None:
    """Deploy the edge to Cloudflare, or join an edge.

    The API token comes from CLOUDFLARE_API_TOKEN or wrangler's login, or is asked for. It is never stored.
    """


command.add_command(pair)
command.add_command(connect)


def _token(*, artifacts: bool, domain: bool) -> tuple[str, bool]:
    """Get a token, and say whether it is wrangler's. One that the owner gives comes first."""
    from herdr_mcp.ops.cloudflare.credentials import token_form_url, wrangler_token

    if token := os.environ.get("CLOUDFLARE_API_TOKEN", "").strip():
        return token, False
    instructions = _TOKEN_HELP.format(url=token_form_url(artifacts=artifacts, domain=domain))
    if not sys.stdin.isatty():
        click.echo(instructions, err=True)
        if token := sys.stdin.readline().strip():
            return token, False
    if login := wrangler_token():
        click.echo("Using wrangler's login. To use an API token instead, set CLOUDFLARE_API_TOKEN.", err=True)
        return login, True
    if not sys.stdin.isatty():
        return "", False
    click.echo(instructions, err=True)
    return str(click.prompt("API token (hidden)", hide_input=True, err=True)), False


def _ask_account(choices: Sequence["AccountChoice"]) -> "AccountChoice":
    for number, choice in enumerate(choices, start=1):
        click.echo(printable(f"  {number}. {choice.name} ({choice.id})"), err=True)
    return choices[int(click.prompt("Which account", type=click.IntRange(1, len(choices)), err=True)) - 1]


def _run(work: Callable[[], Awaitable[Json]], as_json: bool, text: Callable[[Json], str]) -> None:
    import asyncio

    from herdr_mcp.ops.cloudflare.failures import DeployError

    try:
        with asyncio.Runner() as runner:  # `run` would hold back a Ctrl-C typed at a prompt
            result = runner.get_loop().run_until_complete(work())
    except DeployError as error:
        if as_json:
            print_json({"ok": False, "failure": error.failure, "message": str(error)})
        raise
    if as_json:
        print_json({"ok": True, **result})
    else:
        click.echo(text(result))


def _on_target(
    act: Callable[["Target"], Awaitable[Json]],
    account: str | None,
    name: str | None,
    *,
    artifacts: bool,
    domain: bool,
) -> Callable[[], Awaitable[Json]]:
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.cloudflare.api import CloudflareApi
    from herdr_mcp.ops.cloudflare.target import find_target

    settings = load_settings()
    token, is_login = _token(artifacts=artifacts, domain=domain)

    def progress(step: str) -> None:
        click.echo(f"{printable(step)}...", err=True)

    async def work() -> Json:
        api = CloudflareApi(settings, token, progress, is_login=is_login)
        return await act(await find_target(api, account, name, _ask_account if sys.stdin.isatty() else None))

    return work


@command.command(epilog="Example: herdr-mcp worker bootstrap --domain mcp.example.com")
@account_option
@name_option
@domain_option
@artifacts_option
@click.option("--subdomain", help="The workers.dev subdomain to register, if the account has none.")
@click.option("--take-over", is_flag=True, help="Enrol as an admin of your Worker whose key is lost.")
@replace_option
@wait_option
@json_option
def bootstrap(
    account: str | None, name: str | None, domain: str | None, as_json: bool, **options: Any
) -> None:
    """Deploy the edge to Cloudflare and enrol this computer. Safe to run again."""
    from herdr_mcp.ops.cloudflare import deploy

    wishes = deploy.Wishes(domain=domain and deploy.domain_name(domain), **options)
    work = _on_target(
        lambda target: deploy.bootstrap(target, wishes),
        account,
        name,
        artifacts=bool(wishes.artifacts),
        domain=bool(domain),
    )
    _run(work, as_json, _NEXT_STEPS.format_map)


@command.command(epilog="Example: herdr-mcp worker update")
@account_option
@name_option
@domain_option
@artifacts_option
@replace_option
@wait_option
@json_option
def update(account: str | None, name: str | None, domain: str | None, as_json: bool, **options: Any) -> None:
    """Upload this release's Worker. Connectors and devices are kept."""
    from herdr_mcp.ops.cloudflare import deploy

    wishes = deploy.Wishes(domain=domain and deploy.domain_name(domain), **options)
    work = _on_target(
        lambda target: deploy.update(target, wishes),
        account,
        name,
        artifacts=bool(wishes.artifacts),
        domain=bool(domain),
    )
    _run(work, as_json, "{mcp_url} now runs herdr-mcp {version} (build {build}).".format_map)


@command.command(epilog="Example: herdr-mcp worker destroy")
@account_option
@name_option
@click.option("--yes", is_flag=True, help="Don't ask first.")
@json_option
def destroy(account: str | None, name: str | None, yes: bool, as_json: bool) -> None:
    """Delete the Worker, with its connectors and devices."""
    from herdr_mcp.ops.cloudflare.destroy import destroy

    def confirm(question: str) -> None:
        if not yes:
            click.confirm(printable(question), abort=True, err=True)

    work = _on_target(lambda target: destroy(target, confirm), account, name, artifacts=True, domain=True)
    _run(work, as_json, lambda done: "\n".join([f"Deleted the Worker {done['worker']}.", *done["remaining"]]))


@command.command(epilog="Example: herdr-mcp worker bundle --out /tmp/upload")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new or empty folder.")
@click.option("--artifacts", is_flag=True, help="As with the artifact relay on.")
@json_option
def bundle(out: Path, artifacts: bool, as_json: bool) -> None:
    """Write what would be uploaded: each file, and metadata.json."""
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.cloudflare.bundle import load_bundle, write_bundle
    from herdr_mcp.ops.cloudflare.deploy import planned_metadata

    loaded = load_bundle()
    write_bundle(loaded, planned_metadata(load_settings(), loaded, artifacts=artifacts), out)
    if as_json:
        parts = [
            {"name": each.name, "type": each.content_type, "size": len(each.data)} for each in loaded.parts
        ]
        print_json({"ok": True, "out": str(out), "build": loaded.build, "parts": parts})
    else:
        click.echo(f"Wrote {len(loaded.parts)} files and metadata.json to {out} (build {loaded.build}).")


@command.command(epilog='Example: wrangler deploy --var "HERDR_OWNER_KEY:$(herdr-mcp worker key)"')
def key() -> None:
    """Print the owner's key for a deployment by wrangler."""
    from herdr_mcp.contract.signing import b64url
    from herdr_mcp.core.paths import config_dir
    from herdr_mcp.ops.cloudflare.saved import owner_key

    click.echo(b64url(owner_key(config_dir()).public_key))


@command.command(epilog="Example: herdr-mcp worker claim https://herdr-mcp.example.workers.dev")
@click.argument("address")
@replace_option
@json_option
def claim(address: str, replace: bool, as_json: bool) -> None:
    """Enrol with a Worker that was given `worker key`'s key."""
    from herdr_mcp.core.settings import load_settings
    from herdr_mcp.ops.cloudflare import owner

    _run(lambda: owner.claim(load_settings(), address, replace=replace), as_json, _NEXT_STEPS.format_map)


@command.command(epilog="Example: herdr-mcp worker vendor edge-worker")
@click.argument("folder", type=click.Path(path_type=Path))
def vendor(folder: Path) -> None:
    """Fill FOLDER/python_modules; wrangler runs this itself."""
    from herdr_mcp.ops.cloudflare import bundle

    bundle.vendor(bundle.load_bundle(), folder)
