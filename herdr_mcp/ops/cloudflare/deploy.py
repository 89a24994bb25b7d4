"""`worker bootstrap` and `worker update`. Every step can be repeated, so a failed run is simply run again."""

import asyncio
from dataclasses import dataclass

from herdr_mcp import __version__
from herdr_mcp.contract.results import Json
from herdr_mcp.core import setting_values
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.addresses import clean_host, ip_address
from herdr_mcp.net.failures import Kind
from herdr_mcp.net.identity import DeviceKey, read_enrolment
from herdr_mcp.ops.cloudflare import owner, saved
from herdr_mcp.ops.cloudflare.bundle import Bundle, load_bundle
from herdr_mcp.ops.cloudflare.failures import DeployError, Failure
from herdr_mcp.ops.cloudflare.serving import wait_for_build
from herdr_mcp.ops.cloudflare.target import DEFAULT_NAME, Target, dns_label

# A look-up of a name that isn't there yet makes resolvers remember "no such name" for minutes.
NEW_NAME_PAUSE_S = 10.0


@dataclass(frozen=True, kw_only=True)
class Wishes:
    """The options that the owner gave for a deployment."""

    domain: str | None = None
    artifacts: bool | None = None  # None: as it is
    wait_s: float
    subdomain: str | None = None  # only for an account that has none
    take_over: bool = False
    replace: bool = False


def domain_name(text: str) -> str:
    """Find the host name in what the owner typed, which may be a whole MCP URL."""
    try:
        origin = setting_values.origin(text if "://" in text else f"https://{text.strip()}")
        host = clean_host(origin.partition("://")[2])
    except ValueError:
        host = ""
    if "." not in host or ip_address(host) or host.endswith(".workers.dev"):
        raise UserError(
            "--domain takes a name in a zone of your Cloudflare account, such as mcp.example.com."
        )
    return host


async def bootstrap(target: Target, wishes: Wishes) -> Json:
    """Deploy a Worker with this computer as its owner. One that exists is updated, unless taken over."""
    if target.bindings is not None:
        if not wishes.take_over:
            return await update(target, wishes)
        target.require_edge()
    return await _deploy(target, wishes, saved.owner_key(target.account.api.settings.home), new_owner=True)


async def update(target: Target, wishes: Wishes) -> Json:
    """Upload this release. The Durable Object keeps its storage, and with it every grant and device."""
    return await _deploy(target, wishes, await target.own_key(), new_owner=False)


def planned_metadata(settings: Settings, bundle: Bundle, *, artifacts: bool) -> Json:
    """Give what the next `bootstrap` or `update` from this computer would send beside the files."""
    last = saved.read_deployment(settings.home)
    deployed = last and read_enrolment(settings, embedded=False)
    variables = owner.variables(settings, None if deployed else saved.owner_key(settings.home))
    return bundle.metadata(variables, _bucket_of(last.name if last else DEFAULT_NAME) if artifacts else None)


def _bucket_of(name: str) -> str:
    return f"{name}-artifacts"


async def _deploy(target: Target, wishes: Wishes, key: DeviceKey, *, new_owner: bool) -> Json:
    if target.enrolment and not target.enrolled_here and not wishes.replace:
        raise owner.refuse_to_replace(target.enrolment)
    account, name = target.account, target.name
    settings, progress = account.api.settings, account.api.progress
    bundle = load_bundle()
    unattached = wishes.domain if wishes.domain and await _is_free(target, wishes.domain) else None
    if target.subdomain is None:
        progress("Registering a workers.dev subdomain for the account")
        wanted = wishes.subdomain and dns_label(wishes.subdomain, "A subdomain")
        target.subdomain = await account.register_subdomain(wanted)

    bucket = None if wishes.artifacts is False else target.bucket
    if wishes.artifacts and bucket is None:
        bucket = _bucket_of(name)
        progress(f"Setting up the R2 bucket {bucket}")
        await account.set_up_bucket(bucket)

    progress(f"Uploading the Worker {name} ({sum(len(part.data) for part in bundle.parts) // 1024} KiB)")
    # So that a rerun needs no flags. A working deployment is remembered until the end.
    if not target.enrolment:
        saved.save_deployment(settings.home, target.deployment)
    variables = owner.variables(settings, key if new_owner else None)
    await account.upload(name, bundle, bundle.metadata(variables, bucket))
    progress("Turning on its workers.dev address")
    await account.enable_workers_dev(name)
    if unattached:
        progress(f"Attaching {unattached}")
        await account.attach_domain(name, unattached)
        target.domains.append({"hostname": unattached})

    origins = list(dict.fromkeys([_main_origin(target, wishes), *target.origins]))
    progress(f"Waiting for {origins[0]} to answer")
    if unattached or not target.enrolled_here:
        await asyncio.sleep(min(NEW_NAME_PAUSE_S, wishes.wait_s / 10))
    await _require_health(target, origins[0], bundle, wishes.wait_s)
    progress("Checking this computer's key")
    advice = "`herdr-mcp worker bootstrap --take-over` enrols a new one."
    enrolled = await owner.enrol(settings, origins, key, if_rejected=advice, wait_s=wishes.wait_s)
    saved.save_deployment(settings.home, target.deployment)
    about = {"account_id": account.id, "worker": name, "version": __version__, "build": bundle.build}
    return enrolled | about | {"bucket": bucket}


async def _is_free(target: Target, hostname: str) -> bool:
    """Say whether the domain has yet to be attached. Raise if another Worker has it."""
    holders = {domain["service"] for domain in await target.account.domains("hostname", hostname)}
    if others := holders - {target.name}:
        message = (
            f"{hostname} belongs to the Worker {others.pop()}. It is untouched; choose another --domain."
        )
        raise DeployError(Failure.DOMAIN, message)
    return not holders


def _main_origin(target: Target, wishes: Wishes) -> str:
    if wishes.domain:
        return f"https://{wishes.domain}"
    if target.enrolment and target.enrolment.origin in target.origins:
        return target.enrolment.origin
    return target.origins[0]


async def _require_health(target: Target, origin: str, bundle: Bundle, seconds: float) -> None:
    settings, workers_dev = target.account.api.settings, target.origins[0]
    trouble = await wait_for_build(settings, origin, bundle.build, seconds)
    if trouble is None:
        return
    if origin != workers_dev and await wait_for_build(settings, workers_dev, bundle.build, 0) is None:
        message = (
            f"The Worker is healthy at {workers_dev}, but {origin} doesn't lead to it yet. {trouble} "
            "A new name's DNS and certificate can take some minutes; run this again then."
        )
        raise DeployError(Failure.DOMAIN, message)
    if trouble.kind in (Kind.HTTP_STATUS, Kind.PROTOCOL):
        advice = "Its log is in Cloudflare's dashboard. Run this again to wait longer."
    else:
        advice = (
            "A new address can take some minutes: run this again. If this network blocks it, set "
            "HERDR_LINK_PROXY or use --domain."
        )
    message = f"The Worker is uploaded, but {origin} is not healthy. {trouble} {advice}"
    raise DeployError(Failure.HEALTH, message)
