"""The delivery rules that turn on a time or a count, in the simulation's virtual time."""

import pytest

from herdr_mcp.contract import frames
from herdr_mcp.contract.callers import SCOPES, Caller
from herdr_mcp.contract.limits import MAX_CALLS_PER_DEVICE
from herdr_mcp.contract.results import decode_result
from herdr_mcp.edge.pacing import PARTS_ON_THEIR_WAY, Pacer
from herdr_mcp.edge.relay import Order
from tests.simulation.parts import DEVICE
from tests.simulation.schedule import Schedule


class Chain(Schedule):
    def pass_ms(self, ms):
        over = []
        self.world.call_later(ms, lambda: over.append(True))
        while not over:
            self.world.step()

    def submit(self, job="job", **more):
        """A list that gets (milliseconds taken, payload)."""
        answers, sent_ms = [], self.world.ms
        order = Order(
            DEVICE, Caller("con", job, frozenset(SCOPES), "edge"), "herdr_exec", {"command": job} | more
        )
        self.edge.links.relay.submit(
            order, lambda text: answers.append((self.world.ms - sent_ms, decode_result(text)))
        )
        return answers


@pytest.fixture
def chain():
    online = Chain(seed=1)
    online.world.latency = lambda: 1
    online.pass_ms(9000)
    assert online.edge.links.reach(DEVICE).runtime
    yield online
    online.runtime.crash()


@pytest.mark.parametrize(("away_ms", "waits_ms"), [(59_000, 15_000), (61_000, 0)])
def test_only_a_workstation_seen_in_the_last_minute_is_waited_for(chain, away_ms, waits_ms):
    chain.link.crash()
    chain.pass_ms(away_ms)
    answers = chain.submit()
    chain.pass_ms(20_000)
    ((took_ms, answer),) = answers
    assert (took_ms, answer["code"], answer["delivery_state"]) == (
        waits_ms,
        "workstation_offline",
        "not_delivered",
    )


def test_a_link_that_has_gone_silent_is_not_sent_a_call(chain):
    chain.link.to_edge.black_hole()
    chain.link.crash()
    chain.pass_ms(70_000)
    answers = chain.submit()
    chain.pass_ms(20_000)
    assert answers[0][1]["delivery_state"] == "not_delivered" and chain.edge.calls_sent == []


def test_one_call_too_many_is_refused_at_once_and_never_runs(chain):
    for number in range(MAX_CALLS_PER_DEVICE):
        chain.submit(f"job {number}")
    ((took_ms, answer),) = chain.submit("extra")
    assert (took_ms, answer["code"], answer["delivery_state"]) == (0, "overloaded", "not_delivered")
    assert answer["retry_after_ms"] > 0
    chain.pass_ms(45_000)
    assert chain.runtime.ran and ("extra", "extra") not in chain.runtime.ran
    assert chain.submit("later") == []


@pytest.mark.parametrize(("late_ms", "starts"), [(30_000, True), (46_000, False)])
def test_a_call_that_arrives_past_its_deadline_is_not_started(chain, late_ms, starts):
    chain.link.to_edge.black_hole()
    chain.submit()
    chain.link.crash()
    chain.pass_ms(late_ms)
    chain.replay_old_calls()
    chain.pass_ms(30_000)
    assert chain.runtime.database.execute("SELECT state != 'never_ran' FROM calls").fetchone()[0] == starts


def test_a_call_held_for_a_connector_that_is_then_revoked_is_never_sent(chain):
    chain.link.crash()
    chain.pass_ms(1000)
    answers = chain.submit()
    chain.edge.revoked_connectors = lambda: ["con"]
    chain.edge.links.connectors_revoked()
    chain.link.start()
    chain.pass_ms(10_000)
    assert (answers[0][1]["code"], chain.edge.calls_sent) == ("connector_revoked", [])


@pytest.mark.parametrize("link_sends_receipts", [True, False])
def test_a_small_call_overtakes_a_very_large_one_and_both_arrive_whole(chain, link_sends_receipts):
    chain.edge.links._by_device[DEVICE].pacer.receipts = link_sends_receipts
    chain.submit("large", reason="x" * 4_000_000)
    chain.submit("small")
    chain.pass_ms(60_000)
    order = [entry["command"] for entry in chain.runtime.audit.entries()]
    assert order == (["small", "large"] if link_sends_receipts else ["large", "small"])


def test_a_cancellation_never_overtakes_its_call():
    sent = []
    pacer = Pacer(sent.append, receipts=True)
    pacer.add(frames.encode("call", "x" * 9 * frames.PART_CHARS, id="1"), "1")
    pacer.add(frames.encode("cancel", id="1"), "2")
    assert len(sent) == PARTS_ON_THEIR_WAY
    for _ in range(10):
        pacer.part_received()
    assert [frames.decode(message).kind for message in sent] == ["part"] * 10 + ["cancel"]
