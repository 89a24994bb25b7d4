"""Holds `bin/test --quick` to its word: every package is touched, and no browser or workerd starts."""

import re

import pytest

from tests.support.home import CHECKOUT
from tests.support.workerd import workerd_binary

LINES = (CHECKOUT / "tests/quick.txt").read_text().splitlines()
FILES = {CHECKOUT / line.partition("::")[0] for line in LINES if line and not line.startswith("#")}


def packages_imported_by(path):
    """Name the packages that a test file imports, itself or through a helper that it imports."""
    source = path.read_text()
    helpers = [CHECKOUT / f"{name.replace('.', '/')}.py" for name in re.findall(r"from (tests\.\S+)", source)]
    source += "".join(helper.read_text() for helper in helpers if helper.exists())
    return set(re.findall(r"^from herdr_mcp\.(\w+)", source, re.M))


def test_the_quick_tests_use_every_package_and_the_extension():
    packages = {path.parent.name for path in CHECKOUT.glob("herdr_mcp/*/__init__.py")}
    assert "contract" in packages
    assert packages - set().union(*map(packages_imported_by, FILES)) == set()
    assert CHECKOUT / "tests/extension/test_rules.py" in FILES


def test_a_quick_run_refuses_to_start_workerd(monkeypatch):
    monkeypatch.setenv("QUICK_TESTS", "1")
    with pytest.raises(pytest.fail.Exception, match="workerd"):
        workerd_binary()
