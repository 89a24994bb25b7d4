"""Token buckets, in memory only: turning someone away must not cost a row."""

import ipaddress
import math

from herdr_mcp.edge.messages import Refusal
from herdr_mcp.edge.ports import Clock

MAX_TRACKED = 1024


def network_of(address: str) -> str:
    """Say who shares a limit. One IPv6 customer can have a whole /48 (RFC 6177)."""
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return "unknown"
    if isinstance(parsed, ipaddress.IPv4Address):
        return str(parsed)
    return str(parsed.ipv4_mapped or ipaddress.IPv6Network((int(parsed), 48), strict=False))


def too_many(message: str, wait_ms: float) -> Refusal:
    """Make the 429 refusal, which says when to try again."""
    seconds = max(1, math.ceil(wait_ms / 1000))
    advice = f"{message} Try again in {seconds} s."
    return Refusal(429, "temporarily_unavailable", advice, headers={"retry-after": str(seconds)})


class RateLimit:
    """Allows each key `burst` at once, then one every `every_ms`."""

    def __init__(self, clock: Clock, *, burst: int, every_ms: int) -> None:
        self._clock = clock
        self._every_ms = every_ms
        self._burst_ms = burst * every_ms
        self._full_at: dict[str, int] = {}  # least recently used first

    def spend(self, key: str) -> None:
        """Count one request, or raise a 429 Refusal when the key has nothing left."""
        now = self._clock.now_ms()
        debt = min(max(self._full_at.pop(key, now) - now, 0), self._burst_ms)  # the clock may step back
        wait_ms = debt + self._every_ms - self._burst_ms
        self._full_at[key] = now + debt + (0 if wait_ms > 0 else self._every_ms)
        if len(self._full_at) > MAX_TRACKED:
            del self._full_at[next(iter(self._full_at))]
        if wait_ms > 0:
            raise too_many("Too many requests.", wait_ms)

    def refund(self, key: str) -> None:
        """Give back one attempt that was counted against a key."""
        if key in self._full_at:
            self._full_at[key] -= self._every_ms
