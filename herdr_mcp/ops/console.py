"""The terminal that `up` runs in: what to do next, and approving a client by typing its code."""

import asyncio
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from urllib.parse import urlsplit

from herdr_mcp.contract.callers import SCOPES
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable
from herdr_mcp.core.settings import Settings
from herdr_mcp.net import approvals
from herdr_mcp.net.addresses import is_loopback
from herdr_mcp.net.edge_client import EdgeClient
from herdr_mcp.ops import connectors
from herdr_mcp.ops.up import Chain

Say = Callable[[str], None]

_NO_ROOTS = "none yet; restart with --root DIR, or open a Herdr pane in a project"
_LOCAL_ONLY = """\
That URL works on this computer only. A web client such as ChatGPT needs a public address:
  - run a tunnel to port {port}, and restart with --public-url https://YOUR-TUNNEL; or
  - put the edge on Cloudflare's free plan with `herdr-mcp worker bootstrap`.
"""
_NEXT = """\
Next, add the MCP URL to your client and choose OAuth. A browser page will show a six-digit code.
Type it here, or into `herdr-mcp connector approve` to limit what the client may do. Ctrl-C stops."""


def welcome(chain: Chain) -> str:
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


async def take_approvals(settings: Settings, say: Say) -> None:
    """Returns when standard input ends."""
    lines = _typed_lines()
    while (typed := await lines.get()) is not None:
        if not typed:
            continue
        try:
            await _decide(EdgeClient.enrolled(settings), typed, lines, say)
        except UserError as error:
            say(printable(str(error)))


async def _decide(client: EdgeClient, code: str, lines: "asyncio.Queue[str | None]", say: Say) -> None:
    request, choice = await approvals.look_up(client, code), connectors.Choice()
    say("\n".join(connectors.describe_request(request, choice)))
    if os.isatty(0):  # a script that writes a code has nobody to ask
        say(f"Approve it? Only if you started this yourself. [y/n, or some of: {' '.join(SCOPES)}]")
        answer = (await lines.get() or "").lower()
        if answer in ("n", "no"):
            await approvals.deny(client, request["request_id"])
            raise UserError("Denied.")
        if answer not in ("y", "yes"):
            named = answer.replace(",", " ").split()
            if not named or not set(named) <= set(SCOPES):
                raise UserError("Not approved. The request is still waiting; type its code to try again.")
            choice = connectors.read_choice(tuple(named), (), ())
    connector = await connectors.approve(client, code, request, choice)
    say(printable(f"Approved. To end it: herdr-mcp connector revoke {connector['connector_id']}"))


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
