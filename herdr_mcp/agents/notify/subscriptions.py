"""MCP Events (a draft): subscriptions whose webhook gets a signed event for each task that settles."""

import hmac
import json
import secrets
import sqlite3
from datetime import UTC, datetime

from herdr_mcp.agents import speech
from herdr_mcp.agents.database import AgentsDatabase, storable
from herdr_mcp.agents.notify.outbox import Delivery, Outbox
from herdr_mcp.agents.notify.posting import Destination, signed_headers, signing_key, stable_id
from herdr_mcp.agents.tasks.task import Task
from herdr_mcp.agents.text import shorten
from herdr_mcp.agents.transcripts import text_at
from herdr_mcp.contract import events
from herdr_mcp.contract.callers import Caller
from herdr_mcp.contract.results import Json, ToolError, compact_json
from herdr_mcp.core.call import Call
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.failures import Kind, NetError
from herdr_mcp.policy.gates import Policy

MAX_PER_CALLER = 50
MIN_TTL_MS = 60_000
ROTATION_MS = 300_000  # in which both the old and the new secret sign
_VERIFICATIONS_PER_MINUTE = 20
_MAX_FILTER_CHARS = 200

_FAILURES = {Kind.TIMEOUT: "timeout", Kind.TLS: "tls_error", Kind.TOO_LARGE: "challenge_failed"}


def _iso(moment_ms: int) -> str:
    moment = datetime.fromtimestamp(moment_ms / 1000, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _invalid(message: str) -> ToolError:
    return ToolError("invalid_params", message, rpc_code=events.INVALID_PARAMS)


def _unverified(reason: str, message: str) -> ToolError:
    return ToolError(
        "callback_endpoint_error", message, rpc_code=events.CALLBACK_ENDPOINT_ERROR, reason=reason
    )


def _identity(caller: Caller, name: str, arguments: Json, url: str) -> str:
    return stable_id("sub", caller.id, url, name, json.dumps(arguments, sort_keys=True))


class Subscriptions:
    """Keeps subscriptions, and queues their events."""

    def __init__(self, settings: Settings, policy: Policy, database: AgentsDatabase, outbox: Outbox) -> None:
        self._settings = settings
        self._policy = policy
        self._database = database
        self._outbox = outbox
        self._verifications: list[tuple[int, str]] = []  # when, and for whom
        self.ended_callers: set[str] = set()

    async def subscribe(
        self, call: Call, name: str, arguments: Json, delivery: Json, ttl_ms: int | None
    ) -> Json:
        """Make or renew a subscription. There is no replay, so no cursor: the inbox has what was missed."""
        caller = call.caller
        destination, secret = self._checked(caller, name, arguments, delivery)
        subscription_id = _identity(caller, name, arguments, destination.url)
        await self._database.require_stored(call)  # what is queued counts towards the limit
        live = await self._database.read(lambda connection: self._live(connection, caller.id))
        others = [row for row in live if row["id"] != subscription_id]
        if len(others) >= MAX_PER_CALLER:
            message = f"A connector can have {MAX_PER_CALLER} subscriptions."
            raise ToolError("too_many_subscriptions", message, rpc_code=events.RESOURCE_EXHAUSTED)
        if not any((row["url"], row["secret"]) == (destination.url, secret) for row in live):
            await self._verify(caller, destination, subscription_id, secret)
        if caller.id in self.ended_callers:
            raise ToolError("forbidden", "This connector has been revoked.", rpc_code=events.FORBIDDEN)
        now, longest = self._outbox.clock(), int(self._settings.subscription_ttl_hours * 3_600_000)
        expires_ms = now + min(longest, longest if ttl_ms is None else max(ttl_ms, MIN_TTL_MS))
        self._database.execute(
            """INSERT INTO subscriptions (id, caller_id, caller, remote, name, arguments, url, secret,
                   expires_ms, old_secret_until_ms) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0)
               ON CONFLICT (id) DO UPDATE SET
                   caller = excluded.caller, expires_ms = excluded.expires_ms, secret = excluded.secret,
                   old_secret = iif(secret = excluded.secret, old_secret, secret),
                   old_secret_until_ms = iif(secret = excluded.secret, old_secret_until_ms, ?)""",
            *(subscription_id, caller.id, json.dumps(caller.to_json()), destination.remote),
            *(name, json.dumps(arguments), destination.url, secret, expires_ms, now + ROTATION_MS),
        )
        call.acting()
        await self._database.require_stored(call)
        return {"id": subscription_id, "refreshBefore": _iso(expires_ms), "cursor": None, "truncated": False}

    async def unsubscribe(self, call: Call, name: str, arguments: Json, delivery: Json) -> None:
        subscription_id = _identity(call.caller, name, arguments, text_at(delivery, "url"))
        call.acting()
        self._database.execute("DELETE FROM subscriptions WHERE id = ?", subscription_id)
        self._database.execute("DELETE FROM outbox WHERE subscription_id = ?", subscription_id)
        await self._database.require_stored(call)

    def settled(self, connection: sqlite3.Connection, task: Task) -> None:
        if not task.listed:
            return
        data = task.to_json() | {"text": speech.outcome(task, task.title)}
        for row in self._live(connection, None):
            wanted = {
                key: value for key, value in json.loads(row["arguments"]).items() if key in events.FILTERS
            }
            caller = Caller.from_json(json.loads(row["caller"]), via="edge" if row["remote"] else "http")
            if all(value in (None, data[key]) for key, value in wanted.items()) and self._policy.sees(
                caller, task.cwd
            ):
                event_id = stable_id("evt", task.task_id, task.revision, row["id"])
                event = {
                    "eventId": event_id,
                    "name": row["name"],
                    "timestamp": _iso(task.updated_ms),
                    "data": {key: data[key] for key in events.PAYLOAD_FIELDS if data.get(key) is not None},
                    "cursor": None,
                }
                expires_ms = self._outbox.clock() + int(self._settings.subscription_ttl_hours * 3_600_000)
                where = (caller.id, row["remote"], row["url"])
                delivery = Delivery(event_id, *where, compact_json(event), expires_ms, None, row["id"])
                self._outbox.add(connection, delivery._replace(cwd=task.cwd or ""))

    def limit(self, connection: sqlite3.Connection, callers: list[Caller]) -> None:
        """Give these callers' subscriptions their present roots."""
        connection.executemany(
            "UPDATE subscriptions SET caller = ? WHERE caller_id = ?",
            [(json.dumps(caller.to_json()), storable(caller.id)) for caller in callers],
        )

    def _live(self, connection: sqlite3.Connection, caller_id: str | None) -> list[sqlite3.Row]:
        query = "SELECT * FROM subscriptions WHERE expires_ms > ? AND caller_id = coalesce(?, caller_id)"
        return connection.execute(query, (self._outbox.clock(), caller_id)).fetchall()

    def _checked(self, caller: Caller, name: str, arguments: Json, delivery: Json) -> tuple[Destination, str]:
        if name != events.TASK_SETTLED:
            raise ToolError(
                "unknown_event", f"There is no event {shorten(name, 100)}.", rpc_code=events.NOT_FOUND
            )
        if delivery.get("mode", "webhook") != "webhook":
            raise ToolError("unsupported_delivery", "Events go by webhook only.", rpc_code=events.UNSUPPORTED)
        for key, value in arguments.items():
            if key not in events.ARGUMENTS:
                raise _invalid(
                    f"Unknown argument {shorten(key, 100)}. Accepted: {', '.join(events.ARGUMENTS)}."
                )
            if value is not None and not (isinstance(value, str) and len(value) <= _MAX_FILTER_CHARS):
                raise _invalid(f"{key} must be text of at most {_MAX_FILTER_CHARS} characters.")
        if arguments.get("state") not in (None, *events.STATES):
            raise _invalid(f"state must be one of {', '.join(events.STATES)}.")
        if signing_key(secret := text_at(delivery, "secret")) is None:
            raise _invalid("delivery.secret must be whsec_ followed by the base64 of 24 to 64 bytes.")
        destination = Destination.named_by(caller, text_at(delivery, "url"))
        try:
            destination.check(self._settings)
        except NetError as error:
            raise _invalid(f"delivery.url can't be used: {error.message}") from None
        return destination, secret

    async def _verify(
        self, caller: Caller, destination: Destination, subscription_id: str, secret: str
    ) -> None:
        """Have the webhook echo a challenge.

        An error quotes nothing of the reply, so that it can't be used to read others' pages.
        """
        now = self._outbox.clock()
        self._verifications = [entry for entry in self._verifications if entry[0] > now - 60_000]
        if sum(who == caller.id for _, who in self._verifications) >= _VERIFICATIONS_PER_MINUTE:
            message = "Too many addresses were tried; wait a minute."
            raise ToolError("rate_limited", message, retryable=True, rpc_code=events.RESOURCE_EXHAUSTED)
        self._verifications.append((now, caller.id))
        challenge = secrets.token_urlsafe(32)
        body = compact_json({"type": "verification", "challenge": challenge})
        headers = signed_headers(
            subscription_id, [secret], f"msg_verification_{secrets.token_hex(12)}", body, now
        )
        try:
            response = await destination.post(self._settings, headers, body)
        except NetError as error:
            if error.kind == Kind.ADDRESS:
                raise _invalid(f"delivery.url can't be used: {error.message}") from None
            raise _unverified(
                _FAILURES.get(error.kind, "connection_refused"), "The webhook can't be reached."
            ) from None
        if response.status >= 400:
            raise _unverified(
                "http_4xx" if response.status < 500 else "http_5xx", "The webhook refused the challenge."
            )
        echo = text_at(response.json(), "challenge").encode(errors="replace")
        if response.status >= 300 or not hmac.compare_digest(echo, challenge.encode()):
            raise _unverified("challenge_failed", "The webhook didn't echo the challenge.")
