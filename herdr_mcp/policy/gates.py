"""The questions a tool must ask before it touches a path or a pane. A refusal is a ToolError."""

import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from urllib.parse import unquote

from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.view import LiveView
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.protected import Protection
from herdr_mcp.policy.roots import Root, Roots, within
from herdr_mcp.policy.secrets import Secrets
from herdr_mcp.policy.spelling import as_stored

_MAX_PATH_CHARS = 4096
_MAX_PATH_PARTS = 256  # each costs a system call
_MAX_RESPELLINGS = 8
_FILE_URL = re.compile(r"(?is)file:(?://(?:localhost)?)?(/(?!/).*)")
_WITH_LINE = re.compile(r"(?s)(.+?)(?::|#L)([1-9][0-9]{0,8})(?:[:-]L?[0-9]{1,9})?:?")  # f.py:2, :2:5, #L2-L9


@dataclass(frozen=True, slots=True)
class Place:
    """A path that passed the root, symlink and secret gates. It may not exist."""

    path: str  # absolute, every symlink resolved, spelt as the disk stores it
    root: Root  # the innermost root that holds it
    top: str  # the root to give `Secrets.hides` for it, and for what is in it
    line: int | None = None  # the line that a path such as `f.py:2` named

    @property
    def relative(self) -> str:
        return self.path[len(self.root.path) :].lstrip("/") or "."


class Policy:
    """Decides which paths and panes a caller may see or change.

    `resolve` and `folder` wait for the disk that the path is on, so call them from a thread.
    """

    def __init__(self, settings: Settings, view: LiveView) -> None:
        self.roots = Roots(settings, view)
        self.secrets = Secrets(str(settings.home))
        self._settings = settings
        self._view = view
        # Gives a root's test for files that run by themselves. The sandbox puts one here that reads the disk.
        self.protected_in: Callable[[str], Awaitable[Callable[[str], bool]]] = _protected_by_name

    def resolve(
        self,
        caller: Caller,
        path: str,
        *,
        base: str | None = None,
        follow: bool = True,
        changing: bool = False,
    ) -> Place:
        """Find what a path means, and put it through the root, symlink and secret gates.

        `path` is absolute, `~/…`, a `file:` URL, or relative to `base` (by default the only root).
        With `follow` false, a symlink in the last component is the thing meant, not what it points to.
        With `changing`, a confined caller is refused a path whose name shows that it runs by itself.
        """
        roots = self.roots.of(caller)
        spelt = absolute_path(path, base, roots)
        real, line = _located(spelt, follow), None
        if not os.path.lexists(real) and (named := _WITH_LINE.fullmatch(spelt)):
            file = _located(named[1], follow=False)
            if os.path.lexists(file) and not os.path.isdir(file):
                spelt, real, line = named[1], _located(file, follow), int(named[2])
        root = _innermost(real, roots)
        literal = os.path.normpath(spelt)
        if root is None:
            raise _outside(show_name(path), literal, roots)
        top = root.path if root.kind == "named" else _top(real, roots)
        is_dir = os.path.isdir(real)
        if changing and caller.is_confined and any(map(Protection([top]).covers, (real, literal))):
            raise _protected(path)
        if self.secrets.hides(real, top, is_dir=is_dir) or (
            literal != real and self.secrets.hides(literal, literal, is_dir=is_dir)
        ):
            hint = "Ask the owner for what you need from it."
            message = f"{show_name(path)} may hold secrets, so tools keep out."
            raise ToolError("secret_path_denied", message, hint=hint)
        return Place(real, root, top, line)

    async def guard_for(self, caller: Caller, top: str) -> Callable[[str], None]:
        """Return a check, for each real path to be changed in this root, that raises `protected_path`."""
        is_protected = await self.protected_in(top) if caller.is_confined else None

        def check(path: str) -> None:
            if is_protected and is_protected(path):
                raise _protected(path)

        return check

    def folder(self, caller: Caller, path: str | None, *, workspace: str | None = None) -> Place:
        """Return an existing folder to work in: `path`, else that workspace id's root, else the only root."""
        if path is None:
            roots = self.roots.of(caller) if workspace is None else self._roots_of(caller, workspace)
            path = _only(roots, "Say which root to work in.").path
        place = self.resolve(caller, path)
        if not os.path.isdir(place.path):
            code = "not_a_directory" if os.path.lexists(place.path) else "not_found"
            raise ToolError(code, f"{show_name(path)} is not a folder.")
        return place

    def sees(self, caller: Caller, folder: str | None) -> bool:
        """Return whether a pane, command, task or change in that folder exists for this caller."""
        if (limits := self.roots.limits_of(caller)) is None:
            return True
        real = self.roots.of_pane(folder)[0]
        return bool(real) and any(within(real, limit) for limit in limits)

    def require_writable(self, path: str | None) -> None:
        """Apply the owner's limits to a change, command or prompt there. None means anywhere."""
        if self._settings.readonly:
            raise ToolError("readonly_mode", "The owner has put this workstation in read-only mode.")
        if self._settings.write_roots and not self.roots.owner_allows_changes(self.roots.of_pane(path)[0]):
            where = show_name(path or "any place")
            message = f"The owner allows changes only in certain roots, and not in {where}."
            allowed = list(map(show_name, self._settings.write_roots))
            raise ToolError("root_not_whitelisted", message, write_roots=allowed)

    def require_no_agent_working(self, root: Root, *, confirm_busy: bool) -> None:
        if confirm_busy:
            return
        busy = []
        for pane in self._view.panes.values():
            # Started as `(cd project && claude)`, an agent is not where its shell is.
            if pane.agent_status == "working" and any(
                self._is_in(root, folder) for folder in (pane.cwd, pane.foreground_cwd)
            ):
                busy.append({"pane_id": pane.pane_id, "agent": pane.agent})
        if busy:
            hint = "Wait until it settles, or pass confirm_busy: true if your work can't clash with its."
            message = f"An agent is working in {show_name(root.path)}."
            raise ToolError("agent_working", message, hint=hint, retryable=True, agents=busy)

    def _is_in(self, root: Root, folder: str | None) -> bool:
        real, own = self.roots.of_pane(folder)
        real = real or folder or ""  # a disk that is slow to answer must not open the gate
        return within(real, root.path) or bool(own and own.kind == "git" and within(root.path, own.path))

    def _roots_of(self, caller: Caller, workspace: str) -> list[Root]:
        visible = self.roots.of(caller)
        panes = (pane for pane in self._view.panes.values() if pane.workspace_id == workspace)
        found = {root for pane in panes if (root := _innermost(self.roots.of_pane(pane.cwd)[0], visible))}
        if not found:
            message = f"No pane of workspace {workspace} is in a served root."
            raise ToolError("workspace_not_found", message, roots=_names(visible))
        return sorted(found, key=lambda root: root.path)


async def _protected_by_name(root: str) -> Callable[[str], bool]:
    return Protection([root]).covers


def _protected(path: str) -> ToolError:
    message = f"{show_name(path)} runs by itself, so a sandboxed connector can't change it."
    return ToolError("protected_path", message, hint="Ask the owner to make that change.")


def absolute_path(path: str, base: str | None, roots: list[Root]) -> str:
    """Spell a caller's path in full, from `base` or else the only root. It passes no gate."""
    if url := _FILE_URL.fullmatch(path):
        path = unquote(url[1], errors="surrogateescape")
    elif re.match(r"[A-Za-z][\w+.-]*://", path):
        raise ToolError(
            "invalid_params", f"{show_name(path)[:200]} is an address, not a path on this computer."
        )
    try:
        usable = 0 < len(path) <= _MAX_PATH_CHARS and b"\0" not in os.fsencode(path)
    except UnicodeEncodeError:
        usable = False
    if not usable or path.count("/") > _MAX_PATH_PARTS:
        raise ToolError("invalid_params", "The path is empty, too long, or holds a character no name can.")
    if path == "~" or path.startswith("~/"):
        return os.path.expanduser(path)
    if path.startswith("/"):
        return "/" + path.lstrip("/")
    base = base or _only(roots, f"{show_name(path)} is relative; give its full path.").path
    return os.path.join(base, path)


def _located(path: str, follow: bool) -> str:
    """Resolve symlinks and spellings in turn, since a respelt name may be a symlink."""
    for _ in range(_MAX_RESPELLINGS):
        folder, name = os.path.split(path)
        real = _real(path) if follow or name in ("", ".", "..") else os.path.join(_real(folder), name)
        if (path := as_stored(real, lookalikes=True)) == real:
            return real
    raise ToolError("symlink_escape", "The path goes through a loop of symlinks.")


def _real(path: str) -> str:
    try:
        return os.path.realpath(path, strict=True)
    except OSError:
        # After a symlink loop, realpath leaves the rest unresolved, and that rest may lead anywhere.
        real = os.path.realpath(path)
        if os.path.realpath(real) != real:
            raise ToolError("symlink_escape", "The path goes through a loop of symlinks.") from None
        return real


def _innermost(path: str, roots: list[Root]) -> Root | None:
    return max(
        (root for root in roots if within(path, root.path)), key=lambda root: len(root.path), default=None
    )


def _top(path: str, roots: list[Root]) -> str:
    """Return the root that secrets are judged from.

    A pane that enters `project/secrets` makes it a root, which must not make it less of a secret.
    """
    holding = [root for root in roots if within(path, root.path)]
    named = _innermost(path, [root for root in holding if root.kind == "named"])
    return named.path if named else min((root.path for root in holding), key=len)


def _names(roots: list[Root]) -> list[str]:
    return [show_name(root.path) for root in roots]


def _only(roots: list[Root], otherwise: str) -> Root:
    if len(roots) == 1:
        return roots[0]
    if not roots:
        hint = "The owner can name one with --root, or open a Herdr pane in the project."
        raise ToolError("outside_managed_roots", "No root is being served.", hint=hint, roots=[])
    message = f"Several roots are served. {otherwise}"
    raise ToolError("invalid_params", message, roots=_names(roots))


def _outside(given: str, literal: str, roots: list[Root]) -> ToolError:
    """Refuse a path outside the roots, without saying where it leads or whether anything is there."""
    folder = "/"
    for name in literal.split("/")[1:-1]:
        if not os.path.isdir(folder := os.path.join(folder, name)):
            break
        if os.path.islink(folder):
            folder = os.path.realpath(folder)
        if _innermost(folder, roots):
            return ToolError("symlink_escape", f"{given} leads out of its root through a symlink.")
    message = f"{given} is not in a served root."
    return ToolError("outside_managed_roots", message, roots=_names(roots))
