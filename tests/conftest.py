import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from herdr_mcp.workstation.sandbox.availability import sandbox_problem
from tests.support.home import REAL_HERDR, Home, is_personal, missing
from tests.support.workerd import Workerd

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Hypothesis also draws literals from whichever of our modules are loaded, so that a test's examples would
# depend on the tests that ran before it. It has no setting for that.
providers.is_local_module_file = lambda _path: False
Home.forks = True
Workerd.optimises = False

# Run inside a Herdr pane or behind a proxy, the tests would otherwise reach the developer's own.
for name in [name for name in os.environ if is_personal(name)]:
    del os.environ[name]
if REAL_HERDR:  # xdist starts its workers after this, so they never see HERDR_BIN
    os.environ["REAL_HERDR"] = REAL_HERDR

# Started with `&` or nohup, we ignore these, and so would every process that the tests start.
for number, handler in ((signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, signal.SIG_DFL)):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, handler)


def pytest_collection_modifyitems(items):
    """The folders with the longest files go first, so that no core idles while the last one ends."""
    slow = {"generations", "extension", "worker", "chain", "services", "health"}
    items.sort(key=lambda item: item.path.parent.name not in slow)


@pytest.fixture
def home():
    with Home() as created:
        yield created


@pytest.fixture(scope="session")
def working_sandbox():
    if problem := sandbox_problem():
        missing(f"{problem.message} A working sandbox")
