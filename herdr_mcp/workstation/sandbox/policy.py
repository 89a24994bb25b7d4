"""What one connector's commands may read, write and reach. `bubblewrap` and `seatbelt` each translate it."""

from dataclasses import dataclass
from typing import NamedTuple


class Hidden(NamedTuple):
    path: str
    is_dir: bool
    stand_in: str  # the name, in the policy's `files` folder, of what is shown in its place


@dataclass(frozen=True, slots=True)
class SandboxPolicy:
    """Where two entries overlap, the one with the longer path decides. Anything unlisted is hidden."""

    private: str  # holds `home` and `tmp`, which are writable, and `files`, which we write for it
    readable: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    closed: tuple[str, ...] = ()  # hidden although within a readable folder, but for what is listed in them
    hidden: tuple[Hidden, ...] = ()
    protected: tuple[str, ...] = ()  # existing paths within `writable` that stay read-only
    reserved: tuple[str, ...] = ()  # further protected paths, whatever their names; they need not exist
    git_folders: tuple[str, ...] = ()
    without_worktrees: tuple[str, ...] = ()  # Git folders that would run files of a new worktree
    pinned: tuple[str, ...] = ()  # no folder on the way to these may be moved or replaced
    ports: tuple[int, ...] = ()  # where loopback is shared with the outside, the ports that may be reached
