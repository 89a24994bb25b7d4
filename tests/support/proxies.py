"""Real proxies and a TCP forwarder on loopback, each on a thread of its own.

Each listens from the moment it is made and is a context manager. `carried` lists the (host, port) of
every connection that it passed on, as the client wrote them. Whatever name a client asks for, the
connection goes to 127.0.0.1 and DNS is never asked; an address that isn't loopback is refused.
"""

import asyncio
import ipaddress
import socket
import threading
from contextlib import suppress

# The product knows that `.invalid` is in no DNS (RFC 6761), so trying it directly sends no query.
PROXY_ONLY_NAME = "edge.invalid"


class _Server:
    def __init__(self, *, tls=None):
        self.carried = []
        self.asked = []  # those that it refused too
        self.blocked = set()  # host names to refuse
        self.accepted = 0
        self.bytes_per_second = None  # of each direction of each connection
        self.record = None  # set to a bytearray to collect all that passes
        self._refusing = False
        self._swallowing_new = False
        self._open = {}  # a client's writer: whether it is black-holed
        self._tasks = set()
        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._run(asyncio.start_server(self._serve, sock=listener, ssl=tls))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def open_connections(self):
        return len(self._open)

    def cut(self):
        """Break every open connection. Returns how many there were."""
        return self._run(self._cut())

    def black_hole(self, *, new=True):
        """Open connections go silent for good, without closing. With `new`, later ones do until `restore`."""
        self._swallowing_new = new

        async def swallow():
            self._open = dict.fromkeys(self._open, True)

        self._run(swallow())

    def refuse(self):
        """Cut what is open, and hang up on new connections until `restore`."""
        self._refusing = True
        self.cut()

    def restore(self):
        self._refusing = self._swallowing_new = False

    def close(self):
        async def stop():
            self._server.close()
            await self._cut()
            await asyncio.sleep(0)

        if not self._loop.is_closed():
            self._run(stop())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _cut(self):
        count = len(self._open)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        return count

    async def _serve(self, reader, writer):
        self.accepted += 1
        self._open[writer] = self._swallowing_new
        self._tasks.add(asyncio.current_task())
        far = None
        try:
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._open[writer]:
                await self._copy(reader, None, writer)
            elif not self._refusing and (far := await self._open_far_end(reader, writer)):
                await asyncio.gather(self._copy(reader, far[1], writer), self._copy(far[0], writer, writer))
        except (OSError, asyncio.IncompleteReadError, asyncio.LimitOverrunError, asyncio.CancelledError):
            pass
        finally:
            del self._open[writer]
            self._tasks.discard(asyncio.current_task())
            writer.transport.abort()
            if far:
                far[1].transport.abort()

    async def _copy(self, source, sink, client):
        with suppress(OSError):
            while data := await source.read(65536):
                if self.bytes_per_second:
                    await asyncio.sleep(len(data) / self.bytes_per_second)
                if not self._open.get(client, True):
                    if self.record is not None:
                        self.record += data
                    sink.write(data)
                    await sink.drain()
        if not self._open.get(client, True):
            sink.close()
            with suppress(OSError):
                await sink.wait_closed()

    async def _connect(self, host, port):
        self.asked.append((host, port))
        if host in self.blocked:
            return None
        with suppress(ValueError):
            if not ipaddress.ip_address(host).is_loopback:
                return None
        try:
            far = await asyncio.open_connection("127.0.0.1", port)
        except OSError:
            return None
        self.carried.append((host, port))
        return far


class Forwarder(_Server):
    """Passes TCP to `target_port`, which may be changed."""

    def __init__(self, target_port=None, *, tls=None):
        self.target_port = target_port
        super().__init__(tls=tls)
        self.origin = f"http://127.0.0.1:{self.port}"

    async def _open_far_end(self, reader, writer):
        return self.target_port and await self._connect("127.0.0.1", self.target_port)


class HttpProxy(_Server):
    """HTTP CONNECT. With `status` it refuses everyone that way: 407 is a proxy that needs a login."""

    def __init__(self, *, status=None, tls=None):
        self.status = status
        super().__init__(tls=tls)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    async def _open_far_end(self, reader, writer):
        far, status = None, self.status or 400
        if await reader.readexactly(1) == b"C" and (head := await reader.readuntil(b"\r\n\r\n")):
            host, _, port = head.split()[1].decode().rpartition(":")
            if not self.status:
                far = await self._connect(host.strip("[]"), int(port))
                status = 200 if far else 502
        writer.write(f"HTTP/1.1 {status} Status\r\n".encode())
        await asyncio.sleep(0.001)  # real proxies may send their reply in pieces too
        writer.write(b"Proxy-Authenticate: Basic\r\n\r\n" if status == 407 else b"Via: 1.1 test\r\n\r\n")
        return far


class SocksProxy(_Server):
    """SOCKS5 (RFC 1928)."""

    def __init__(self, *, needs_login=False):
        self.needs_login = needs_login
        super().__init__()
        self.url = f"socks5://127.0.0.1:{self.port}"

    async def _open_far_end(self, reader, writer):
        version, count = await reader.readexactly(2)
        if version != 5:
            return None
        if 0 not in await reader.readexactly(count) or self.needs_login:
            writer.write(b"\x05\xff")
            return None
        writer.write(b"\x05\x00")
        *_, kind = await reader.readexactly(4)
        if kind == 3:
            host = (await reader.readexactly((await reader.readexactly(1))[0])).decode()
        else:
            host = str(ipaddress.ip_address(await reader.readexactly(4 if kind == 1 else 16)))
        far = await self._connect(host, int.from_bytes(await reader.readexactly(2)))
        writer.write(bytes([5, 0 if far else 5, 0, 1]) + bytes(6))
        return far


def install_scutil(folder, **settings):
    """A stand-in for macOS's `scutil` in `folder`, to put on PATH. A list value is printed as an array."""
    lines = ["<dictionary> {"]
    for key, value in sorted(settings.items()):
        if isinstance(value, list):
            lines += [f"  {key} : <array> {{", *(f"    {n} : {item}" for n, item in enumerate(value)), "  }"]
        else:
            lines.append(f"  {key} : {value}")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "scutil.out").write_text("\n".join([*lines, "}", ""]))
    program = folder / "scutil"
    program.write_text(
        '#!/bin/sh\n[ "$*" = --proxy ] || { echo "usage: scutil" >&2; exit 64; }\ncat "$0.out"\n'
    )
    program.chmod(0o755)
    return folder
