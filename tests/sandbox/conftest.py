import pytest

from herdr_mcp.workstation.sandbox.availability import sandbox_problem
from tests.support.home import missing


@pytest.fixture(scope="session")
def working_sandbox():
    if problem := sandbox_problem():
        missing(f"{problem.message} A working sandbox")
