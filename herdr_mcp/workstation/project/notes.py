"""The note that one chat leaves for the next. It is kept in the settings folder, one for each folder."""

import hashlib
import os
from datetime import UTC, datetime
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.core.stored import read_stored, write_stored
from herdr_mcp.policy.names import show_name


class Notes:
    """Stores each folder's note, and finds the one nearest to a path."""

    def __init__(self, settings_folder: Path) -> None:
        self._folder = settings_folder / "notes"

    def write(self, folder: str, text: str, author: str) -> None:
        """Replace the folder's note, or remove it if `text` is empty."""
        if text:
            at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%MZ")
            write_stored(
                self._path(folder), {"root": show_name(folder), "text": text, "by": author, "at": at}
            )
        else:
            self._path(folder).unlink(missing_ok=True)

    def nearest(self, folder: str, root: str) -> Json | None:
        """Return the note of `folder`, or else of the nearest folder above it within `root`."""
        for each in (Path(folder), *Path(folder).parents):
            if each.is_relative_to(root) and (
                note := read_stored(self._path(str(each)), _shown, if_damaged="Write the note again.")
            ):
                return note | ({} if str(each) == folder else {"root": show_name(str(each))})
        return None

    def _path(self, folder: str) -> Path:
        return self._folder / f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:32]}.json"


def _shown(stored: Json) -> Json:
    return {key: stored[key] for key in ("text", "by", "at")}
