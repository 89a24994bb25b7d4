"""What the sandbox must know of Git: where repositories keep their data, and what their settings run."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from herdr_mcp.contract.results import ToolError
from herdr_mcp.policy.protected import Protection
from herdr_mcp.workstation import opening
from herdr_mcp.workstation.git.runner import Repository

_MAX_FILE_BYTES = 1024 * 1024
_MAX_INCLUDES = 100
_INCLUDE = re.compile(r"include(if\..*)?\.path")
_PROGRAM = re.compile(
    r"core\.(fsmonitor|editor|pager|sshcommand)|filter\..*|(diff|merge)\..*(command|textconv|driver|external)"
    r"|credential\..*helper|hook\..*\.command"
)
_LOGIN = re.compile(rb"(?im)(?<=://)[^/\s]+@|^\s*(?:extraheader|password|token)\s*=.*\n?")
_GIT_OWN = frozenset(
    {"objects", "refs", "reftable", "logs", "info", "hooks", "branches", "worktrees", "modules", "lfs"}
    | {"rr-cache", "rebase-merge", "rebase-apply", "sequencer"}
)
_PASSED_ON = ("user.name", "user.email", "init.defaultbranch", "core.autocrlf")
# A hidden file that Git tracks must not look emptied, or the next commit would empty it.
_SANDBOX_CONFIG = """\
[include]
\tpath = /etc/gitconfig
[init]
\ttemplateDir =
[branch]
\tautoSetupMerge = false
[filter "herdr-mcp-hidden"]
\tclean = "git cat-file blob :%f 2>/dev/null || cat"
"""


class Setting(NamedTuple):
    file: str
    key: str
    value: str


def small_file(path: str) -> bytes:
    """Read a regular file that is reached through no symlink. Anything else counts as empty."""
    with suppress(OSError, ToolError), opening.reading(path) as (file, status):
        return opening.read_whole(file, status, path, _MAX_FILE_BYTES)
    return b""


def _pointer(path: str) -> str | None:
    """Follow a file that holds the path of another."""
    text = os.fsdecode(small_file(path)).removeprefix("gitdir: ").rstrip("\r\n")
    return os.path.realpath(os.path.join(os.path.dirname(path), text)) if text and "\0" not in text else None


def git_folders_of(checkout: str) -> tuple[str, str]:
    """Find a checkout's own Git folder, and the one that it shares with its repository's other worktrees."""
    own = _pointer(f"{checkout}/.git") or os.path.realpath(f"{checkout}/.git")
    return own, _pointer(f"{own}/commondir") or own


def shared_git_folder(checkout: str) -> str | None:
    """Find the repository of a linked worktree or a submodule, if that repository claims the checkout too."""
    own, common = git_folders_of(checkout)
    if os.path.dirname(own) == f"{common}/worktrees" and _pointer(f"{own}/gitdir") == f"{checkout}/.git":
        return common
    claim = re.search(rb"(?m)^\s*worktree = ([^\0\n]+)", small_file(f"{own}/config"))
    if claim and own == common and os.path.realpath(os.path.join(own, os.fsdecode(claim[1]))) == checkout:
        return own
    return None


def checkouts_inside(git_folder: str) -> list[str]:
    """List the folders in a Git folder that aren't Git's. A bare repository often holds its worktrees."""
    with os.scandir(git_folder) as entries:
        return [one.path for one in entries if one.is_dir(follow_symlinks=False) and one.name not in _GIT_OWN]


def parts_that_run(git_folder: str) -> Iterator[str]:
    """Give the hooks and configurations that exist in a Git folder, with those of its submodules."""
    pattern = glob.escape(git_folder)
    parts = (f"{git_folder}/{name}" for name in ("config", "config.worktree", "hooks"))
    yield from filter(os.path.lexists, parts)
    yield from filter(os.path.islink, glob.glob(f"{pattern}/hooks/*"))
    for module in glob.glob(f"{pattern}/modules/*/") + glob.glob(f"{pattern}/modules/*/*/config"):
        module = os.path.dirname(module)
        if os.path.realpath(module) == module:
            yield from parts_that_run(module)


def without_logins(config: str) -> bytes | None:
    """Give a repository's configuration with its tokens taken out, or None if it has none."""
    content, count = _LOGIN.subn(b"", small_file(config))
    return content if count else None


def owners_files() -> list[str]:
    xdg = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return [f"{xdg}/git/config", os.environ.get("GIT_CONFIG_GLOBAL") or os.path.expanduser("~/.gitconfig")]


class GitSettings:
    """Git's settings, asked for again only when one of their files has changed."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], tuple[list[str], list[int], list[Setting]]] = {}

    async def reachable_from(self, files: list[str]) -> list[Setting]:
        """Read these files and all that they include, whatever the condition: a command can switch branch."""
        waiting, settings = list(files), []
        seen: set[str] = set()
        while waiting:
            if (file := waiting.pop()) not in seen and len(seen) < _MAX_INCLUDES:
                seen.add(file)
                found = await self._read("/", file)
                settings += found
                waiting += (_included(setting) for setting in found if _INCLUDE.fullmatch(setting.key))
        return settings

    async def of_owner(self, checkout: str) -> list[Setting]:
        """Read the owner's own settings, as they apply in this folder."""
        return [setting for file in owners_files() for setting in await self._read(checkout, file)]

    async def _read(self, folder: str, file: str) -> list[Setting]:
        if known := self._known.get((folder, file)):
            files, stamps, settings = known
            if stamps == _stamps(files):
                return settings
        before = _stamps([file])
        settings = await _listed(folder, file) if any(before) else []
        included = [_included(setting) for setting in settings if _INCLUDE.fullmatch(setting.key)]
        self._known[folder, file] = [file, *included], before + _stamps(included), settings
        return settings


async def _listed(folder: str, file: str) -> list[Setting]:
    """Ask Git for a file's settings. By name, since a command may have broken the repository around it."""
    options = ("--file", file, "--includes", "--show-origin", "--list", "-z")
    # A file that Git can't parse makes it run nothing.
    words = os.fsdecode(await Repository(folder).run("config", *options, ok=(0, 1, 3, 128))).split("\0")
    entries = (entry.partition("\n") for entry in words[1::2])
    return [
        Setting(origin.removeprefix("file:"), key, value)
        for origin, (key, _, value) in zip(words[::2], entries, strict=False)
    ]


def _stamps(files: list[str]) -> list[int]:
    stamps = [0] * len(files)
    for index, file in enumerate(files):
        with suppress(OSError):
            stamps[index] = os.stat(file).st_ctime_ns
    return stamps


def _included(setting: Setting) -> str:
    return os.path.join(os.path.dirname(setting.file), os.path.expanduser(setting.value))


def paths_that_run(settings: list[Setting], checkout: str) -> Iterator[str]:
    """Give the hooks folders, further settings and scripts that these settings name."""
    for setting in settings:
        yield setting.file
        if _INCLUDE.fullmatch(setting.key):
            yield _included(setting)
    yield from _programs(settings, checkout)


def runs_files_of_each_checkout(settings: list[Setting], checkout: str) -> bool:
    """Say whether these settings name a program by a relative path that its name alone doesn't protect."""
    by_name = Protection([checkout])
    return any(
        (setting.key == "core.hookspath" or os.path.isfile(path))  # other words only look like paths
        and not (by_name.covers(path) or by_name.is_git_data(path))
        for setting in settings
        for path in _programs([setting], checkout)
        if path.startswith(f"{checkout}/") and path not in os.path.expanduser(setting.value)
    )


def _programs(settings: list[Setting], checkout: str) -> Iterator[str]:
    for setting in settings:
        if setting.key == "core.hookspath" and setting.value:
            hooks = os.path.join(checkout, os.path.expanduser(setting.value))
            yield from (hooks, *filter(os.path.islink, glob.glob(f"{glob.escape(hooks)}/*")))
        elif _PROGRAM.fullmatch(setting.key):
            for word in re.findall(r"[\w./~+-]+", setting.value):
                script = os.path.join(checkout, os.path.expanduser(word))
                if ("/" in word and not os.path.isdir(script)) or os.path.isfile(script):
                    yield script


def ignore_rules(owner: list[Setting], hidden: list[str]) -> bytes:
    """Join the owner's own ignore rules with the hidden files, which are relative to their checkouts."""
    named = {setting.key: setting.value for setting in owner}.get("core.excludesfile", "~/.config/git/ignore")
    rules = small_file(os.path.realpath(os.path.expanduser(named)))
    return rules + os.fsencode("".join(f"\n{_pattern(name)}" for name in hidden) + "\n")


def attributes(hidden: list[str]) -> bytes:
    return os.fsencode("".join(f"{_quoted(_pattern(name))} filter=herdr-mcp-hidden\n" for name in hidden))


def sandbox_config(owner: list[Setting], *, ignore_file: str, attributes_file: str) -> bytes:
    """Write the settings that Git has in the sandbox: the owner's identity, and what hiding files needs."""
    values = {setting.key: setting.value for setting in owner if setting.key in _PASSED_ON}
    values |= {"core.excludesFile": ignore_file, "core.attributesFile": attributes_file}
    lines = ("[{}]\n\t{} = {}\n".format(*key.split("."), _quoted(value)) for key, value in values.items())
    return os.fsencode(_SANDBOX_CONFIG + "".join(lines))


def _pattern(name: str) -> str:
    return "/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", name).replace("\n", "?")


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
