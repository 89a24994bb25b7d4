"""The documents from which a client learns how to get a token."""

from herdr_mcp.contract.callers import SCOPES
from herdr_mcp.contract.results import Json
from herdr_mcp.edge.oauth.resources import OFFLINE_ACCESS, PATH_OF, SCOPES_OF, WORKSTATION, catalog_at
from herdr_mcp.edge.ports import EdgeConfig

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
_SERVER_METADATA = "/.well-known/oauth-authorization-server"
_OPENID_METADATA = "/.well-known/openid-configuration"
_KEYS = "/.well-known/jwks.json"

GRANT_TYPES = ("authorization_code", "refresh_token")


def document_at(path: str, issuer: str, config: EdgeConfig) -> Json | None:
    """Find the document at `path`. The endpoint's own path may follow the well-known name, or lead it."""
    if path == _KEYS:
        return {"keys": []}
    for name in (RESOURCE_METADATA, _SERVER_METADATA, _OPENID_METADATA):
        before, found, after = path.partition(name)
        endpoint = before + after or PATH_OF[WORKSTATION]
        if found and (catalog := catalog_at(endpoint)):
            if name == RESOURCE_METADATA:
                return _resource(issuer, endpoint, catalog)
            return _server(issuer, config) | (_openid(issuer) if name == _OPENID_METADATA else {})
    return None


def _resource(issuer: str, endpoint: str, catalog: str) -> Json:
    """Describe an endpoint (RFC 9728). `resource` must be the URL as typed, a trailing slash included."""
    return {
        "resource": issuer + endpoint,
        "resource_name": "herdr-mcp",
        "authorization_servers": [issuer],
        "scopes_supported": SCOPES_OF[catalog],
        "bearer_methods_supported": ["header"],
    }


def _server(issuer: str, config: EdgeConfig) -> Json:
    """Describe the authorization server (RFC 8414)."""
    return {
        "issuer": issuer,
        "authorization_endpoint": f"{issuer}/authorize",
        "token_endpoint": f"{issuer}/token",
        "registration_endpoint": f"{issuer}/register",
        "revocation_endpoint": f"{issuer}/revoke",
        "scopes_supported": [*SCOPES, OFFLINE_ACCESS],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        # Listing anything more would make ChatGPT choose private_key_jwt.
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": config.client_documents,
        "authorization_response_iss_parameter_supported": True,
    }


def _openid(issuer: str) -> Json:
    """Give the fields that OpenID parsers insist on. No ID token is ever issued."""
    return {
        "jwks_uri": issuer + _KEYS,
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["RS256"],
    }
