"""Scripted neighbours for a real Link: an edge and a runtime that do only what a test tells them."""

import queue
import secrets
import socket
import threading
import time
from contextlib import suppress

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from herdr_mcp.contract import frames, signing
from herdr_mcp.core.paths import private_dir
from herdr_mcp.core.runtime_client import runtime_socket
from herdr_mcp.core.settings import Settings
from herdr_mcp.link.status import read_link_status
from herdr_mcp.net.identity import DeviceKey, Enrolment, save_enrolment
from tests.support.home import PATIENCE, until

RUNTIME = {"version": "1.0", "epoch": 5, "boot_id": "boot", "journal_id": "journal", "draining": False}


def wait_for_link(home, state="online", **expected):
    """The Link's status, once it has these values."""
    expected["state"] = state

    def matching():
        status = read_link_status(home.config)
        return status if all(status[key] == value for key, value in expected.items()) else None

    try:
        return until(matching)
    except AssertionError:
        raise AssertionError(f"no Link with {expected}: {read_link_status(home.config)}") from None


class _Peer:
    def __init__(self):
        self.received = queue.Queue()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def next(self, kind):
        """The next frame of this kind, skipping others."""
        while (frame := self.received.get(timeout=PATIENCE)).kind != kind:
            pass
        return frame


class ScriptedEdge(_Peer):
    def __init__(self):
        super().__init__()
        self.key = DeviceKey.generate()
        self.secret = "hmcp_scripted_edge_secret"
        self.reject_with = None
        self.handles_frames = True
        self.hellos = []
        self._connection = None
        self._server = serve(self._serve, "127.0.0.1", 0, ping_interval=None, max_size=None)
        self.port = self._server.socket.getsockname()[1]
        self.origin = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def enrol(self, home, *origins):
        first, *others = origins or [self.origin]
        enrolment = Enrolment(
            origin=first, other_origins=tuple(others), key=self.key, name="test", edge_secret=self.secret
        )
        save_enrolment(Settings(home=home.config), enrolment)

    def send(self, kind, body="", /, **fields):
        for message in frames.split(frames.encode(kind, body, **fields), secrets.token_hex(4)):
            self._connection.send(message)

    def close(self):
        self._server.shutdown()

    def _serve(self, connection):
        with suppress(ConnectionClosed):
            if self._greet(connection):
                self._listen(connection)

    def _greet(self, connection):
        challenge = secrets.token_hex(8)
        connection.send(frames.encode("challenge", nonce=challenge, protocol=frames.PROTOCOL))
        hello = frames.decode(connection.recv()).header
        signed = signing.hello_message(hello["device_id"], challenge)
        public_key = Ed25519PublicKey.from_public_bytes(self.key.public_key)
        public_key.verify(signing.from_b64url(hello["signature"]), signed)
        self.hellos.append(hello)
        if self.reject_with:
            connection.send(frames.encode("rejected", code=self.reject_with, message="No."))
            return False
        self._connection = connection
        proof = signing.edge_proof(self.secret, hello["nonce"])
        self.send("welcome", now_ms=int(time.time() * 1000), name="test", proof=proof)
        return True

    def _listen(self, connection):
        parts = frames.Reassembler()
        for received in connection:
            message = received if isinstance(received, str) else received.decode()
            if message == frames.PING:
                connection.send(frames.PONG)
            elif self.handles_frames:
                frame = frames.decode(message)
                if frame.kind == "probe":
                    self.send("probed", id=frame.header["id"], now_ms=int(time.time() * 1000))
                elif frame.kind == "part" and (whole := parts.add(frame)):
                    frame = frames.decode(whole)
                self.received.put(frame)


class ScriptedRuntime(_Peer):
    """Answers each call with its own body, repeated as often as the header's `times` says."""

    def __init__(self, home):
        super().__init__()
        self.attachments = 0
        self._path = runtime_socket(private_dir(home.config))
        self._path.unlink(missing_ok=True)
        self._sockets = [socket.create_server(str(self._path), family=socket.AF_UNIX)]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._path.unlink(missing_ok=True)
        for connection in self._sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            connection.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._sockets.append(self._sockets[0].accept()[0])
                threading.Thread(target=self._serve, args=(self._sockets[-1],), daemon=True).start()

    def _serve(self, connection):
        def send(kind, body="", **fields):
            data = frames.encode(kind, body, **fields).encode()
            connection.sendall(len(data).to_bytes(4) + data)

        with suppress(OSError), connection.makefile("rb") as incoming:
            while size := incoming.read(4):
                frame = frames.decode(incoming.read(int.from_bytes(size)).decode())
                self.received.put(frame)
                if frame.kind == "attach":
                    self.attachments += 1
                    send("runtime", runtime=RUNTIME)
                elif frame.kind == "call":
                    send("result", frame.body * frame.header.get("times", 1), id=frame.header["id"])
