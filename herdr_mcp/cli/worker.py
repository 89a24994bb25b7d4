"""`herdr-mcp worker`: the edge on Cloudflare, and joining an edge."""

from pathlib import Path

import click


@click.group(epilog="Example: herdr-mcp worker bootstrap")
def command() -> None:
    """Deploy the edge to Cloudflare, or join one."""


@command.command(epilog="Example: herdr-mcp worker vendor edge-worker")
@click.argument("folder", type=click.Path(path_type=Path))
def vendor(folder: Path) -> None:
    """Fill FOLDER/python_modules for wrangler, which runs this by itself."""
    from herdr_mcp.ops.cloudflare import bundle

    bundle.vendor(bundle.load_bundle(), folder)
