"""One connector's own folder, in the settings folder: its home, its /tmp, and the files we make for it."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from herdr_mcp.contract.callers import Caller
from herdr_mcp.core.paths import private_dir, write_private
from herdr_mcp.policy.protected import lineage
from herdr_mcp.workstation import opening

EMPTY_FOLDER = "empty"
_WHOSE = "connector.json"
_LONGEST_BLANK = 1024 * 1024


def remembered_callers(parent: Path) -> Iterator[Caller]:
    for path in parent.glob(f"*/{_WHOSE}"):
        with suppress(OSError, ValueError, KeyError):
            saved = json.loads(path.read_bytes())
            yield Caller.from_json(saved, via=saved["via"])


class PrivateFolder:
    """Commands can put anything in `home` and `tmp`, so nothing here follows a symlink in them."""

    def __init__(self, parent: Path, connector: str) -> None:
        self.path = parent / hashlib.sha256(connector.encode()).hexdigest()[:12]
        self._linked: set[str] = set()

    def make(self) -> None:
        """Create what is missing: the owner may delete the folder at any time to free its space."""
        if not (self.path / "files" / EMPTY_FOLDER).is_dir():
            self._linked.clear()
            private_dir(self.path.parent)
            for name in ("", "home", "tmp", f"files/{EMPTY_FOLDER}"):
                private_dir(self.path / name)

    def remember(self, caller: Caller) -> None:
        """Note whose folder this is, for a later runtime that finds commands still running."""
        write_private(self.path / _WHOSE, json.dumps(caller.to_json() | {"via": caller.via}))

    def file(self, content: bytes, *, executable: bool = False) -> str:
        """Keep this content in `files`, and return its name there."""
        name = hashlib.sha256(content).hexdigest()[:24] + "x" * executable
        path = f"{self.path}/files/{name}"
        if not os.path.exists(path):
            write_private(Path(path), content)
            os.chmod(path, 0o700 if executable else 0o600)
        return name

    def blank_like(self, status: os.stat_result) -> str:
        """Name a stand-in for a hidden file or folder. Git judges by size and mode, so those are kept."""
        if stat.S_ISDIR(status.st_mode):
            return EMPTY_FOLDER
        blank = b"\n" * min(status.st_size, _LONGEST_BLANK)
        return self.file(blank, executable=bool(status.st_mode & stat.S_IXUSR))

    def link_into_home(self, owners_home: str, paths: Iterable[str]) -> None:
        """Make `~/…` lead to each of these that is in the owner's home, as toolchains and models expect."""
        for path in sorted(set(paths) - self._linked):
            self._linked.add(path)
            if not path.startswith(f"{owners_home}/"):
                continue
            link = f"{self.path}/home{path[len(owners_home) :]}"
            with suppress(OSError):  # it is there, or a command has put something of its own in the way
                for folder in reversed(list(lineage(link))[1 : path[len(owners_home) :].count("/")]):
                    with opening.open_parent(folder) as (parent, name), suppress(FileExistsError):
                        os.mkdir(name, dir_fd=parent)
                with opening.open_parent(link) as (parent, name):
                    os.symlink(path, name, dir_fd=parent)

    def make_mount_points(self, names: Iterable[str]) -> None:
        """Make these entries of `tmp` real folders, since bubblewrap would follow a symlink."""
        for name in names:
            path = self.path / "tmp" / name
            if path.is_symlink() or path.is_file():
                path.unlink()
            path.mkdir(exist_ok=True)
