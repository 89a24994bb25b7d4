"""Clients that the edge knows without a registration or a fetch.

chatgpt.com and claude.ai may answer 403 to a Worker or a data centre that asks for a metadata document,
and their clients don't fall back to registering. Home Assistant can't register at all: its owner types
in a client id.
"""

import ipaddress
import re

from herdr_mcp.edge.oauth import redirects

_LOOPBACK = ("http://127.0.0.1/callback", "http://localhost/callback")  # with any port

# Each document's address, with the name and the redirect URIs that it is known to hold.
DOCUMENTS = {
    "https://chatgpt.com/oauth/client.json": (
        "ChatGPT",
        ("https://chatgpt.com/connector_platform_oauth_redirect",),
    ),
    "https://chatgpt.com/oauth/codex/client.json": ("Codex", _LOOPBACK),
    "https://claude.ai/oauth/claude-code-client-metadata": ("Claude Code", _LOOPBACK),
    "https://claude.ai/oauth/mcp-oauth-client-metadata": (
        "Claude",
        ("https://claude.ai/api/mcp/auth_callback",),
    ),
}

HOME_ASSISTANT = "home-assistant"
HOME_ASSISTANT_AGENT = "HomeAssistant/"  # how its User-Agent starts
HOME_ASSISTANT_TIMEOUT_S = 25.0  # it allows 30 s for a new connection, its handshake and the call
_HOME_ASSISTANT_FORWARDER = "https://my.home-assistant.io/redirect/oauth"
_HOME_ASSISTANT_ITSELF = re.compile(r"https?://([a-z0-9.-]+)(?::[0-9]{1,5})?/auth/external/callback")
_HOME_SUFFIXES = (".local", ".lan", ".internal", ".home.arpa")


def is_home_assistant_callback(uri: str) -> bool:
    """Say whether `uri` is Home Assistant's forwarding page, or its own callback on a home network."""
    if uri == _HOME_ASSISTANT_FORWARDER:
        return True
    if len(uri) > redirects.MAX_URI or not (found := _HOME_ASSISTANT_ITSELF.fullmatch(uri)):
        return False
    host = found[1]
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host in ("homeassistant", "localhost") or host.endswith(_HOME_SUFFIXES)
