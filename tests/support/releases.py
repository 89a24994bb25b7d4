"""Other releases of herdr-mcp, made by editing a copy of this one. They install with no network."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from herdr_mcp import __version__
from tests.support.home import CHECKOUT

DEPENDENCIES = sysconfig.get_path("purelib")
# pip reads PIP_NO_BUILD_ISOLATION backwards. PYTHONPATH lends it the build backend.
OFFLINE = {
    "PIP_NO_INDEX": "1",
    "PIP_RETRIES": "0",
    "PIP_NO_DEPS": "1",
    "PIP_IGNORE_INSTALLED": "1",
    "PIP_NO_BUILD_ISOLATION": "0",
    "PIP_NO_CACHE_DIR": "1",
    "PIP_COMPILE": "0",  # what is used is compiled when it is imported
    "PYTHONPATH": DEPENDENCIES,
}


class Release:
    def __init__(self, home, version):
        self.home = home
        self.source = Path(tempfile.mkdtemp(prefix="the source; [1] ", dir=home.base))
        for name in ("herdr_mcp", "edge-worker", "extension"):
            skipped = shutil.ignore_patterns("__pycache__", "python_modules", ".*")
            shutil.copytree(CHECKOUT / name, self.source / name, ignore=skipped)
        for name in ("pyproject.toml", "README.md", "constraints.txt"):
            shutil.copy(CHECKOUT / name, self.source)
        # Its dependencies are borrowed. A path line doesn't bring this checkout along.
        (self.source / "borrowed.pth").write_text(DEPENDENCIES)
        self.edit("pyproject.toml", "force-include]\n", 'force-include]\n"borrowed.pth" = "borrowed.pth"\n')
        self.edit("herdr_mcp/__init__.py", __version__, version)

    def edit(self, name, old, new):
        text = (self.source / name).read_text()
        assert old in text, f"{name} no longer has {old!r}"
        (self.source / name).write_text(text.replace(old, new, 1))
        return self

    def append(self, name, lines):
        with (self.source / name).open("a") as file:
            file.write(f"\n{lines}\n")
        return self

    def with_migration(self, *, shuts_out_older=False):
        statements = ["ALTER TABLE calls ADD COLUMN later TEXT"]
        migration = f"MIGRATIONS.append(Migration({statements}, shuts_out_older={shuts_out_older}))"
        return self.append("herdr_mcp/runtime/journal.py", migration)

    def wheel(self):
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel"]
        subprocess.run(build, cwd=self.source, check=True, capture_output=True)
        return next((self.source / "dist").glob("*.whl"))

    def commit(self):
        """Gives its Git URL."""
        for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Release"]):
            self.home.git(self.source, *step)
        return f"git+{self.source.as_uri()}"

    def python(self):
        """An interpreter that imports it, without the cost of an installation."""
        for compiled in (CHECKOUT / "herdr_mcp").rglob("__pycache__"):  # still good for each unedited file
            if (copy := self.source / compiled.relative_to(CHECKOUT)).parent.is_dir():
                shutil.copytree(compiled, copy, ignore=shutil.ignore_patterns("*.pyc.*"))
        venv.create(prefix := self.source / ".venv", symlinks=True)
        (site_packages,) = prefix.glob("lib/*/site-packages")
        (site_packages / "release.pth").write_text(f"{self.source}\n{DEPENDENCIES}\n")
        return str(prefix / "bin/python")
