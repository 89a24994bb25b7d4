"""One runtime per test module, serving a folder in which each test makes its own."""

import tempfile
from pathlib import Path

import pytest

from tests.support.home import Home
from tests.support.runtime import ServedRuntime


@pytest.fixture(scope="module")
def served():
    with Home() as home:
        (home.path / "code").mkdir()
        with ServedRuntime(home, home.path / "code") as runtime:
            runtime.root = home.path / "code"
            yield runtime


@pytest.fixture
def mcp(served):
    return served.mcp


@pytest.fixture
def folder(served):
    return Path(tempfile.mkdtemp(dir=served.root))
