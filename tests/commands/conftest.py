from types import SimpleNamespace

import pytest

from tests.support.home import Home
from tests.support.runtime import ServedRuntime


@pytest.fixture(scope="module")
def served():
    """One runtime with one root, which keeps 1 MiB of each command's output."""
    with Home(HERDR_MCP_EXEC_OUTPUT_MB="1") as home:
        root = home.repository(files={"sub/file": "text\n"})
        with ServedRuntime(home, root) as runtime:
            yield SimpleNamespace(home=home, root=root, runtime=runtime, mcp=runtime.mcp)
            for session in runtime.mcp.ok("herdr_inspect")["exec_sessions"]:
                if session["running"] or session.get("children_running"):
                    runtime.mcp.ok("herdr_exec_kill", session_id=session["session_id"])
