"""What a command finds in its environment: the login shell's PATH, and none of our secrets."""

import asyncio
import os
import pwd
import re
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress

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
# Through sh, so that fish and other shells with their own idea of $PATH give the exported one.
_PRINT_PATH = """/bin/sh -c 'printf "<herdr-mcp-%s>%s</herdr-mcp-path>" path "$PATH"'"""
_PRINTED_PATH = re.compile(rb"<herdr-mcp-path>([^\0]*?)</herdr-mcp-path>")

log = get_logger("commands")


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if name not in SECRET_VARIABLES and name != marks.VARIABLE and not _OUR_TOKEN.search(value)
    }


async def command_environment() -> dict[str, str]:
    """A service manager gives us a bare PATH, so the login shell's goes first."""
    environment = without_secrets(os.environ)
    shell = environment.get("SHELL") or _account_shell()
    # Version managers such as nvm set PATH only in interactive shells. Some set-ups can't run as one.
    login = await _ask(shell, ("-l", "-i"), environment) or await _ask(shell, ("-l",), environment)
    if not login:
        log.warning("the login shell didn't give its PATH, so commands get the runtime's", shell=shell)
    folders = f"{login}:{environment.get('PATH', os.defpath)}".split(":")
    return environment | {"PATH": ":".join(dict.fromkeys(filter(None, folders)))}


def _account_shell() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh"
    return "/bin/sh"


async def _ask(shell: str, flags: tuple[str, ...], environment: dict[str, str]) -> str:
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
                *(shell, *flags, "-c", _PRINT_PATH),
                env=environment,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=writing,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        finally:
            os.close(writing)
        async with asyncio.timeout(SHELL_TIMEOUT_S):
            return await _printed_path(output)
    except (OSError, TimeoutError):
        return ""
    finally:
        transport.close()
        if process:
            await _end(process)


async def _printed_path(output: asyncio.StreamReader) -> str:
    printed = b""
    while len(printed) < _MAX_SHELL_OUTPUT_BYTES and (chunk := await output.read(64 * 1024)):
        printed += chunk
        if found := _PRINTED_PATH.search(printed):
            return os.fsdecode(found[1])
    return ""


async def _end(process: asyncio.subprocess.Process) -> None:
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 0.25)
    finally:
        if process.returncode is None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
