"""Runs the JavaScript unit tests in rules/, which need no browser."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.home import missing

FILES = sorted(Path(__file__).with_name("rules").glob("*.test.js"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_rules(path):
    node = shutil.which("node") or missing("Node")
    done = subprocess.run([node, "--test", "--test-reporter=tap", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "# pass 0" not in done.stdout
