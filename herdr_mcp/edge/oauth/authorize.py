"""/authorize, and the two ways in which its caller waits for the owner."""

import re

from herdr_mcp.contract.callers import SCOPES
from herdr_mcp.edge.messages import NO_STORE, Refusal, invalid_request, parse_form, required
from herdr_mcp.edge.oauth import pages, redirects
from herdr_mcp.edge.oauth.approvals import Approval, Approvals, Wish
from herdr_mcp.edge.oauth.clients import Client, Registrations
from herdr_mcp.edge.oauth.documents import ClientDocuments, is_document_url
from herdr_mcp.edge.oauth.resources import OFFLINE_ACCESS, WORKSTATION, catalog_named, issuer_of
from herdr_mcp.edge.ports import EdgeConfig, Host, Request, Response, json_response
from herdr_mcp.edge.rate_limit import RateLimit, network_of

POLL_PATH = "/authorize/poll"
WAIT_PATH = "/authorize/wait"
MAX_STATE = 4096


def wants_json(request: Request) -> bool:
    accept = request.headers.get("accept", "").lower()
    return "application/json" in accept and "text/html" not in accept


def _see_other(location: str) -> Response:
    """Redirect with 303. Never 307, which would have the browser repeat a POST at the client's callback."""
    return Response(303, headers={"location": location, "referrer-policy": "no-referrer", **NO_STORE})


class AuthorizeEndpoint:
    """Takes a client's authorization request, and tells it when the owner has decided."""

    def __init__(
        self,
        host: Host,
        config: EdgeConfig,
        registrations: Registrations,
        documents: ClientDocuments,
        approvals: Approvals,
    ) -> None:
        self._host = host
        self._config = config
        self._registrations = registrations
        self._documents = documents
        self._approvals = approvals
        self.limit = RateLimit(host.clock, burst=120, every_ms=1000)

    async def start(self, request: Request) -> Response:
        """Check an authorization request, and open it for the owner's approval."""
        network = network_of(request.client_address)
        self.limit.spend(network)
        form = parse_form(request.body if request.method == "POST" else request.query)
        issuer = issuer_of(request, self._config)
        # Until the redirect URI is known to be the client's, an error stays here (RFC 6749 §4.1.2.1).
        client_id, redirect_uri = required(form, "client_id"), required(form, "redirect_uri")
        client = await self._client(client_id, redirect_uri, network)
        if not client.may_use(redirect_uri):
            raise invalid_request("The client did not register this redirect_uri.")
        state = form.get("state")
        if state and (len(state) > MAX_STATE or "\0" in state):
            raise invalid_request(f"The state must be text of at most {MAX_STATE} characters.")
        try:
            challenge = _code_challenge(form)
            catalog = catalog_named(form["resource"], request, self._config) if "resource" in form else None
        except Refusal as refusal:
            target = redirects.with_answer(redirect_uri, refusal.oauth_fields(), state=state, issuer=issuer)
            if wants_json(request):
                return json_response(400, refusal.oauth_fields() | {"redirect_to": target}, NO_STORE)
            return _see_other(target)

        # The owner decides the scopes, so unknown ones are passed over (RFC 6749 §3.3).
        asked = " ".join(
            scope for scope in (*SCOPES, OFFLINE_ACCESS) if scope in form.get("scope", "").split()
        )
        wish = Wish(client, redirect_uri, state, challenge, catalog or WORKSTATION, asked, issuer, network)
        approval, poll_key = self._approvals.open(wish)
        self._host.log("approval requested", client=client.name, redirect=redirects.host_of(redirect_uri))
        if not wants_json(request):
            return self._page(approval, poll_key)
        handles = {"request_id": approval.request_id, "user_code": approval.user_code}
        return json_response(200, handles | {"poll_url": f"{issuer}{POLL_PATH}?key={poll_key}"}, NO_STORE)

    async def _client(self, client_id: str, redirect_uri: str, network: str) -> Client:
        if is_document_url(client_id):
            return await self._documents.find(client_id, redirect_uri, network)
        if client := self._registrations.find(client_id):
            return client
        message = "This edge does not know the client. Remove the server from the client and add it again."
        raise Refusal(400, "invalid_client", message)

    async def poll(self, request: Request) -> Response:
        """Tell the browser how its request stands. A wrong key looks like a request that is long gone."""
        poll_key = required(parse_form(request.query), "key")
        if (approval := self._approvals.with_poll_key(poll_key)) is None:
            return json_response(404, {"status": "expired"}, NO_STORE)
        return json_response(200, approval.progress(poll_key, self._host.clock.now_ms()), NO_STORE)

    async def wait(self, request: Request) -> Response:
        """Show the same page again: for a reload, and for a browser without scripts."""
        poll_key = required(parse_form(request.query), "key")
        if approval := self._approvals.with_poll_key(poll_key):
            progress = approval.progress(poll_key, self._host.clock.now_ms())
            if "redirect_to" in progress:
                return _see_other(progress["redirect_to"])
            if progress["status"] == "pending":
                return self._page(approval, poll_key)
        raise Refusal(410, "expired", "This request has expired. Connect again from the client.")

    def _page(self, approval: Approval, poll_key: str) -> Response:
        return pages.approval_page(
            approval.describe(self._host.clock.now_ms()),
            approval.user_code,
            poll_url=f"{POLL_PATH}?key={poll_key}",
            wait_url=f"{WAIT_PATH}?key={poll_key}",
        )


def _code_challenge(form: dict[str, str]) -> str:
    if required(form, "response_type") != "code":
        raise Refusal(400, "unsupported_response_type", "The response_type must be code.")
    challenge = required(form, "code_challenge")
    if form.get("code_challenge_method") != "S256":
        raise invalid_request("The code_challenge_method must be S256.")
    if not re.fullmatch(r"[A-Za-z0-9_-]{43}", challenge):
        raise invalid_request("The code_challenge must be a SHA-256 hash in base64url, without padding.")
    return challenge
