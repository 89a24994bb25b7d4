"""Where Chrome and its relatives keep a user's profiles and native hosts."""

import os
import sys
from pathlib import Path

HOST_NAME = "dev.herdr.mcp"

# Under ~/.config on Linux; under ~/Library/Application Support on macOS.
_FOLDERS = {
    "chrome": ("google-chrome", "Google/Chrome"),
    "chromium": ("chromium", "Chromium"),
    "edge": ("microsoft-edge", "Microsoft Edge"),
    "brave": ("BraveSoftware/Brave-Browser", "BraveSoftware/Brave-Browser"),
}
BROWSERS = tuple(_FOLDERS)


def user_data_dir(browser: str, platform: str = sys.platform) -> Path:
    linux, macos = _FOLDERS[browser]
    if platform == "darwin":
        return Path.home() / "Library/Application Support" / macos
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / linux


def host_folder(browser: str, platform: str = sys.platform) -> Path:
    """Return the user data folder in which a browser looks for hosts. On macOS, Brave looks in Chrome's."""
    return user_data_dir("chrome" if (browser, platform) == ("brave", "darwin") else browser, platform)


def installed_browsers() -> list[str]:
    return [browser for browser in BROWSERS if user_data_dir(browser).is_dir()]


def manifest_path(folder: Path) -> Path:
    return folder / "NativeMessagingHosts" / f"{HOST_NAME}.json"
