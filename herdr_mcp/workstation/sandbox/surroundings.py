"""What a sandboxed command is given of this computer: system folders, toolchains and variables."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import herdr_mcp

# No /run, /var or /tmp, where other programs keep their sockets and data.
_LINUX_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys", "/snap"),
    *("/nix/store", "/nix/var/nix/profiles", "/gnu/store", "/run/current-system", "/home/linuxbrew"),
    *("/var/lib/dpkg", "/var/lib/ca-certificates", "/var/cache/fontconfig"),
)
_MACOS_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/opt", "/Applications", "/nix/store", "/private/etc", "/private/var/select"),
    *("/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes", "/Library/Apple"),
    *("/Library/Developer", "/Library/Frameworks", "/Library/Java", "/private/var/db/timezone"),
    *("/private/var/db/dyld", "/private/var/db/xcode_select_link"),
)
SYSTEM = _MACOS_SYSTEM if sys.platform == "darwin" else _LINUX_SYSTEM
# File permissions don't keep these from an owner who is root.
SYSTEM_SECRETS = (
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/ssh",
    "/etc/ssl/private",
)

# In the home folder. Where a tool keeps its login beside its programs, as Cargo does, only the programs.
TOOLCHAINS = (
    *(
        ".pyenv",
        ".local/share/uv/python",
        ".local/share/uv/tools",
        ".local/share/pipx/venvs",
        ".local/pipx/venvs",
    ),
    *("miniconda3", "anaconda3", "miniforge3", "micromamba", ".pixi/bin", ".pixi/envs"),
    *(".nvm", ".config/nvm", ".volta", ".fnm", ".local/share/fnm", ".nodenv", ".bun/bin", ".deno/bin"),
    *(
        ".npm-global/bin",
        ".npm-global/lib",
        ".rustup",
        ".cargo/bin",
        "go/bin",
        "sdk",
        ".goenv",
        ".rbenv",
        ".rvm",
    ),
    *(".sdkman/candidates", ".jenv", ".ghcup", ".opam", ".linuxbrew", ".nix-profile", ".tool-versions"),
    *(".asdf", ".local/share/mise", ".local/bin"),
)
_TOOLCHAIN_VARIABLES = (
    *("PYENV_ROOT", "NVM_DIR", "VOLTA_HOME", "RUSTUP_HOME", "RBENV_ROOT", "ASDF_DIR", "ASDF_DATA_DIR"),
    *("JAVA_HOME", "GOROOT", "DOTNET_ROOT", "DEVELOPER_DIR"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
)
_VARIABLES = frozenset(
    {"PATH", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "TERM", *_TOOLCHAIN_VARIABLES}
    | {f"GIT_{who}_{what}" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
)
# What the runtime looks for on its PATH, and then runs outside.
_OUR_PROGRAMS = (
    *("git", "rg", "bwrap", "nsenter", "bash", "sh", "herdr", "herdr-mcp"),
    *("notify-send", "osascript", "scutil", "systemctl", "launchctl"),
)
_MAX_SYMLINKS = 40


def our_own_code() -> list[str]:
    folders = (os.path.dirname(herdr_mcp.__file__), sys.prefix, sys.base_prefix)
    return list(dict.fromkeys(map(os.path.realpath, folders)))


def our_import_folders() -> list[str]:
    """List where we would find a module that isn't loaded yet, after giving up the current folder.

    That is often a root, and `python -m` or a stray colon in PYTHONPATH puts it first.
    """
    beside_us = os.path.dirname(os.path.dirname(herdr_mcp.__file__))
    with suppress(OSError):  # the current folder may be gone
        current = os.getcwd()
        sys.path[:] = [path for path in sys.path if path == beside_us or os.path.realpath(path) != current]
    return [beside_us, *sys.path]


def our_programs() -> list[str]:
    """List every place where we would find one of the programs that we run."""
    return [
        os.path.abspath(f"{folder or '.'}/{name}") for folder in os.get_exec_path() for name in _OUR_PROGRAMS
    ]


def linked_settings(home: str) -> Iterator[str]:
    """Give the owner's settings that are symlinks, as `~/.zshrc` often is into a checkout of dotfiles."""
    for folder, prefix in ((home, "."), (f"{home}/.config", "")):
        with suppress(OSError), os.scandir(folder) as entries:
            yield from (
                entry.path for entry in entries if entry.is_symlink() and entry.name.startswith(prefix)
            )


def toolchains(home: str, environment: Mapping[str, str]) -> Iterator[str]:
    """Give the places that may hold a toolchain, as spelt. Many won't exist."""
    yield from (f"{home}/{name}" for name in TOOLCHAINS)
    yield from (environment[name] for name in _TOOLCHAIN_VARIABLES if name in environment)
    for folder in map(os.path.normpath, environment.get("PATH", "").split(":")):
        prefix, name = os.path.split(folder)
        if name not in ("bin", "sbin", "shims") or prefix == home:
            continue
        yield folder
        if not folder.startswith(f"{home}/") or os.path.exists(f"{prefix}/pyvenv.cfg"):
            yield from (f"{prefix}/{part}" for part in ("lib", "lib64", "libexec", "include", "pyvenv.cfg"))


def passed_variables(environment: Mapping[str, str], further: Iterable[str]) -> dict[str, str]:
    names = _VARIABLES.union(further)
    return {name: value for name, value in environment.items() if name in names or name.startswith("LC_")}


def trail(path: str) -> list[str]:
    """List each symlink that is passed on the way along a path, and then where it ends."""
    links: list[str] = []
    reached, ahead = "/", path.split("/")[::-1]
    while ahead and len(links) < _MAX_SYMLINKS:
        step = os.path.normpath(os.path.join(reached, ahead.pop()))
        try:
            target = os.readlink(step)
        except (OSError, ValueError):
            reached = step
            continue
        links.append(step)
        ahead += target.split("/")[::-1]
        if target.startswith("/"):
            reached = "/"
    return [*links, reached]
