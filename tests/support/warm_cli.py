"""The real command line, forked from a process that has already imported it.

Each run has a process, environment and folder of its own. Only the imports are shared, and they are most
of what a short command costs. `Home.run` starts from nothing, so it is what finds a missing import.
"""

import atexit
import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

PARENT = """\
import gc, json, os, sys
import herdr_mcp.cli.doctor, herdr_mcp.ops.health.doctor
from herdr_mcp.cli.main import main
gc.freeze()
for line in sys.stdin:
    args, env, cwd, folder = json.loads(line)
    if not (pid := os.fork()):
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for number in (1, 2):
            os.dup2(os.open(f"{folder}/{number}", os.O_WRONLY | os.O_CREAT), number)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        sys.argv[1:] = args
        main()
    print(os.waitpid(pid, 0)[1], flush=True)
"""


@functools.cache
def _parent():
    parent = subprocess.Popen([sys.executable, "-c", PARENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(parent.communicate)
    return parent


def warm_json(home, *args, env=None):
    """As `home.json`. macOS's own libraries don't survive a fork, so there it is just that."""
    if sys.platform == "darwin" or home.program != [sys.executable, "-m", "herdr_mcp"]:
        return home.json(*args, env=env)
    parent = _parent()
    with tempfile.TemporaryDirectory(dir=home.base) as folder:
        request = [[*map(str, args), "--json"], home.env | (env or {}), str(home.path), folder]
        parent.stdin.write(json.dumps(request).encode() + b"\n")
        parent.stdin.flush()
        try:
            assert parent.stdout.readline()
        except BaseException:  # a timeout; the late answer would be taken for the next run's
            _parent.cache_clear()
            parent.kill()
            raise
        printed = Path(folder, "1").read_text()
        assert printed, Path(folder, "2").read_text()
    return json.loads(printed)
