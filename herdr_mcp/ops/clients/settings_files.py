"""Where each client on this computer keeps its MCP servers, and how ours is added there."""

import json
import os
import sys
import tempfile
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.ops.clients import commented_json

SERVER_NAME = "herdr"
_BYTE_ORDER_MARK = "\ufeff"


def _folder(variable: str, default: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get(variable) or default)))


def _vscode_file() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support/Code/User/mcp.json"
    return _folder("XDG_CONFIG_HOME", "~/.config") / "Code/User/mcp.json"


@dataclass(frozen=True)
class LocalClient:
    """A client that starts its MCP servers itself."""

    title: str
    settings_file: Callable[[], Path]
    section: str  # the key that holds its servers
    extras: Json = field(default_factory=dict)  # what it wants in an entry besides the command

    def snippet(self, server: Json) -> str:
        """Return the text that a settings file needs, for a person to paste."""
        settings = {self.section: {SERVER_NAME: self.extras | server}}
        if self.settings_file().suffix == ".toml":
            return tomlkit.dumps(settings).strip()
        return json.dumps(settings, indent=2)

    def save(self, server: Json) -> None:
        """Add `server` to the settings file, or bring our entry up to date. All else in it stays."""
        path = self.settings_file()
        try:
            before = path.read_bytes().decode() if path.exists() else ""
            text = before.removeprefix(_BYTE_ORDER_MARK)
            edit = self._edit_toml if path.suffix == ".toml" else self._edit_json
            after = before.removesuffix(text) + edit(text, server)
            if after != before:
                _replace_file(path, after.encode())
        except OSError as error:
            raise UserError(f"Can't update {path}: {error.strerror}.") from None
        except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError) as error:
            raise UserError(
                f"Can't add to {path}, so it was left alone: {error}. "
                "Leave out --write to see the entry, and add it yourself."
            ) from None

    def _edit_json(self, text: str, server: Json) -> str:
        earlier = self._entry_in(commented_json.parse(text))
        if (entry := self._updated(earlier, server)) == earlier:
            return text
        return commented_json.with_value(text, (self.section, SERVER_NAME), entry)

    def _edit_toml(self, text: str, server: Json) -> str:
        document, expected = tomlkit.parse(text), tomllib.loads(text)
        earlier = self._entry_in(expected)
        entry = self._updated(earlier, server)
        expected.setdefault(self.section, {})[SERVER_NAME] = dict(entry)
        if "env" in entry:
            entry["env"] = tomlkit.inline_table()
            entry["env"].update(expected[self.section][SERVER_NAME]["env"])
        servers = document.setdefault(self.section, tomlkit.table(is_super_table=True))
        if "command" not in earlier:
            servers[SERVER_NAME] = entry
        else:
            changed = {key: value for key, value in entry.items() if value != earlier.get(key)}
            servers[SERVER_NAME].update(changed)
        edited = tomlkit.dumps(document)
        if tomllib.loads(edited) != expected:  # among dotted keys, a new table can swallow those after it
            raise ValueError("adding a table there would change other settings")
        return edited.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in text else edited

    def _entry_in(self, settings: object) -> Json:
        """Return our entry, which is empty if there is none yet."""
        for key, holder in ((self.section, "the file"), (SERVER_NAME, self.section), ("env", SERVER_NAME)):
            if not isinstance(settings, dict):
                raise ValueError(f"{holder} is not a set of named values")
            entry, settings = settings, settings.get(key, {})
        if not isinstance(settings, dict):
            raise ValueError("env is not a set of named values")
        return entry

    def _updated(self, earlier: Json, server: Json) -> Json:
        """Keep what the owner added to our entry, unless it named a URL, which can't go with a command."""
        kept = earlier if "command" in earlier else {}
        variables = kept.get("env", {}) | server.get("env", {})
        return self.extras | kept | server | ({"env": variables} if variables else {})


def _replace_file(path: Path, data: bytes) -> None:
    """Write atomically, through any link, keeping the file's mode. A new file is private."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.chmod(target.stat().st_mode if target.exists() else 0o600)
        draft.replace(target)


LOCAL_CLIENTS = {
    "codex": LocalClient(
        "Codex",
        lambda: _folder("CODEX_HOME", "~/.codex") / "config.toml",
        "mcp_servers",
        {"required": True},  # or on a busy computer it starts its first turn without our tools
    ),
    "claude-code": LocalClient(
        "Claude Code",
        lambda: _folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json",
        "mcpServers",
        {"type": "stdio"},
    ),
    "cursor": LocalClient(
        "Cursor", lambda: Path.home() / ".cursor/mcp.json", "mcpServers", {"type": "stdio"}
    ),
    "vscode": LocalClient("VS Code", _vscode_file, "servers", {"type": "stdio"}),
    "gemini": LocalClient(
        "Gemini CLI", lambda: _folder("GEMINI_CLI_HOME", "~") / ".gemini/settings.json", "mcpServers"
    ),
}
