"""Which folders are served: those the owner named, and those where a Herdr pane is."""

import os
import time
from dataclasses import dataclass

from herdr_mcp.contract.callers import Caller
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.view import LiveView

_RECHECK_S = 2.0  # a folder can become a checkout, or vanish, with no event from Herdr


@dataclass(frozen=True, slots=True)
class Root:
    path: str  # with no symlink in it
    kind: str  # named, git (a pane's checkout) or folder (a pane's directory)
    writable: bool  # by the owner's limits; a caller also needs the scope


def within(path: str, folder: str) -> bool:
    """For absolute, normalised paths. A folder is within itself."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def checkout_of(folder: str) -> str | None:
    """The nearest folder at or above this one that has a `.git`."""
    while not os.path.lexists(os.path.join(folder, ".git")):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    return folder


class Roots:
    def __init__(self, settings: Settings, view: LiveView) -> None:
        self._settings = settings
        self._view = view
        self._home = os.path.realpath(os.path.expanduser("~"))
        self._write_roots = [os.path.realpath(path) for path in settings.write_roots]
        self._checked = (-1, 0.0)
        self._by_cwd: dict[str, tuple[str, Root | None]] = {}
        self._by_limits: dict[object, list[Root]] = {}

    def of(self, caller: Caller) -> list[Root]:
        """What this caller may see. Don't change the list."""
        self._forget_if_stale()
        limits = (caller.roots, caller.own_roots)
        if limits not in self._by_limits:
            self._by_limits[limits] = self._limited(self._served(caller.own_roots), caller.roots)
        return self._by_limits[limits]

    def of_pane(self, cwd: str | None) -> tuple[str, Root | None]:
        """A pane's real directory (empty if unknown), and the root it brings, if any."""
        if not cwd or not cwd.startswith("/"):
            return "", None
        self._forget_if_stale()
        if cwd not in self._by_cwd:
            real = os.path.realpath(cwd)
            self._by_cwd[cwd] = real, self._pane_root(real)
        return self._by_cwd[cwd]

    def owner_allows_changes(self, path: str) -> bool:
        listed = not self._write_roots or any(within(path, root) for root in self._write_roots)
        return listed and not self._settings.readonly

    def _forget_if_stale(self) -> None:
        revision, when = self._checked
        now = time.monotonic()
        if now - when > _RECHECK_S:
            self._by_cwd.clear()
        elif revision == self._view.revision:
            return
        else:
            now = when
        self._by_limits.clear()
        self._checked = (self._view.revision, now)

    def _root(self, path: str, kind: str) -> Root:
        return Root(path, kind, self.owner_allows_changes(path))

    def _pane_root(self, folder: str) -> Root | None:
        if within(self._home, folder) or not os.path.isdir(folder):
            return None
        checkout = checkout_of(folder)
        if checkout and not within(self._home, checkout):
            return self._root(checkout, "git")
        return self._root(folder, "folder")

    def _served(self, own_roots: tuple[str, ...]) -> list[Root]:
        named = map(os.path.realpath, (*own_roots, *self._settings.roots))
        roots = {path: self._root(path, "named") for path in named if os.path.isdir(path)}
        for pane in self._view.panes.values():
            if root := self.of_pane(pane.cwd)[1]:
                roots.setdefault(root.path, root)
        return list(roots.values())

    def _limited(self, served: list[Root], limits: tuple[str, ...] | None) -> list[Root]:
        """A limit keeps the roots inside it and narrows a root that holds it. It never adds one."""
        if limits is None:
            return served
        roots: dict[str, Root] = {}
        for limit in (os.path.realpath(os.path.expanduser(path)) for path in limits):
            for root in served:
                if within(root.path, limit):
                    roots[root.path] = root
                elif within(limit, root.path):
                    roots.setdefault(limit, self._root(limit, root.kind))
        return list(roots.values())
