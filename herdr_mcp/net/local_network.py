"""macOS 15 answers "No route to host" to a service that dials the LAN, until its owner allows that."""

import errno
import sys

from herdr_mcp.net.addresses import is_on_lan

LOCAL_NETWORK_ADVICE = (
    "From macOS 15, a service can't reach the LAN until you allow it (as Python or herdr-mcp) in System "
    "Settings > Privacy & Security > Local Network. Then run `herdr-mcp service restart`."
)


def local_network_hint(ip: str, error: OSError) -> str:
    """Give the advice to append to a failed connection's message, if this may be its cause."""
    blocked = sys.platform == "darwin" and error.errno == errno.EHOSTUNREACH and is_on_lan(ip)
    return f" {LOCAL_NETWORK_ADVICE}" if blocked else ""
