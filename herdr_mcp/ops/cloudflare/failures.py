"""Why a deployment stopped, and what the owner can do about each of Cloudflare's refusals."""

from enum import StrEnum
from typing import NamedTuple

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.redaction import printable, redact

TOKENS_PAGE = "https://dash.cloudflare.com/profile/api-tokens"


class Failure(StrEnum):
    """The kind of thing that stopped a deployment."""

    CREDENTIAL = "credential"  # Cloudflare doesn't know the token
    PERMISSION = "permission"
    NETWORK = "network"  # Cloudflare's API can't be reached, or keeps failing
    RATE_LIMIT = "rate_limit"
    ACCOUNT = "account"
    CONFLICT = "conflict"  # going on would replace something that isn't ours to replace
    NOT_DEPLOYED = "not_deployed"
    SUBDOMAIN = "subdomain"
    BUCKET = "bucket"
    UPLOAD = "upload"
    DOMAIN = "domain"
    HEALTH = "health"
    ENROLMENT = "enrolment"
    DELETE = "delete"


class DeployError(UserError):
    """The message may quote Cloudflare, so it is made safe to print."""

    def __init__(self, failure: Failure, message: str) -> None:
        super().__init__(redact(printable(message)))
        self.failure = failure


class Purpose(NamedTuple):
    """What an API call is for, in the words of its failure."""

    doing: str
    permission: str
    failure: Failure


_SETTINGS = "Account > Account Settings Read"
_SCRIPTS = "Account > Workers Scripts Edit"
_STORAGE = "Account > Workers R2 Storage Edit (only --artifacts needs it)"
_ROUTES = "Zone > Workers Routes Edit, on the domain's zone"

LIST_ACCOUNTS = Purpose("list your accounts", _SETTINGS, Failure.ACCOUNT)
# Cloudflare's API reference names the first; which of the two a real account wants is untried.
READ_SUBDOMAIN = Purpose(
    "look up your workers.dev subdomain", f"{_SCRIPTS} and {_SETTINGS}", Failure.SUBDOMAIN
)
SET_SUBDOMAIN = Purpose("set up the workers.dev address", _SCRIPTS, Failure.SUBDOMAIN)
READ_WORKER = Purpose("look up the Worker", _SCRIPTS, Failure.UPLOAD)
UPLOAD = Purpose("upload the Worker", _SCRIPTS, Failure.UPLOAD)
DELETE_WORKER = Purpose("delete the Worker", _SCRIPTS, Failure.DELETE)
SET_UP_BUCKET = Purpose("set up the R2 bucket", _STORAGE, Failure.BUCKET)
DELETE_BUCKET = Purpose("delete the R2 bucket", _STORAGE, Failure.BUCKET)
LIST_DOMAINS = Purpose("look up custom domains", _SCRIPTS, Failure.DOMAIN)
ATTACH_DOMAIN = Purpose("attach the domain", _ROUTES, Failure.DOMAIN)
DETACH_DOMAIN = Purpose("detach the domain", _ROUTES, Failure.DOMAIN)

NO_WORKER = (10007, 10090)
NO_SUBDOMAIN = (10007,)
NO_BUCKET = (10006,)
BUCKET_EXISTS = (10004,)
NOT_ALLOWED = (6003, 6111, 9106, 9109, 10000)

ADVICE = {
    7003: "Check the account id.",
    10008: "Its artifacts expire within two days; delete it in the dashboard then.",
    10021: "The Worker did not start; any earlier version still serves. Please report this.",
    10027: "The Worker is too large for this plan. Please report this.",
    10031: "Choose another with --subdomain.",
    10034: "Verify your account's email address in Cloudflare's dashboard first.",
    10042: "Turn on R2 in Cloudflare's dashboard, or leave out --artifacts.",
    10063: "Open Workers in Cloudflare's dashboard once, which creates a workers.dev subdomain.",
    100117: "Delete that name's DNS record, or choose another name.",
}
