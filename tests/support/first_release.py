"""The first release, taken from Git's history and run for real, with this checkout's dependencies."""

import atexit
import functools
import shutil
import subprocess
import tempfile
import venv
from pathlib import Path

from tests.support.home import CHECKOUT, missing
from tests.support.releases import DEPENDENCIES

COMMIT = "17a414e"


@functools.cache
def first_release():
    """The folder of its source. `.venv/bin/python` in it imports that source."""
    archive = subprocess.run(["git", "-C", CHECKOUT, "archive", COMMIT], capture_output=True)
    if archive.returncode:
        missing(f"the Git history back to {COMMIT}")
    source = Path(tempfile.mkdtemp(prefix="hm-first-")).resolve()
    atexit.register(shutil.rmtree, source, ignore_errors=True)
    subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
    venv.create(source / ".venv", symlinks=True)
    (site_packages,) = source.glob(".venv/lib/*/site-packages")
    (site_packages / "release.pth").write_text(f"{source}\n{DEPENDENCIES}\n")
    return source


def first_release_program():
    """Its command line, for `home.program`."""
    return [str(first_release() / ".venv/bin/python"), "-P", "-m", "herdr_mcp"]
