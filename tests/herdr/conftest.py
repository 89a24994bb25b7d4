from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest

from herdr_mcp.core.settings import Settings
from herdr_mcp.herdr.view import LiveView
from tests.support.herdr import Herdr, StandInHerdr, herdr_for
from tests.support.home import Home
from tests.support.runtime import ServedRuntime


@pytest.fixture
def herdr(home):
    """The real Herdr when HERDR_BIN is set."""
    with herdr_for(home) as running:
        yield running


@pytest.fixture(params=["0.8.2", "0.9.4"])
def stand_in(home, request):
    """For faults, which the real one can't be asked to have."""
    with StandInHerdr(home, version=request.param) as running:
        yield running


@pytest.fixture
def live_view(home):
    @asynccontextmanager
    async def opened():
        async with LiveView(Settings(home=home.config, socket_path=home.env["HERDR_SOCKET_PATH"])) as view:
            yield view

    return opened


@dataclass
class Site:
    """A runtime that serves no named root, beside a Herdr. A module's tests share one."""

    home: Home
    herdr: Herdr
    runtime: ServedRuntime

    @property
    def mcp(self):
        return self.runtime.mcp

    def open_pane(self, cwd, **options):
        pane = self.herdr.open_pane(cwd, **options)
        self.mcp.ok("herdr_since")  # takes a fresh snapshot
        return pane


@pytest.fixture(scope="module")
def site():
    with Home() as home, herdr_for(home) as herdr, ServedRuntime(home) as runtime:
        yield Site(home, herdr, runtime)
