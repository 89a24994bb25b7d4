"""The extension's files, as a standalone copy in the settings folder or as a zip."""

import hashlib
import json
import tempfile
import zipfile
from pathlib import Path

from herdr_mcp.browser.channels import STANDALONE_ID, STANDALONE_KEY
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import asset_dir, private_dir

_MANIFEST = "manifest.json"


def standalone_path(home: Path) -> Path:
    return home / "extensions/standalone/current"


def _files_in(folder: Path) -> dict[str, bytes]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file() and not path.name.startswith("."))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _standalone_files() -> dict[str, bytes]:
    files = _files_in(asset_dir("extension"))
    manifest = json.loads(files[_MANIFEST]) | {"key": STANDALONE_KEY}
    return files | {_MANIFEST: json.dumps(manifest, indent=2).encode()}


def _version_in(files: dict[str, bytes]) -> str | None:
    try:
        return str(json.loads(files[_MANIFEST])["version"])
    except (KeyError, TypeError, ValueError):
        return None


def standalone_status(home: Path) -> Json:
    """Say whether the managed copy of the extension is installed, and is this release's."""
    files = _files_in(standalone_path(home))
    return {
        "installed": bool(files),
        "current": files == _standalone_files(),
        "version": _version_in(files),
        "extension_id": STANDALONE_ID,
        "path": str(standalone_path(home)),
    }


def install_standalone(home: Path) -> Json:
    """Copy the extension to where the browser loads it from, unless that copy is current.

    It is a real folder, not a link to a versioned one: Chrome would remember where the link led.
    """
    before, target = standalone_status(home), standalone_path(home)
    if not before["current"]:
        private_dir(home)
        try:
            with tempfile.TemporaryDirectory(dir=private_dir(target.parent), prefix=".") as scratch:
                fresh = Path(scratch, "fresh")
                for name, data in _standalone_files().items():
                    (fresh / name).parent.mkdir(parents=True, exist_ok=True)
                    (fresh / name).write_bytes(data)
                if target.exists() or target.is_symlink():
                    target.rename(Path(scratch, "previous"))
                fresh.rename(target)
        except OSError as error:
            raise UserError(f"Can't write the extension to {target}: {error.strerror}.") from error
    return standalone_status(home) | {"updated": before["installed"] and not before["current"]}


def build_zip(folder: Path) -> Json:
    """Write the extension's zip and its checksum. The same files always give the same bytes."""
    files = _files_in(asset_dir("extension"))
    path = folder / f"herdr-mcp-extension-{_version_in(files)}.zip"
    checksum = path.with_name(f"{path.name}.sha256")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in files.items():
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o100644 << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        checksum.write_text(f"{digest}  {path.name}\n")
    except OSError as error:
        raise UserError(f"Can't write {path}: {error.strerror}.") from error
    return {"zip": str(path), "sha256": digest, "sha256_file": str(checksum)}
