"""A real edge on either host, with its owner enrolled.

    with start_edge(kind, reconnect_grace=2) as edge:     # kind is one of KINDS
        edge.enrol(home)                                  # `home` is now the edge's first (admin) device
        edge.pair(other_home, name="desk")
        client, tokens = edge.connect(scopes=["read"])    # client.call(tokens, "herdr_inspect")
        edge.token(), edge.approve(user_code), edge.admin("GET", "/admin/devices")
        edge.kill(), edge.start(), edge.log               # same port, same storage

Keyword settings are those that both hosts have: public_url, outbound_allow, call_timeout,
reconnect_grace and recently_online; also `artifacts=True` and `ca_file`.
"""

import json
import sqlite3
from contextlib import ExitStack, closing, contextmanager

from herdr_mcp.contract.signing import b64url
from herdr_mcp.core.settings import Settings
from herdr_mcp.net.edge_client import signature_headers
from herdr_mcp.net.identity import DeviceKey, Enrolment, save_enrolment
from tests.support.home import Home, free_port
from tests.support.oauth_client import OAuthClient, send

KINDS = ("server", "worker")
OWNER_NAME = "workstation"


class EdgeUnderTest:
    """What an owner can do at any edge. A subclass gives `origin`, `key` and `send`."""

    edge_secret = None

    def now_ms(self):
        return None  # the real time

    def request(self, method, target, headers=None, body=None):
        return self.send(method, self.origin + target, headers, body)

    def signed(self, method, target, data=None, *, key=None, time_ms=None):
        """The arguments for `request`, so that a test can alter or repeat them."""
        body = b"" if data is None else json.dumps(data).encode()
        headers = signature_headers(key or self.key, method, target, body, time_ms=time_ms or self.now_ms())
        return method, target, headers, body or None

    def admin(self, method, target, data=None, **options):
        return self.request(*self.signed(method, target, data, **options))

    def try_approve(self, user_code, *, key=None, **limits):
        found = self.admin("POST", "/admin/approvals/lookup", {"user_code": user_code}, key=key)
        if found.status != 200:
            return found
        data = {"user_code": user_code, "request_id": found.json["request"]["request_id"]}
        data |= {name: [str(item) for item in items] for name, items in limits.items() if items is not None}
        return self.admin("POST", "/admin/approvals/approve", data, key=key)

    def approve(self, user_code, **limits):
        """`limits` are scopes, roots and devices. Returns the connector."""
        return self.try_approve(user_code, **limits).expect()["connector"]

    def client(self, **options):
        return OAuthClient(self.origin, **{"send": self.send} | options)

    def connect(self, *, scopes=None, roots=None, devices=None, key=None, **options):
        """An approved client and its tokens, to which `connector_id` is added."""
        client = self.client(**options)
        flow = client.authorize()
        connector = self.approve(flow.user_code, scopes=scopes, roots=roots, devices=devices, key=key)
        return client, client.finish(flow) | {"connector_id": connector["connector_id"]}

    def token(self, **options):
        return self.connect(**options)[1]["access_token"]

    def invite(self, *, admin=False, key=None):
        return self.admin("POST", "/admin/pairings", {"admin": admin}, key=key).expect()

    def join(self, path, code, *, key=None, name="other"):
        key = key or DeviceKey.generate()
        return self.admin(
            "POST", path, {"code": code, "public_key": b64url(key.public_key), "name": name}, key=key
        )

    def enrol(self, home, *, origin=None):
        """Give `home` the owner's key. `origin` is for a Link that goes through something else."""
        self._save(home, origin, self.key, OWNER_NAME, self.edge_secret)
        return self.key

    def pair(self, home=None, *, name="other", admin=False, origin=None):
        """Enrol a further device, and return its key."""
        key, invitation = DeviceKey.generate(), self.invite(admin=admin)
        joined = self.join(invitation["path"], invitation["code"], key=key, name=name).expect()
        if home:
            self._save(home, origin, key, joined["name"], joined["edge_secret"])
        return key

    def _save(self, home, origin, key, name, edge_secret):
        enrolment = Enrolment(origin=origin or self.origin, key=key, name=name, edge_secret=edge_secret)
        save_enrolment(Settings(home=home.config), enrolment)


def _variables(settings):
    return {f"HERDR_MCP_{name.upper()}": str(value) for name, value in settings.items()}


def _rows(path):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        return [line for line in database.iterdump() if line.startswith("INSERT")]


class ServerEdge(EdgeUnderTest):
    """`herdr-mcp edge serve`, run by a user of its own."""

    kind = "server"
    send = staticmethod(send)

    def __init__(self, stack, *, ca_file=None, **settings):
        trust = {"HERDR_LINK_CA_FILE": str(ca_file)} if ca_file else {}
        self.home = stack.enter_context(Home(**_variables(settings), **trust))
        self.port = free_port()
        first = self.start()
        self.key = DeviceKey.generate()
        path = "/" + first["address"].split("/", 3)[3]
        self.edge_secret = self.join(path, first["code"], key=self.key, name=OWNER_NAME).expect()[
            "edge_secret"
        ]

    def start(self):
        self.process = self.home.start("edge", "serve", "--port", self.port, "--json")
        first = self.process.first_json()
        self.origin = first["local_origin"]
        return first

    def kill(self):
        self.process.kill()

    @property
    def log(self):
        return "".join(process.stderr for process in self.home.processes)

    def stored(self):
        return _rows(self.home.config / "edge.sqlite")


class WorkerEdge(EdgeUnderTest):
    """The Worker on workerd. `workerd` has its counters."""

    kind = "worker"
    send = staticmethod(send)

    def __init__(self, stack, *, artifacts=False, ca_file=None, **settings):
        from tests.support.workerd import Workerd

        self.key = DeviceKey.generate()
        owner = {"HERDR_OWNER_KEY": b64url(self.key.public_key), "HERDR_OWNER_NAME": OWNER_NAME}
        variables = owner | _variables(settings)
        self.workerd = stack.enter_context(Workerd(variables, artifacts=artifacts, ca_file=ca_file))
        self.origin, self.port = self.workerd.origin, self.workerd.port
        self.start, self.kill = self.workerd.start, self.workerd.kill

    @property
    def log(self):
        return self.workerd.log

    def stored(self):
        files = (self.workerd.folder / "storage").rglob("*.sqlite")
        return [row for path in files if path.name != "metadata.sqlite" for row in _rows(path)]


@contextmanager
def start_edge(kind, **settings):
    with ExitStack() as stack:
        yield {"server": ServerEdge, "worker": WorkerEdge}[kind](stack, **settings)
