"""Noticing that a command moved HEAD or a branch, which undo leaves alone, and saying how to get back.

The refs are read as files. Running Git in a repository that a sandboxed command wrote is avoided.
"""

import os
import re
import shlex
from contextlib import suppress

from herdr_mcp.contract.results import Json
from herdr_mcp.policy.names import show_name
from herdr_mcp.policy.roots import checkout_of, within
from herdr_mcp.workstation.checkpoints.rules import read_if_plain
from herdr_mcp.workstation.opening import scanning

_MAX_REPOSITORIES = 50
_MAX_BRANCHES = 2000
_MAX_PACKED_BYTES = 16 * 1024 * 1024
_COMMIT = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")
_PACKED_BRANCH = re.compile(rf"^({_COMMIT.pattern}) refs/heads/([^\s-]\S*)$", re.M)
_ON_BRANCH = re.compile(r"ref: refs/heads/([^\s-]\S*)")


def read_refs(root: str, repositories: list[str]) -> Json:
    """Return `head` and `branches` for each of these checkouts, and for the one that holds the root."""
    top = checkout_of(root) or root
    found = {}
    for checkout in dict.fromkeys([top, *repositories[:_MAX_REPOSITORIES]]):
        if folders := _git_folders(checkout, top):
            own, common = folders
            head = _line(f"{own}/HEAD")
            if on_branch := _ON_BRANCH.fullmatch(head):
                found[checkout] = {"head": on_branch[1], "branches": _branches(common)}
            elif _COMMIT.fullmatch(head):
                found[checkout] = {"head": head, "branches": _branches(common)}
    return found


def moved_refs(before: Json, after: Json) -> list[Json]:
    """List what moved, each with its old commit and the command that goes back to it."""
    moved: list[Json] = []
    for checkout, old in before.items():
        if checkout not in after:
            continue
        new, git = after[checkout], f"git -C {shlex.quote(show_name(checkout))}"
        switched = old["head"] != new["head"]
        ways_back = []
        for name, commit in old["branches"].items():
            if (now := new["branches"].get(name)) != commit:
                # A mixed reset leaves the files alone, which are undo's to bring back.
                move = "reset" if name == new["head"] else f"branch -f {shlex.quote(name)}"
                ways_back.append((name, commit, now, f"{git} {move} {commit}"))
        if switched:
            was, now = (side["branches"].get(side["head"], side["head"]) for side in (old, new))
            ways_back.append(("HEAD", was, now, f"{git} checkout {shlex.quote(old['head'])}"))
        moved += (
            {"repository": show_name(checkout), "ref": show_name(name), "old": old_commit}
            | {"new": new_commit and show_name(new_commit), "to_go_back": show_name(command)}
            for name, old_commit, new_commit, command in ways_back
            if _COMMIT.fullmatch(old_commit)
        )
    return moved


def _git_folders(checkout: str, top: str) -> tuple[str, str] | None:
    """Return the checkout's own Git folder and the one that has its branches."""
    pointer = _line(f"{checkout}/.git")
    if not pointer.startswith("gitdir: "):
        return f"{checkout}/.git", f"{checkout}/.git"
    own = os.path.normpath(os.path.join(checkout, pointer.removeprefix("gitdir: ")))
    # A command can write a `.git` file. Outside its reach, only a worktree's folder names it in return.
    if os.path.normpath(os.path.join(own, _line(f"{own}/gitdir"))) == f"{checkout}/.git":
        parent, _ = os.path.split(own)
        if os.path.basename(parent) == "worktrees":
            return own, os.path.dirname(parent)
    return (own, own) if within(own, top) else None


def _branches(git_folder: str) -> dict[str, str]:
    packed = os.fsdecode(read_if_plain(f"{git_folder}/packed-refs", _MAX_PACKED_BYTES))
    branches = {name: commit for commit, name in _PACKED_BRANCH.findall(packed)[:_MAX_BRANCHES]}
    prefixes, seen = [""], 0
    while prefixes and seen < _MAX_BRANCHES:
        prefix = prefixes.pop()
        with suppress(OSError), scanning(f"{git_folder}/refs/heads/{prefix}") as entries:
            for entry, _ in zip(entries, range(_MAX_BRANCHES), strict=False):
                name, seen = prefix + entry.name, seen + 1
                if entry.is_dir(follow_symlinks=False):
                    prefixes.append(f"{name}/")
                elif _COMMIT.fullmatch(commit := _line(f"{git_folder}/refs/heads/{name}")):
                    branches[name] = commit
    return {name: commit for name, commit in branches.items() if not name.startswith("-")}


def _line(path: str) -> str:
    return "" if "\0" in path else os.fsdecode(read_if_plain(path, 4096)).strip().replace("\0", "")
