"""The Link's rules, on an injected clock."""

from itertools import pairwise
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from herdr_mcp.contract import frames, signing
from herdr_mcp.contract.results import decode_result
from herdr_mcp.link.session import MAX_BACKLOG_CHARS, LinkSession, Phase, Timers
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.net.identity import DeviceKey

KEY = DeviceKey(bytes(32))
SECRET = "hmcp_edge_secret"
RUNTIME = {"boot_id": "one"}
CUT = NetError(Kind.CLOSED, "cut")


class World:
    """The session's ports, with an edge and a runtime that answer at once."""

    def __init__(self, seed=1, **timers):
        self.now = self.slept = 0.0
        self.failure = self.rejection = None
        self.pongs = self.handles_frames = self.greets = self.runtime_answers = True
        self.changed = False
        self.edge_ahead_ms = 0
        self.dials, self.to_edge, self.to_runtime, self.errors = [], [], [], []
        self.pings = 0
        self._due = {"edge": [], "runtime": []}
        self.session = LinkSession(self, Timers(**timers), Random(seed))

    def run(self, seconds=0.0):
        end = self.now + seconds
        while True:
            while due := self._due["runtime"] or self._due["edge"]:
                due.pop(0)()
            if self.session.wake_at > end:
                self.now = end
                return self
            self.now = max(self.now, self.session.wake_at)
            self.session.tick()

    def say(self, kind, body="", **fields):
        self._due["edge"].append(lambda: self.session.edge_message(frames.encode(kind, body, **fields)))
        return self

    def sent(self, kind):
        return [frame for frame in self.to_edge if frame.kind == kind]

    def monotonic(self):
        return self.now

    def wall_ms(self):
        return int((1e9 + self.now + self.slept) * 1000)

    def enrolment_changed(self):
        return self.changed

    def open_edge(self):
        self.dials.append(self.now)
        self.changed = False
        if self.failure:
            self._due["edge"].append(lambda: self.session.edge_lost(self.failure))
        else:
            self._due["edge"].append(lambda: self.session.edge_opened(KEY, SECRET))
            self.say("challenge", nonce="n")

    def send_edge(self, message):
        if message == frames.PING:
            self.pings += 1
            if self.pongs:
                self._due["edge"].append(lambda: self.session.edge_message(frames.PONG))
            return
        self.to_edge.append(frame := frames.decode(message))
        now_ms = self.wall_ms() + self.edge_ahead_ms
        if frame.kind == "hello" and self.rejection:
            self.say("rejected", code=self.rejection, message="No.")
        elif frame.kind == "hello" and self.greets:
            self.say("welcome", now_ms=now_ms, proof=signing.edge_proof(SECRET, frame.header["nonce"]))
        elif frame.kind == "probe" and self.handles_frames:
            self.say("probed", id=frame.header["id"], now_ms=now_ms)

    def close_edge(self):
        self._due["edge"].clear()

    def open_runtime(self):
        self._due["runtime"].append(self.session.runtime_opened)

    def send_runtime(self, text):
        self.to_runtime.append(frame := frames.decode(text))
        if frame.kind == "attach" and self.runtime_answers:
            announcement = frames.encode("runtime", runtime=RUNTIME)
            self._due["runtime"].append(lambda: self.session.runtime_message(announcement))

    def close_runtime(self):
        self._due["runtime"].clear()

    def note(self, event, error=None):
        if error:
            self.errors.append(error)


@pytest.fixture
def world():
    return World(offline_exit=300).run()


def test_the_hello_names_the_runtime_and_the_runtime_learns_the_edges_time():
    world = World()
    world.edge_ahead_ms = 90_000
    world.run()
    assert world.sent("hello")[0].header["runtime"] == RUNTIME
    assert world.to_runtime[-1].header == {"t": "clock", "offset_ms": 90_000}
    world.edge_ahead_ms = 91_000
    assert world.run(121).to_runtime[-1].header["offset_ms"] == 91_000


def test_a_frozen_runtime_does_not_keep_the_link_from_dialling():
    world = World()
    world.runtime_answers, world.changed = False, True
    assert world.run(1).sent("hello")[0].header["runtime"] is None


def test_an_idle_day_stays_far_inside_the_free_plan(world):
    world.run(86_400)
    assert len(world.dials) == 1
    assert (world.pings + len(world.to_edge)) / 20 < 500  # twenty messages count as one request of 100,000


@pytest.mark.parametrize("proof", [None, "", "wrong", 7, "\ud800"])
def test_nothing_reaches_the_runtime_from_an_edge_without_its_proof(proof):
    world = World()
    world.greets = False
    world.run().say("call", "{}", id="early").say("welcome", now_ms=1, proof=proof).say(
        "call", "{}", id="late"
    )
    world.run()
    assert [frame.kind for frame in world.to_runtime] == ["attach"]
    assert world.errors[0].code == "bad_proof"


def test_the_edge_cannot_send_the_owners_frames_to_the_runtime(world):
    before = len(world.to_runtime)
    for kind in ("control", "attach", "clock", "from_a_later_release", "cancel"):
        world.say(kind, id="1")
    assert [frame.kind for frame in world.run().to_runtime[before:]] == ["cancel"]


def test_a_busy_link_redials_within_50_ms_however_often_it_is_cut(world):
    for _ in range(100):
        world.session.runtime_message(frames.encode("result", "{}", id="1"))
        world.session.edge_lost(CUT)
        assert world.run(0.05).session.phase is Phase.ONLINE


def test_an_edge_that_keeps_dropping_idle_links_is_not_hammered(world):
    while world.now < 600:
        if world.run(0.1).session.phase is Phase.ONLINE:
            world.session.edge_lost(CUT)
    assert 40 < len(world.dials) < 100


def test_backoff_is_eager_while_the_edge_holds_calls_then_relaxes_and_is_jittered():
    dials = []
    for seed in (1, 2):
        world = World(seed)
        world.failure = CUT
        dials.append(world.run(600).dials)
    gaps = [(first, second - first) for first, second in pairwise(dials[0])]
    assert max(gap for at, gap in gaps if at < 60) <= 2
    assert all(7.5 <= gap <= 15 for at, gap in gaps if at > 60)
    assert dials[0] != dials[1]


def test_retry_after_is_honoured_until_the_enrolment_changes():
    world = World()
    world.failure = NetError(Kind.HTTP_STATUS, "Slow down.", status=429, retry_after=30)
    assert world.run(31).dials == [0, 30]
    world.failure, world.changed = None, True
    assert world.run(2).session.phase is Phase.ONLINE


def test_it_gives_up_after_300_s_offline_and_being_online_resets_that(world):
    for _ in range(2):
        world.failure = CUT
        world.session.edge_lost(CUT)
        world.run(280).failure = None
        assert world.run(15).session.phase is Phase.ONLINE
    world.failure = CUT
    world.session.edge_lost(CUT)
    assert world.run(299).session.stop_reason is None
    assert world.run(1.01).session.stop_reason == "offline"


def test_a_half_open_socket_is_noticed_within_two_heartbeats(world):
    world.pongs = False
    assert len(world.run(20.2).dials) == 2
    assert "silent" in world.errors[0].message


def test_an_edge_that_only_answers_pings_is_noticed(world):
    world.handles_frames = False
    assert len(world.run(140.2).dials) == 2
    assert "no longer handles frames" in world.errors[0].message


def test_a_slow_download_is_not_mistaken_for_a_dead_edge(world):
    world.run(119).pongs = world.handles_frames = False
    for number in range(20):
        world.say("part", "x" if number else '{"t":"call"}\n', key="k", last=False).run(5)
        if number == 0:
            world.session.edge_message(frames.PONG)  # so the probe has arrived, and only its answer is queued
    assert world.errors == []


def test_a_hello_that_gets_no_answer_is_given_up():
    world = World()
    world.greets = False
    assert len(world.run(10.2).dials) == 2


@pytest.mark.parametrize("clock", ["slept", "now"])  # whether or not the monotonic clock ran meanwhile
def test_waking_from_sleep_redials_at_once_and_sleep_is_not_time_offline(world, clock):
    setattr(world, clock, 3600)
    assert len(world.run(2).dials) == 2
    world.failure = CUT
    world.session.edge_lost(CUT)
    world.run(290).failure = None
    setattr(world, clock, 7200)
    assert world.run(2).session.phase is Phase.ONLINE


def test_only_revocation_is_final(world):
    for code in ("bad_hello", "device_unknown", "contract_rejected", "from_a_later_release"):
        world.say("rejected", code=code, message="No.").run(1)
        assert world.session.phase is Phase.ONLINE
    world.say("rejected", code="device_revoked").run(1000)
    assert (world.session.stop_reason, len(world.dials)) == ("revoked", 5)


def test_a_replaced_link_stands_by_without_fighting_or_exiting(world):
    world.rejection = "duplicate_link"
    world.say("rejected", code="replaced").run(3600)
    assert {hello.header["takeover"] for hello in world.sent("hello")[1:]} == {False}
    assert len(world.dials) < 100
    world.rejection = None
    assert world.run(60).session.phase is Phase.ONLINE


def test_a_break_at_the_runtime_is_announced_even_when_the_same_one_returns(world):
    world.session.runtime_lost()
    world.session.edge_message(frames.encode("call", "{}", id="dropped"))
    world.run(0.05)
    assert [frame.header["runtime"] for frame in world.sent("runtime")] == [None, RUNTIME]
    assert "call" not in [frame.kind for frame in world.to_runtime]


def test_results_pile_up_only_so_far_and_a_fresh_connection_starts_empty(world):
    world.pongs = False
    result = frames.encode("result", "x" * (MAX_BACKLOG_CHARS // 4), id="1")
    for _ in range(4):
        assert not world.session.congested
        world.session.runtime_message(result)
    assert world.session.congested
    world.session.edge_lost(CUT)
    assert not world.run(1).session.congested


def test_a_result_too_large_for_the_edge_is_answered_as_delivered(world):
    world.session.runtime_message(frames.encode("result", "x" * frames.MAX_FRAME_CHARS, id="1"))
    payload = decode_result(world.sent("result")[0].body)
    assert (payload["code"], payload["delivery_state"]) == ("result_too_large", "delivered")


KINDS = ["challenge", "welcome", "rejected", "probed", "part", "call", "revoked", "runtime", "result"]
FIELDS = ["nonce", "now_ms", "proof", "code", "message", "id", "key", "last", "runtime"]
VALUES = (
    st.none() | st.integers() | st.text(st.characters(), max_size=5) | st.lists(st.booleans(), max_size=1)
)
MESSAGES = st.text(max_size=20) | st.builds(
    lambda kind, body, fields: frames.encode(kind, body, **fields),
    st.sampled_from(KINDS),
    st.text(max_size=5),
    st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=4),
)


@settings(max_examples=150)
@given(st.booleans(), st.lists(st.tuples(st.booleans(), MESSAGES), max_size=6))
def test_no_message_from_either_side_keeps_the_link_from_recovering(greets, messages):
    world = World()
    world.greets = greets
    for from_edge, message in messages:
        session = world.run(1).session
        (session.edge_message if from_edge else session.runtime_message)(message)
    world.greets = True
    assert world.run(45).session.phase is Phase.ONLINE
