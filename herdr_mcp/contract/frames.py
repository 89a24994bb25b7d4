"""Messages between the edge, the Link and the runtime.

A frame is one line of JSON (the header, whose `t` is its kind), a newline, and an opaque text body.
On the WebSocket it is one message: text, or UTF-8 bytes, which enter and leave a Worker faster.
On the private socket it is UTF-8 after a 4-byte big-endian length. Receivers ignore kinds and fields
they don't know, so either end can be upgraded first.

The Link signs its upgrade request as it would an admin request, but the edge ignores the time and
nonce: that signature only keeps strangers from holding a socket, and the hello is the proof. A refusal
is a 401 whose `REJECTED_HEADER` has a `rejected` code.

Edge and Link, on `LINK_PATH`:

    edge  challenge  {nonce, protocol}
    link  hello      {device_id, signature, nonce, instance, protocol, runtime, takeover, receipts}
    edge  welcome    {now_ms, name, proof}      or  rejected {code, message}, then close
    link  runtime    {runtime}                  whenever that changes; null while there is none
    link  probe      {id}                       edge: probed {id, now_ms}; shows that frames are handled
    edge  call       {id, tool, caller, deadline_ms, callback?, progress?, chat_id?}   body: the arguments
    edge  cancel     {id}                       the client left
    edge  revoked    {connectors}               after each welcome, revocation and edit of a connector
                     body: a list of each live connector as a `caller`; one that may not use this device
                     has no name, scope or root. An older edge sends no body
    link  progress   {id, message}
    link  result     {id}                       body: a CallToolResult
    both  part       {key, last, receipt?}      body: a piece of a long frame
    link  received   {}                         for each part that asks for a receipt

The bare text `PING` is answered with `PONG` without waking a hibernating edge.

`instance` names one Link process. A hello replaces that device's older socket, which gets
`rejected {code: replaced}`. A Link that was replaced says `takeover: false` from then on, and is
rejected with `duplicate_link` for as long as another instance holds the place, so two never fight.

The Link keeps no calls. It opens the private socket with `attach {role: link}`, is answered with
`runtime {runtime}` (and again on each change), sends `clock {offset_ms}` (the edge's time minus ours)
and passes `call`, `cancel` and `revoked` one way, `progress` and `result` the other. When it loses
the edge it closes that socket, which tells the runtime that nobody is listening. After any break the
edge sends its unanswered calls again, and the runtime's journal makes that safe.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple, NotRequired, TypedDict

from herdr_mcp.contract.nesting import check_depth
from herdr_mcp.contract.results import Json, compact_json

PROTOCOL = 1
LINK_PATH = "/link"
REJECTED_HEADER = "x-herdr-rejected"
PING = "ping"
PONG = "pong"

LONGEST_TEXT = 4096  # a longer message is better sent as bytes
PART_CHARS = 256 * 1024
MAX_FRAME_CHARS = 40 * 1024 * 1024
MAX_HEADER_CHARS = 256 * 1024
MAX_PARTIAL_CHARS = 48 * 1024 * 1024

# `rejected` codes. Only `device_revoked` is final.
BAD_HELLO = "bad_hello"
DEVICE_UNKNOWN = "device_unknown"
DEVICE_REVOKED = "device_revoked"
CONTRACT_REJECTED = "contract_rejected"
REPLACED = "replaced"
DUPLICATE_LINK = "duplicate_link"


class RuntimeInfo(TypedDict):
    """What a runtime announces of itself to the Link and the edge."""

    version: str
    epoch: int
    boot_id: str
    journal_id: str
    draining: bool  # finishing its calls before a restart; the edge holds new ones
    confines: NotRequired[bool]  # it knows the `sandbox` scope, and what such a caller may not write


class FrameError(ValueError):
    """The peer broke the framing. Close the connection."""


class Frame(NamedTuple):
    """One decoded message."""

    header: Json
    body: str = ""

    @property
    def kind(self) -> str:
        kind: str = self.header["t"]
        return kind


def encode(kind: str, body: str = "", /, **fields: object) -> str:
    """Make a frame: a line of JSON with its kind and fields, and then the body."""
    return f"{compact_json({'t': kind, **fields})}\n{body}"


def decode(text: str) -> Frame:
    """Split a frame into its header and its body, which is left unparsed. Raises FrameError."""
    end = text.find("\n", 0, MAX_HEADER_CHARS)
    if end < 0:
        raise FrameError("the frame has no header line")
    try:
        header = json.loads(check_depth(text[:end]))
    except ValueError as error:
        raise FrameError("the frame's header is not JSON") from error
    if not isinstance(header, dict) or not isinstance(header.get("t"), str):
        raise FrameError("the frame's header names no kind")
    return Frame(header, text[end + 1 :])


def split(text: str, key: str, *, receipts: bool = False) -> Iterator[str]:
    """Yield the messages that carry one frame. Others may go between them; `key` must be unique meanwhile."""
    if len(text) <= PART_CHARS:
        yield text
        return
    asking = {"receipt": True} if receipts else {}
    for start in range(0, len(text), PART_CHARS):
        end = start + PART_CHARS
        yield encode("part", text[start:end], key=key, last=end >= len(text), **asking)


class Reassembler:
    """Joins `part` frames. Use one per connection."""

    def __init__(self) -> None:
        self._pieces: dict[str, list[str]] = {}
        self._held = 0

    def add(self, part: Frame) -> str | None:
        """Take a part, and return the whole frame's text once it is complete."""
        key = part.header.get("key")
        if not isinstance(key, str) or len(key) > 200 or not part.body:
            raise FrameError("a part needs a key and a body")
        self._held += len(part.body)
        if self._held > MAX_PARTIAL_CHARS or len(self._pieces) > 1024:
            raise FrameError("too much is waiting in unfinished frames")
        self._pieces.setdefault(key, []).append(part.body)
        if not part.header.get("last"):
            return None
        text = "".join(self._pieces.pop(key))
        self._held -= len(text)
        return text
