"""Which paths run by themselves, so that a sandboxed caller may not create or change them.

The file tools and the sandbox both ask here. The sandbox's supervisor has no site-packages, so this
module is standard library only.
"""

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator

# A file or folder of one of these names, at any depth.
NAMES = frozenset(
    {".husky", ".githooks", ".gitconfig", ".hg", ".jj", ".pre-commit-config.yaml", ".lefthook"}
    | {
        f"{dot}lefthook{local}.{form}"
        for dot in ("", ".")
        for local in ("", "-local")
        for form in ("yml", "yaml", "toml", "json")
    }
    | {".envrc", ".direnv", ".mise", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml"}
    | {".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile"}
    | {".vscode", ".idea", ".zed", ".fleet", ".helix", ".devcontainer", ".devcontainer.json"}
    | {".exrc", ".vimrc", ".nvimrc", ".nvim.lua", ".lazy.lua", ".dir-locals.el"}
    | {".claude", ".claude.json", ".codex", ".cursor", ".gemini", ".windsurf", ".continue", ".roo", ".kiro"}
    | {".amazonq", ".qwen", ".pi", ".opencode", "opencode.json", "opencode.jsonc", ".aider.conf.yml"}
    | {".mcp.json"}
)
SUFFIX = ".code-workspace"
# In a Git folder: what names programs, and what sends Git to another folder for them or for objects.
GIT_PARTS = ("config", "config.worktree", "commondir", "hooks", "objects/info/alternates")
# Installed packages carry their authors' editor settings and test keys, which are nobody's here.
PACKAGE_FOLDERS = frozenset({"node_modules", "site-packages"})

_NESTED = "(worktrees/[^/]+/)?(modules/.+/)?"  # each linked worktree has submodules of its own
_GIT_PART = re.compile(rf"(?s){_NESTED}({'|'.join(map(re.escape, GIT_PARTS))})(/|\Z)")
_GIT_DATA = frozenset({"modules", "worktrees", "objects", "refs", "logs", "info"})


def folded(path: str) -> str:
    """Spell a path as a file system that ignores case and accent forms would find it."""
    if path.isascii():
        return path.lower()
    visible = "".join(char for char in path if unicodedata.category(char) != "Cf")
    return unicodedata.normalize("NFKC", visible).casefold()


def lineage(path: str) -> Iterator[str]:
    """Give an absolute path, then each folder above it, short of `/`."""
    while len(path) > 1:
        yield path
        path = path.rpartition("/")[0]


def has_git_name(name: str) -> bool:
    return name.endswith(".git") or name == ".bare"


def has_protected_name(name: str) -> bool:
    return name in NAMES or name.endswith(SUFFIX)


class Protection:
    """Judges absolute paths that have no symlink in them. They need not exist.

    `paths` run by themselves whatever their names: a hooks folder that Git's configuration names, say.
    `git_folders` are the repositories' own folders, which can have any name.
    """

    def __init__(self, roots: Iterable[str], paths: Iterable[str] = (), git_folders: Iterable[str] = ()):
        self._roots = set(map(folded, roots))
        self._paths = set(map(folded, paths))
        self._git_folders = set(map(folded, git_folders))

    def covers(self, path: str, *, is_dir: bool = False) -> bool:
        names = self._names(path)
        if not self._paths.isdisjoint(lineage(folded(path))):
            return True
        in_git = list(self._in_git_folders(path))
        if any(map(_GIT_PART.match, in_git)):
            return True
        # A `.git` file can point at any folder, and any folder with a HEAD can pass for a repository.
        is_head = names[-1] == "head" and (sys.platform == "darwin" or path.endswith("/HEAD"))
        if not is_dir and (names[-1] == ".git" or (is_head and not self.is_git_data(path))):
            return True
        for index, name in enumerate(names):
            if name in PACKAGE_FOLDERS and index:
                return False
            # Coding agents keep whole checkouts in, for one, `.claude/worktrees`.
            if has_protected_name(name) and names[index + 1 : index + 2] != ["worktrees"]:
                return True
        return False

    def is_git_data(self, path: str) -> bool:
        """Say whether Git reads this path as its own. A bare repository may also hold checkouts."""
        if ".git" in self._names(path):
            return True
        return any(
            "/" not in inner or inner.split("/")[0] in _GIT_DATA for inner in self._in_git_folders(path)
        )

    def is_in_package(self, path: str) -> bool:
        return not PACKAGE_FOLDERS.isdisjoint(self._names(path)[1:])

    def _names(self, path: str) -> list[str]:
        """Split a path from its outermost root's own name down."""
        path = folded(path)
        holding = [folder for folder in lineage(path) if folder in self._roots]
        return path[holding[-1].rfind("/") + 1 if holding else 1 :].split("/")

    def _in_git_folders(self, path: str) -> Iterator[str]:
        """Give the path relative to each Git folder that holds it."""
        path = folded(path)
        for folder in lineage(path):
            if has_git_name(folder.rpartition("/")[2]) or folder in self._git_folders:
                yield path[len(folder) + 1 :]
