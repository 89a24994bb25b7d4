"""Making and comparing folders of files."""

import os
import stat
import tempfile
from pathlib import Path


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def fresh(parent, files):
    return fill(Path(tempfile.mkdtemp(dir=parent)), files)


def picture(folder):
    """Every name below it, with its mode and its bytes or link target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = (
                path.read_bytes() if stat.S_ISREG(mode) else os.readlink(path) if path.is_symlink() else None
            )
            found[str(path.relative_to(folder))] = (mode, content)
    return found


def envelope(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])
