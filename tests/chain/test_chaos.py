"""A thousand commands that each append a line, while the chain is cut and killed at random."""

import http.client
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chain import Workstation, connect, wait_for_connection
from tests.support.edges import KINDS, start_edge
from tests.support.home import until
from tests.support.proxies import Forwarder

COMMANDS = 1000
CALLERS = 8


class Storm:
    """Faults come by the count of calls made, not by the clock, so a slow machine meets as many."""

    def __init__(self, edge, workstation, line, kills):
        self.edge, self.workstation, self.line = edge, workstation, line
        self.client = connect(edge)
        self.faults = Counter()
        self._edge_is_up = threading.Event()
        self._edge_is_up.set()
        self._one_at_a_time = threading.Lock()
        chance = random.Random(4)
        self._plan = dict.fromkeys(chance.sample(range(COMMANDS), 40), "cut")
        self._plan |= dict(zip(chance.sample(range(20, COMMANDS), len(kills)), kills, strict=True))

    def _strike(self, fault):
        if fault == "cut":
            self.faults["cut"] += bool(self.line.cut())
            return
        self.faults[fault] += 1
        if fault == "link":
            self.workstation.link.kill()
            self.workstation.start_link()
        elif fault == "runtime":
            self.workstation.runtime.kill()
            self.workstation.start_runtime()
        else:
            self._edge_is_up.clear()
            self.edge.kill()
            self.edge.start()
            self._edge_is_up.set()

    def append(self, number):
        if fault := self._plan.get(number):
            with self._one_at_a_time:
                self._strike(fault)
        assert self._edge_is_up.wait(120)
        key = {"idempotency_key": f"line {number}"} if number % 2 else {}
        try:
            return self.client.call("herdr_exec", command=f"echo {number} >> lines", **key)
        except (OSError, http.client.HTTPException):
            return None  # the edge died under this caller


@pytest.mark.parametrize("kills", [(), ("link", "runtime", "edge") * 2], ids=["cuts", "cuts and kills"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_lines_in_the_file_agree_with_the_answers(home, kind, kills):
    with start_edge(kind) as edge, Forwarder(edge.port) as line:
        edge.enrol(home, origin=f"http://127.0.0.1:{line.port}")
        workstation = Workstation(home, home.repository()).start()
        storm = Storm(edge, workstation, line, kills)
        with ThreadPoolExecutor(CALLERS) as callers:
            answers = list(callers.map(storm.append, range(COMMANDS)))
        wait_for_connection(storm.client, "online")

        def verdict(number, answer):
            if answer and answer["ok"]:
                return "ran"
            if answer and answer["delivery_state"] == "not_delivered":
                return "never_ran"
            if not answer and not number % 2:
                return "unknown"  # with neither an id nor a key there is nothing to ask about
            question = (
                {"request_id": answer["request_id"]} if answer else {"idempotency_key": f"line {number}"}
            )
            state = until(lambda: (found := storm.client.status(**question)["state"]) != "running" and found)
            return "ran" if state == "finished" else state

        verdicts = [verdict(*each) for each in enumerate(answers)]
        written = Counter(map(int, (workstation.root / "lines").read_text().split()))

    allowed = {"ran": {1}, "never_ran": {0}, "unknown": {0, 1}}
    assert [(n, said, written[n]) for n, said in enumerate(verdicts) if written[n] not in allowed[said]] == []
    real_results = sum(bool(answer and answer["ok"]) for answer in answers)
    print(kind, dict(storm.faults), f"{real_results} real results", dict(Counter(verdicts)))
    assert storm.faults["cut"] >= 20 and set(kills) <= set(storm.faults)
    assert real_results >= COMMANDS * (0.5 if kills else 0.99)
