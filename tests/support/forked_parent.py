"""Imports the package, then runs each command that `forked.py` sends to its standard input."""

import gc
import importlib
import json
import os
import signal
import socket
import sys

from herdr_mcp.cli.main import main

SHARED = ("runtime.server", "ops.health.doctor", "edge_server.server", "link.run")


def fork_for_each_request():
    """Returns only in a child, with its request."""
    requests = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        request, descriptors, *_ = socket.recv_fds(requests, 2**20, 4)
        if not request:
            sys.exit()
        if not os.fork():
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return request, descriptors
        for descriptor in descriptors:
            os.close(descriptor)


def stay_behind_to_report(streams, reporting):
    """The test isn't the command's parent, so one process waits for it and passes on how it ended."""
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    if pid := os.fork():
        os.write(reporting, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.setsid()
    os.write(reporting, b"%d\n" % os.getpid())
    os.close(reporting)


if __name__ == "__main__":
    for name in SHARED:
        importlib.import_module(f"herdr_mcp.{name}")
    gc.freeze()
    request, (*streams, reporting) = fork_for_each_request()
    stay_behind_to_report(streams, reporting)
    sys.argv[1:], env, cwd = json.loads(request)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    main()
