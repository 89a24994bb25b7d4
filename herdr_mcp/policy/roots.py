"""Which folders are served: those the owner named, and those where a Herdr pane is."""

import os
import threading
import time
from dataclasses import dataclass

from herdr_mcp.contract.callers import Caller
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.policy.lookups import Lookups
from herdr_mcp.policy.pins import Pins
from herdr_mcp.policy.pins import within as within
from herdr_mcp.policy.spelling import real_path

_RECHECK_S = 2.0  # a folder can become a checkout, or vanish, with no event from Herdr


@dataclass(frozen=True, slots=True)
class Root:
    """One folder that is served, with why it is and whether it can be changed."""

    path: str  # with no symlink in it
    kind: str  # named, git (a pane's checkout) or folder (a pane's directory)
    writable: bool  # by the owner's limits; a caller also needs the scope


_UNKNOWN_PLACE: tuple[str, Root | None] = ("", None)


def checkout_of(folder: str) -> str | None:
    """Return the nearest folder at or above this one that has a `.git`."""
    while not os.path.lexists(os.path.join(folder, ".git")):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    return folder


class Roots:
    """The served roots, and each caller's share of them. None widens unless the owner says so.

    Any thread may ask. A cache is emptied by replacing it, so that a late answer lands in the old one.
    """

    def __init__(self, settings: Settings, view: LiveView) -> None:
        self.named = settings.roots  # as the owner spelt them
        self._settings = settings
        self._view = view
        self._home = real_path(os.path.expanduser("~"))
        self._pins = Pins(settings.home)
        self._pins.pin((*settings.roots, *settings.write_roots))
        self._write_roots = list(filter(None, map(self._pins.follow, settings.write_roots)))
        self._lookups = Lookups()
        self._forgetting = threading.Lock()
        self._checked_at = 0.0
        self._checked_revision = -1
        self._by_cwd: dict[str, tuple[str, Root | None]] = {}
        self._by_limits: dict[object, list[Root]] = {}
        self._real_limits: dict[tuple[str, ...], list[str]] = {}

    def of(self, caller: Caller) -> list[Root]:
        """Return the roots that this caller may see. Don't change the list."""
        self._forget_if_stale()
        known, key = self._by_limits, (caller.roots, caller.own_roots)
        if key not in known:
            served = self._served(caller.own_roots)
            limits = self.limits_of(caller)
            known[key] = served if limits is None else self._limited(served, limits)
        return known[key]

    def limits_of(self, caller: Caller) -> list[str] | None:
        """Return the real folders that a caller is limited to, or None if it has no limit."""
        if caller.roots is None:
            return None
        self._forget_if_stale()
        known = self._real_limits
        if caller.roots not in known:
            found = (self._lookups.ask(self._real_limit, name, otherwise=None) for name in caller.roots)
            known[caller.roots] = list(filter(None, found))
        return known[caller.roots]

    def of_pane(self, cwd: str | None) -> tuple[str, Root | None]:
        """Return a pane's real directory (empty if unknown), and the root that holds its work, if any."""
        if not cwd or not cwd.startswith("/"):
            return "", None
        self._forget_if_stale()
        known = self._by_cwd
        if cwd not in known:
            known[cwd] = self._lookups.ask(self._pane_place, cwd, otherwise=_UNKNOWN_PLACE)
        return known[cwd]

    def owner_allows_changes(self, path: str) -> bool:
        listed = not self._settings.write_roots or any(within(path, root) for root in self._write_roots)
        return listed and not self._settings.readonly

    def rename(self, named: tuple[str, ...]) -> None:
        """Serve these in place of the roots named so far, from the next call."""
        self._pins.pin(named)
        self.named = named
        self._by_limits = {}

    def _forget_if_stale(self) -> None:
        with self._forgetting:
            now, revision = time.monotonic(), self._view.revision
            if now - self._checked_at > _RECHECK_S:
                self._checked_at = now
                self._by_cwd, self._real_limits = {}, {}
            elif self._checked_revision == revision:
                return
            self._by_limits = {}
            self._checked_revision = revision

    def _real_limit(self, name: str) -> str | None:
        # The owner may have approved it long ago, or from another computer.
        self._pins.pin([name], self._resolve_outside_projects)
        return self._pins.follow(name)

    def _named_folder(self, name: str) -> str | None:
        self._pins.pin([name])
        real = self._pins.follow(name)
        return real if real and os.path.isdir(real) else None

    def _named_folders(self, names: tuple[str, ...]) -> list[str]:
        return list(
            filter(None, (self._lookups.ask(self._named_folder, name, otherwise=None) for name in names))
        )

    def _pane_place(self, cwd: str) -> tuple[str, Root | None]:
        real = real_path(cwd)
        return real, self._pane_root(real)

    def _resolve_outside_projects(self, path: str) -> str:
        """Resolve a path, but not past a symlink in a checkout or a root: that may not be the owner's."""
        folder, name = os.path.split(path)
        if not name:
            return real_path(path)
        folder = self._resolve_outside_projects(folder)
        path = os.path.join(folder, name)
        if real_path(folder) != folder or (os.path.islink(path) and self._is_in_a_project(folder)):
            return path
        return real_path(path)

    def _is_in_a_project(self, folder: str) -> bool:
        # By the pins, since a root whose disk is slow to answer is a project all the same.
        named = (place for name in self.named for place in self._pins.places_of(name))
        projects = [checkout_of(folder), *named]
        return any(each and within(folder, each) and not within(self._home, each) for each in projects)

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
        roots = {path: self._root(path, "named") for path in self._named_folders((*own_roots, *self.named))}
        if self._settings.pane_roots:
            for root in self._brought_by_panes():
                roots.setdefault(root.path, root)
        return list(roots.values())

    def _brought_by_panes(self) -> list[Root]:
        found = []
        for cwd in dict.fromkeys(pane.cwd for pane in self._view.panes.values()):
            real, root = self.of_pane(cwd)
            # Herdr may still report a folder that has since been replaced by a symlink.
            if cwd and root and (real == cwd or real == self._meant_by(cwd)):
                found.append(root)
        return found

    def _meant_by(self, cwd: str) -> str:
        return self._lookups.ask(self._resolve_outside_projects, os.path.normpath(cwd), otherwise="")

    def _limited(self, served: list[Root], limits: list[str]) -> list[Root]:
        """Apply limits. One keeps the roots inside it and narrows a root that holds it, and adds none."""
        roots: dict[str, Root] = {}
        for limit in limits:
            for root in served:
                if within(root.path, limit):
                    roots[root.path] = root
                elif within(limit, root.path):
                    roots.setdefault(limit, self._root(limit, root.kind))
        return list(roots.values())
