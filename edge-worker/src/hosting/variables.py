"""The Worker's variables, read into the edge's settings."""

import math
import re
from typing import Any

from herdr_mcp.contract import limits
from herdr_mcp.edge.ports import EdgeConfig


class BadVariable(Exception):
    """One of the Worker's variables has a value that can't be used."""


def text(env: Any, name: str) -> str | None:
    value = getattr(env, name, None)
    return None if value is None else str(value).strip() or None


def _seconds(env: Any, name: str, default: float) -> float:
    try:
        seconds = float(text(env, name) or default)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise BadVariable(f"the Worker's variable {name} must be a number of seconds")
    return seconds


def _switch(env: Any, name: str, *, default: bool) -> bool:
    value = (text(env, name) or str(default)).lower()
    if value not in ("true", "1", "yes", "on", "false", "0", "no", "off"):
        raise BadVariable(f"the Worker's variable {name} must be true or false")
    return value in ("true", "1", "yes", "on")


def _public_url(env: Any) -> str | None:
    origin = (text(env, "HERDR_MCP_PUBLIC_URL") or "").rstrip("/").lower()
    if origin and (not origin.startswith(("https://", "http://")) or origin.count("/") != 2):
        raise BadVariable("the Worker's variable HERDR_MCP_PUBLIC_URL must be like https://mcp.example.com")
    return origin or None


def _owner_key(env: Any) -> str | None:
    key = text(env, "HERDR_OWNER_KEY")
    if key and not re.fullmatch(r"[A-Za-z0-9_-]{43}", key):
        raise BadVariable("the Worker's variable HERDR_OWNER_KEY must be what `herdr-mcp worker key` prints")
    return key


def outbound_allow(env: Any) -> frozenset[str]:
    return frozenset((text(env, "HERDR_MCP_OUTBOUND_ALLOW") or "").lower().replace(",", " ").split())


def edge_config(env: Any) -> EdgeConfig:
    return EdgeConfig(
        public_url=_public_url(env),
        owner_key=_owner_key(env),
        owner_name=text(env, "HERDR_OWNER_NAME") or "workstation",
        host_kind="worker",
        client_documents=_switch(env, "HERDR_MCP_CLIENT_DOCUMENTS", default=True),
        call_timeout_s=_seconds(env, "HERDR_MCP_CALL_TIMEOUT", limits.CALL_TIMEOUT_S),
        reconnect_grace_s=_seconds(env, "HERDR_MCP_RECONNECT_GRACE", limits.RECONNECT_GRACE_S),
        recently_online_s=_seconds(env, "HERDR_MCP_RECENTLY_ONLINE", limits.RECENTLY_ONLINE_S),
    )
