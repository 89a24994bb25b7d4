"""The socket: one request for each connection, subscriptions, and the faults that a test can ask for."""

import asyncio
import inspect
import json
import os
from collections import deque
from contextlib import suppress
from pathlib import Path

from tests.support.herdr_standin.agent_methods import Methods
from tests.support.herdr_standin.layout_methods import OK
from tests.support.herdr_standin.schema import is_0_9, methods_of, parameters
from tests.support.herdr_standin.session import Refusal, Session

TICK_S = 0.1
STATUS = "pane.agent_status_changed"
_TYPES = {"string": str, "boolean": bool, "count": int, "strings": list, "array": list, "names": dict}


def _line(message):
    return json.dumps(message, ensure_ascii=False).encode() + b"\n"


class Server:
    def __init__(self, version, grace):
        self.session = Session(is_0_9(version), grace)
        self.methods = Methods(self.session, version)
        self.table = methods_of(version)
        self.stopped = asyncio.Event()
        self.faults = {}
        self.muted = False
        self.losses = 0
        self.requests = deque(maxlen=20_000)

    async def run(self):
        path = Path(os.environ["HERDR_SOCKET_PATH"])
        saved = Path(os.environ["XDG_STATE_HOME"]) / "stand-in-session.json"
        if saved.exists():
            self.session.restore(json.loads(saved.read_text()))
        listener = await asyncio.start_unix_server(self.connected, path, limit=1024 * 1024)
        parent = os.getppid()
        while not self.stopped.is_set() and os.getppid() == parent:  # never outlive the test run
            await asyncio.sleep(TICK_S)
            for pane in self.session.panes:
                if pane.terminal.pid:
                    self.session.observe(pane)
        listener.close()
        path.unlink(missing_ok=True)
        saved.write_text(json.dumps(self.session.saved()))
        for pane in self.session.panes:
            pane.terminal.close()
        os._exit(0)

    async def connected(self, reader, writer):
        """Any further byte, or the end of the client's input, ends a wait or a subscription."""
        with suppress(OSError, ValueError, asyncio.IncompleteReadError, asyncio.LimitOverrunError):
            line = (await reader.readuntil(b"\n")).decode()
            tasks = [asyncio.create_task(self.answer(line, writer)), asyncio.create_task(reader.read(1))]
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in tasks:
                task.cancel()
            with suppress(asyncio.CancelledError):
                await tasks[1]
        writer.close()

    async def answer(self, line, writer):
        request_id = ""
        try:
            request = json.loads(line)
            if self.session.newer:
                request_id = request["id"]
            method, params = request["method"], self.checked(request["method"], request["params"])
            request_id = request["id"]
        except Refusal as refusal:
            return writer.write(_line({"id": request_id, "error": refusal.error}))
        except (ValueError, KeyError, TypeError) as error:
            error = {"code": "invalid_request", "message": f"invalid request: {error}"}
            return writer.write(_line({"id": request_id, "error": error}))
        if not method.startswith("standin."):
            self.requests.append({"method": method, "params": request["params"]})
        how, code = self.next_fault(method, params)
        try:
            if how == "error":
                raise Refusal(code, "unhandled errors in a TaskGroup (1 sub-exception)")
            if how is None or how.startswith("act_"):
                if method == "events.subscribe":
                    return await self.stream(request_id, params["subscriptions"], writer)
                name = method.replace(".", "_")
                result = getattr(self if hasattr(self, name) else self.methods, name)(**params)
                reply = {"result": await result if inspect.isawaitable(result) else result}
        except Refusal as refusal:
            reply = {"error": refusal.error}
        if how in (None, "error"):
            return writer.write(_line({"id": request_id} | reply))
        if how == "garbage":
            return writer.write(b"<html>\xff\n")
        return await asyncio.Future() if how.endswith("hang") else None

    def checked(self, method, params):
        """Like Herdr, refuse a missing or mistyped parameter and say nothing of an unknown one."""
        if method.startswith("standin."):
            return params
        if method not in self.table:
            code = "unknown_method" if self.session.newer else "invalid_request"
            raise Refusal(code, f"invalid request: unknown variant `{method}`")
        known = {}
        for name, required, kind in parameters(self.table[method]):
            if params.get(name) is not None:
                known[name] = params[name]
                if not isinstance(known[name], _TYPES.get(kind, object)):
                    raise TypeError(f"invalid type for `{name}`")
            elif required:
                raise TypeError(f"missing field `{name}`")
        return known

    def next_fault(self, method, params):
        fault = self.faults.get(method)
        if not fault or fault["times"] == 0 or fault["holding"] not in str(params):
            return None, None
        fault["times"] = fault["times"] and fault["times"] - 1
        return fault["how"], fault["code"]

    async def stream(self, request_id, subscriptions, writer):
        """0.8 replays its history and sends one event of each type for each tick; 0.9 does neither."""
        queues = {}
        for wanted in subscriptions:
            pane_id = self.methods.pane(wanted["pane_id"]).id if wanted["type"] == STATUS else None
            queues[wanted["type"], pane_id] = deque()

        def enqueue(kind, data):
            queue = queues.get((kind, data["pane_id"] if kind == STATUS else None))
            if queue is not None and not self.muted:
                name = kind.replace(".", "_")
                queue.append(
                    {"event": kind, "data": data}
                    if kind == STATUS
                    else {"event": name, "data": {"type": name} | data}
                )

        for kind, data in () if self.session.newer else self.session.history:
            if kind != STATUS:
                enqueue(kind, data)
        writer.write(_line({"id": request_id, "result": {"type": "subscription_started"}}))
        losses = self.losses
        self.session.listeners.append(enqueue)
        try:
            while losses == self.losses:
                for queue in queues.values():
                    for _ in range(len(queue) if self.session.newer else min(len(queue), 1)):
                        writer.write(_line(queue.popleft()))
                await asyncio.sleep(TICK_S)
        finally:
            self.session.listeners.remove(enqueue)
        if self.session.newer:
            raise Refusal("events_lost", "the subscriber fell behind")

    def server_stop(self):
        self.stopped.set()
        return OK

    def standin_fail(self, method, **fault):
        self.faults[method] = fault
        return OK

    def standin_mend(self):
        self.faults, self.muted, self.session.overlooks_new_agents = {}, False, False
        return OK

    def standin_mute_events(self):
        self.muted = True
        return OK

    def standin_overlook_new_agents(self):
        self.session.overlooks_new_agents = True
        return OK

    def standin_lose_events(self):
        self.losses += 1
        return OK

    def standin_requests(self):
        return {"requests": list(self.requests)}


def serve(version, grace):
    asyncio.run(Server(version, grace).run())
