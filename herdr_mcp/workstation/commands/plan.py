"""What to run and where, checked so that it can be handed to the operating system."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from functools import cache

from herdr_mcp.contract.results import Json, ToolError

MAX_COMMAND_BYTES = 120 * 1024  # Linux takes 128 KiB in one argument

# Only plain assignments are skipped. Where a value is quoted or computed, the next word may be part of it.
_PROGRAM = re.compile(r"\s*(?:\w+=[\w/.:,+@%=-]*\s+)*([\w/.+~-]+)(?:[\s;|&<>]|\Z)")


@dataclass(frozen=True, slots=True)
class Plan:
    """A command, ready for a keeper."""

    folder: str
    steps: list[list[str]]  # each an argv; a step runs only if the one before succeeded
    text: str  # as a person would type it
    program: str  # a name that is safe to log
    stdin: str | None = None
    tty: bool = False
    environment: dict[str, str] | None = None  # in place of the keeper's
    cell: str | None = None  # the socket of the sandbox that starts each step, on Linux
    notes: Json = field(default_factory=dict)  # further fields for the session's record

    @classmethod
    def of_command(cls, folder: str, command: str) -> "Plan":
        """Plan a command line, which a shell runs."""
        _check(command, [command])
        found = _PROGRAM.match(command[:4096])
        return cls(folder, [[_shell(), "-c", "--", command]], command, _name(found[1] if found else "sh"))

    @classmethod
    def of_steps(cls, folder: str, steps: list[list[str]]) -> "Plan":
        """Plan programs that run one after another, with no shell."""
        for argv in steps:
            _check(argv[0], argv)
        # A whole command line given as the program must not reach the audit log.
        program = _name(steps[0][0].split()[0].partition("=")[0])
        return cls(folder, steps, " && ".join(map(shlex.join, steps)), program)


@cache
def _shell() -> str:
    """Find bash, or else sh. Models write bash, which Debian's sh is not."""
    return shutil.which("bash", path="/bin:/usr/bin") or shutil.which("bash") or "/bin/sh"


def _name(program: str) -> str:
    return os.path.basename(program)[:64]


def _check(program: str, words: list[str]) -> None:
    if not program.strip():
        raise ToolError("invalid_params", "There is nothing to run: the command or program is empty.")
    try:
        encoded = b" ".join(map(os.fsencode, words))
    except UnicodeEncodeError:
        encoded = b"\0"
    if b"\0" in encoded:
        raise ToolError("invalid_params", "A command can't hold a NUL or half of a surrogate pair.")
    if len(encoded) > MAX_COMMAND_BYTES:
        hint = "Write it to a file with herdr_fs_write, and run that."
        raise ToolError("invalid_params", f"A command can be up to {MAX_COMMAND_BYTES >> 10} KiB.", hint=hint)
