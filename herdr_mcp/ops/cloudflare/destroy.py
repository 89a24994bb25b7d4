"""`worker destroy`: deleting the Worker, and with it every grant and device."""

from collections.abc import Callable

from herdr_mcp.contract.results import Json
from herdr_mcp.net.identity import forget_enrolment
from herdr_mcp.ops.cloudflare import saved
from herdr_mcp.ops.cloudflare.failures import DeployError
from herdr_mcp.ops.cloudflare.target import Target
from herdr_mcp.ops.services.record import is_installed


async def destroy(target: Target, confirm: Callable[[str], None]) -> Json:
    """Delete the Worker and what belongs to it. `confirm` is told what would go, and raises to keep it."""
    account, settings = target.account, target.account.api.settings
    remembered = saved.read_deployment(settings.home) == target.deployment
    was_enrolled = target.enrolled_here
    remaining = []
    if target.bindings is None and (remembered or was_enrolled):
        account.api.progress(f"The Worker {target.name} is gone already")
    else:
        key = await target.own_key()
        also = f", and its bucket {target.bucket}" if target.bucket else ""
        places = ", ".join(target.origins) or "no address"
        confirm(f"Delete the Worker {target.name} ({places}){also}? Every connector and device loses access.")
        for domain in target.domains:
            account.api.progress(f"Detaching {domain['hostname']}")
            await account.detach_domain(domain)
        account.api.progress(f"Deleting the Worker {target.name}")
        await account.delete_worker(target.name)
        saved.forget_owner_key(settings.home, key)
    if was_enrolled:
        forget_enrolment(settings)
        if is_installed(settings.home):
            remaining.append("The services now have no edge. Run `herdr-mcp install` or `uninstall`.")
    if remembered:
        saved.forget_deployment(settings.home)
    if target.bucket:
        try:
            await account.delete_bucket(target.bucket)
        except DeployError as error:
            remaining.append(f"The R2 bucket {target.bucket} remains. {error}")
    return {"worker": target.name, "account_id": account.id, "remaining": remaining}
