"""The authorization server's routes, and the bearer check in front of the MCP endpoints."""

from collections.abc import Awaitable, Callable

from herdr_mcp.edge import cors
from herdr_mcp.edge.messages import NO_STORE, Refusal, parse_object
from herdr_mcp.edge.oauth import discovery, pages
from herdr_mcp.edge.oauth.approvals import Approval, Approvals
from herdr_mcp.edge.oauth.authorize import POLL_PATH, WAIT_PATH, AuthorizeEndpoint, wants_json
from herdr_mcp.edge.oauth.clients import Registrations
from herdr_mcp.edge.oauth.connectors import Connectors, Limits
from herdr_mcp.edge.oauth.documents import ClientDocuments
from herdr_mcp.edge.oauth.resources import DEFAULT_SCOPES_OF, PATH_OF, catalog_at, issuer_of
from herdr_mcp.edge.oauth.tokens import TokenEndpoint
from herdr_mcp.edge.ports import EdgeConfig, Host, Request, Response, json_response
from herdr_mcp.edge.rate_limit import RateLimit, network_of
from herdr_mcp.edge.records import Grant

Handler = Callable[[Request], Awaitable[Response]]


class OAuthServer:
    """Routes OAuth requests to their endpoints, and checks bearer tokens."""

    def __init__(self, host: Host, config: EdgeConfig, *, on_revoked: Callable[[], None]) -> None:
        self._host = host
        self._config = config
        self._registrations = Registrations(host)
        self._documents = ClientDocuments(host, config)
        self.approvals = Approvals(host)
        self.connectors = Connectors(host, on_revoked)
        self._authorize = AuthorizeEndpoint(
            host, config, self._registrations, self._documents, self.approvals
        )
        self._tokens = TokenEndpoint(host, config, self._registrations, self.approvals, self.connectors)
        self._register_limit = RateLimit(host.clock, burst=120, every_ms=1000)

    def authenticate(self, request: Request, catalog: str) -> Grant:
        """Find the request's grant, or raise the 401 that starts a sign-in (RFC 6750 §3, RFC 9728 §5.1)."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        presented = scheme.lower() == "bearer"
        access = self.connectors.access(token.strip()) if presented else None
        if access and access.catalog == catalog:
            return access.grant
        endpoint = request.path if catalog_at(request.path) else PATH_OF[catalog]
        metadata = f"{issuer_of(request, self._config)}{discovery.RESOURCE_METADATA}{endpoint}"
        challenge = f'Bearer resource_metadata="{metadata}", scope="{" ".join(DEFAULT_SCOPES_OF[catalog])}"'
        if not presented:
            message = "This endpoint needs an OAuth access token."
            raise Refusal(401, "unauthorized", message, headers={"www-authenticate": challenge})
        reason = f"for {PATH_OF[access.catalog]}" if access else "unknown, expired or revoked"
        message = f"The access token is {reason}."
        challenge += f', error="invalid_token", error_description="{message}"'
        raise Refusal(401, "invalid_token", message, headers={"www-authenticate": challenge})

    async def handle(self, request: Request) -> Response | None:
        """Answer a request, or return None if its path is not one of ours."""
        if request.path == "/authorize":
            return await self._for_browsers(request, self._authorize.start, "GET", "POST")
        if request.path == WAIT_PATH:
            return await self._for_browsers(request, self._authorize.wait, "GET")
        if request.path == POLL_PATH:
            return await self._for_programs(request, self._authorize.poll, "GET")
        posted = {"/token": self._tokens.token, "/revoke": self._tokens.revoke, "/register": self._register}
        if handler := posted.get(request.path):
            return await self._for_programs(request, handler, "POST")
        issuer = issuer_of(request, self._config)
        if document := discovery.document_at(request.path, issuer, self._config):

            async def publish(_request: Request) -> Response:
                return json_response(200, document, {"cache-control": "no-cache"})

            return await self._for_programs(request, publish, "GET", "HEAD")
        return None

    async def _for_browsers(self, request: Request, handler: Handler, *methods: str) -> Response:
        try:
            _check_method(request, methods)
            return await handler(request)
        except Refusal as refusal:
            return refusal.oauth_response() if wants_json(request) else pages.error_page(refusal)

    async def _for_programs(self, request: Request, handler: Handler, *methods: str) -> Response:
        if request.method == "OPTIONS":
            return cors.share(cors.preflight(request))
        try:
            _check_method(request, methods)
            return cors.share(await handler(request))
        except Refusal as refusal:
            return cors.share(refusal.oauth_response())

    async def _register(self, request: Request) -> Response:
        self._register_limit.spend(network_of(request.client_address))
        metadata = parse_object(request.body, code="invalid_client_metadata")
        return json_response(201, self._registrations.register(metadata), NO_STORE)

    def approve(self, approval: Approval, limits: Limits, *, approved_by: str) -> str:
        """Turn a waiting request into a connector, and return its id."""

        def work() -> str:
            connector_id = self.connectors.create(approval, limits, approved_by)
            self.approvals.approve(approval.request_id, connector_id)
            self._documents.keep(approval.client)
            return connector_id

        connector_id = self._host.sql.transaction(work)
        for limit in (self._authorize.limit, self._register_limit):  # that was no stranger
            limit.refund(approval.network)
        return connector_id


def _check_method(request: Request, methods: tuple[str, ...]) -> None:
    if request.method not in methods:
        allowed = ", ".join(methods)
        raise Refusal(405, "invalid_request", f"The method must be {allowed}.", headers={"allow": allowed})
