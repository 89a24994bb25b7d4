"""Finding the Worker that a command is about, and whose it is."""

import re
from dataclasses import dataclass

from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import b64url
from herdr_mcp.core.errors import UserError
from herdr_mcp.net.edge_client import EdgeClient
from herdr_mcp.net.failures import NetError
from herdr_mcp.net.identity import DeviceKey, Enrolment, read_enrolment
from herdr_mcp.ops.cloudflare import saved
from herdr_mcp.ops.cloudflare.account import Account, Chooser, choose_account, workers_dev_origin
from herdr_mcp.ops.cloudflare.api import CloudflareApi
from herdr_mcp.ops.cloudflare.bundle import BUCKET_BINDING
from herdr_mcp.ops.cloudflare.failures import DeployError, Failure

DEFAULT_NAME = "herdr-mcp"
OWNER_KEY = "HERDR_OWNER_KEY"
_MAX_NAME = 53  # the bucket's name is 10 longer, and may have 63 characters


def dns_label(text: str, what: str) -> str:
    """Return the text as one label of a host name, or raise UserError, which calls it `what`."""
    label = text.strip().lower()
    if len(label) > _MAX_NAME or not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", label):
        raise UserError(f"{what} has up to {_MAX_NAME} letters, digits and inner hyphens; {text!r} won't do.")
    return label


@dataclass
class Target:
    """The Worker that a command is about, as Cloudflare has it now."""

    account: Account
    name: str
    subdomain: str | None
    bindings: dict[str, Json] | None  # None: no such Worker yet
    domains: list[Json]
    enrolment: Enrolment | None  # with whichever remote edge

    @property
    def deployment(self) -> saved.Deployment:
        return saved.Deployment(self.account.id, self.name)

    @property
    def origins(self) -> list[str]:
        """The Worker's addresses: on workers.dev first, then its own domains."""
        own = [workers_dev_origin(self.name, self.subdomain)] if self.subdomain else []
        return own + [f"https://{domain['hostname']}" for domain in self.domains]

    @property
    def bucket(self) -> str | None:
        return (self.bindings or {}).get(BUCKET_BINDING, {}).get("bucket_name")

    @property
    def enrolled_here(self) -> bool:
        """Whether this computer is enrolled with this Worker."""
        if self.enrolment is None:
            return False
        return self._names_as_owner(self.enrolment.key) or bool({*self.enrolment.origins} & {*self.origins})

    def _names_as_owner(self, key: DeviceKey) -> bool:
        return (self.bindings or {}).get(OWNER_KEY, {}).get("text") == b64url(key.public_key)

    def require_edge(self) -> None:
        """Refuse a Worker that is missing or is no edge.

        No flag lets us touch a Worker that does another job.
        """
        if self.bindings is None:
            message = (
                f"This account has no Worker called {self.name}. Pass --name or --account, or deploy "
                "one with `herdr-mcp worker bootstrap`."
            )
            raise DeployError(Failure.NOT_DEPLOYED, message)
        if OWNER_KEY not in self.bindings or self.bindings.get("HUB", {}).get("class_name") != "Hub":
            message = (
                f"This account has a Worker called {self.name} that is not a herdr-mcp edge. It is "
                "untouched; choose another name with --name."
            )
            raise DeployError(Failure.CONFLICT, message)

    async def own_key(self) -> DeviceKey:
        """Find the key that makes this Worker ours: the one it was deployed with, or one that it accepts."""
        self.require_edge()
        settings = self.account.api.settings
        for key in (saved.read_owner_key(settings.home), self.enrolment and self.enrolment.key):
            if key and self._names_as_owner(key):
                return key
        trouble = "was deployed from another computer"
        if self.enrolment and self.enrolled_here:
            try:
                await EdgeClient(settings, self.origins, self.enrolment.key).call("GET", "/admin/self")
            except NetError as error:
                trouble += f", and did not confirm that this one is enrolled ({error})"
            else:
                return self.enrolment.key
        message = (
            f"The Worker {self.name} {trouble}. It is untouched. To join it, run `herdr-mcp worker pair` "
            "there; for an edge of your own, pass --name; if it is yours and its key is lost, run "
            "`herdr-mcp worker bootstrap --take-over`."
        )
        raise DeployError(Failure.CONFLICT, message)


async def find_target(
    api: CloudflareApi, account: str | None, name: str | None, ask: Chooser | None
) -> Target:
    """Look up the Worker that a command is about. What is not named is what this computer last deployed."""
    last = saved.read_deployment(api.settings.home)
    enrolment = read_enrolment(api.settings, embedded=False)
    name = dns_label(name or (last.name if last else DEFAULT_NAME), "A Worker's name")
    api.progress("Checking the token and the account")
    chosen = Account(api, await choose_account(api, account or (last and last.account_id), ask))
    subdomain = await chosen.subdomain()
    bindings = await chosen.bindings(name)
    domains = [] if bindings is None else await chosen.domains("service", name)
    return Target(chosen, name, subdomain, bindings, domains, enrolment)
