"""The saved half of the owner's pause: a file whose presence is all that counts, so it can't be damaged."""

import os
from pathlib import Path

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.stored import write_file


def is_paused(home: Path) -> bool:
    return os.path.lexists(home / "paused")


def save_paused(home: Path, paused: bool) -> None:
    """Create or remove the file. Raises UserError if that fails."""
    path = home / "paused"
    if paused:
        write_file(path, "")
        return
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Can't remove {path}: {error.strerror}.") from None
