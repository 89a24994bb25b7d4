"""A policy as a profile for macOS's Seatbelt. Of the rules that match, the last decides."""

import re
from collections.abc import Iterable, Iterator

from herdr_mcp.policy import protected
from herdr_mcp.workstation.sandbox.policy import SandboxPolicy

# No Launch Services or Apple events, which start programs outside; no keychain, pasteboard or DNS.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(allow process-info* (target same-sandbox))
(allow signal (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.trustd.agent"))
(allow file-read-metadata)
(allow file-read* (literal "/") (literal "/dev") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl
  (require-all (regex "^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex "^/dev/ttys[0-9]+$"))
(allow network-bind network-inbound (local ip "localhost:*"))"""


def profile(policy: SandboxPolicy) -> str:
    private = (f"{policy.private}/home", f"{policy.private}/tmp")
    rules = [_BASE, *_folder_rules(policy, private)]
    for root in policy.writable:
        rules += _name_rules(root)
    # Also in the private folders: Seatbelt doesn't look inside a folder that is moved from there.
    for folder in (*policy.writable, *private):
        rules += _git_rules(folder)
    for folder in policy.git_folders:
        rules += _git_folder_rules(_escaped(folder))
    rules += (f"(deny file-write* (subpath {_text(path)}))" for path in (*policy.protected, *policy.reserved))
    for hidden in policy.hidden:  # its size and date stay readable, by which Git sees that it is unchanged
        rules.append(f"(deny file-read-data file-read-xattr file-write* (subpath {_text(hidden.path)}))")
    on_the_way = {folder for path in (*policy.pinned, *private) for folder in protected.lineage(path)}
    for folder in sorted(on_the_way):
        rules.append(f"(deny file-write-unlink file-write-mode (literal {_text(folder)}))")
    for folder in private:
        rules.append(f"(allow network-bind network-outbound (subpath {_text(folder)}))")
    rules.append("(allow system-socket (socket-domain AF_UNIX))")
    rules += (f'(allow network-outbound (remote ip "localhost:{port}"))' for port in policy.ports)
    return "\n".join(rules) + "\n"


def _folder_rules(policy: SandboxPolicy, private: Iterable[str]) -> Iterator[str]:
    access = dict.fromkeys((*policy.readable, f"{policy.private}/files"), "read")
    access |= dict.fromkeys((*policy.writable, *private), "write")
    access |= dict.fromkeys(policy.closed, "none")
    for path, kind in sorted(access.items()):
        where = f"(subpath {_text(path)})"
        if kind == "none":
            yield f"(deny file-read-data file-read-xattr file-write* {where})"
        else:  # by name, since a rule for one operation outranks any for its whole family
            yield f"(allow file-read* file-read-data file-read-xattr file-map-executable {where})"
            yield f"({'allow' if kind == 'write' else 'deny'} file-write* {where})"


def _name_rules(root: str) -> Iterator[str]:
    below = f"^{_escaped(root)}/(.*/)?"
    packages = "|".join(map(_escaped, sorted(protected.PACKAGE_FOLDERS)))
    not_in_package = f"(require-not (regex {_text(f'{below}({packages})/')}))"
    for name in (*map(_any_case, sorted(protected.NAMES)), f"[^/]*{_any_case(protected.SUFFIX)}"):
        yield f"(deny file-write* (require-all (regex {_text(f'{below}{name}(/|$)')}) {not_in_package}))"


def _git_rules(folder: str) -> Iterator[str]:
    below = f"^{_escaped(folder)}/(.*/)?"
    git_folder = f"{below}([^/]*{_any_case('.git')}|{_any_case('.bare')})"
    yield f"(deny file-write* (regex {_text(f'{git_folder}$')}))"
    head = f"(regex {_text(below + _any_case('head') + '$')})"
    in_git = f"(regex {_text(f'{git_folder}/')})"
    no_folder = "(require-not (vnode-type DIRECTORY))"
    yield f"(deny file-write* (require-all {head} (require-not {in_git}) {no_folder}))"
    yield from _git_folder_rules(git_folder.removeprefix("^"))


def _git_folder_rules(pattern: str) -> Iterator[str]:
    in_worktree = f"({_any_case('worktrees')}/[^/]+/)?"
    nested = f"{in_worktree}({_any_case('modules')}/.+/)?"
    for part in protected.GIT_PARTS:
        yield f"(deny file-write* (regex {_text(f'^{pattern}/{nested}{_any_case(part)}(/|$)')}))"
    yield f"(deny file-write* (require-all (regex {_text(f'^{pattern}/')}) (vnode-type SYMLINK)))"
    # A folder that is moved into one of these places would bring its own `config`.
    places = f"^{pattern}/{in_worktree}({_any_case('modules')}|{_any_case('worktrees')})(/[^/]+)?$"
    yield f"(deny file-write* (regex {_text(places)}))"


def _text(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _escaped(literal: str) -> str:
    return re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", literal)


def _any_case(name: str) -> str:
    return "".join(f"[{char}{char.upper()}]" if char.isalpha() else _escaped(char) for char in name)
