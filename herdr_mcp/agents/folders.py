"""Choosing the folder that a new agent starts in. All of this blocks."""

import os
from contextlib import suppress

from herdr_mcp.agents.text import listed, runs, shorten, squashed, words
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.gates import Policy
from herdr_mcp.policy.roots import within

SCRATCH = "herdr-mcp-scratch"
_MAX_FOLDERS = 5000
_MAX_NAMED = 20
_FILLER = frozenset({"the", "my", "project", "folder", "repo", "repository", "directory"})


class Folders:
    """The folders that one caller may start an agent in: those under the code directory, and its roots."""

    def __init__(self, policy: Policy, caller: Caller, code_dir: str) -> None:
        self._policy = policy
        self._caller = caller
        self._code_dir = os.path.realpath(os.path.expanduser(code_dir))
        self._roots = list(policy.roots.of(caller))

    def find(self, said: str | None) -> str:
        """Return the folder that a name or path means, or the default.

        It surely exists, since Herdr would silently start in the home folder otherwise.
        """
        folder = self._named(said.strip()) if said and said.strip() else self._default()
        self.require_usable(folder)
        try:
            os.makedirs(folder, exist_ok=True)  # only the scratch folder can be missing
        except OSError as error:
            message = f"{self._name(folder)} can't be made ({error.strerror}). Say which folder to start in."
            raise self._not_found(message, self._known()) from None
        return folder

    def require_usable(self, folder: str) -> None:
        """Refuse a folder that an agent may not work in.

        A pane's folder becomes a served root, and no caller may make one of all the projects.
        """
        self._policy.require_writable(folder)
        real, root = self._policy.roots.of_pane(folder)
        served = any(within(real, known.path) for known in self._roots)
        if root and within(self._code_dir, real) and not served:
            message = "An agent there would open all the projects to every connector. Name one project."
            hint = "The owner can serve that folder with --root, or start the agent by hand."
            raise ToolError("outside_managed_roots", message, hint=hint)

    def _named(self, said: str) -> str:
        spelt = os.path.join(self._code_dir, os.path.expanduser(said)) if said.isprintable() else ""
        if os.path.isdir(spelt) and self._allowed(os.path.realpath(spelt)):
            return os.path.realpath(spelt)
        known = self._known()
        fitting = [] if said.startswith(("/", "~", ".")) else self._fitting(known, said)
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            names = [self._name(folder) for folder in fitting[:_MAX_NAMED]]
            raise ToolError(
                "ambiguous_folder", f"That could be {listed(names)}. Which one?", candidates=names
            )
        raise self._not_found(f"There is no folder {shorten(said, 100)} among the projects.", known)

    def _default(self) -> str:
        named = [root.path for root in self._roots if root.kind == "named"]
        if len(named) == 1:
            return named[0]
        scratch = os.path.realpath(os.path.join(self._code_dir, SCRATCH))
        if os.path.isdir(self._code_dir) and self._allowed(scratch):
            return scratch
        if len(self._roots) == 1:
            return self._roots[0].path
        raise self._not_found("Say which folder to start in.", self._known())

    def _not_found(self, message: str, known: list[str]) -> ToolError:
        hint = "Projects are looked for under HERDR_MCP_CODE_DIR and in the served roots."
        return ToolError(
            "folder_not_found", message, hint=hint, folders=list(map(self._name, known[:_MAX_NAMED]))
        )

    def _name(self, folder: str) -> str:
        return os.path.relpath(folder, self._code_dir) if within(folder, self._code_dir) else folder

    def _allowed(self, folder: str) -> bool:
        inside = any(within(folder, base) for base in (self._code_dir, *(root.path for root in self._roots)))
        secret = self._policy.secrets.hides(folder, folder, is_dir=True)
        return inside and not secret and self._policy.sees(self._caller, folder)

    def _known(self) -> list[str]:
        """List the projects.

        It looks two levels down, for those who keep them as OWNER/NAME, but not inside a checkout.
        """
        found = _subfolders(self._code_dir)
        for folder in list(found):
            if len(found) < _MAX_FOLDERS and not os.path.lexists(os.path.join(folder, ".git")):
                found += _subfolders(folder)
        real = map(os.path.realpath, (*found, *(root.path for root in self._roots)))
        return list(filter(self._allowed, dict.fromkeys(real)))

    def _fitting(self, known: list[str], said: str) -> list[str]:
        meaningful = [word for word in words(said) if word not in _FILLER]
        spellings = {squashed(said), "".join(meaningful)} - {""}
        return (
            [folder for folder in known if squashed(self._name(folder)) in spellings]
            or [folder for folder in known if squashed(os.path.basename(folder)) in spellings]
            or [
                folder for folder in known if meaningful and set(meaningful) <= runs(os.path.basename(folder))
            ]
        )


def _subfolders(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(entry.path for entry in entries if entry.is_dir() and not entry.name.startswith("."))
    return []
