"""`call`: one call of a tool from the shell, whether or not a runtime is running."""

from contextlib import aclosing

from herdr_mcp.contract.results import Json, decode_result
from herdr_mcp.contract.rpc_calls import ToolRequest
from herdr_mcp.core.runtime_client import RuntimeUnavailable, control
from herdr_mcp.core.settings import Settings, load_settings
from herdr_mcp.ops.default_root import with_default_root
from herdr_mcp.runtime.doors.stdio_backend import Backend


async def call_as_owner(settings: Settings, asked: ToolRequest) -> Json:
    """Make the call as `serve --stdio` would, and return its result."""
    try:
        control(settings.home, "info", timeout=5)
    except RuntimeUnavailable:
        if not settings.roots:  # as a flag, since the backend reads the settings again
            settings = load_settings(roots=with_default_root(settings).roots)
    async with aclosing(Backend(settings, via="cli")) as backend:
        await backend.attach_if_running()
        return decode_result(await backend.run(asked, None))
