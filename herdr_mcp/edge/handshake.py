"""Judging a Link's hello."""

import re
from typing import cast

from herdr_mcp.contract import frames, signing
from herdr_mcp.contract.catalog import RUNTIME_EPOCHS
from herdr_mcp.contract.frames import RuntimeInfo
from herdr_mcp.contract.results import Json
from herdr_mcp.edge.ports import Host
from herdr_mcp.edge.records import Device, Directory

_SHORT_NAME = re.compile(r"[\w.+!-]{1,40}", re.ASCII)
_JOURNAL_ID = re.compile(r"\w{1,40}", re.ASCII)


class Rejected(Exception):
    """The edge refuses this Link's hello."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


async def authenticate(hello: Json, challenge: str, directory: Directory, host: Host) -> Device:
    """Find the device that signed this socket's challenge. Only it learns that it was revoked."""
    if not all(
        isinstance(hello.get(name), str) and 0 < len(hello[name]) <= 200 and hello[name].isascii()
        for name in ("device_id", "signature", "nonce", "instance")
    ):
        raise Rejected(frames.BAD_HELLO, "The hello lacks device_id, signature, nonce or instance.")
    if (device := directory.device(hello["device_id"])) is None:
        raise Rejected(frames.DEVICE_UNKNOWN, "This device is not enrolled with this edge.")
    try:
        signature = signing.from_b64url(hello["signature"])
    except ValueError:
        signature = b""
    if not await host.verify(
        device.public_key, signing.hello_message(device.device_id, challenge), signature
    ):
        raise Rejected(frames.BAD_HELLO, "The signature does not answer this connection's challenge.")
    device = directory.device(device.device_id)  # it may have been revoked while we waited
    if device is None or device.revoked:
        raise Rejected(frames.DEVICE_REVOKED, "This device was revoked.")
    return device


def admitted_runtime(announced: object) -> RuntimeInfo | None:
    """Check the runtime that a Link announces, and raise Rejected if this edge can't serve it."""
    if announced is None:
        return None
    if not isinstance(announced, dict):
        raise Rejected(frames.BAD_HELLO, "runtime must be an object or null.")
    epoch = announced.get("epoch")
    if type(epoch) is not int or epoch not in RUNTIME_EPOCHS:
        known = ", ".join(map(str, RUNTIME_EPOCHS))
        message = f"This edge serves contract epochs {known}, and the runtime announced {str(epoch)[:20]}."
        raise Rejected(frames.CONTRACT_REJECTED, message)
    shapes = {"version": _SHORT_NAME, "boot_id": _SHORT_NAME, "journal_id": _JOURNAL_ID}
    for name, shape in shapes.items():
        if not isinstance(announced.get(name), str) or not shape.fullmatch(announced[name]):
            raise Rejected(frames.BAD_HELLO, f"The runtime's {name} is missing or malformed.")
    names = {name: announced[name] for name in shapes}
    flags = {name: announced.get(name) is True for name in ("draining", "confines")}
    return cast(RuntimeInfo, {**names, **flags, "epoch": epoch})
