"""The terminal that `up` runs in: what to do next, and approving a client by typing its code."""

import asyncio
import os
import signal
import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from urllib.parse import urlsplit

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import is_loopback
from herdr_mcp.ops import approving
from herdr_mcp.ops.connectors import Choice
from herdr_mcp.ops.up import Chain

_NO_ROOTS = "none yet; restart with --root DIR, or open a Herdr pane in a project"
_LOCAL_ONLY = """\
That URL works on this computer only. A web client such as ChatGPT needs a public address:
  - run a tunnel to port {port}, and restart with --public-url https://YOUR-TUNNEL; or
  - put the edge on Cloudflare's free plan with `herdr-mcp worker bootstrap`.
"""
_NEXT = """\
Next, add the MCP URL to your client and choose OAuth. A browser page will show a six-digit code.
Type it here, or into `herdr-mcp connector approve --root DIR` to limit its roots. Ctrl-C stops."""


def welcome(chain: Chain) -> str:
    """Write what `up` prints once it is ready: its URLs, its roots and what to do next."""
    roots = "\n             ".join(map(printable, chain.roots)) or _NO_ROOTS
    url = urlsplit(chain.mcp_url)
    lines = [
        f"herdr-mcp is up{' in read-only mode' if chain.readonly else ''}.\n",
        f"  MCP URL    {chain.mcp_url}",
        f"  Serving    {roots}",
        f"  Local URL  {chain.local_mcp_url} (no OAuth; `herdr-mcp token` prints its bearer)\n",
    ]
    if is_loopback(url.hostname or ""):
        lines.append(_LOCAL_ONLY.format(port=url.port))
    return "\n".join([*lines, _NEXT])


async def take_approvals(settings: Settings, say: approving.Say) -> None:
    """Approve the client of each code that is typed, until standard input ends."""
    lines = _typed_lines()

    async def ask(question: str) -> str | None:
        say(question)
        return await lines.get()

    while (typed := await lines.get()) is not None:
        if not typed:
            continue
        try:
            # A script that writes a code has nobody to ask.
            connector = await approving.approve(settings, typed, Choice(), say, ask if os.isatty(0) else None)
            say(approving.approved_line(connector))
        except approving.Undecided:
            say("Not approved. The request is still waiting; type its code to try again.")
        except UserError as error:
            say(printable(str(error)))


def _typed_lines() -> "asyncio.Queue[str | None]":
    """Read in a thread, since standard input may be a terminal, a pipe or a file. None is its end."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[str | None] = asyncio.Queue(1)

    def deliver(line: str | None) -> None:
        asyncio.run_coroutine_threadsafe(lines.put(line), loop).result()

    def read() -> None:
        # Blocked, it makes a background job's read fail rather than stop the whole process.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTTIN})
        pending = b""
        with suppress(RuntimeError, CancelledError):  # the loop has ended
            while chunk := _read_stdin():
                *complete, pending = (pending[-1000:] + chunk).split(b"\n")
                for line in complete:
                    deliver(line.decode(errors="replace").strip())
            deliver(pending.decode(errors="replace").strip())
            deliver(None)

    threading.Thread(target=read, daemon=True).start()
    return lines


def _read_stdin() -> bytes:
    while True:
        try:
            return os.read(0, 4096)
        except OSError:
            if not os.isatty(0):
                return b""
            time.sleep(1)  # until `fg`
