"""The keeper of one visible command. It is the pane's only program, so the pane closes when it leaves.

Standard library only, like `keeper`.
"""

import json
import os
import select
import signal
import termios
from contextlib import suppress

from herdr_mcp.workstation.commands import record
from herdr_mcp.workstation.commands.job import Job
from herdr_mcp.workstation.commands.keeper import Loop

LINGER_S = 600


def main(store: str) -> None:
    """Run the request in a session's folder, passing on the pane's signals to it."""
    loop = Loop()
    try:
        with open(f"{store}/{record.PANE_REQUEST}", "rb") as file:
            request = json.load(file)
        job = Job(request, loop.selector, on_output=_show)  # locks the record before the claim is seen
        os.unlink(f"{store}/{record.PANE_REQUEST}")
    except FileNotFoundError:  # taken back, or run already
        return
    for name in request["unset"]:
        os.environ.pop(name, None)
    # The command has a session of its own, so Ctrl-C and the closing of the pane must be passed on.
    passed_on = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM)
    for number in passed_on:
        signal.signal(number, lambda number, _: job.signal(number))
    signal.signal(signal.SIGTSTP, lambda *_: None)  # there is no shell to resume us
    _show(f"\x1b[2J\x1b[H{request['title']}\n".encode())
    loop.jobs.append(job)
    job.start()
    while job.exit_code is None:
        loop.turn()
    for number in passed_on:
        signal.signal(number, signal.SIG_DFL)
    if not job.closed:
        _show(f"\n[exit code {job.exit_code}; something that it started is still running]\n".encode())
    while not job.closed:
        loop.turn()
    with suppress(termios.error):  # the pane has been closed
        termios.tcflush(0, termios.TCIFLUSH)
        _show(f"\n[exit code {job.exit_code}; closes on Enter or in {LINGER_S // 60} minutes]\n".encode())
        select.select([0], [], [], LINGER_S)


def _show(data: bytes) -> None:
    with suppress(OSError):
        while data:
            data = data[os.write(1, data) :]
