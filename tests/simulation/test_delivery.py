from collections import Counter

import pytest

from herdr_mcp.runtime.journal import Journal
from tests.simulation.schedule import Schedule


def test_no_change_runs_twice_no_answer_is_false_and_every_caller_gets_one():
    seen = Counter()
    for seed in range(2000):
        try:
            seen += Schedule(seed).run().seen
        except AssertionError as error:
            pytest.fail(f"{error}; replay it with: python -m tests.simulation.schedule --seed {seed}")
    # Otherwise the schedules have stopped reaching the cases that matter.
    cases = ["ok", "replayed", "left", "not_delivered", "delivery_unknown"]
    cases += [f"status {state}" for state in ("never_ran", "running", "finished", "unknown")]
    assert [case for case in cases if seen[case] < 5] == []


def test_a_seed_replays_exactly():
    for seed in range(30):
        assert Schedule(seed).run().world.trace == Schedule(seed).run().world.trace


class ForgetsIds(Journal):
    def by_id(self, request_id):
        self.database.execute("DELETE FROM calls WHERE request_id = ? AND state = 'finished'", (request_id,))
        return super().by_id(request_id)


class ForgetsKeys(Journal):
    def add(self, *args, key=None, **fields):
        super().add(*args, **fields)


class KeepsNoTombstones(Journal):
    def add(self, request_id, connector, state, *args, **fields):
        if state != "never_ran":
            super().add(request_id, connector, state, *args, **fields)


class BarsNoKeys(Journal):
    def bar_key(self, *args):
        pass


class SpeaksForOtherJournals(Journal):
    def covers(self, request_id):
        return True


@pytest.mark.parametrize(
    ("broken", "symptom"),
    [
        (ForgetsIds, "ran twice"),
        (ForgetsKeys, "a change ran twice"),
        (KeepsNoTombstones, "ran twice|did run"),
        (BarsNoKeys, "did run"),
        (SpeaksForOtherJournals, "ran twice|did run"),
    ],
)
def test_the_simulation_catches_a_broken_journal(broken, symptom):
    with pytest.raises(AssertionError, match=symptom):
        for seed in range(2000):
            Schedule(seed, broken).run()
