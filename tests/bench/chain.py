import json
import sys
import time
from pathlib import Path

from tests.bench import no_op
from tests.bench.clients import HttpClient, StdioClient
from tests.bench.corpus import FILE, make_repository
from tests.bench.rows import OURS, Row, ratio
from tests.bench.servers import reader
from tests.bench.timing import interleave, run_timed
from tests.support.chain import Workstation
from tests.support.edges import start_edge
from tests.support.herdr import herdr_for
from tests.support.home import Home, until
from tests.support.oauth_client import OAuthClient
from tests.support.proxies import Forwarder

CUTS = 30


def measure():
    """A read through OAuth, the edge and the Link; the catalog's size; `status`; starting; reconnection."""
    with Home() as home, herdr_for(home):
        root = make_repository(home)
        up = home.start("up", "--json", "--root", root)
        url = up.first_json()["mcp_url"]
        oauth = OAuthClient(url.removesuffix("/mcp"))
        flow = oauth.authorize()
        up.type(flow.user_code)
        until(lambda: oauth.poll(flow)["status"] == "approved", "the approval")
        with HttpClient(url, oauth.finish(flow)["access_token"]) as client:
            yield _read(home, client.initialize(), root)
            yield _catalog(client)
        yield _status(home)
    yield _stdio_start()
    yield _reconnection()


def _read(home, client, root):
    url = home.spawn([sys.executable, "-P", no_op.__file__]).first_json()["url"]
    params = {"name": "herdr_fs_read", "arguments": {"path": str(root / FILE)}}
    message = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).encode()
    with HttpClient(url, "none") as floor:

        def post():
            assert floor.exchange(message) == b"{}"
            return floor.seconds

        timings = interleave({OURS: reader(client, root / FILE), "no-op POST": post}, 2000)
    return ratio("Read through OAuth, the embedded edge and the Link", timings)


def _catalog(client):
    answer = client.exchange(b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}')
    tools = json.loads(answer)["result"]["tools"]
    return Row(f"tools/list at the edge ({len(tools)} tools)", len(answer) / 1000, " KB", 30)


def _status(home):
    program = Path(sys.executable).with_name("herdr-mcp")
    contenders = {
        OURS: lambda: run_timed([program, "status"], env=home.env)[0],  # exit 0 is every layer healthy
        "python -c pass": lambda: run_timed([sys.executable, "-c", "pass"], env=home.env)[0],
    }
    return ratio("`herdr-mcp status`", interleave(contenders, 30), 8)


def _stdio_start():
    program = Path(sys.executable).with_name("herdr-mcp")
    with Home() as home:
        root = home.repository()

        def list_tools():
            started = time.perf_counter()
            with StdioClient([program, "serve", "--stdio", "--root", root], home.env) as client:
                assert len(client.initialize().ask("tools/list", {})["tools"]) == 18
                return time.perf_counter() - started

        def bare_python():
            return run_timed([sys.executable, "-c", "pass"], env=home.env)[0]

        timings = interleave({OURS: list_tools, "python -c pass": bare_python}, 15)
    return ratio("`serve --stdio` to its list of tools, with no runtime running", timings, 15)


def _reconnection():
    with start_edge("server") as edge, Forwarder(edge.port) as network, Home() as home:
        edge.enrol(home, origin=network.origin)
        root = home.repository()
        Workstation(home, root).start()
        with HttpClient(f"{edge.origin}/mcp", edge.token()) as client:
            read = reader(client, root / "README.md")

            def cut_then_read():
                connections, started = network.accepted, time.perf_counter()
                assert network.cut()
                read()
                seconds = time.perf_counter() - started
                assert network.accepted > connections
                return seconds

            timings = interleave({OURS: cut_then_read}, CUTS, warm_up=0)
    return Row("From a cut to the next answer through the Link", timings[OURS].p50_ms, " ms", 500, timings)
