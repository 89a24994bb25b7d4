"""Downloading an artifact whose address a caller named. No message quotes the address: it is a secret."""

import asyncio
import re
from urllib.parse import urljoin

from herdr_mcp.contract.results import ToolError
from herdr_mcp.core.settings import Settings
from herdr_mcp.edge import artifacts
from herdr_mcp.net import http
from herdr_mcp.net.edge_client import EdgeClient
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.identity import load_enrolment

_RELAY_URL = re.compile(rf"(https?://[^/]+)({artifacts.PATH}/[A-Za-z0-9_-]+)")


async def _get(settings: Settings, url: str, seconds: float) -> http.HttpResponse:
    """Download an address.

    Our own edge's relay is reached as the Link reaches it, public or not. Any other address is guarded.
    """
    relay = _RELAY_URL.fullmatch(url.strip())
    enrolment = relay and load_enrolment(settings)
    if relay and enrolment:
        ours = {*enrolment.origins, settings.public_url} if enrolment.embedded else {*enrolment.origins}
        if relay[1].lower() in ours:
            client = EdgeClient(settings, enrolment.origins)
            return await client.send("GET", relay[2], max_bytes=artifacts.MAX_BYTES, timeout=seconds)
    return await http.guarded_request(settings, "GET", url, max_bytes=artifacts.MAX_BYTES, timeout=seconds)


async def download(settings: Settings, url: str, *, seconds: float, redirects: int = 0) -> bytes:
    """Fetch a file, following at most that many redirects. Each address passes the same guards."""
    try:
        async with asyncio.timeout(seconds):
            response = await _get(settings, url, seconds)
            while redirects and 300 <= response.status < 400 and "location" in response.headers:
                url, redirects = urljoin(url, response.headers["location"]), redirects - 1
                response = await _get(settings, url, seconds)
    except TimeoutError:
        raise ToolError("artifact_unavailable", "The download took too long.", retryable=True) from None
    except ValueError:
        raise ToolError("url_not_allowed", "That address redirects to one that is not valid.") from None
    except NetError as error:
        if error.kind == Kind.TOO_LARGE:
            raise ToolError(
                "artifact_too_large", f"An artifact is at most {artifacts.MAX_BYTES} bytes."
            ) from None
        if error.kind == Kind.ADDRESS:
            raise ToolError("url_not_allowed", error.message) from None
        raise ToolError("artifact_unavailable", error.message, retryable=True) from None
    status = response.status
    if status in (404, 410):
        again = "The relay keeps an upload for 15 minutes. Upload it again."
        raise ToolError("artifact_not_found", "There is nothing at that address.", hint=again)
    if status != 200:
        hint = "That redirect is not followed; give the final address." if 300 <= status < 400 else None
        message = f"That address answered HTTP {status}."
        raise ToolError("artifact_unavailable", message, hint=hint, retryable=status == 429 or status >= 500)
    if response.headers.get("content-encoding", "identity").lower() != "identity":
        raise ToolError(
            "artifact_unavailable", "That address sends the file compressed, though asked not to."
        )
    return response.body
