"""Working out a caller's policy from the settings, its roots and what is in them now."""

import asyncio
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from herdr_mcp.core.settings import Settings
from herdr_mcp.policy.protected import Protection, lineage
from herdr_mcp.policy.roots import Root, checkout_of, within
from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.workstation.sandbox import repositories, surroundings
from herdr_mcp.workstation.sandbox.inventory import Inventory, Scanner
from herdr_mcp.workstation.sandbox.policy import Hidden, SandboxPolicy
from herdr_mcp.workstation.sandbox.private import PrivateFolder
from herdr_mcp.workstation.sandbox.surroundings import trail

# Below a root, a project's own GitHub Copilot hooks. The rest of `.github` runs elsewhere.
_RESERVED_IN_ROOT = (".github/hooks",)
_START_UP_IN_HOME = (".", "Library/", "bin/")
_PROJECTS_IN_HOME = ("Library/CloudStorage/", "Library/Mobile Documents/")


def is_in(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


@dataclass(slots=True)
class Findings:
    """What some roots hold."""

    inventory: Inventory
    git_folders: set[str] = field(default_factory=set)
    reserved: set[str] = field(default_factory=set)
    without_worktrees: set[str] = field(default_factory=set)


class Surveyor:
    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self.git_settings = repositories.GitSettings()
        self.home = os.path.realpath(os.path.expanduser("~"))
        self._settings = settings
        self._settings_folder = os.path.realpath(settings.home)
        self._scanner = Scanner(secrets)
        ours = (*surroundings.our_programs(), *surroundings.our_import_folders())
        self._ours = {step for path in ours for step in trail(path)}
        self._own_code = surroundings.our_own_code()
        self._ours.update(self._own_code)
        # A settings file is often a symlink into a checkout of the owner's dotfiles.
        self._ours.update(trail(f"{settings.home}/config.toml"))
        self._system: dict[tuple[str, ...], list[str]] = {}

    async def protected_in(self, root: str) -> Callable[[str], bool]:
        """Return a test of whether a file tool's change to a path in this root could run by itself."""
        if within(self.home, root):  # too large to look through, and full of start-up files
            findings = Findings(Inventory(), reserved=self._ours)
            start_up = tuple(f"{self.home}/{name}" for name in _START_UP_IN_HOME)
        else:
            findings, start_up = await self._look_through([root]), ()
        protection = Protection([root], findings.reserved, findings.git_folders)
        # A patch could move a symlink to where a folder on the way to one of these would be.
        on_the_way = {folder for path in findings.reserved for folder in lineage(path)}
        return lambda path: protection.covers(path) or path in on_the_way or path.startswith(start_up)

    async def _look_through(self, roots: list[str]) -> Findings:
        findings = Findings(Inventory())
        inventory = findings.inventory
        for root in roots:
            around = [other for other in roots if other != root and within(root, other)]
            if not around or Protection(around).is_in_package(root):
                inventory.add(await asyncio.to_thread(self._scanner.scan, root))
        running = [*inventory.links, *(f"{root}/{name}" for root in roots for name in _RESERVED_IN_ROOT)]
        findings.git_folders.update(inventory.bare)
        # A root may be part of a checkout, whose settings can name a hook or a script in it.
        holding = filter(None, map(checkout_of, roots))
        for checkout in {*inventory.checkouts, *holding}:
            own, common = repositories.git_folders_of(checkout)
            findings.git_folders.update((own, common))
            files = [*repositories.owners_files(), f"{common}/config", f"{own}/config.worktree"]
            settings = await self.git_settings.reachable_from(files)
            running += repositories.paths_that_run(settings, checkout)
            if repositories.runs_files_of_each_checkout(settings, checkout):
                findings.without_worktrees.add(common)
        for folder in findings.git_folders:
            running += repositories.parts_that_run(folder)
        steps = {step for path in set(running) for step in trail(path)} | self._ours
        linked = (step for path in surroundings.linked_settings(self.home) for step in trail(path))
        steps.update(step for step in linked if step not in roots)
        steps.update(filter(self._is_among_settings, roots))
        reachable = tuple(f"{folder}/" for folder in (*roots, *findings.git_folders))
        findings.reserved = {step for step in steps if f"{step}/".startswith(reachable)}
        return findings

    def _is_among_settings(self, root: str) -> bool:
        """Say whether a whole root may run by itself, as `~/.config` does. Any pane can bring one."""
        if is_in(root, map(os.path.realpath, self._settings.sandbox_write)):
            return False
        if Protection([]).covers(root, is_dir=True):
            return True
        in_home = f"{root}/".removeprefix(f"{self.home}/")
        # Coding agents keep their checkouts among their settings.
        is_project = in_home.startswith(_PROJECTS_IN_HOME) or "worktree" in os.path.dirname(in_home[:-1])
        return in_home.startswith(_START_UP_IN_HOME) and not is_project

    async def policy(
        self,
        roots: list[Root],
        served: list[str],
        named: list[str],
        private: PrivateFolder,
        environment: Mapping[str, str],
    ) -> SandboxPolicy:
        """Work out the policy for these roots, none of which holds the home folder.

        `served` are the roots of all connectors, and the folders from which roots are worked out.
        `named` are those that the owner named, which are projects even if they lie in, say, `/opt`.
        """
        further_real = map(os.path.realpath, self._settings.sandbox_write)
        alterable = [
            path
            for path in (*(root.path for root in roots), *served, *further_real)
            if not within(self.home, path)
        ]
        paths = [root.path for root in roots]
        writable = [root.path for root in roots if root.writable]
        readable = [root.path for root in roots if not root.writable]
        further = self._usable(self._settings.sandbox_write, paths, alterable)
        writable += [path for path in further if os.path.realpath(path) == path]
        findings = await self._look_through(sorted({*readable, *writable}))
        closed = [self.home, self._settings_folder]
        for root in roots:
            if (shared := repositories.shared_git_folder(root.path)) and not within(self.home, shared):
                (writable if root.writable else readable).append(shared)
                closed += (path for path in repositories.checkouts_inside(shared) if not is_in(path, paths))
        writable = [path for path in writable if not within(path, self._settings_folder)]
        readable = [path for path in readable if not within(path, self._settings_folder)]
        system = self._system_folders(environment, [*readable, *writable], alterable)
        private.link_into_home(self.home, {*system, *readable, *writable} - {f"{self.home}/.local/bin"})
        given = [*readable, *writable, *map(os.path.realpath, self._settings.sandbox_read)]
        closed += (
            path for path in named if is_in(path, system) and path not in system and not is_in(path, given)
        )

        existing = {*findings.inventory.protected, *findings.reserved}
        existing.update(f"{path}/.git" for path in paths if os.path.isfile(f"{path}/.git"))
        hidden = self._hidden(findings, private)
        covered = [item.path for item in hidden if item.is_dir]  # a mount in one of these would show through
        protected = [
            path
            for path in existing
            if is_in(path, writable) and not is_in(path, covered) and _is_file_or_folder(path)
        ]
        pinned = {*paths, *writable, *protected, *findings.reserved, *findings.git_folders}
        pinned.update(path for path in served if is_in(path, writable))  # as symlinks, they would widen roots
        pinned.update(path for path in system if is_in(path, alterable) and os.path.realpath(path) == path)
        # A `.git` file may hold a relative path, which would mean another folder from another place.
        pinned.update(f"{checkout}/.git" for checkout in findings.inventory.checkouts)
        return SandboxPolicy(
            private=str(private.path),
            readable=(*system, *readable),
            writable=tuple(writable),
            closed=tuple(closed),
            hidden=tuple(hidden),
            protected=tuple(sorted(protected)),
            reserved=tuple(sorted(findings.reserved)),
            git_folders=tuple(sorted(findings.git_folders)),
            without_worktrees=tuple(sorted(findings.without_worktrees)),
            pinned=tuple(sorted(pinned.union(item.path for item in hidden))),
        )

    def _hidden(self, findings: Findings, private: PrivateFolder) -> list[Hidden]:
        hidden = []
        system_secrets = surroundings.SYSTEM_SECRETS if os.getuid() == 0 else ()
        for path in sorted((*findings.inventory.secrets, *system_secrets)):
            try:
                status = os.lstat(path)
            except FileNotFoundError:
                continue
            if not stat.S_ISLNK(status.st_mode):
                hidden.append(Hidden(path, stat.S_ISDIR(status.st_mode), private.blank_like(status)))
        for path in sorted(path for path in findings.reserved if is_in(path, findings.git_folders)):
            if path.endswith("/config") and (content := repositories.without_logins(path)) is not None:
                hidden.append(Hidden(path, False, private.file(content)))
        return hidden

    def _system_folders(
        self, environment: Mapping[str, str], roots: list[str], alterable: list[str]
    ) -> list[str]:
        """List the system, toolchains and `sandbox_read`, as far as they exist."""
        spelt_home = os.path.expanduser("~")
        wanted = (
            *surroundings.SYSTEM,
            *self._own_code,
            *surroundings.toolchains(spelt_home, environment),
            *self._settings.sandbox_read,
        )
        existing = [path for path in dict.fromkeys(wanted) if path[:1] == "/" and os.access(path, os.F_OK)]
        key = (*existing, "", *roots, "", *sorted(set(alterable)))
        if key not in self._system:
            self._system[key] = self._usable(existing, roots, alterable)
        return self._system[key]

    def _usable(self, paths: Iterable[str], roots: list[str], alterable: list[str]) -> list[str]:
        """Keep, both as spelt and as they really are, those that are in none of these roots.

        One that is reached by a symlink in an alterable folder is dropped: a command may have bent that.
        """
        usable = []
        for path in paths:
            steps = trail(path)
            in_settings = within(steps[-1], self._settings_folder) and steps[-1] not in self._own_code
            is_closed = within(self.home, steps[-1]) or in_settings
            may_be_bent = any(is_in(os.path.dirname(link), alterable) for link in steps[:-1])
            if os.path.exists(path) and not (is_closed or may_be_bent or is_in(steps[-1], roots)):
                usable += [steps[-1], os.path.normpath(path)]
        return list(dict.fromkeys(usable))


def _is_file_or_folder(path: str) -> bool:
    with suppress(OSError):
        return stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFREG, stat.S_IFDIR)
    return False
