"""One seeded schedule: callers that follow the delivery rules, faults at any step, and the promises checked.

python -m tests.simulation.schedule --count 100000     try that many seeds
python -m tests.simulation.schedule --seed 1234        replay one, printing what happened
"""

import argparse
from collections import Counter

from herdr_mcp.contract import frames
from herdr_mcp.contract.callers import SCOPES, Caller
from herdr_mcp.contract.results import decode_result
from herdr_mcp.edge.relay import Order
from herdr_mcp.runtime.journal import Journal
from tests.simulation.parts import DEVICE, Edge, Link, Runtime
from tests.simulation.world import World, connect

ANSWER_WITHIN_MS = 45_000
MAX_ATTEMPTS = 5


class Schedule:
    def __init__(self, seed, journal_type=Journal):
        self.world = World(seed)
        self.random = self.world.random
        self.edge, self.runtime = Edge(self.world), Runtime(self.world, journal_type)
        self.link = Link(self.world, self.edge, self.runtime)
        self.seen = Counter()
        self.busy = self.attempts = 0
        self.never_ran, self.succeeded = set(), set()
        self.keys_survive = True

    def run(self):
        for number in range(self.random.randint(1, 4)):
            self.later(
                self.random.choice([300, 300, 2000, 9000]), lambda number=number: self.begin(f"job {number}")
            )
        faults, rate = self.random.randint(0, 6), self.random.choice([0.02, 0.1, 0.3])
        while self.busy:
            self.world.step()
            if faults and self.random.random() < rate:
                faults -= 1
                self.fault()
        self.replay_old_calls()
        settled = self.world.ms + 50_000  # long enough for anything that was started to act
        while self.world.ms < settled and (self.runtime.pipeline is None or self.runtime.pipeline.running):
            self.world.step()
        self.check()
        return self

    def later(self, delay_ms, action):
        def act():
            self.busy -= 1
            action()

        self.busy += 1
        self.world.call_later(delay_ms, act)

    def check(self):
        by_job = Counter(job for job, _ in self.runtime.ran)
        by_attempt = Counter(attempt for _, attempt in self.runtime.ran)
        assert max(by_attempt.values(), default=0) <= 1, f"a request ran twice: {by_attempt}"
        assert not self.keys_survive or max(by_job.values(), default=0) <= 1, f"a change ran twice: {by_job}"
        assert self.never_ran.isdisjoint(by_attempt), "a call that was said not to have run did run"
        assert self.succeeded <= set(by_job), "a call that was said to have run did not"

    # Callers.

    def send(self, tool, arguments, then, *, may_leave=False):
        """`then(attempt, payload)`; the payload is None if the caller's own connection ended first."""
        self.attempts += 1
        attempt, sent_ms, over = str(self.attempts), self.world.ms, []
        if self.edge.links is None:
            return self.later(3000, lambda: self.send(tool, arguments, then))

        def finish(payload):
            assert not over, "a caller was answered twice"
            assert self.world.ms - sent_ms <= ANSWER_WITHIN_MS, "an answer was late"
            over.append(payload)
            self.edge.waiting.pop(attempt, None)
            outcome = (
                "left" if payload is None else payload.get("delivery_state") or payload.get("code", "ok")
            )
            self.seen[outcome] += 1
            self.world.note("answer", attempt, outcome)
            self.busy -= 1
            self.later(self.random.choice([0, 500, 6000]), lambda: then(attempt, payload))

        def check_answered():
            assert over, "a caller got no answer"

        def give_up():
            if not over:
                leave()
                finish(None)

        self.busy += 1
        self.world.note("send", attempt, tool, arguments.get("command", ""), *arguments.get("params", ()))
        self.edge.waiting[attempt] = lambda: finish(None)
        order = Order(DEVICE, Caller("connector", attempt, frozenset(SCOPES), "edge"), tool, dict(arguments))
        leave = self.edge.links.relay.submit(order, lambda text: finish(decode_result(text)))
        self.world.call_later(ANSWER_WITHIN_MS + 1, check_answered)
        if may_leave and self.random.random() < 0.2:
            self.world.call_later(self.random.choice([1, 100, 5000]), give_up)
        return None

    def begin(self, job):
        kind = self.random.choice(["read", "keyless", "keyless", "keyed", "keyed"])
        if kind == "read":

            def read(_, payload):
                assert not (payload and payload["ok"]) or payload["output"] == job, "answers were crossed"

            self.send("herdr_inspect", {"workspace": job}, read, may_leave=True)
        else:
            self.change({"command": job} | ({"idempotency_key": job} if kind == "keyed" else {}), [])

    def change(self, arguments, earlier):
        job, keyed = arguments["command"], "idempotency_key" in arguments

        def again():
            if len(earlier) < MAX_ATTEMPTS:
                self.change(arguments, earlier)

        def answered(attempt, payload):
            earlier.append(attempt)
            state = payload and payload.get("delivery_state")
            if payload and payload["ok"]:
                assert payload["output"] == job, "answers were crossed"
                self.succeeded.add(job)
                self.seen["replayed"] += "idempotent_replay" in payload
                if keyed and self.random.random() < 0.3:
                    again()
            elif state == "not_delivered" or (payload and payload["code"] == "agent_working"):
                self.never_ran.add(attempt)
                again()
            elif keyed and self.random.random() < 0.4:
                again()
            elif keyed and (payload is None or self.random.random() < 0.5):
                self.settle({"idempotency_key": job}, job, list(earlier), again)
            elif payload:
                self.settle({"request_id": payload["request_id"]}, job, [attempt], again)

        self.send("herdr_exec", arguments, answered, may_leave=True)

    def settle(self, question, job, attempts, again, tries=4):
        def answered(_, payload):
            status = payload["result"] if payload and payload["ok"] else {"state": "unanswered"}
            self.seen[f"status {status['state']}"] += 1
            if status["state"] == "never_ran":
                if "request_id" in question or self.keys_survive:
                    self.never_ran.update(attempts)
                if self.random.random() < 0.5:  # some callers no longer want it
                    again()
            elif status["state"] == "finished" and status["result"]["ok"]:
                self.succeeded.add(job)
            elif status["state"] in ("running", "unanswered") and tries:
                self.settle(question, job, attempts, again, tries - 1)

        self.send("herdr_call", {"method": "herdr_mcp.request.status", "params": question}, answered)

    # Faults.

    def fault(self):
        faults = [
            "cut",
            "cut",
            "black hole",
            "hibernate",
            "edge",
            "link",
            "runtime",
            "runtime",
            "journal",
            "ghost",
        ]
        name = self.random.choice(faults)
        self.world.note("fault", name)
        self.seen[f"fault {name}"] += 1
        if name == "cut" and self.link.to_edge:
            self.link.to_edge.cut()
        elif name == "black hole" and self.link.to_edge:
            self.link.to_edge.black_hole()
        elif name == "hibernate":
            self.edge.hibernate()
        elif name == "edge" and self.edge.links:
            self.restart(self.edge)
        elif name == "link" and self.link.session:
            self.restart(self.link)
        elif name in ("runtime", "journal") and self.runtime.pipeline:
            self.restart(self.runtime)
            if name == "journal" and self.random.random() < 0.3:
                self.runtime.lose_journal()
                self.keys_survive = False  # request ids still protect; keys went with the journal
        elif name == "ghost":
            self.replay_old_calls()

    def restart(self, part):
        part.crash()
        self.later(self.random.choice([0, 400, 400, 8000, 25_000]), part.start)

    def replay_old_calls(self):
        """A copy of every call ever sent turns up at the runtime, as if from a Link that was frozen."""
        if self.runtime.pipeline is None:
            return
        near, far = connect(self.world, lambda: 0)
        near.on_message, near.on_close = lambda _: None, lambda: None
        self.runtime.accept(far)
        opening = [frames.encode("attach", role="link"), frames.encode("clock", offset_ms=self.edge.skew_ms)]
        for text in (*opening, *self.edge.calls_sent):
            far.on_message(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    seen = Counter()
    for seed in range(options.count) if options.seed is None else [options.seed]:
        schedule = Schedule(seed)
        try:
            seen += schedule.run().seen
        except AssertionError as error:
            raise SystemExit(f"seed {seed}: {error}") from None
        finally:
            for event in schedule.world.trace if options.seed is not None else ():
                print(*event)
    print(*(f"{count:8} {what}" for what, count in sorted(seen.items())), sep="\n")


if __name__ == "__main__":
    main()
