"""Finding the secrets, protected files and repositories that a root holds now.

This runs before each command. A folder is listed again only if its change time, which no program can
set, has moved: listing 20,000 files would take several times as long as starting the command.
"""

import errno
import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from herdr_mcp.policy.protected import PACKAGE_FOLDERS, folded, has_git_name, has_protected_name
from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation import opening

_SETTLED_NS = 2_000_000_000  # some file systems keep times so coarsely that a second change wouldn't show
_GIT_MARKS = frozenset({"HEAD", "objects", "refs"})
_GIT_OWN = frozenset({"objects", "refs", "logs", "lfs", "modules", "worktrees", "hooks", "config"})


@dataclass(slots=True)
class Inventory:
    secrets: list[str] = field(default_factory=list)
    protected: list[str] = field(default_factory=list)  # by name, and no symlink
    links: list[str] = field(default_factory=list)  # symlinks with such a name, or in such a folder
    checkouts: list[str] = field(default_factory=list)  # folders that have a `.git`
    bare: list[str] = field(default_factory=list)  # Git folders of any other name

    def add(self, other: "Inventory") -> None:
        self.secrets += other.secrets
        self.protected += other.protected
        self.links += other.links
        self.checkouts += other.checkouts
        self.bare += other.bare


class _Listing(NamedTuple):
    stamp: tuple[int, int] | None
    folders: list[str]
    found: Inventory | None


class _Scan(NamedTuple):
    inventory: Inventory
    listings: dict[str, _Listing]
    names: list[bytes]  # of the listed folders, relative to the root
    change_times: list[int | None]

    def is_current(self, root: str) -> bool:
        """Say whether no folder has changed, at half the cost of a walk that lists none of them."""
        if not self.change_times or None in self.change_times:
            return False
        with suppress(OSError), opening.closing(opening.open_folder(root)) as top:
            return [os.lstat(name, dir_fd=top).st_ctime_ns for name in self.names] == self.change_times
        return False


def _require_open(folder: os.stat_result) -> None:
    """Refuse a folder that only root's privileges would open, since nothing in the sandbox has those."""
    needed = 0o500 if folder.st_uid == 0 else 0o005
    if os.getuid() == 0 and folder.st_mode & needed != needed:
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


class Scanner:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._scans: dict[str, _Scan] = {}

    def scan(self, root: str) -> Inventory:
        """Look through a root. It blocks."""
        last = self._scans.get(root)
        if last and last.is_current(root):
            return last.inventory
        inventory, is_complete = Inventory(), True
        known, listings = last.listings if last else {}, {}
        settled_before = time.time_ns() - _SETTLED_NS
        waiting = [root]
        while waiting:
            folder = waiting.pop()
            try:
                status = os.lstat(folder)
                stamp, listing = (status.st_ino, status.st_ctime_ns), known.get(folder)
                if listing is None or listing.stamp != stamp:
                    if not stat.S_ISDIR(status.st_mode):
                        continue
                    _require_open(status)
                    listing = self._list(folder, root, stamp if stamp[1] < settled_before else None)
            except OSError as error:
                # A command could close a folder to us, and open it again once its secrets were overlooked.
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
                    inventory.secrets.append(folder)
                is_complete = False
                continue
            listings[folder] = listing
            waiting += listing.folders
            if listing.found:
                inventory.add(listing.found)
        names = [os.fsencode(folder[len(root) + 1 :] or ".") for folder in listings]
        times = [listing.stamp and listing.stamp[1] for listing in listings.values()]
        self._scans[root] = _Scan(inventory, listings, names, times if is_complete else [])
        return inventory

    def _list(self, folder: str, root: str, stamp: tuple[int, int] | None) -> _Listing:
        with os.scandir(f"{folder}/.") as scan:  # with the dot, this fails if we can't look inside
            entries = {entry.name: entry for entry in scan}
        found, folders = Inventory(), []
        is_secret = self._secrets.in_folder(folder, root)
        in_protected = has_protected_name(folded(os.path.basename(folder))) or any(
            map(has_protected_name, folded(folder[len(root) :]).split("/")[-3:])
        )
        # A command can't make a file of this name, so can't have us skip a folder by disguising it.
        is_bare = entries.keys() >= _GIT_MARKS and entries["HEAD"].is_file(follow_symlinks=False)
        if is_bare:
            found.bare.append(folder)
        keeps_checkouts = "worktrees" in entries and has_protected_name(folded(os.path.basename(folder)))
        for name, entry in entries.items():
            path, spelling = f"{folder}/{name}", folded(name)
            is_dir = entry.is_dir(follow_symlinks=False)
            if spelling == ".git":
                found.checkouts.append(folder)
            elif is_bare and name in _GIT_OWN:
                pass
            elif entry.is_symlink():
                if in_protected or has_protected_name(spelling):
                    found.links.append(path)
            elif is_dir and spelling == ".bare":
                found.bare.append(path)
            elif is_secret(name, is_dir):
                found.secrets.append(path)
            else:
                # Where an agent keeps checkouts, what is beside them is mounted, and not the whole folder.
                if (keeps_checkouts and name != "worktrees") or (
                    has_protected_name(spelling) and not os.path.isdir(f"{path}/worktrees")
                ):
                    found.protected.append(path)
                if is_dir and spelling not in PACKAGE_FOLDERS:
                    folders.append(path)
                if is_dir and has_git_name(spelling):
                    found.bare.append(path)
        return _Listing(stamp, folders, found if found != Inventory() else None)
