"""Herdr's socket API: one JSON line out and one back, on a connection of its own."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from herdr_mcp.contract.results import Json, ToolError, compact_json

DEFAULT_TIMEOUT_S = 10.0
MAX_REQUEST_BYTES = 1024 * 1024  # Herdr hangs up on a longer line without a word
MAX_REPLY_BYTES = 32 * 1024 * 1024

# Herdr can give these after it has acted.
_INCONCLUSIVE = frozenset(
    {"timeout", "internal_error", "server_unavailable", "agent_prompt_stalled", "agent_not_running"}
    | {"pane_send_failed", "agent_prompt_failed"}  # some of the keys, or the text without its Enter
)


class HerdrError(ToolError):
    """A request to Herdr failed. `may_have_run` is False only when it surely had no effect."""

    may_have_run = False


class HerdrUnavailable(HerdrError):
    """Herdr couldn't be reached, so nothing was sent."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            "herdr_unavailable",
            reason,
            hint="Ask the owner to start Herdr, or to set HERDR_SOCKET_PATH if it runs elsewhere. "
            "File, Git and command tools work without it in the roots that the owner named.",
            retryable=True,
        )


class HerdrNoAnswer(HerdrError):
    """The request was sent, and no usable answer came."""

    may_have_run = True

    def __init__(self, code: str, reason: str) -> None:
        hint = "Herdr may have acted on it. Repeat a read freely; look before you repeat a change."
        super().__init__(code, reason, hint=hint, may_have_run=True)


class HerdrRefusal(HerdrError):
    """Herdr answered with an error; `code` is Herdr's own, such as `pane_not_found`."""

    def __init__(self, code: str, message: str) -> None:
        self.may_have_run = code in _INCONCLUSIVE
        super().__init__(code, message)
        if self.may_have_run:
            self.details["may_have_run"] = True


def request_line(method: str, params: Json) -> bytes:
    """Encode a request as Herdr reads it. Raises HerdrError for one that it wouldn't take."""
    try:
        line = compact_json({"id": "herdr-mcp", "method": method, "params": params}).encode() + b"\n"
    except (ValueError, RecursionError):
        raise HerdrError(
            "invalid_params", "The parameters hold NaN or infinity, or nest too deeply."
        ) from None
    if len(line) > MAX_REQUEST_BYTES:
        raise HerdrError("invalid_params", f"Herdr takes requests up to 1 MiB; this is {len(line)} bytes.")
    return line


def parse_line(line: bytes) -> Json:
    """Parse one line from Herdr, and raise it if it is an error. Its id is unreliable, so ignored."""
    try:
        message = json.loads(line, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        message = None
    if not isinstance(message, dict):
        raise HerdrNoAnswer("herdr_bad_reply", "Herdr's answer is not a JSON object.")
    if error := message.get("error"):
        about = error if isinstance(error, dict) else {"message": error}
        raise HerdrRefusal(str(about.get("code") or "internal_error"), str(about.get("message", "")))
    return message


class Connection:
    """A request that has been sent. Never write to it again: Herdr takes any further byte as a hang-up."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader

    async def receive(self) -> Json:
        """Read Herdr's next message."""
        try:
            line = await self._reader.readuntil(b"\n")
        except (asyncio.IncompleteReadError, OSError):
            raise HerdrNoAnswer("herdr_disconnected", "Herdr hung up before it answered.") from None
        except asyncio.LimitOverrunError:
            raise HerdrNoAnswer("herdr_bad_reply", "Herdr's answer is over 32 MiB.") from None
        return parse_line(line)

    async def result(self) -> Json:
        """Read Herdr's next message, and return its `result`."""
        result = (await self.receive()).get("result")
        if not isinstance(result, dict):
            raise HerdrNoAnswer("herdr_bad_reply", "Herdr's answer has no result.")
        return result


class HerdrClient:
    """Sends any request to Herdr. For those that we make ourselves, use `api.Herdr`."""

    def __init__(self, socket_path: str) -> None:
        self.socket_path = socket_path

    async def call(
        self, method: str, params: Json | None = None, *, timeout: float = DEFAULT_TIMEOUT_S
    ) -> Json:
        """Return Herdr's `result` object, or raise a `HerdrError`.

        It never retries. Cancelling it ends a wait in Herdr.
        """
        async with self.request(method, params, timeout=timeout) as (result, _):
            return result

    @asynccontextmanager
    async def request(
        self, method: str, params: Json | None = None, *, timeout: float = DEFAULT_TIMEOUT_S
    ) -> AsyncIterator[tuple[Json, Connection]]:
        """Send a request, and give its first result and the connection.

        A subscription's events follow on that. `timeout` is for the first result.
        """
        line = request_line(method, params or {})
        try:
            channel = socket.socket(socket.AF_UNIX)
        except OSError as error:  # a HerdrError, so that the view and its streams try again later
            raise HerdrError("too_many_open_files", f"Herdr can't be asked: {error.strerror}.") from error
        writer = None
        sent = False
        try:
            try:
                async with asyncio.timeout(timeout):
                    await self._send(channel, line)
                    sent = True
                    reader, writer = await asyncio.open_unix_connection(sock=channel, limit=MAX_REPLY_BYTES)
                    connection = Connection(reader)
                    result = await connection.result()
            except TimeoutError:
                if not sent:
                    raise HerdrUnavailable(f"Herdr takes no requests at {self.socket_path}.") from None
                raise HerdrNoAnswer(
                    "herdr_timeout", f"Herdr didn't answer {method} in {timeout:g} s."
                ) from None
            yield result, connection
        finally:
            (writer or channel).close()

    async def _send(self, channel: socket.socket, line: bytes) -> None:
        """Connect and write the line, awaiting nothing in between.

        Herdr sleeps 100 ms if the line isn't there when it accepts.
        """
        channel.setblocking(False)
        try:
            while True:
                with suppress(BlockingIOError):  # its backlog is full
                    channel.connect(self.socket_path)
                    break
                await asyncio.sleep(0.02)
            await asyncio.get_running_loop().sock_sendall(channel, line)
        except (FileNotFoundError, ConnectionRefusedError):
            raise HerdrUnavailable(f"Herdr isn't running (nothing listens at {self.socket_path}).") from None
        except OSError as error:  # a line that lacks its end is never acted on
            reason = error.strerror or error
            raise HerdrUnavailable(f"Can't reach Herdr at {self.socket_path}: {reason}.") from None
