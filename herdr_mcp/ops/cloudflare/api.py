"""Calls to Cloudflare's REST API. Each one we make is safe to repeat."""

import asyncio
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable
from typing import Any

from herdr_mcp.contract.results import Json
from herdr_mcp.core.redaction import remember_secret
from herdr_mcp.core.settings import Settings
from herdr_mcp.net import http
from herdr_mcp.net.failures import Kind, NetError, retry_after_seconds
from herdr_mcp.ops.cloudflare.bundle import Part
from herdr_mcp.ops.cloudflare.failures import (
    ADVICE,
    NOT_ALLOWED,
    TOKENS_PAGE,
    DeployError,
    Failure,
    Purpose,
)

Progress = Callable[[str], None]

_BASE_URL = "https://api.cloudflare.com/client/v4"
_BACKOFF_S = (1, 2, 4, 8, 16)
_LONGEST_WAIT_S = 300  # Cloudflare's own rate limit lasts five minutes
_TIMEOUT_S = 120  # an upload is answered only after Python has started and been snapshotted


def multipart(metadata: Json, parts: Iterable[Part]) -> tuple[str, bytes]:
    """Build the content type and body of a Worker's upload."""
    boundary = f"herdr-mcp-{secrets.token_hex(16)}"
    sections = [('name="metadata"', json.dumps(metadata).encode())]
    sections += [
        (f'name="{part.name}"; filename="{part.name}"\r\nContent-Type: {part.content_type}', part.data)
        for part in parts
    ]
    body = b"".join(
        f"--{boundary}\r\nContent-Disposition: form-data; {head}\r\n\r\n".encode() + data + b"\r\n"
        for head, data in sections
    )
    return f"multipart/form-data; boundary={boundary}", body + f"--{boundary}--\r\n".encode()


def _envelope(response: http.HttpResponse) -> Json:
    found = response.json()
    return found if isinstance(found, dict) and "success" in found else {}


def _errors(envelope: Json) -> list[Json]:
    errors = envelope.get("errors")
    return [each for each in errors if isinstance(each, dict)] if isinstance(errors, list) else []


class CloudflareApi:
    """Calls Cloudflare's API with the owner's token, and explains its refusals."""

    def __init__(self, settings: Settings, token: str, progress: Progress, *, is_login: bool = False) -> None:
        """Check the token's form.

        `is_login`: the token is that of wrangler's login, which has no page to add a permission on.
        """
        self._is_login = is_login
        self._token = token.strip().removeprefix("Bearer ").strip()
        remember_secret(self._token)
        if not re.fullmatch(r"[!-~]+", self._token):
            message = (
                f"The API token is empty or holds characters that no token has. Copy it from {TOKENS_PAGE}."
            )
            raise DeployError(Failure.CREDENTIAL, message)
        self.settings = settings
        self.progress = progress
        self._base_url = os.environ.get("CLOUDFLARE_API_BASE_URL", "").strip().rstrip("/") or _BASE_URL

    async def call(
        self,
        purpose: Purpose,
        method: str,
        path: str,
        data: Json | tuple[str, bytes] | None = None,
        *,
        tolerate: tuple[int, ...] = (),
    ) -> Any:
        """Make a call, and return the `result`, or None after an error in `tolerate`.

        `data` is JSON, or a type and bytes.
        """
        content = ("application/json", json.dumps(data).encode()) if isinstance(data, dict) else data
        response = await self._send_patiently(purpose, method, path, content)
        envelope = _envelope(response)
        # Some deletions are answered with no envelope. A page of HTML, though, is a proxy's.
        bare = method == "DELETE" and not envelope and not response.body.lstrip().startswith(b"<")
        if 200 <= response.status < 300 and (envelope.get("success") or bare):
            return envelope.get("result") or {}
        if any(error.get("code") in tolerate for error in _errors(envelope)):
            return None
        raise await self._explain(purpose, path, response)

    async def _send(
        self, method: str, path: str, content: tuple[str, bytes] | None = None
    ) -> http.HttpResponse:
        headers = {"authorization": f"Bearer {self._token}"} | (
            {"content-type": content[0]} if content else {}
        )
        return await http.request(
            self.settings,
            method,
            self._base_url + path,
            headers=headers,
            body=content[1] if content else b"",
            max_bytes=8 * http.MAX_BYTES,
            timeout=_TIMEOUT_S,
        )

    async def _send_patiently(
        self, purpose: Purpose, method: str, path: str, content: tuple[str, bytes] | None
    ) -> http.HttpResponse:
        pauses = iter(_BACKOFF_S)
        while True:
            pause: float | None = next(pauses, None)
            try:
                response = await self._send(method, path, content)
            except NetError as error:
                if pause is None or error.kind != Kind.CLOSED:
                    message = f"Can't reach Cloudflare's API to {purpose.doing}. {error}"
                    raise DeployError(Failure.NETWORK, message) from None
                trouble = "The connection to Cloudflare broke"
            else:
                if pause is None or not (response.status == 429 or response.status >= 500):
                    return response
                asked = retry_after_seconds(response.headers.get("retry-after"))
                pause = pause if asked is None else min(asked, _LONGEST_WAIT_S)
                trouble = "Cloudflare is limiting requests" if response.status == 429 else "Cloudflare failed"
            self.progress(f"{trouble}; trying again in {pause:g} s")
            await asyncio.sleep(pause)

    async def _explain(self, purpose: Purpose, path: str, response: http.HttpResponse) -> DeployError:
        envelope = _envelope(response)
        errors = _errors(envelope)
        codes = tuple(error["code"] for error in errors if isinstance(error.get("code"), int))
        said = "; ".join(
            f"{str(error.get('message'))[-1500:]} (code {error.get('code')})" for error in errors
        )
        said = said or f"HTTP {response.status}"
        advice = " ".join(ADVICE[code] for code in codes if code in ADVICE)
        if response.status == 429:
            message = f"Cloudflare is limiting requests, so we can't {purpose.doing}. Run this again later."
            return DeployError(Failure.RATE_LIMIT, message)
        if response.status >= 500:
            message = f"Cloudflare keeps failing to {purpose.doing}: {said}. Run this again later."
            return DeployError(Failure.NETWORK, message)
        if not envelope:
            message = (
                f"{self._base_url} answered {said}, but not as Cloudflare's API does. Is a proxy in the way?"
            )
            return DeployError(Failure.NETWORK, message)
        if advice or not (response.status in (401, 403) or set(codes) & set(NOT_ALLOWED)):
            message = f"Cloudflare refused to {purpose.doing}: {said}. {advice}".strip()
            return DeployError(purpose.failure, message)
        if self._is_login:
            message = (
                f"wrangler's login may not {purpose.doing}: {said}. Run `wrangler login` again, or set "
                f"CLOUDFLARE_API_TOKEN to a token from {TOKENS_PAGE} with {purpose.permission}."
            )
            return DeployError(Failure.PERMISSION, message)
        if await self._token_is_unknown(path):
            message = (
                f"Cloudflare doesn't accept this API token: {said}. It may be mistyped, expired or a Global "
                f"API Key. Make a token at {TOKENS_PAGE}."
            )
            return DeployError(Failure.CREDENTIAL, message)
        message = (
            f"The API token may not {purpose.doing}: {said}. At {TOKENS_PAGE}, give it "
            f"{purpose.permission}, then run this again."
        )
        return DeployError(Failure.PERMISSION, message)

    async def _token_is_unknown(self, path: str) -> bool:
        """Ask Cloudflare whether it knows the token at all.

        A bad token and a missing permission get the same refusal. A user or an account may own a token.
        """
        account = re.match(r"/accounts/\w+", path)
        for owner in ("/user", *([account[0]] if account else [])):
            try:
                response = await self._send("GET", f"{owner}/tokens/verify")
            except NetError:
                return False
            result = _envelope(response).get("result")
            undecided = response.status == 429 or response.status >= 500
            if undecided or (isinstance(result, dict) and result.get("status") == "active"):
                return False
        return True
