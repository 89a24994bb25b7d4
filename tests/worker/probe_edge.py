"""Takes the place of `herdr_mcp.edge.app` on workerd, to try each port by itself."""

import asyncio
import gc
import json
import secrets
import sys

from herdr_mcp.contract import limits
from herdr_mcp.edge.ports import FetchError, Response, json_response


class Links:
    def __init__(self, events):
        self.events = events

    def opened(self, socket):
        socket.store({"seen": []})
        socket.send("opened")

    async def received(self, socket, text):
        if text == "slow":
            for _ in range(20):
                await asyncio.sleep(0)
        if text == "close":
            socket.close(4001, "é" * 100)
            socket.send("too late")
            return
        socket.store({"seen": [*socket.load()["seen"], text[:20]]})
        socket.send(json.dumps(socket.load() | {"ping": socket.last_ping_ms()}))

    def closed(self, socket):
        self.events.append(f"closed after {socket.load()['seen']}")


class Edge:
    def __init__(self, host, config):
        self.host = host
        self.config = config
        self.events = []
        self.links = Links(self.events)

    async def admit_link(self, request):
        return Response(429, "later") if request.query == "refuse" else None

    def body_limit(self, path):
        return limits.MAX_BODY_BYTES

    def refuse_unread(self, request):
        return Response(401, "who?") if request.query == "stranger" else None

    async def handle(self, request):
        if request.path.startswith("/echo"):
            fields = {
                name: getattr(request, name) for name in ("method", "origin", "path", "query", "headers")
            }
            return json_response(200, fields | {"length": len(request.body), "random": secrets.token_hex(8)})
        result = await getattr(self, request.path[1:])(**json.loads(request.body or "{}"))
        return result if isinstance(result, Response) else json_response(200, result)

    async def report(self):
        return {"events": self.events, "sockets": len(list(self.host.sockets()))}

    async def alive(self):
        sys.last_exc = sys.last_value = sys.last_traceback = None  # Pyodide keeps the last one raised
        gc.collect()
        return sum(isinstance(each, Edge) for each in gc.get_objects())

    async def empty(self):
        return Response(204)

    async def sql(self, query, params=()):
        return self.host.sql.execute(query, *params)

    async def transaction(self, query, fail):
        def work():
            self.host.sql.execute(query)
            if fail:
                raise LookupError("undo it")
            return {"kept": True}

        try:
            return self.host.sql.transaction(work)
        except LookupError as error:
            return str(error)

    async def timers(self):
        fired = asyncio.get_running_loop().create_future()
        cancel = self.host.clock.call_later(600_000, lambda: None)
        cancel_fired = self.host.clock.call_later(5, lambda: fired.set_result(self.host.clock.now_ms()))
        now = await fired
        for each in (cancel, cancel, cancel_fired):
            each()
        return now

    async def hang(self, name):
        self.events.append(f"{name} began")
        cancel = self.host.clock.call_later(600_000, lambda: None)
        try:
            await asyncio.get_running_loop().create_future()
        finally:
            cancel()
            self.events.append(f"{name} ended")

    async def stream(self, name=None):
        async def chunks():
            yield "één\n"
            if name:
                await self.hang(name)
            yield "two\n"

        return Response(200, headers={"content-type": "text/event-stream"}, stream=chunks())

    async def verify(self, parts):
        return await self.host.verify(*map(bytes.fromhex, parts))

    async def fetch(self, url, timeout_ms=60_000):
        try:
            fetched = await self.host.fetch_public(url, max_bytes=1000, timeout_ms=timeout_ms)
        except FetchError as error:
            return str(error)
        return [fetched.status, fetched.headers["x-from"], fetched.body.decode()]

    async def blobs(self):
        data = bytes(range(256))
        await self.host.blobs.put("key", data)
        same = await self.host.blobs.get("key") == data
        await self.host.blobs.delete("key")
        return [same, await self.host.blobs.get("key")]
