"""What a command finds in its environment: what the login shell sets, and none of our secrets."""

import asyncio
import os
import pwd
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile

from herdr_mcp.contract.callers import SECRET_PREFIX
from herdr_mcp.core.logs import get_logger
from herdr_mcp.core.settings import DEFINITIONS
from herdr_mcp.workstation.commands import marks

SHELL_TIMEOUT_S = 5.0
_MAX_SHELL_OUTPUT_BYTES = 1024 * 1024

SECRET_VARIABLES = frozenset(
    {item.variable for item in DEFINITIONS.values() if item.secret}
    | {"CLOUDFLARE_API_TOKEN", "CLOUDFLARE_API_KEY", "CF_API_TOKEN", "CF_API_KEY"}
)
_OUR_TOKEN = re.compile(rf"^{SECRET_PREFIX}|{SECRET_PREFIX}[\w.-]{{40}}")  # alone, or as in a header
# Run by the owner's shell, whichever it is, so this has no syntax but quotes. The marks are built
# from parts, in case the shell echoes its input.
_PRINT = """/bin/sh -c 'printf "<herdr-mcp-%s>" env; /usr/bin/env -0; printf "</herdr-mcp-%s>" env'"""
_PRINTED = re.compile(rb"<herdr-mcp-env>(.*?)</herdr-mcp-env>", re.DOTALL)
_SHELLS_BOOKKEEPING = frozenset({"_", "PWD", "OLDPWD", "SHLVL", "PS1", "PS2", "PROMPT_COMMAND", "TERM"})
_SYSTEM_FOLDER = re.compile(r"(/usr|/usr/local|/opt/homebrew)?/s?bin/?")
_ACTIVE_ENVIRONMENTS = ("VIRTUAL_ENV", "CONDA_PREFIX")

log = get_logger("commands")


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Drop our secret settings, and any variable that holds one of our tokens."""
    return {
        name: value
        for name, value in environment.items()
        if name not in SECRET_VARIABLES and name != marks.VARIABLE and not _OUR_TOKEN.search(value)
    }


async def command_environment() -> dict[str, str]:
    """Add what the login shell sets to our own variables, since a service manager gives us few."""
    ours = without_secrets(os.environ)
    shell = ours.get("SHELL") or _account_shell()
    if shell.endswith("csh"):  # it takes -l only as its one argument
        login = await _ask([shell, "-l"], ours, typed=f"{_PRINT}\n")
    else:
        # Version managers such as nvm work only in interactive shells. Some set-ups can't run as one.
        login = await _ask([shell, "-l", "-i", "-c", _PRINT], ours)
        login = login or await _ask([shell, "-l", "-c", _PRINT], ours)
    if not login:
        log.warning("the login shell didn't give its variables, so commands get the runtime's", shell=shell)
    added = {name: value for name, value in without_secrets(login).items() if name not in _SHELLS_BOOKKEEPING}
    return added | ours | {"PATH": _merged_path(ours, login.get("PATH", ""))}


def _merged_path(ours: Mapping[str, str], login_path: str) -> str:
    """Order the folders: an active virtual environment, what either side puts before the system's, the rest.

    A login profile often resets PATH, which alone would put /usr/bin before the owner's choices.
    """
    own, login = ours.get("PATH", os.defpath).split(":"), login_path.split(":")
    active = [f"{ours[name]}/bin" for name in _ACTIVE_ENVIRONMENTS if name in ours]
    first = [folder for folder in own if folder in active]
    for folders in (login, own):
        first += takewhile(lambda folder: not _SYSTEM_FOLDER.fullmatch(folder), folders)
    return ":".join(dict.fromkeys(filter(None, [*first, *login, *own])))


def _account_shell() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    return "/bin/sh"


async def _ask(argv: list[str], environment: dict[str, str], typed: str = "") -> dict[str, str]:
    """Run a shell, and return the variables that it prints; none if it fails or takes too long."""
    # A pipe of our own: asyncio would wait for it to close, and a profile may leave a daemon holding it.
    reading, writing = os.pipe()
    output = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(output), os.fdopen(reading, "rb", buffering=0)
    )
    process = None
    try:
        try:
            process = await asyncio.create_subprocess_exec(
                *argv,
                env=environment,
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=writing,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        finally:
            os.close(writing)
        if process.stdin:
            process.stdin.write(typed.encode())
            process.stdin.close()
        async with asyncio.timeout(SHELL_TIMEOUT_S):
            return await _printed_variables(output)
    except (OSError, TimeoutError):
        return {}
    finally:
        transport.close()
        if process:
            await _end(process)


async def _printed_variables(output: asyncio.StreamReader) -> dict[str, str]:
    printed = b""
    while len(printed) < _MAX_SHELL_OUTPUT_BYTES and (chunk := await output.read(64 * 1024)):
        printed += chunk
        if found := _PRINTED.search(printed):
            entries = (entry.partition("=") for entry in os.fsdecode(found[1]).split("\0"))
            return {name: value for name, _, value in entries if name}
    return {}


async def _end(process: asyncio.subprocess.Process) -> None:
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 0.25)
    finally:
        if process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
