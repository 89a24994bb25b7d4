"""The hello by which a Link proves its key, and the checks on what the edge answers. No I/O."""

import hmac
from dataclasses import dataclass, field

from herdr_mcp.contract import frames, signing
from herdr_mcp.contract.results import Json
from herdr_mcp.link.ports import Signer
from herdr_mcp.net.failures import Kind, NetError

_ENROL_AGAIN = "To enrol again, run `herdr-mcp worker pair` on an admin device and `worker connect` here."
_ANOTHER_LINK = "Another Link with this device's key is connected. This one stands by until that one stops."
_REJECTIONS = {
    frames.DEVICE_REVOKED: f"This device was revoked, so the Link has stopped. {_ENROL_AGAIN}",
    frames.DEVICE_UNKNOWN: f"The edge doesn't know this device. {_ENROL_AGAIN}",
    frames.REPLACED: _ANOTHER_LINK,
    frames.DUPLICATE_LINK: _ANOTHER_LINK,
}


@dataclass(frozen=True, slots=True)
class Greeting:
    """One connection's handshake: makes the hello, and checks the welcome."""

    key: Signer
    edge_secret: str | None = field(repr=False)
    nonce: str

    def hello(self, challenge: Json, *, instance: str, runtime: Json | None, takeover: bool) -> str:
        """Make the frame that answers the edge's challenge, signed with the device's key."""
        nonce = challenge.get("nonce")
        if not isinstance(nonce, str) or not nonce.isascii() or not 0 < len(nonce) <= 1024:
            raise frames.FrameError("the challenge has no nonce")
        return frames.encode(
            "hello",
            device_id=self.key.device_id,
            signature=signing.b64url(self.key.sign(signing.hello_message(self.key.device_id, nonce))),
            nonce=self.nonce,
            instance=instance,
            protocol=frames.PROTOCOL,
            runtime=runtime,
            takeover=takeover,
            receipts=True,
        )

    def check_welcome(self, welcome: Json) -> None:
        """Raise NetError unless the welcome proves that it comes from our edge, where we can tell."""
        if self.edge_secret is None:
            return
        proof = str(welcome.get("proof")).encode(errors="replace")
        if not hmac.compare_digest(proof, signing.edge_proof(self.edge_secret, self.nonce).encode()):
            message = (
                "What answered can't prove that it is this device's edge. Another program may have its port."
            )
            raise NetError(Kind.PROTOCOL, message, code="bad_proof")


def rejection(rejected: Json) -> NetError:
    """Turn the edge's rejection into an error for the owner."""
    code = str(rejected.get("code"))
    message = _REJECTIONS.get(code) or f"The edge rejected this Link ({code}): {rejected.get('message')}"
    return NetError(Kind.REJECTED, message, code=code)


def edge_time_ms(header: Json) -> int:
    """Read the edge's clock from a frame's header. Raises FrameError."""
    now_ms = header.get("now_ms")
    if not isinstance(now_ms, int | float) or not 0 <= now_ms < 2**53:
        raise frames.FrameError("the edge's time is missing")
    return int(now_ms)
