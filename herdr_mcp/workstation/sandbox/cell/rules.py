"""What a supervised command may do to a path. Each `require_…` raises OSError to refuse."""

import errno
import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from herdr_mcp.policy.protected import Protection, folded, has_git_name, lineage
from herdr_mcp.workstation.sandbox.cell import kernel

_LETS_OTHERS_IN = 0o6066  # reading, writing and set-id


def refusal() -> OSError:
    """Make the error that a read-only mount gives, so that a refusal reads the same from either."""
    return kernel.failure(errno.EROFS)


def _on_the_way_to(paths: Iterable[str]) -> set[str]:
    return {folder for path in paths for folder in lineage(folded(path))}


def _has_another_name(path: str, status: os.stat_result) -> bool:
    """Say whether a file has a name besides this one, as when pnpm or uv link it from the owner's cache.

    A command may have opened it and then removed this name, which leaves a count of one.
    """
    if status.st_nlink != 1:
        return status.st_nlink > 1
    with suppress(OSError):
        os.rmdir(path)  # this fails for a file, but only after any removal that is under way has finished
    with suppress(OSError):
        return not os.path.samestat(os.lstat(path), status)
    return True


class Rules:
    """`shared` folders are written to and seen from outside. `private` ones are the sandbox's alone."""

    def __init__(self) -> None:
        self._pinned_for_others: set[str] = set()
        self.configure((), (), (), (), (), (), ())

    def configure(
        self,
        shared: Iterable[str],
        private: Iterable[str],
        readable: Iterable[str],
        protected: Iterable[str],
        git_folders: Iterable[str],
        pinned: Iterable[str],
        without_worktrees: Iterable[str],
    ) -> None:
        self._without_worktrees = set(without_worktrees)
        self._shared, self._private = set(shared), set(private)
        self._outside = self._shared.union(readable)  # any of these may be mounted within /tmp
        self.protection = Protection(self._shared, protected, git_folders)
        self._pinned = _on_the_way_to(pinned)

    def pin(self, paths: Iterable[str]) -> None:
        """Pin further paths, on which other cells or the runtime rely."""
        self._pinned_for_others = _on_the_way_to(paths)

    def _is_pinned(self, path: str) -> bool:
        """Say whether a path must go on leading where it does, and so can't move or become a symlink."""
        return folded(path) in self._pinned or folded(path) in self._pinned_for_others

    def is_shared(self, path: str) -> bool:
        return not self._shared.isdisjoint(lineage(path))

    def is_private(self, path: str) -> bool:
        return not self._private.isdisjoint(lineage(path)) and self._outside.isdisjoint(lineage(path))

    def require_changeable(self, path: str, status: os.stat_result) -> None:
        """Check a regular file that exists. Any in /proc is refused, since our own memory is there."""
        if self.is_shared(path):
            if self.protection.covers(path) or _has_another_name(path, status):
                raise refusal()
        elif not self.is_private(path) and not path.startswith("/memfd:"):
            raise refusal()

    def require_mode_allowed(self, path: str, status: os.stat_result, mode: int) -> None:
        """Check a change of mode. What the runtime can't read, it wouldn't know to protect the next time."""
        if not self.is_shared(path):
            if self.is_private(path) or path.startswith(("/dev/pts/", "/memfd:", "pipe:", "socket:")):
                return
            raise refusal()  # /dev/null, for one, is the computer's own
        is_dir = stat.S_ISDIR(status.st_mode)
        is_harmful = mode & ~status.st_mode & _LETS_OTHERS_IN or status.st_mode & ~mode & stat.S_IRUSR
        if is_harmful and not is_dir and _has_another_name(path, status):
            raise refusal()
        needed = stat.S_IRUSR | stat.S_IXUSR if is_dir else stat.S_IRUSR
        if mode & needed != needed and (self._is_pinned(path) or self.protection.is_git_data(path)):
            raise refusal()
        # Git sets the mode of a new repository's configuration, to learn whether it can.
        if self.protection.covers(path, is_dir=is_dir) and self._is_pinned(path):
            raise refusal()

    def may_gain_worktree(self, git_folder: str) -> bool:
        """Say whether a repository may. It must be a root's own, which no command can replace."""
        if git_folder in self._without_worktrees:
            return False
        return git_folder in self._shared or git_folder.removesuffix("/.git") in self._shared

    def require_creatable(self, path: str, kind: int) -> None:
        """Check a new name for something of this kind, which is one of `stat.S_IF…`."""
        is_plain = kind in (stat.S_IFREG, stat.S_IFDIR)
        if not is_plain and self._is_pinned(path):
            raise refusal()
        if not self.is_shared(path):
            return
        if self.protection.covers(path, is_dir=kind == stat.S_IFDIR):
            raise refusal()
        # The owner's Git would write through a symlink such as `.git/COMMIT_EDITMSG`.
        if not is_plain and self.protection.is_git_data(path):
            raise refusal()

    def require_movable(self, source: str, destination: str, kind: int) -> None:
        is_dir = kind == stat.S_IFDIR
        if kind != stat.S_IFREG and (self._is_pinned(source) or self._is_pinned(destination)):
            raise refusal()
        self.require_creatable(destination, kind)
        if not self.is_shared(source):
            return  # the private folders are other mounts, so nothing moves from them into a root
        if self.protection.covers(source, is_dir=is_dir):
            raise refusal()
        if is_dir and self._changes_meaning(source, destination):
            raise kernel.failure(errno.EXDEV)  # `mv` then copies, and each name is judged

    def _changes_meaning(self, source: str, destination: str) -> bool:
        """Say whether a name that is harmless below one folder could be protected below the other."""
        protection = self.protection
        if protection.is_in_package(source) and not protection.is_in_package(destination):
            return True
        return any(
            protection.is_git_data(path) or any(map(has_git_name, folded(path).split("/")[-2:]))
            for path in (source, destination)
        )
