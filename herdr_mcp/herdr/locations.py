"""Where Herdr's socket and program are. Light to import, for the health checks."""

import os
import shutil

from herdr_mcp.core.settings import Settings

# A service manager's PATH lacks the places where Herdr's installers put it.
_USUAL_FOLDERS = ("~/.local/bin", "~/.cargo/bin", "~/.nix-profile/bin", "/opt/homebrew/bin", "/usr/local/bin")


def find_socket(settings: Settings) -> str:
    """Return the path where Herdr's own command line would look for its socket."""
    if settings.socket_path:
        return settings.socket_path
    folder = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "herdr")
    session = os.environ.get("HERDR_SESSION", "").strip()
    if session and session != "default":
        folder = os.path.join(folder, "sessions", session)
    return os.path.join(folder, "herdr.sock")


def find_program(settings: Settings) -> str | None:
    """Find the `herdr` program, on PATH or where its installers put it."""
    folders = [*os.get_exec_path(), *map(os.path.expanduser, _USUAL_FOLDERS)]
    return shutil.which(settings.bin or "herdr", path=os.pathsep.join(filter(os.path.isabs, folders)))
