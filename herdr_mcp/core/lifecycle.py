"""Running a part in the foreground until it is told to stop."""

import asyncio
import errno
import signal
import socket
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from herdr_mcp.core.errors import UserError

BACKLOG = 512
# asyncio takes `backlog` for the accepts to try in a row too. With no descriptor left it sets a timer for
# each, and they multiply. So a server is started with this, and its socket is then given `BACKLOG`.
ACCEPTS_AT_ONCE = 1


def run_until_signalled(main: Coroutine[Any, Any, object]) -> None:
    """Run `main` until Ctrl-C, SIGTERM or SIGHUP cancels it. It then cleans up, and that is a success."""

    async def supervise() -> None:
        task = asyncio.ensure_future(main)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(supervise())


def listen(host: str, port: int, *, flag: str) -> socket.socket:
    """Return a listening TCP socket, or raise UserError. `flag` is the option that picks another port."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(f"Port {port} is taken by another program; choose another with {flag}.") from None
        raise UserError(f"Can't listen on {host}:{port}: {error.strerror}.") from None
