"""The edge as its hosts see it: one object that answers every HTTP request."""

from herdr_mcp import __version__
from herdr_mcp.contract import catalog, frames, limits, signing
from herdr_mcp.contract.results import Json
from herdr_mcp.edge import artifacts, cors, schema
from herdr_mcp.edge.admin import AdminApi
from herdr_mcp.edge.devices import Devices, parse_public_key
from herdr_mcp.edge.links import Links
from herdr_mcp.edge.mcp import McpEndpoint
from herdr_mcp.edge.messages import MAX_FORM_BYTES, NO_STORE, Refusal
from herdr_mcp.edge.oauth import pages
from herdr_mcp.edge.oauth.discovery import RESOURCE_METADATA
from herdr_mcp.edge.oauth.resources import WORKSTATION, catalog_at, issuer_of
from herdr_mcp.edge.oauth.server import OAuthServer
from herdr_mcp.edge.pairing import PAIR_PATH, Pairing
from herdr_mcp.edge.ports import EdgeConfig, Host, Request, Response, json_response
from herdr_mcp.edge.rate_limit import RateLimit
from herdr_mcp.edge.records import Device, Grant
from herdr_mcp.edge.signatures import Signatures


class Edge:
    """The whole edge.

    Cheap to build, since a Durable Object does so at each wake. It is the `records.Directory` too.
    """

    def __init__(self, host: Host, config: EdgeConfig) -> None:
        schema.prepare(host.sql)
        self._host = host
        self._config = config
        self.enrolled = Devices(host)
        if config.owner_key:
            self.enrolled.enrol(parse_public_key(config.owner_key), config.owner_name, admin=True)
        self.signatures = Signatures(host, self.enrolled)
        self.pairing = Pairing(host, self.enrolled, self.signatures)
        self._oauth = OAuthServer(host, config, on_revoked=lambda: self.links.connectors_revoked())
        self.links: Links = Links(host, self, config)
        self._mcp = McpEndpoint(self.links)
        self._admin = AdminApi(host, self.enrolled, self.pairing, self._oauth, self.links)
        self.artifacts = artifacts.Artifacts(host)
        self._link_limit = RateLimit(host.clock, burst=600, every_ms=100)

    async def handle(self, request: Request) -> Response:
        """Answer one HTTP request. A failure becomes a response too."""
        try:
            return await self._route(request)
        except Refusal as refusal:
            return refusal.response()
        except Exception as error:
            route = "/".join(request.path.split("/")[:2])  # the rest may be a secret
            self._host.log("request failed", route=route[:80], error=repr(error))
            return Refusal(500, "server_error", "The edge failed to answer. Its log says why.").response()

    async def admit_link(self, request: Request) -> Response | None:
        """Give the answer to give instead of accepting a Link's WebSocket, if there is one.

        A stranger gets no socket: a Worker can't refuse a 32 MiB message before it is in memory.
        """
        if "origin" in request.headers:
            return Refusal(403, "forbidden_origin", "A web page can't open a Link.").response()
        try:
            device, _stamp = await self.signatures.signer(request)
            self._link_limit.spend(device.device_id)
        except Refusal as refusal:
            if refusal.status == 401:
                about_device = refusal.code in (frames.DEVICE_UNKNOWN, frames.DEVICE_REVOKED)
                refusal.headers[frames.REJECTED_HEADER] = refusal.code if about_device else frames.BAD_HELLO
            return refusal.response()
        return None

    def body_limit(self, path: str) -> int:
        """Give the most that a host need read of a body. `handle` enforces its own limits anyway."""
        takes_files = catalog_at(path) or path == artifacts.PATH
        return limits.MAX_BODY_BYTES if takes_files else MAX_FORM_BYTES

    def refuse_unread(self, request: Request) -> Response | None:
        """Refuse a stranger before the body is read, whatever the method, wherever `body_limit` is large."""
        if name := catalog_at(request.path):
            return answer if isinstance(answer := self._admit(request, name), Response) else None
        if request.path == artifacts.PATH:
            try:
                if signing.DEVICE_HEADER in request.headers:
                    self.signatures.require_enrolled(request)  # the signature covers the body, so it waits
                else:
                    self._uploading_connector(request)
            except Refusal as refusal:
                return refusal.response()
        return None

    async def _route(self, request: Request) -> Response:
        path = request.path
        if name := catalog_at(path):
            return await self._serve_mcp(request, name)
        if path.startswith("/admin/"):
            return await self._admin.handle(request, await self.signatures.authenticate(request))
        if path.startswith(PAIR_PATH) and request.method == "POST":
            return await self.pairing.join(request)
        if (response := await self._oauth.handle(request)) is not None:
            return response
        issuer = issuer_of(request, self._config)
        if path == artifacts.PATH and request.method == "POST":
            return await self.artifacts.upload(request, issuer, await self._uploader(request))
        if request.method in ("GET", "HEAD"):
            if path.startswith(f"{artifacts.PATH}/"):
                return await self.artifacts.download(request)
            if path == "/health":
                return json_response(200, self._health(issuer), NO_STORE)
            if path == "/":
                return pages.front_page(issuer)
            if path.startswith(PAIR_PATH) and self.pairing.is_open(path):
                return pages.pairing_page(issuer + path)
        raise Refusal(404, "not_found", f"There is nothing here. The MCP URL is {issuer}/mcp.")

    async def _serve_mcp(self, request: Request, name: str) -> Response:
        if isinstance(admitted := self._admit(request, name), Response):
            return admitted
        metadata_url = issuer_of(request, self._config) + RESOURCE_METADATA + request.path
        return cors.share_with_caller(request, await self._mcp.handle(request, admitted, name, metadata_url))

    def _admit(self, request: Request, name: str) -> Grant | Response:
        if not cors.may_call_mcp(request, issuer_of(request, self._config)):
            error = {"code": -32600, "message": "Pages of that origin may not call this server."}
            return json_response(403, {"jsonrpc": "2.0", "id": None, "error": error})
        if request.method == "OPTIONS":
            return cors.share_with_caller(request, cors.preflight(request))
        try:
            return self._oauth.authenticate(request, name)
        except Refusal as refusal:
            return cors.share_with_caller(request, refusal.oauth_response())

    async def _uploader(self, request: Request) -> str:
        if signing.DEVICE_HEADER in request.headers:
            return (await self.signatures.authenticate(request)).device_id
        return self._uploading_connector(request)

    def _uploading_connector(self, request: Request) -> str:
        caller = self._oauth.authenticate(request, WORKSTATION).caller
        if "write" not in caller.scopes:
            challenge = {"www-authenticate": 'Bearer error="insufficient_scope", scope="write"'}
            raise Refusal(403, "insufficient_scope", "An upload needs the write scope.", headers=challenge)
        return caller.id

    def _health(self, issuer: str) -> Json:
        return {
            "ok": True,
            "service": "herdr-mcp-edge",
            "version": __version__,
            "host_kind": self._config.host_kind,
            "public_epoch": catalog.PUBLIC_EPOCH,
            "runtime_epochs": list(catalog.RUNTIME_EPOCHS),
            "catalog_sha256": catalog.CATALOG_SHA256,
            "issuer": issuer,
            "now_ms": self._host.clock.now_ms(),
        }

    def device(self, device_id: str) -> Device | None:
        return self.enrolled.get(device_id)

    def devices(self) -> list[Device]:
        return self.enrolled.active()

    def record_presence(self, device_id: str, *, connected: bool, runtime_version: str | None) -> None:
        self.enrolled.record_presence(device_id, connected=connected, runtime_version=runtime_version)

    def revoked_connectors(self) -> list[str]:
        return self._oauth.connectors.recently_ended()

    def grants(self) -> list[Grant]:
        return self._oauth.connectors.grants()
