"""The repository that is measured: the sources of the installed packages, which constraints.txt pins."""

import sysconfig
import time
from pathlib import Path

FILE = "click/core.py"
FOLDER = "aiohttp"
_SETTLE_S = 2.1  # what changed more recently than this is never taken from a cache


def sources():
    packages = Path(sysconfig.get_path("purelib"))
    found = sorted(path for path in packages.rglob("*.py*") if path.suffix in (".py", ".pyi"))
    # Only some installers put these there.
    kept = (path for path in found if path.relative_to(packages).parts[0] not in ("pip", "setuptools"))
    return {str(path.relative_to(packages)): path.read_bytes() for path in kept}


def make_repository(home, files=None, name="project"):
    root = home.repository(name, files or sources())
    time.sleep(_SETTLE_S)
    return root


def first_lines(path, count=200):
    return "".join(path.read_text().splitlines(keepends=True)[:count])
