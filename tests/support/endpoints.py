"""The three MCP endpoints, for suites that hold them all to one behaviour."""

from contextlib import contextmanager

from tests.support.edges import KINDS, start_edge
from tests.support.home import Home
from tests.support.runtime import ServedRuntime

ENDPOINTS = ("runtime", *KINDS)


@contextmanager
def start_endpoint(kind):
    """Yields the URL and a bearer. An edge has no workstation connected."""
    if kind == "runtime":
        with Home() as home, ServedRuntime(home, home.repository()) as runtime:
            yield runtime.url, runtime.token
    else:
        with start_edge(kind) as edge:
            yield f"{edge.origin}/mcp", edge.token()
