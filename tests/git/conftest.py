import itertools
from types import SimpleNamespace

import pytest

from tests.support.home import Home
from tests.support.runtime import ServedRuntime


@pytest.fixture(scope="module")
def served():
    with Home() as home:
        (home.path / "code").mkdir()
        with ServedRuntime(home, home.path / "code") as runtime:
            yield SimpleNamespace(home=home, runtime=runtime, numbers=itertools.count())


class Checkout:
    def __init__(self, served, root):
        self._served = served
        self.root = root

    def git(self, *args):
        return self._served.home.git(self.root, *args)

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, message, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "-m", message)
        return self.git("rev-parse", "HEAD").strip()

    def add_submodule(self, other, name):
        self.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", other.root, name)
        self.commit(f"Add {name}")
        return self.at(self.root / name)

    def at(self, root):
        return Checkout(self._served, root)

    def call(self, action, **arguments):
        return self._served.runtime.mcp.call("herdr_git", root=str(self.root), action=action, **arguments)

    def output(self, action, **arguments):
        result = self.call(action, **arguments)
        assert result["ok"], result
        return result["output"]


@pytest.fixture
def checkout(served):
    """Makes a new repository inside the served root, with `files` committed."""
    return lambda files=None: Checkout(served, served.home.repository(f"p{next(served.numbers)}", files))
