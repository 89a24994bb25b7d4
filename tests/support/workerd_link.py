"""A scripted Link that sends only what it is told to, so that an edge's costs can be counted exactly."""

import math
import threading
from contextlib import suppress
from queue import Queue

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from herdr_mcp.contract import frames, signing
from herdr_mcp.contract.catalog import CONTRACT_EPOCH
from herdr_mcp.contract.results import encode_result
from herdr_mcp.net.edge_client import signature_headers
from tests.support.home import PATIENCE

RUNTIME = {"version": "0.1.0", "epoch": CONTRACT_EPOCH, "boot_id": "b", "journal_id": "j", "draining": False}


def echo(call):
    return encode_result({"ok": True, "arguments": call.body})


class ScriptedLink:
    """Online inside `with`. `answer(call)` gives a call's result, or None to leave it in `received`."""

    def __init__(self, origin, key, answer=echo, *, split=True):
        self._url = origin.replace("http", "ws", 1) + frames.LINK_PATH
        self._key = key
        self._split = split
        self.answer = answer
        self.longest_text = math.inf  # a longer message goes as bytes
        self.received = Queue()

    def __enter__(self):
        options = {"proxy": None, "ping_interval": None, "compression": None, "max_size": None}
        signed = signature_headers(self._key, "GET", frames.LINK_PATH, b"")
        self.socket = connect(
            self._url, additional_headers=signed, open_timeout=PATIENCE, **options
        ).__enter__()
        challenge = frames.decode(self.socket.recv(PATIENCE)).header["nonce"]
        signature = signing.b64url(self._key.sign(signing.hello_message(self._key.device_id, challenge)))
        hello = {"nonce": "n" * 24, "instance": "one", "protocol": frames.PROTOCOL, "runtime": RUNTIME}
        self.send(frames.encode("hello", device_id=self._key.device_id, signature=signature, **hello))
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        self.expect("welcome")
        self.expect("revoked")
        return self

    def __exit__(self, *_):
        self.socket.close()
        self._reader.join()

    def send(self, text):
        for message in frames.split(text, "key") if self._split else [text]:
            self.socket.send(message.encode() if len(message) > self.longest_text else message)

    def expect(self, kind):
        frame = self.received.get(timeout=PATIENCE)
        assert frame.kind == kind, frame
        return frame

    def _read(self):
        parts = frames.Reassembler()
        with suppress(ConnectionClosed):
            while True:
                text = self.socket.recv(decode=True)
                frame = frames.Frame({"t": text}) if text == frames.PONG else frames.decode(text)
                if frame.kind == "part":
                    if (whole := parts.add(frame)) is None:
                        continue
                    frame = frames.decode(whole)
                if frame.kind == "call" and (result := self.answer(frame)) is not None:
                    self.send(frames.encode("result", result, id=frame.header["id"]))
                else:
                    self.received.put(frame)
