"""A real mounted disk that, like a Mac's, keeps a name's spelling but ignores its case and Unicode form.

Run as a program, it serves a folder through FUSE until it is sent SIGTERM. Given a `watch` folder, it
lists the thread behind each request in `watch/askers`, and answers none while `watch/stalled` exists.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unicodedata import normalize


@contextmanager
def case_blind_disk(mount_point, watch=""):
    from tests.support.home import missing, until

    if sys.platform == "darwin":
        yield Path(mount_point)
        return
    if not shutil.which("fusermount3") or not os.access("/dev/fuse", os.R_OK | os.W_OK):
        missing("FUSE")
    with tempfile.TemporaryDirectory() as store:
        server = subprocess.Popen([sys.executable, "-P", __file__, store, mount_point, watch])
        try:
            until(lambda: os.path.ismount(mount_point) or server.poll() is not None, "the mount")
            if server.poll() is not None:
                missing("FUSE that may mount")
            yield Path(mount_point)
        finally:
            server.terminate()
            server.wait()


def serve(store, mount_point, watch):
    import mfusepy

    def key(name):
        return normalize("NFD", name).casefold()

    def find(path):
        if watch:
            with open(f"{watch}/askers", "a") as askers:
                print(mfusepy.fuse_get_context()[2], file=askers)
            while os.path.exists(f"{watch}/stalled"):
                time.sleep(0.01)
        found = store
        for name in filter(None, path.split("/")):
            found += "/" + next((entry for entry in os.listdir(found) if key(entry) == key(name)), name)
        return found

    def on_path(action):
        return lambda _, path, *rest: action(find(path), *rest) or 0

    class Disk(mfusepy.Operations):
        use_ns = True
        chmod, chown, mkdir, rmdir, unlink = map(
            on_path, (os.chmod, os.lchown, os.mkdir, os.rmdir, os.unlink)
        )

        def getattr(self, path, fh=None):
            status = os.lstat(find(path))
            fields = {
                name: getattr(status, f"st_{name}") for name in ("mode", "ino", "nlink", "size", "uid", "gid")
            }
            fields |= {name: getattr(status, f"st_{name}_ns") for name in ("atime", "mtime", "ctime")}
            return {f"st_{name}": value for name, value in fields.items()}

        def readdir(self, path, fh):
            return [(name, self.getattr(f"{path}/{name}"), 0) for name in os.listdir(find(path))]

        def readlink(self, path):
            return os.readlink(find(path))

        def symlink(self, path, target):
            return os.symlink(target, find(path)) or 0

        def link(self, path, existing):
            return os.link(find(existing), find(path), follow_symlinks=False) or 0

        def rename(self, old, new):
            return os.rename(find(old), find(new)) or 0

        def open(self, path, flags):
            return os.open(find(path), flags)

        def create(self, path, mode, flags):
            return os.open(find(path), os.O_RDWR | os.O_CREAT, mode)

        def read(self, path, size, offset, fh):
            return os.pread(fh, size, offset)

        def write(self, path, data, offset, fh):
            return os.pwrite(fh, data, offset)

        def truncate(self, path, length, fh=None):
            return os.truncate(find(path), length) or 0

        def release(self, path, fh):
            return os.close(fh) or 0

    uncached = {"entry_timeout": 0, "attr_timeout": 0, "negative_timeout": 0}
    mfusepy.FUSE(Disk(), mount_point, foreground=True, nothreads=True, use_ino=True, **uncached)


if __name__ == "__main__":
    serve(*sys.argv[1:])
