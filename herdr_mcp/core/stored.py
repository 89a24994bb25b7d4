"""Small private JSON files that say which version of their format they hold."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import write_private

T = TypeVar("T")
_VERSION = 1


def read_stored(path: Path, parse: Callable[[Json], T], *, if_damaged: str) -> T | None:
    """Read and parse a file, or return None if there is none. `if_damaged` is the owner's next step."""
    try:
        data = json.loads(path.read_bytes())
        if data["version"] > _VERSION:
            raise UserError(
                f"{path} was written by a newer herdr-mcp. Update this one; the file is untouched."
            )
        return parse(data)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path} is damaged. {if_damaged}") from None


def write_stored(path: Path, data: Json) -> None:
    """Write a private JSON file, marked with the format's version."""
    write_file(path, json.dumps({"version": _VERSION, **data}, indent=2) + "\n")


def write_file(path: Path, data: str | bytes) -> None:
    """Write a private file atomically. Raises UserError."""
    try:
        write_private(path, data)
    except OSError as error:
        raise UserError(f"Can't write {path}: {error.strerror}.") from None
