import json

from herdr_mcp.contract import frames
from herdr_mcp.contract.results import encode_result
from tests.bench.clients import HttpClient
from tests.bench.corpus import sources
from tests.bench.rows import OURS, Row, ratio
from tests.bench.timing import cpu_seconds, interleave
from tests.support.edges import start_edge
from tests.support.workerd import FloorWorkerd, Workerd
from tests.support.workerd_link import ScriptedLink

FLOOR = "the JavaScript relay"
EMPTY_OBJECT = """
import js

class Gateway:
    def __init__(self, *_):
        pass

    async def fetch(self, request):
        return js.Response.new("empty")
"""


def measure():
    """The Worker on workerd, beside a minimal JavaScript relay. Both have a scripted Link."""
    code = b"".join(sources().values()).decode("ascii", "ignore")
    with start_edge("worker") as edge, FloorWorkerd() as floor:
        token = edge.token()
        with (
            ScriptedLink(edge.origin, edge.key) as our_link,
            ScriptedLink(floor.origin, edge.key, split=False) as floor_link,
            HttpClient(f"{edge.origin}/mcp", token) as ours,
            HttpClient(f"{floor.origin}/mcp", token) as theirs,
        ):
            our_link.longest_text = frames.LONGEST_TEXT  # as the real Link does
            for what, up, down, rounds in (
                ("1 KB", 10, 1000, 400),
                ("a 1 MB result", 10, 10**6, 30),
                ("1 MB each way", 10**6, 10**6, 20),
            ):
                result = encode_result({"ok": True, "content": code[:down]})
                our_link.answer = floor_link.answer = lambda _, result=result: result
                params = {"name": "herdr_fs_write", "arguments": {"path": "a.py", "content": code[:up]}}
                message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
                request = json.dumps(message).encode()
                contenders = {OURS: _relay(ours, request, result), FLOOR: _relay(theirs, request, result)}
                yield ratio(f"Relay of {what}", interleave(contenders, rounds, rounds // 2))
    yield _stateless_cpu()


def _relay(client, request, result):
    expected = json.loads(result)["content"]

    def once():
        answer = json.loads(client.exchange(request))
        assert answer.get("result", answer)["content"] == expected, str(answer)[:500]
        return client.seconds

    return once


def _stateless_cpu(rounds=1000):
    """All of workerd's CPU, so it includes the empty object and HTTP."""
    with (
        Workerd(files={"hosting/gateway.py": EMPTY_OBJECT}) as worker,
        HttpClient(f"{worker.origin}/mcp", "none") as client,
    ):

        def once():
            assert client.exchange(b"{}") == b"empty"
            return client.seconds

        interleave({OURS: once}, rounds // 2, warm_up=0)
        before = cpu_seconds(worker.popen.pid)
        timings = interleave({OURS: once}, rounds, warm_up=0)
        each_ms = (cpu_seconds(worker.popen.pid) - before) / rounds * 1000
    return Row("The stateless Worker, against an empty object", each_ms, " ms of CPU", 3, timings)
