"""Registering the native host with the browsers, for one build of the extension at a time."""

import json
import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from herdr_mcp.browser.browsers import BROWSERS, HOST_NAME, host_folder, installed_browsers, manifest_path
from herdr_mcp.browser.channels import STANDALONE_ID, read_extension_id, unpacked_id
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import asset_dir, private_dir, write_private

_FORMAT = 1


@dataclass(frozen=True)
class Registration:
    """What is registered: the channel in use, each channel's extension id, the folders and the Python."""

    channel: str
    extension_ids: dict[str, str]  # of each channel that has been used, so that `use` needn't be told again
    folders: list[str]  # the user data folders that hold our manifest
    python: str

    @property
    def extension_id(self) -> str:
        return self.extension_ids[self.channel]

    @property
    def origin(self) -> str:
        return f"chrome-extension://{self.extension_id}/"


def launcher_path(home: Path) -> Path:
    return home / "native-host/herdr-extension-host"


def _record_path(home: Path) -> Path:
    return home / "native-host/registration.json"


def read_json(path: Path) -> Json | None:
    """Read a file's JSON object, or return None if it holds none."""
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def load_registration(home: Path) -> Registration | None:
    """Read the saved registration. A damaged one counts as none, since installing again rebuilds it."""
    record = read_json(_record_path(home)) or {}
    if isinstance(version := record.get("version"), int) and version > _FORMAT:
        raise UserError(f"{_record_path(home)} is from a later release of herdr-mcp. It was left as it is.")
    try:
        ids, folders = dict(record["extension_ids"]), list(map(str, record["folders"]))
        found = Registration(str(record["channel"]), ids, folders, str(record["python"]))
    except (KeyError, TypeError, ValueError):
        return None
    return found if found.channel in ids else None


def install(
    home: Path,
    channel: str | None = None,
    *,
    extension_id: str | None = None,
    browsers: Sequence[str] = (),
    user_data_dirs: Sequence[Path] = (),
    force: bool = False,
) -> Registration:
    """Register the host, adding to what is registered.

    With no place named, it takes the browsers found here, or else all four.
    """
    previous = load_registration(home)
    if not browsers and not user_data_dirs:
        browsers = installed_browsers() or (() if previous else BROWSERS)
    named = [*map(host_folder, browsers), *(Path(os.path.abspath(folder)) for folder in user_data_dirs)]
    return _register(home, previous, channel, extension_id, named, force=force)


def use(home: Path, channel: str, extension_id: str | None = None) -> Registration:
    """Make the installed host answer another build of the extension."""
    if (previous := load_registration(home)) is None:
        raise UserError(f"The host isn't installed. Run `herdr-mcp native-host install --channel {channel}`.")
    return _register(home, previous, channel, extension_id, [], force=False)


def follow_program(home: Path, python: str) -> None:
    """After an update, have an installed host run with this interpreter."""
    if previous := load_registration(home):
        _save(home, Registration(previous.channel, previous.extension_ids, previous.folders, python))


def uninstall(home: Path) -> list[Path]:
    """Unregister the host, and list the manifests removed. One that leads to another program is not ours."""
    previous = load_registration(home)
    folders = dict.fromkeys([*map(Path, previous.folders if previous else ()), *map(host_folder, BROWSERS)])
    ours = [path for path in map(manifest_path, folders) if _leads_to(path) == str(launcher_path(home))]
    try:
        for path in (*ours, launcher_path(home), _record_path(home)):
            path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Can't remove {error.filename}: {error.strerror}.") from error
    return ours


def _leads_to(manifest: Path) -> str:
    return str((read_json(manifest) or {}).get("path") or "")


def _register(
    home: Path,
    previous: Registration | None,
    channel: str | None,
    extension_id: str | None,
    named: list[Path],
    *,
    force: bool,
) -> Registration:
    if not channel and extension_id:
        channel = "store"
    elif not channel:
        channel = previous.channel if previous else "standalone"
    ids = dict(previous.extension_ids) if previous else {}
    ids[channel] = _id_for(channel, extension_id, ids.get(channel))
    kept = [Path(folder) for folder in (previous.folders if previous else ()) if os.path.isdir(folder)]
    folders = list(dict.fromkeys([*kept, *named]))
    for path in map(manifest_path, folders):
        other = _leads_to(path)
        if not force and other != str(launcher_path(home)) and os.path.exists(other):
            raise UserError(f"{path} already leads to {other}. `native-host install --force` replaces it.")
    registration = Registration(channel, ids, list(map(str, folders)), sys.executable)
    _save(home, registration)
    manifest = {
        "name": HOST_NAME,
        "description": "herdr-mcp",
        "path": str(launcher_path(home)),
        "type": "stdio",
        "allowed_origins": [registration.origin],
    }
    for path in map(manifest_path, folders):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
        except OSError as error:
            raise UserError(f"Can't write {path}: {error.strerror}.") from error
    return registration


def _id_for(channel: str, typed: str | None, remembered: str | None) -> str:
    if channel == "standalone":
        if typed and read_extension_id(typed) != STANDALONE_ID:
            raise UserError(f"The standalone copy's id is always {STANDALONE_ID}; leave --extension-id out.")
        return STANDALONE_ID
    if typed:
        return read_extension_id(typed)
    if channel == "dev":
        return remembered or unpacked_id(asset_dir("extension"))
    if remembered is None:
        raise UserError("The store channel needs --extension-id: the id that chrome://extensions shows.")
    return remembered


def _save(home: Path, registration: Registration) -> None:
    # A browser started from the desktop has none of the shell's variables, so the launcher carries them.
    command = shlex.join([registration.python, "-m", "herdr_mcp", "native-host", "run"])
    script = f'#!/bin/sh\nexport HERDR_MCP_CONFIG_DIR={shlex.quote(str(home))}\nexec {command} "$@"\n'
    private_dir(home)
    write_private(launcher_path(home), script)
    launcher_path(home).chmod(0o700)
    write_private(_record_path(home), json.dumps({"version": _FORMAT, **asdict(registration)}, indent=2))
