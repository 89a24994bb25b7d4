from tests.bench.rows import Row
from tests.support.chromium_desk import measure_wake_delay
from tests.support.scripted_world import measure_inbox_delay

ROUNDS = 10


def measure_inbox():
    """From Herdr's report of a finished turn to the inbox, with 50 agents live."""
    yield _row("Finished task in the inbox, less the settle time", measure_inbox_delay(rounds=ROUNDS))


def measure_wake():
    """From the inbox to a new turn in a look-alike chat page, in Chromium."""
    yield _row("From the inbox to the chat's new turn", measure_wake_delay(rounds=ROUNDS))


def _row(measure, delays):
    note = f"the slowest of {delays['rounds']}: {delays['max_ms']:.0f} ms"
    return Row(measure, delays["p50_ms"], " ms", 1000, note=note)
