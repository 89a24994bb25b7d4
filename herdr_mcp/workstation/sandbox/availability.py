"""Whether commands can be confined on this computer, and what to do if not."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from herdr_mcp.contract.results import ToolError

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_OLDEST_LINUX = (5, 10)  # a supervisor must be able to answer a system call with an open file
_TRIAL_S = 20
_INSTALL = (
    "Install the bubblewrap package: `sudo apt install bubblewrap`, `sudo dnf install bubblewrap` "
    "or `sudo pacman -S bubblewrap`."
)
_APPARMOR = (
    "On Ubuntu, load AppArmor's profile for it: `sudo apt install apparmor-profiles && sudo install -m 644 "
    "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
    "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`."
)
_NAMESPACES = "Allow unprivileged user namespaces. In a container, that is an option of the container."


class Problem(NamedTuple):
    message: str
    fix: str

    def error(self) -> ToolError:
        return ToolError("sandbox_unavailable", f"{self.message} Nothing ran.", hint=self.fix)


def sandbox_problem() -> Problem | None:
    """Say why no sandbox works here, or None if one does. It blocks while it starts an empty one."""
    if sys.platform == "darwin":
        trial = [SANDBOX_EXEC, "-p", "(version 1) (allow default)", "/usr/bin/true"]
        if complaint := _complaint_of(trial):
            return Problem(
                f"Seatbelt doesn't start: {complaint}.", "Run herdr-mcp outside any other sandbox."
            )
        return None
    if problem := _kernel_problem():
        return problem
    if not (bwrap := shutil.which("bwrap")):
        return Problem("The sandbox needs bubblewrap, which isn't installed.", _INSTALL)
    if not shutil.which("nsenter"):
        return Problem("The sandbox needs nsenter, which isn't installed.", "Install the util-linux package.")
    namespaces = ("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc")
    mounts = ("--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
    complaint = _complaint_of([bwrap, *namespaces, *mounts, "/bin/sh", "-c", ":"])
    return bubblewrap_problem(complaint) if complaint else None


def bubblewrap_problem(complaint: str) -> Problem:
    """Find the fix for what bubblewrap printed as it failed."""
    fix = "Run `herdr-mcp doctor`."
    if re.search("uid map|RTM_NEWADDR", complaint):
        fix = _APPARMOR
    elif re.search("namespace|mount proc", complaint):
        fix = _NAMESPACES
    return Problem(f"The sandbox doesn't start: {complaint.rstrip('.')}.", fix)


def _kernel_problem() -> Problem | None:
    system = os.uname()
    version = tuple(map(int, re.findall(r"\d+", system.release)[:2]))
    if system.sysname != "Linux" or system.machine not in ("x86_64", "aarch64") or version < _OLDEST_LINUX:
        message = f"There is no sandbox for {system.sysname} {system.release} on {system.machine}."
        return Problem(message, "Use macOS, or Linux 5.10 or later on x86-64 or ARM64.")
    with suppress(OSError):
        if int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text()) > 1:
            message = "The sandbox must read its commands' system calls, which this kernel forbids."
            return Problem(message, "Set the sysctl kernel.yama.ptrace_scope to 1.")
    return None


def _complaint_of(argv: list[str]) -> str | None:
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TRIAL_S, cwd="/")
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode == 0:
        return None
    return done.stderr.decode(errors="replace").strip()[-300:] or f"exit code {done.returncode}"
