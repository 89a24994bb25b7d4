"""An OAuth client that takes one step at a time, over any `send(method, url, headers, body) -> Reply`.

    client = OAuthClient(origin)
    flow = client.authorize()          # flow.user_code, flow.poll_url; then have the owner approve it
    tokens = client.finish(flow)

`browser_auth` is the official SDK's client instead, with a stand-in for the person at the browser.
"""

import asyncio
import hashlib
import http.client
import json
import re
import secrets
from dataclasses import dataclass
from html import unescape
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

from herdr_mcp.contract.signing import b64url
from tests.support.home import PATIENCE, until

REDIRECT = "https://client.example/callback"
FORM = {"content-type": "application/x-www-form-urlencoded"}
JSON = {"content-type": "application/json"}


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        """The status with the OAuth error or our own code."""
        return self.status, self.json.get("error") or self.json.get("code")

    def expect(self, status=200):
        assert self.status == status, self.body
        return self.json


def send(method, url, headers=None, body=None):
    """One plain HTTP exchange, following no redirect."""
    address = urlsplit(url)
    assert address.scheme == "http" and address.hostname in ("127.0.0.1", "localhost"), url
    connection = http.client.HTTPConnection(address.netloc, timeout=PATIENCE)
    try:
        target = address.path + (f"?{address.query}" if address.query else "")
        connection.request(method, target, body, headers or {})
        response = connection.getresponse()
        fields = {name.lower(): value for name, value in response.getheaders()}
        return Reply(response.status, fields, response.read())
    finally:
        connection.close()


def query_of(url):
    return dict(parse_qsl(url.partition("?")[2]))


def _encoded(fields):
    return urlencode({name: value for name, value in fields.items() if value is not None})


@dataclass
class Flow:
    request_id: str
    user_code: str
    poll_url: str
    verifier: str
    redirect_uri: str


class OAuthClient:
    """Registers itself unless given a `client_id`. In `changes`, None leaves a parameter out."""

    def __init__(
        self, origin, *, send=send, name="Test client", path="/mcp", redirect_uri=REDIRECT, client_id=None
    ):
        self.origin = origin
        self.send = send
        self.path = path
        self.redirect_uri = redirect_uri
        metadata = {"client_name": name, "redirect_uris": [redirect_uri]}
        self.client_id = client_id or self.register(metadata).expect(201)["client_id"]

    def register(self, metadata):
        return self.send("POST", f"{self.origin}/register", JSON, json.dumps(metadata).encode())

    def authorize_url(self, verifier="v" * 43, **changes):
        fields = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": self.redirect_uri,
            "code_challenge": b64url(hashlib.sha256(verifier.encode()).digest()),
            "code_challenge_method": "S256",
            "state": "the state",
            "resource": self.origin + self.path,
        }
        return f"{self.origin}/authorize?{_encoded(fields | changes)}"

    def ask(self, verifier="v" * 43, *, accept="application/json", **changes):
        return self.send("GET", self.authorize_url(verifier, **changes), {"accept": accept})

    def authorize(self, **changes):
        verifier = secrets.token_urlsafe(32)
        redirect_uri = changes.get("redirect_uri", self.redirect_uri)
        return Flow(**self.ask(verifier, **changes).expect(), verifier=verifier, redirect_uri=redirect_uri)

    def poll(self, flow):
        return self.send("GET", f"{self.origin}/{flow.poll_url.split('/', 3)[3]}").json

    def post(self, path, headers=None, **fields):
        body = _encoded({"client_id": self.client_id} | fields).encode()
        return self.send("POST", self.origin + path, FORM | (headers or {}), body)

    def redeem(self, flow, **changes):
        fields = {
            "grant_type": "authorization_code",
            "code": changes.get("code") or query_of(self.poll(flow)["redirect_to"])["code"],
            "code_verifier": flow.verifier,
            "redirect_uri": flow.redirect_uri,
        }
        return self.post("/token", **fields | changes)

    def finish(self, flow, **changes):
        return self.redeem(flow, **changes).expect()

    def refresh(self, tokens, **changes):
        fields = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
        return self.post("/token", **fields | changes)

    def rpc(self, tokens, method="ping", params=None, *, path=None, headers=None):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        fields = JSON | {"accept": "application/json", "authorization": f"Bearer {tokens['access_token']}"}
        url = self.origin + (path or self.path)
        return self.send("POST", url, fields | (headers or {}), json.dumps(message).encode())

    def works(self, tokens, **options):
        status = self.rpc(tokens, **options).status
        assert status in (200, 401)
        return status == 200

    def call(self, tokens, tool, **arguments):
        """A tool's payload."""
        result = self.rpc(tokens, "tools/call", {"name": tool, "arguments": arguments}).expect()["result"]
        return json.loads(result["content"][0]["text"])


def browser_auth(approve, name="SDK client", **options):
    """For `mcp.Client(url, auth=...)`. `approve(user_code)` is the owner, and may block."""
    from mcp.client.oauth import BrowserAuth

    visits = []

    def visit(url):
        while (reply := send("GET", url, {"accept": "text/html"})).status in (302, 303, 307):
            url = urljoin(url, reply.headers["location"])
        assert reply.status == 200, reply.text
        approve(re.search(r'id="code">(\d{6})<', reply.text)[1])
        wait_url = urljoin(url, unescape(re.search(r'data-wait="([^"]+)"', reply.text)[1]))
        send("GET", until(lambda: send("GET", wait_url).headers.get("location"), "the owner's decision"))

    async def open_url(url):
        visits.append(asyncio.create_task(asyncio.to_thread(visit, url)))

    return BrowserAuth(name, open_url=open_url, **options)
