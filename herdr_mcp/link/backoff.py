"""How long to wait before dialling again. No I/O."""

from random import Random

from herdr_mcp.contract import frames
from herdr_mcp.net.failures import Kind, NetError

_FIRST_S = 0.05
_EAGER_FOR_S = 60.0  # that long, the edge holds calls for a Link that was online
_EAGER_CAP_S = 2.0
_CAP_S = 15.0
_REJECTED_CAP_S = 30.0
_STANDBY_CAP_S = 60.0
_STEADY_S = 10.0
_FREE_FLAPS = 20


class Backoff:
    """Gives the wait before each new attempt, longer as failures go on."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._failures = 0
        self._flaps = 0

    def after_loss(self, *, online_for: float, answered_calls: bool) -> float:
        """Give the pause before a redial.

        It is very short, unless connections keep dying unused: each costs the edge requests and rows.
        """
        self._failures = 0
        self._flaps = 0 if answered_calls or online_for >= _STEADY_S else self._flaps + 1
        return self._delay(max(0, self._flaps - _FREE_FLAPS), _FIRST_S, _CAP_S)

    def after_failure(self, error: NetError, *, offline_for: float) -> float:
        """Give the pause after a failed dial. It stays short while the edge still holds calls for us."""
        self._failures += 1
        if error.kind == Kind.REJECTED:
            cap = _STANDBY_CAP_S if error.code == frames.DUPLICATE_LINK else _REJECTED_CAP_S
            return self._delay(self._failures, 0.5, cap)
        cap = _EAGER_CAP_S if offline_for < _EAGER_FOR_S else _CAP_S
        return max(self._delay(self._failures, _FIRST_S, cap), min(error.retry_after or 0, _STANDBY_CAP_S))

    def reset(self) -> None:
        self._failures = self._flaps = 0

    def _delay(self, doublings: int, first: float, cap: float) -> float:
        return min(first * 2.0 ** min(doublings, 20), cap) * self._random.uniform(0.5, 1)
