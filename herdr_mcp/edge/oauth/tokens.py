"""/token and /revoke. A request that fails changes nothing, so a thief's guess can't lock out the client."""

import base64
import hashlib
import re
from urllib.parse import unquote

from herdr_mcp.contract.results import Json
from herdr_mcp.contract.signing import b64url
from herdr_mcp.edge.messages import NO_STORE, Refusal, invalid_request, parse_form, required
from herdr_mcp.edge.oauth.approvals import Approvals
from herdr_mcp.edge.oauth.clients import Registrations
from herdr_mcp.edge.oauth.connectors import Connectors
from herdr_mcp.edge.oauth.documents import is_document_url
from herdr_mcp.edge.oauth.resources import catalog_named
from herdr_mcp.edge.ports import EdgeConfig, Host, Request, Response, json_response
from herdr_mcp.edge.rate_limit import RateLimit


def _invalid_grant(message: str) -> Refusal:
    return Refusal(400, "invalid_grant", message)


class TokenEndpoint:
    """Issues, refreshes and revokes tokens.

    Nothing here awaits, so parallel requests take turns, and a client's document is never needed.
    """

    def __init__(
        self,
        host: Host,
        config: EdgeConfig,
        registrations: Registrations,
        approvals: Approvals,
        connectors: Connectors,
    ) -> None:
        self._host = host
        self._config = config
        self._registrations = registrations
        self._approvals = approvals
        self._connectors = connectors
        self._refresh_limit = RateLimit(host.clock, burst=200, every_ms=30_000)

    async def token(self, request: Request) -> Response:
        """Exchange an authorization code or a refresh token for new tokens."""
        form = self._form(request)
        grant_type = required(form, "grant_type")
        if grant_type == "authorization_code":
            tokens = self._redeem(form, request)
        elif grant_type == "refresh_token":
            tokens = self._refresh(form, request)
        else:
            message = "The grant_type must be authorization_code or refresh_token."
            raise Refusal(400, "unsupported_grant_type", message)
        return json_response(200, tokens, {**NO_STORE, "pragma": "no-cache"})

    async def revoke(self, request: Request) -> Response:
        """End a token.

        RFC 7009: a refresh token takes its whole grant with it, and an unknown token is no error.
        """
        form = self._form(request)
        token = required(form, "token")
        if pair := self._connectors.with_refresh_token(token):
            self._check_binding(pair, form, request)
            self._connectors.revoke(pair["connector_id"])
            self._host.log("connector revoked", connector=pair["connector_id"], by="its client")
        elif pair := self._connectors.with_access_token(token):
            self._check_binding(pair, form, request)
            self._connectors.withdraw_access(pair)
        return json_response(200, {}, NO_STORE)

    def _form(self, request: Request) -> dict[str, str]:
        """Read the request. Every client is public, so a secret or an assertion is passed over."""
        if request.body.lstrip().startswith(b"{"):
            raise invalid_request("The body must be application/x-www-form-urlencoded, not JSON.")
        form = parse_form(request.body)
        basic_id = _basic_user(request)
        if basic_id and form.setdefault("client_id", basic_id) != basic_id:
            raise invalid_request("The Authorization header and client_id name different clients.")
        client_id = form.get("client_id")
        if client_id and not is_document_url(client_id) and not self._registrations.find(client_id):
            # This code is what makes a client register again.
            status, headers = (
                (401, {"www-authenticate": 'Basic realm="herdr-mcp"'}) if basic_id else (400, {})
            )
            raise Refusal(status, "invalid_client", "This edge does not know the client.", headers=headers)
        return form

    def _redeem(self, form: dict[str, str], request: Request) -> Json:
        code, verifier = required(form, "code"), required(form, "code_verifier")
        if "client_assertion" not in form:  # with one, the id may be left out (RFC 7521 §4.2)
            required(form, "client_id")
        approval = self._approvals.with_authorization_code(code)
        connector = self._connectors.get(approval.connector_id or "") if approval else None
        if approval is None or connector is None:
            raise _invalid_grant("The code is unknown, expired, revoked or already used.")
        # RFC 7636 §4.1 and §4.6
        well_formed = re.fullmatch(r"[A-Za-z0-9._~-]{43,128}", verifier)
        if not well_formed or b64url(hashlib.sha256(verifier.encode()).digest()) != approval.code_challenge:
            raise _invalid_grant("The code_verifier does not match, or is not 43 to 128 characters.")
        if form.get("redirect_uri", approval.redirect_uri) != approval.redirect_uri:
            raise _invalid_grant("The redirect_uri is not the one that was authorized.")
        self._check_binding(connector, form, request)

        def work() -> Json:
            self._approvals.redeem(approval.request_id)
            return self._connectors.issue(connector)

        return self._host.sql.transaction(work)

    def _refresh(self, form: dict[str, str], request: Request) -> Json:
        """Exchange a refresh token for a new pair.

        `scope` is passed over: clients repeat what they first asked for, and the owner chose.
        """
        pair = self._connectors.with_refresh_token(required(form, "refresh_token"))
        if pair is None:
            raise _invalid_grant("The refresh token is unknown, expired, revoked or replaced.")
        self._check_binding(pair, form, request)
        self._refresh_limit.spend(pair["connector_id"])
        return self._host.sql.transaction(lambda: self._connectors.rotate(pair))

    def _check_binding(self, connector: Json, form: dict[str, str], request: Request) -> None:
        if form.get("client_id", connector["client_id"]) != connector["client_id"]:
            raise _invalid_grant("That was issued to another client.")
        if (
            "resource" in form
            and catalog_named(form["resource"], request, self._config) != connector["catalog"]
        ):
            raise Refusal(400, "invalid_target", "The resource is not the one that was authorized.")


def _basic_user(request: Request) -> str | None:
    """Read the client id from an HTTP Basic header.

    Some libraries send a public client's id as HTTP Basic. There is no secret to check.
    """
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return None
    try:
        return unquote(base64.b64decode(encoded.strip(), validate=True).decode().rpartition(":")[0])
    except ValueError:
        raise invalid_request("The Authorization header is not valid HTTP Basic.") from None
