"""A Herdr, scripted agents, a runtime and a webhook receiver, for tests and for the benchmark."""

import base64
import hashlib
import hmac
import itertools
import json
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support.herdr import herdr_for
from tests.support.home import Home, until
from tests.support.runtime import ServedRuntime
from tests.support.scripted import install_scripted, open_scripted, release

SETTLE_S = 0.4
KEY = b"k" * 32
SETTLED = ("blocked", "completed", "failed", "uncertain")


class World:
    def __init__(self, home, herdr, runtime):
        self.home, self.herdr, self.runtime = home, herdr, runtime
        self._count = itertools.count(1)
        self._voice = (None, None)
        self._idle = None

    @property
    def mcp(self):
        return self.runtime.mcp

    @property
    def voice(self):
        """A client of the conversational tools."""
        if self._voice[0] is not self.mcp:
            self._voice = (self.mcp, self.runtime.client(path="/agents/mcp"))
        return self._voice[1]

    def folder(self, name=None, *quirks):
        path = self.home.path / "code" / (name or f"folder{next(self._count)}")
        path.mkdir(parents=True, exist_ok=True)
        for quirk in quirks:
            (path / f".scripted-{quirk}").touch()
        return path

    def agent(self, name=None, *quirks, **options):
        """The pane id of a hand-started agent in a folder of its own."""
        return open_scripted(self.herdr, self.folder(name, *quirks), **options)["pane_id"]

    def idle_agent(self, name=None):
        """The same one each time, unless a failed test left it busy."""
        if self._idle and self.herdr.pane(self._idle)["agent_status"] not in ("idle", "done"):
            self.herdr.call("pane.close", pane_id=self._idle)
            self._idle = None
        self._idle = self._idle or self.agent(name)
        return self._idle

    def close(self, pane_id):
        """Returns once the pane's tasks have ended, so that they don't disturb the next test."""
        self.herdr.call("pane.close", pane_id=pane_id)
        until(lambda: not any(self.inbox()["summary"][state] for state in ("submitted", "running")))

    def gate(self):
        """A fresh name for `hold`."""
        return f"gate{next(self._count)}"

    def release(self, gate):
        release(self.home, gate)

    def submit(self, pane_id, text, **more):
        return self.mcp.ok("herdr_prompt", target=pane_id, text=text, **more)["task_id"]

    def task(self, task_id):
        return self.mcp.method("herdr_mcp.agent.task.status", task_id=task_id)["task"]

    def reaches(self, task_id, *states):
        """The task, once it is in one of `states`; by default, once it has settled."""

        def there():
            task = self.task(task_id)
            assert task["state"] in (states or SETTLED) or task["state"] not in ("completed", "failed"), task
            return task["state"] in (states or SETTLED) and task

        return until(there, f"the task to be {states or 'settled'}")

    def inbox(self, **params):
        return self.mcp.method("herdr_mcp.agent.task.inbox", **params)


@contextmanager
def world_of_agents(make_herdr=herdr_for, **env):
    with Home(**{"HERDR_MCP_SETTLE": str(SETTLE_S), **env}) as home, make_herdr(home) as herdr:
        install_scripted(herdr)
        with ServedRuntime(home) as runtime:
            yield World(home, herdr, runtime)


class Post(NamedTuple):
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


class Receiver:
    """A webhook on loopback. `reply(post)` gives the status, body and headers; at first, an echo."""

    def __init__(self):
        self.posts = []
        self.reply = lambda post: (200, {"challenge": post.body.get("challenge")}, {})
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                raw = self.rfile.read(int(self.headers["content-length"]))
                post = Post(self.path, {name.lower(): value for name, value in self.headers.items()}, raw)
                status, body, headers = receiver.reply(post)
                receiver.posts.append(post)
                data = json.dumps(body).encode()
                self.send_response(status)
                for name, value in {"content-length": len(data), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.address}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def received(self, count):
        until(lambda: len(self.posts) >= count, f"{count} posts")
        return self.posts[count - 1]


def subscription(url, key=KEY, **arguments):
    delivery = {"mode": "webhook", "url": url, "secret": "whsec_" + base64.b64encode(key).decode()}
    return {"name": "agent.task.settled", "arguments": arguments, "delivery": delivery, "cursor": None}


def signed_by(post, key):
    content = f"{post.headers['webhook-id']}.{post.headers['webhook-timestamp']}.".encode() + post.raw
    expected = "v1," + base64.b64encode(hmac.digest(key, content, hashlib.sha256)).decode()
    return expected in post.headers["webhook-signature"].split()


def measure_inbox_delay(agents=50, rounds=20, settle=0.5):
    """Milliseconds from Herdr's report that a turn has ended to the task being in the inbox, less `settle`.

    One agent is scripted. The others are live agents too, each working on a tracked task.
    """
    with ExitStack() as stack:
        world = stack.enter_context(world_of_agents(HERDR_MCP_SETTLE=str(settle)))
        pool = stack.enter_context(ThreadPoolExecutor(8))
        herdr, pane_id = world.herdr, world.agent()
        herdr.open_agent(world.folder())  # writes the program that the others share
        list(pool.map(lambda _: herdr.open_agent(world.folder()), range(agents - 2)))
        for pane in herdr.panes():
            if pane["pane_id"] != pane_id:
                world.submit(pane["pane_id"], "keep busy")
                herdr.report(pane["pane_id"], "working")
        delays = []
        for _ in range(rounds):
            gate = world.gate()
            task_id = world.submit(pane_id, f"hold {gate}")
            herdr.wait_for_status(pane_id, "working")
            world.reaches(task_id, "running")
            arrival = pool.submit(lambda: (world.inbox(wait_ms=30_000), time.monotonic()))
            world.release(gate)
            reported = asked = time.monotonic()
            while herdr.pane(pane_id)["agent_status"] == "working":
                reported = asked  # the last moment at which it surely hadn't, so the figure errs upwards
                time.sleep(0.01)
                asked = time.monotonic()
            inbox, arrived = arrival.result()
            assert [(task["task_id"], task["state"]) for task in inbox["tasks"]] == [(task_id, "completed")]
            delays.append((arrived - reported - settle) * 1000)
            world.mcp.method("herdr_mcp.agent.task.ack", task_ids=[task_id])
    return {"agents": agents, "rounds": rounds, "p50_ms": statistics.median(delays), "max_ms": max(delays)}
