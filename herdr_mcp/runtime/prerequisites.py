"""What a runtime needs of this computer. Quick to import, since `serve --stdio` asks before it answers."""

import os
import shutil

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import Settings

log = get_logger("runtime")


def check_prerequisites(settings: Settings) -> None:
    """Raise UserError if there is no Git, or a root named on the command line is not a folder."""
    if not shutil.which("git"):
        raise UserError("herdr-mcp needs Git, and there is no `git` on PATH; install it and try again.")
    for root in settings.roots:
        if os.path.isdir(root):
            continue
        if settings.sources.get("roots") == "the command line":
            raise UserError(f"{root} is not a folder, so it can't be a root.")
        log.warning("a root is missing; it will be served once it exists", root=root)
