"""Where things are kept, and how private files are written."""

import fcntl
import os
import stat
from contextlib import suppress
from pathlib import Path

from herdr_mcp.core.errors import UserError

_MAX_SOCKET_PATH = 100  # sun_path holds 104 bytes on macOS


def config_dir() -> Path:
    """Give the settings folder."""
    chosen = os.environ.get("HERDR_MCP_CONFIG_DIR", "").strip() or "~/.config/herdr-mcp"
    return Path(os.path.abspath(os.path.expanduser(chosen)))


def private_dir(path: Path) -> Path:
    """Create `path` if need be, closed to other users."""
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if stat.S_IMODE(path.stat().st_mode) & 0o077:
            path.chmod(0o700)
    except OSError as error:
        raise UserError(f"Can't use the folder {path}: {error.strerror}.") from error
    return path


def flush_to_disk(descriptor: int) -> None:
    """Make a file survive a power cut. On macOS, `fsync` alone leaves it in the drive's cache."""
    os.fsync(descriptor)
    if command := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):  # a network disk has no such command
            fcntl.fcntl(descriptor, command)


def write_private(path: Path, data: str | bytes) -> None:
    """Replace `path` atomically with a file that only the owner can read."""
    import tempfile  # slow to import, and `status` never writes

    descriptor, temporary = tempfile.mkstemp(dir=private_dir(path.parent), prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            flush_to_disk(descriptor)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def socket_path(home: Path, name: str) -> Path:
    """Return `home/name`, or a stand-by under /tmp when that is too long for a Unix socket."""
    path = home / name
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
        return path
    import hashlib

    folder = Path(f"/tmp/herdr-mcp-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise UserError(f"{folder} is not private to you; remove it or shorten HERDR_MCP_CONFIG_DIR.")
    return folder / f"{hashlib.sha256(os.fsencode(home.resolve())).hexdigest()[:16]}-{name}"


def asset_dir(name: str) -> Path:
    """Find `edge-worker` or `extension`: beside the package in a checkout, inside it in a wheel."""
    package = Path(__file__).resolve().parent.parent
    checkout = package.parent
    if (checkout / "pyproject.toml").is_file() and (checkout / name).is_dir():
        return checkout / name
    return package / "_assets" / name
