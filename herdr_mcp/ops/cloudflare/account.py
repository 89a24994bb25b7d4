"""One Cloudflare account: choosing it, and the Workers, domains and buckets in it."""

import os
import re
import secrets
from collections.abc import Callable, Sequence
from typing import NamedTuple

from herdr_mcp.contract.results import Json
from herdr_mcp.edge import artifacts
from herdr_mcp.ops.cloudflare import failures as why
from herdr_mcp.ops.cloudflare.api import CloudflareApi, multipart
from herdr_mcp.ops.cloudflare.bundle import Bundle
from herdr_mcp.ops.cloudflare.failures import DeployError, Failure

_PAGE = 50
_EXPIRY_RULE = {
    "id": "herdr-mcp-artifacts",
    "enabled": True,
    "conditions": {"prefix": artifacts.KEY_PREFIX},
    "deleteObjectsTransition": {"condition": {"type": "Age", "maxAge": 86400}},
}


class AccountChoice(NamedTuple):
    """An account that the token can use."""

    id: str
    name: str


Chooser = Callable[[Sequence[AccountChoice]], AccountChoice]


async def choose_account(api: CloudflareApi, wanted: str | None, ask: Chooser | None) -> str:
    """Find the id of the account that `wanted` names, else of the only one, else of the one `ask` picks."""
    if wanted and re.fullmatch(r"[0-9a-f]{32}", wanted.lower()):
        return wanted.lower()
    found: list[AccountChoice] = []
    for page in range(1, 21):
        rows = await api.call(why.LIST_ACCOUNTS, "GET", f"/accounts?per_page={_PAGE}&page={page}")
        found += [AccountChoice(row["id"], row["name"]) for row in rows]
        if len(rows) < _PAGE:
            break
    if not found:
        message = f"The API token sees no account. Add {why.LIST_ACCOUNTS.permission}, or pass --account ID."
        raise DeployError(Failure.PERMISSION, message)
    matching = [each for each in found if not wanted or each.name.casefold() == wanted.casefold()]
    if len(matching) == 1:
        return matching[0].id
    if matching and ask:
        return ask(matching).id
    trouble = "The API token reaches several accounts" if matching else f"No account is called {wanted}"
    listing = ", ".join(f"{each.id} ({each.name})" for each in found)
    raise DeployError(Failure.ACCOUNT, f"{trouble}. Pass --account with one of: {listing}.")


class Account:
    """Reads and changes one account's Workers, domains and buckets."""

    def __init__(self, api: CloudflareApi, account_id: str) -> None:
        self.api = api
        self.id = account_id
        self._workers = f"/accounts/{account_id}/workers"
        self._buckets = f"/accounts/{account_id}/r2/buckets"

    async def subdomain(self) -> str | None:
        """Look up the account's workers.dev subdomain. None if it has none yet."""
        path = f"{self._workers}/subdomain"
        found = await self.api.call(why.READ_SUBDOMAIN, "GET", path, tolerate=why.NO_SUBDOMAIN)
        return (found and found["subdomain"]) or None

    async def register_subdomain(self, wanted: str | None) -> str:
        """Give the account a workers.dev subdomain, a random one unless `wanted`, and return it."""
        subdomain = wanted or f"herdr-{secrets.token_hex(4)}"
        await self.api.call(why.SET_SUBDOMAIN, "PUT", f"{self._workers}/subdomain", {"subdomain": subdomain})
        return subdomain

    async def bindings(self, name: str) -> dict[str, Json] | None:
        """Fetch a Worker's bindings by name, or None if there is no such Worker."""
        path = f"{self._workers}/scripts/{name}/settings"
        found = await self.api.call(why.READ_WORKER, "GET", path, tolerate=why.NO_WORKER)
        return None if found is None else {each["name"]: each for each in found.get("bindings") or ()}

    async def upload(self, name: str, bundle: Bundle, metadata: Json) -> None:
        path = f"{self._workers}/scripts/{name}"
        await self.api.call(why.UPLOAD, "PUT", path, multipart(metadata, bundle.parts))

    async def enable_workers_dev(self, name: str) -> None:
        path = f"{self._workers}/scripts/{name}/subdomain"
        await self.api.call(why.SET_SUBDOMAIN, "POST", path, {"enabled": True, "previews_enabled": False})

    async def delete_worker(self, name: str) -> None:
        """Delete a Worker and, through `force`, its Durable Object."""
        path = f"{self._workers}/scripts/{name}?force=true"
        await self.api.call(why.DELETE_WORKER, "DELETE", path, tolerate=why.NO_WORKER)

    async def domains(self, field: str, value: str) -> list[Json]:
        """List the custom domains whose `service` or `hostname` is `value`."""
        rows = await self.api.call(why.LIST_DOMAINS, "GET", f"{self._workers}/domains?{field}={value}")
        return [row for row in rows or () if row[field] == value]

    async def attach_domain(self, name: str, hostname: str) -> None:
        domain = {"hostname": hostname, "service": name, "environment": "production"}
        await self.api.call(why.ATTACH_DOMAIN, "PUT", f"{self._workers}/domains", domain)

    async def detach_domain(self, domain: Json) -> None:
        await self.api.call(why.DETACH_DOMAIN, "DELETE", f"{self._workers}/domains/{domain['id']}")

    async def set_up_bucket(self, bucket: str) -> None:
        """Create the artifacts' bucket.

        The edge deletes expired artifacts only when it is next used, so the bucket gets a rule too.
        """
        call, lifecycle = self.api.call, f"{self._buckets}/{bucket}/lifecycle"
        await call(why.SET_UP_BUCKET, "POST", self._buckets, {"name": bucket}, tolerate=why.BUCKET_EXISTS)
        rules = (await call(why.SET_UP_BUCKET, "GET", lifecycle) or {}).get("rules") or []
        others = [rule for rule in rules if rule.get("id") != _EXPIRY_RULE["id"]]
        await call(why.SET_UP_BUCKET, "PUT", lifecycle, {"rules": [*others, _EXPIRY_RULE]})

    async def delete_bucket(self, bucket: str) -> None:
        """Delete a bucket. Cloudflare refuses unless it is empty."""
        await self.api.call(why.DELETE_BUCKET, "DELETE", f"{self._buckets}/{bucket}", tolerate=why.NO_BUCKET)


def workers_dev_origin(name: str, subdomain: str) -> str:
    """Give a Worker's own address.

    A stand-in for the API, at CLOUDFLARE_API_BASE_URL, serves its Workers under a domain of its own.
    """
    domain = os.environ.get("CLOUDFLARE_WORKERS_DOMAIN", "").strip() or "workers.dev"
    return f"https://{name}.{subdomain}.{domain}".lower()
