"""Asking a deployed Worker itself what it runs. No API token is needed."""

import asyncio
import re
import time
from collections.abc import Sequence

from herdr_mcp import __version__
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.edge_client import EDGE_SERVICE, EdgeClient, payload_of
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.identity import load_enrolment
from herdr_mcp.ops.cloudflare.bundle import BUILD_HEADER, load_bundle

_REQUEST_TIMEOUT_S = 30


async def _health(settings: Settings, origins: Sequence[str]) -> tuple[str, str | None]:
    """Fetch the edge's version, and its build if it is a Worker."""
    response = await EdgeClient(settings, origins).send("GET", "/health", timeout=_REQUEST_TIMEOUT_S)
    health = payload_of(response)
    if health.get("service") != EDGE_SERVICE:
        raise NetError(Kind.PROTOCOL, "Something answers there, but it is not a herdr-mcp edge.")
    return str(health.get("version")), response.headers.get(BUILD_HEADER)


async def wait_for_build(settings: Settings, origin: str, build: str, seconds: float) -> NetError | None:
    """Wait for a Worker's new code.

    Return None once `origin` serves that build; after `seconds`, the last thing that was wrong.
    """
    deadline = time.monotonic() + seconds
    pause = 0.25
    while True:
        try:
            if (await _health(settings, [origin]))[1] == build:
                return None
            trouble = NetError(Kind.PROTOCOL, "It still runs the earlier code.")
        except NetError as error:
            trouble = error
        if time.monotonic() + pause > deadline:
            return trouble
        await asyncio.sleep(pause)
        pause = min(pause * 2, 5)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", version)[:3]]


async def outdated_worker(settings: Settings) -> str | None:
    """Say what to tell the owner if the enrolled edge is a Worker whose code is not this installation's.

    None for a current or newer Worker, and for any other edge. Raises NetError if it can't be asked.
    """
    enrolment = load_enrolment(settings)
    if enrolment is None or enrolment.embedded:
        return None
    version, build = await _health(settings, enrolment.origins)
    if build is None or build == load_bundle().build or _release(version) > _release(__version__):
        return None
    runs = "other code than this computer" if version == __version__ else "an older release"
    return f"The Worker at {enrolment.origin} runs {runs}. Run `herdr-mcp worker update`."
