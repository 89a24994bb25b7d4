import shlex
import sys

import psutil

from tests.support.home import until


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


def wait_for(name):
    """Shell that goes on once a file of that name exists, and gives up if its folder is removed."""
    return f'until [ -e {name} ]; do [ -d "$PWD" ] || exit 99; sleep 0.05; done'


def read_until(mcp, session_id, text):
    def seen():
        page = mcp.ok("herdr_exec_read", session_id=session_id)
        return page if text in page["text"] else None

    return until(seen, repr(text))


def finished(mcp, session_id, **arguments):
    def ended():
        page = mcp.ok("herdr_exec_read", session_id=session_id, **arguments)
        return None if page["running"] else page

    return until(ended, "the command to end")


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def children_with(argument, parent):
    """The children of the process `parent` that have this argument. Others may be ending, or be zombies."""
    processes = psutil.process_iter(["ppid", "cmdline"])
    return [
        one for one in processes if one.info["ppid"] == parent and argument in (one.info["cmdline"] or ())
    ]


def stored_bytes(home):
    return sum(path.stat().st_size for path in (home.config / "commands").glob("*/*.out"))
