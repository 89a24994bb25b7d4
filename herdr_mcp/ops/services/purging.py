"""`uninstall --purge`: deleting the settings folder, provided that it is nothing else as well."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

from herdr_mcp.core.config_file import read_config
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.locks import hold_lock
from herdr_mcp.core.settings import DEFINITIONS, Settings

_DATABASES = (
    "journal.sqlite3",
    "audit.sqlite3",
    "tokens.sqlite3",
    "requests.sqlite3",
    "undo.sqlite3",
    "agents.db",
    "edge.sqlite",
)
_FILES = (
    *(f"{name}*" for name in _DATABASES),
    *(f"{part}.lock" for part in ("runtime", "link", "edge", "undo", "maintenance")),
    *(f"{part}.sock" for part in ("runtime", "link", "extension")),
    *("token", "enrolment*.json", "link-*.json", "cloudflare.json", "owner-key.json"),
    *("services.json", "service-secrets.sh", ".DS_Store"),
    *("journal.witness", "clock.json", "pinned-folders.json", "paused"),
)
# Other programs use these names too, so what is inside counts.
_FOLDERS = {
    "bin": ("herdr-mcp", "herdr-mcp-broker", ".herdr-mcp.draft"),
    "logs": ("*.launchd.err.log*", "watchdog-*.json"),
    "extensions": ("standalone",),
    "generations": ("ledger.json", "try*", "[0-9]*-[0-9]*"),
    "native-host": ("herdr-extension-host", "registration.json"),
    "damaged": ("??????",),
    "commands": ("exec_*",),
    "checkpoints": ("[0-9a-f]" * 24 + ".*",),
    "sandbox": ("lock", "[0-9a-f]" * 12),
    "notes": ("*.json",),
    "artifacts": ("[0-9a-f]" * 64,),
}


def refuse_more_than_ours(settings: Settings) -> None:
    """Refuse to purge a folder that holds anything else.

    The usual folder is ours by its name. One that the owner chose, or linked to, may be shared.
    """
    folder = settings.home.resolve()
    for other in (Path.home(), *map(Path, settings.roots)):
        if other.resolve().is_relative_to(folder):
            raise UserError(
                f"{settings.home} holds {other}, so --purge won't delete it. Nothing was changed."
            )
    is_usual = folder == (Path.home() / ".config").resolve() / "herdr-mcp" and not (folder / ".git").exists()
    if not is_usual and (foreign := next(_foreign_entries(folder), None)):
        raise UserError(
            f"{settings.home} holds {foreign.relative_to(folder)!s}, which isn't ours, so --purge won't "
            "delete it. Nothing was changed. Move that away, or uninstall without --purge."
        )


def _foreign_entries(folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name in _FOLDERS and entry.is_dir():
            patterns = (*_FOLDERS[entry.name], ".DS_Store")
            yield from (each for each in entry.iterdir() if not _matches(each, patterns))
        elif entry.name == "config.toml":
            if not (folder / "journal.sqlite3").exists() and not _has_our_settings(folder):
                yield entry
        elif entry.is_dir() or not _matches(entry, _FILES):
            yield entry


def _matches(path: Path, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch(path.name, pattern) for pattern in patterns)


def _has_our_settings(folder: Path) -> bool:
    try:
        return read_config(folder).keys() <= DEFINITIONS.keys()
    except UserError:
        return False


def _make_removable(top: Path) -> None:
    """Open every folder below this one. Go, for one, leaves its package cache read-only."""
    for parent, names, _ in os.walk(top):
        for folder in (Path(parent, name) for name in names):
            if not folder.is_symlink():
                folder.chmod(0o700)


def purge_folder(home: Path) -> None:
    """Delete the settings folder. Raises UserError, and deletes nothing, while any part is running."""
    with ExitStack() as locks:
        for part in ("runtime", "link", "edge"):
            try:
                locks.enter_context(hold_lock(home, part))
            except UserError as error:
                raise UserError(f"{error} The data was kept; stop it and run this again.") from None
        _make_removable(home / "sandbox")
        shutil.rmtree(home.resolve())
        home.unlink(missing_ok=True)  # if it was a link to that
