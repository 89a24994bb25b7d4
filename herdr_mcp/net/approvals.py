"""Approving a connector at the edge: look up the typed code, show what it stands for, then decide.

Each function raises NetError with the edge's `code`, such as `code_not_found` or `admin_required`.
"""

import re
import unicodedata
from collections.abc import Sequence

from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.net.edge_client import EdgeClient


def read_code(typed: str) -> str:
    """Read six digits, however they were spaced, pasted or typed through an input method."""
    code = re.sub(r"[\s\ufeff-]", "", unicodedata.normalize("NFKC", typed))
    if not re.fullmatch(r"[0-9]{6}", code):
        raise UserError("The code is six digits, such as 123456.")
    return code


async def look_up(client: EdgeClient, typed: str) -> Json:
    """Fetch the waiting request with this code, to show before approving it.

    It has the fields of `Approval.describe`; and, from an edge that has the sandbox scope, `known_scopes` and
    `device_count`.
    """
    answer = await client.call("POST", "/admin/approvals/lookup", {"user_code": read_code(typed)})
    request: Json = answer["request"]
    return request


async def approve(
    client: EdgeClient,
    typed: str,
    request_id: str,
    *,
    scopes: Sequence[str] = (),
    roots: Sequence[str] = (),
    devices: Sequence[str] = (),
) -> Json:
    """Approve a request, and return the new connector.

    An empty limit is no limit. Roots are absolute paths.
    """
    limits = {"scopes": scopes, "roots": roots, "devices": devices}
    data = {"user_code": read_code(typed), "request_id": request_id}
    chosen = {name: list(items) for name, items in limits.items() if items}
    connector: Json = (await client.call("POST", "/admin/approvals/approve", data | chosen))["connector"]
    return connector


async def deny(client: EdgeClient, request_id: str) -> None:
    await client.call("POST", "/admin/approvals/deny", {"request_id": request_id})


async def waiting(client: EdgeClient) -> list[Json]:
    """List the waiting requests, as `look_up` gives them. Each call costs the edge a row: don't poll."""
    requests: list[Json] = (await client.call("GET", "/admin/approvals"))["requests"]
    return requests


async def clear(client: EdgeClient) -> int:
    """Drop every waiting request, and say how many there were."""
    return int((await client.call("POST", "/admin/approvals/clear"))["cleared"])
