"""Client ID metadata documents: the client id is an https URL, and what it serves is the registration."""

import re
from urllib.parse import unquote, urlsplit

from herdr_mcp.edge.messages import Refusal, parse_object
from herdr_mcp.edge.oauth import known_clients, redirects
from herdr_mcp.edge.oauth.clients import Client, fingerprints, read_metadata
from herdr_mcp.edge.ports import EdgeConfig, FetchError, Host
from herdr_mcp.edge.rate_limit import too_many

MAX_BYTES = 32 * 1024
TIMEOUT_MS = 5000
FRESH_MS = 300_000
MAX_CACHED = 16
MAX_FETCHING = 64
MAX_FETCHING_PER_NETWORK = 8


def is_document_url(client_id: str) -> bool:
    """Tell whether a client id is the URL of a metadata document."""
    return client_id.lower().startswith(("https://", "http://"))


def _unusable(reason: str) -> Refusal:
    return Refusal(400, "invalid_client", f"The client's metadata document can't be used. {reason}")


def _with_way_round(refusal: Refusal, config: EdgeConfig) -> Refusal:
    """Add what the owner can do, since a client that chose a document won't register by itself."""
    apply = "run `herdr-mcp worker update`" if config.host_kind == "worker" else "restart the edge"
    advice = (
        f"To sign in without it, run `herdr-mcp config set client_documents false` and {apply}."
        " Then remove the server from the client and add it again."
    )
    return Refusal(refusal.status, refusal.code, f"{refusal.message} {advice}", headers=refusal.headers)


def _well_known(url: str) -> Client | None:
    if url not in known_clients.DOCUMENTS:
        return None
    name, uris = known_clients.DOCUMENTS[url]
    return Client(url, name, fingerprints(uris))


def _check_url(url: str) -> None:
    # The host fetches a loopback address only if the owner listed it in `outbound_allow`.
    if len(url) > redirects.MAX_URI or not (redirects.is_https(url) or redirects.is_loopback(url)):
        raise _unusable("Its address must be https, with no login or fragment.")
    path = unquote(urlsplit(url).path)
    if path in ("", "/") or {".", ".."} & set(path.split("/")):
        raise _unusable("Its address needs a path, without dot segments.")


def _client(url: str, body: bytes) -> Client:
    try:
        document = parse_object(body)
        name, uris = read_metadata(document)
    except Refusal as refusal:
        raise _unusable(refusal.message) from None
    if document.get("client_id") != url:
        raise _unusable("Its client_id is not its own address.")
    if not document.get("client_name"):
        raise _unusable("It has no client_name.")
    # ChatGPT's names private_key_jwt in the singular field, and allows `none` in this one.
    methods = document.get("token_endpoint_auth_methods_supported", ["none"])
    shared_secret = str(document.get("token_endpoint_auth_method")).startswith("client_secret")
    if not isinstance(methods, list) or "none" not in methods or shared_secret:
        raise _unusable("It does not allow the token endpoint authentication method none.")
    return Client(url, name, fingerprints(uris))


class ClientDocuments:
    """Fetches clients' documents. Only an approved client's is stored, so strangers can't add rows."""

    def __init__(self, host: Host, config: EdgeConfig) -> None:
        self._host = host
        self._config = config
        self._cached: dict[str, tuple[int, Client]] = {}  # with the time until which each is fresh
        self._fetching: list[str] = []  # the network behind each fetch in flight

    async def find(self, url: str, redirect_uri: str, network: str) -> Client:
        """Find the client at `url`. A well-known one is fetched only for an address that is new to us."""
        _check_url(url)
        known = _well_known(url)
        if known and known.may_use(redirect_uri):
            return known
        fresh_until, cached = self._cached.get(url, (0, None))
        if cached and self._host.clock.now_ms() < fresh_until and cached.may_use(redirect_uri):
            return cached
        try:
            client = await self._fetch(url, network)
        except Refusal as refusal:
            if last_good := cached or self._stored(url) or known:  # vendors' documents do vanish for a while
                return last_good
            if refusal.code == "invalid_client":
                raise _with_way_round(refusal, self._config) from None
            raise
        if self._stored(url) not in (None, client):
            self._store(client, "REPLACE")
        return client

    def keep(self, client: Client) -> None:
        """Store a client that was just approved. A stored copy is never older than a waiting request's."""
        if is_document_url(client.client_id):
            self._store(client, "IGNORE")

    async def _fetch(self, url: str, network: str) -> Client:
        if len(self._fetching) >= MAX_FETCHING or self._fetching.count(network) >= MAX_FETCHING_PER_NETWORK:
            raise too_many("Too many client documents are being fetched.", TIMEOUT_MS)
        self._fetching.append(network)
        try:
            reply = await self._host.fetch_public(url, max_bytes=MAX_BYTES, timeout_ms=TIMEOUT_MS)
        except FetchError as error:
            # The cause goes only to the log: it would tell a stranger about the edge's network.
            self._host.log("client document not fetched", url=url, cause=str(error))
            limits = f"{MAX_BYTES // 1024} KiB and {TIMEOUT_MS // 1000} s"
            rule = f"It must come from a public address, with no redirect, in {limits}."
            raise _unusable(f"The edge could not fetch it. {rule}") from None
        finally:
            self._fetching.remove(network)
        if reply.status != 200:
            raise _unusable(f"Its address answered HTTP {reply.status}.")
        client = _client(url, reply.body)
        self._cached.pop(url, None)
        fresh_ms = _fresh_ms(reply.headers.get("cache-control", ""))
        self._cached[url] = (self._host.clock.now_ms() + fresh_ms, client)
        if len(self._cached) > MAX_CACHED:
            del self._cached[next(iter(self._cached))]
        return client

    def _stored(self, url: str) -> Client | None:
        rows = self._host.sql.execute("SELECT * FROM client_documents WHERE client_id = ?", url)
        return Client(url, rows[0]["name"], rows[0]["redirects"]) if rows else None

    def _store(self, client: Client, on_conflict: str) -> None:
        query = f"INSERT OR {on_conflict} INTO client_documents VALUES (?, ?, ?)"
        self._host.sql.execute(query, client.client_id, client.name, client.redirects)


def _fresh_ms(cache_control: str) -> int:
    if re.search("no-store|no-cache", cache_control, re.I):
        return 0
    max_age = re.search(r"\bmax-age=([0-9]{1,9})", cache_control, re.I)
    return min(FRESH_MS, int(max_age[1]) * 1000) if max_age else FRESH_MS
