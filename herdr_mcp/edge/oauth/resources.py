"""The two MCP endpoints as OAuth resources (RFC 8707). A token opens one of them."""

from urllib.parse import urlsplit

from herdr_mcp.contract.callers import FULL_ACCESS, SCOPES
from herdr_mcp.contract.catalog import CATALOG_PATHS
from herdr_mcp.edge.messages import Refusal
from herdr_mcp.edge.ports import EdgeConfig, Request

WORKSTATION = "workstation"
PATH_OF = {catalog: path for path, catalog in CATALOG_PATHS.items()}
SCOPES_OF: dict[str, tuple[str, ...]] = {WORKSTATION: SCOPES, "agents": ("agents",)}
DEFAULT_SCOPES_OF = SCOPES_OF | {WORKSTATION: FULL_ACCESS}  # for an approval that names none
OFFLINE_ACCESS = "offline_access"

_CATALOG_AT = {path + slash: catalog for catalog, path in PATH_OF.items() for slash in ("", "/")}


def issuer_of(request: Request, config: EdgeConfig) -> str:
    """Give the edge's public origin: the configured one, or else the request's."""
    return config.public_url or request.origin


def catalog_at(path: str) -> str | None:
    """Name the catalog that is served at a path. None if it is no MCP endpoint."""
    return _CATALOG_AT.get(path)


def catalog_named(resource: str, request: Request, config: EdgeConfig) -> str:
    """Find the catalog that a `resource` parameter means. The bare origin means /mcp."""
    issuer = issuer_of(request, config)
    try:
        url = urlsplit(resource)
    except ValueError:
        url = urlsplit("")
    default_port = ":443" if url.scheme == "https" else ":80"
    origin = f"{url.scheme}://{url.netloc.lower().removesuffix(default_port)}"
    catalog = WORKSTATION if url.path in ("", "/") else catalog_at(url.path)
    if catalog is None or origin not in (issuer, request.origin) or "#" in resource:
        raise Refusal(400, "invalid_target", f"The resource must be {issuer}/mcp or {issuer}/agents/mcp.")
    return catalog
