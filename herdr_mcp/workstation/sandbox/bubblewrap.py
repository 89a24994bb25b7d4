"""A policy as bubblewrap's mounts and arguments."""

from collections.abc import Iterable
from typing import NamedTuple

from herdr_mcp.policy.protected import lineage
from herdr_mcp.workstation.sandbox.policy import SandboxPolicy

# Not where the owner's home is: bubblewrap would make mount points in a folder that commands can alter.
HOME, FILES, TMP = "/run/herdr-mcp/home", "/run/herdr-mcp/files", "/tmp"
PRIVATE = (HOME, TMP, "/var/tmp", "/dev/shm")


class Mount(NamedTuple):
    path: str
    source: str | None  # None: an empty folder
    writable: bool = False


def mounts_of(policy: SandboxPolicy) -> list[Mount]:
    """List the mounts, each after those that hold it, and none that would change nothing."""
    wanted = [
        Mount(HOME, f"{policy.private}/home", writable=True),
        Mount(TMP, f"{policy.private}/tmp", writable=True),
        Mount("/var/tmp", f"{policy.private}/tmp", writable=True),
        Mount(FILES, f"{policy.private}/files"),
        *(Mount(path, None) for path in folders_in_tmp((*policy.readable, *policy.writable))),
        *(Mount(path, path) for path in policy.readable),
        *(Mount(path, path, writable=True) for path in policy.writable),
        *(Mount(path, path) for path in policy.protected),
    ]
    covers = [
        *(Mount(path, None) for path in policy.closed),
        *(Mount(path, f"{policy.private}/files/{stand_in}") for path, _, stand_in in policy.hidden),
    ]
    last = {mount.path: mount for mount in wanted}
    shown = set(last)
    last |= {mount.path: mount for mount in covers}
    kept: dict[str, Mount] = {}
    for path, mount in sorted(last.items()):
        around = next((kept[folder] for folder in lineage(path) if folder in kept), None)
        is_showing = around is not None and around.source == around.path
        if mount.source == path:
            is_needed = not (around and is_showing and around.writable == mount.writable)
        else:
            is_needed = is_showing or path in shown
        if is_needed:
            kept[path] = mount
    return list(kept.values())


def folders_in_tmp(paths: Iterable[str]) -> list[str]:
    """Name the entries of the private /tmp that lead to these paths. As mounts, they can't be swapped."""
    found = {
        folder for path in paths for folder in lineage(path) if folder.rpartition("/")[0] in PRIVATE[1:3]
    }
    return sorted(found)


def arguments(mounts: list[Mount], *, uid: int, gid: int, new_network: bool) -> list[str]:
    argv = ["--unshare-user", "--uid", str(uid), "--gid", str(gid), "--cap-drop", "ALL"]
    argv += ["--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-cgroup-try", "--new-session"]
    argv += ["--unshare-net"] if new_network else []
    argv += ["--proc", "/proc", "--dev", "/dev"]
    for path, source, writable in mounts:
        argv += ["--bind" if writable else "--ro-bind", source, path] if source else ["--tmpfs", path]
    for path in (*(mount.path for mount in mounts if mount.source is None), "/"):
        argv += ["--remount-ro", path]
    return [*argv, "--chdir", "/"]
