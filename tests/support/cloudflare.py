"""A stand-in for Cloudflare: its REST API, and its network, which boots what was uploaded on workerd.

    with Cloudflare(home.base) as cloud:
        home.env |= cloud.env
        home.run("worker", "bootstrap")

Workers are served over real TLS under `.invalid` names, which only the proxy in `env` can reach.
Codes and messages follow wrangler's source and public reports, not a real account.
"""

import json
import re
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.cloudflare_upload import Refused, check_upload, parse_upload
from tests.support.proxies import HttpProxy
from tests.support.tls import Authority
from tests.support.workerd import BootFailure, Workerd

ACCOUNT = "0123456789abcdef0123456789abcdef"
SUBDOMAIN = "acme"
WORKERS_DOMAIN = "workers.invalid"
ZONE = "zone.invalid"
ORIGIN = f"https://herdr-mcp.{SUBDOMAIN}.{WORKERS_DOMAIN}"
PERMISSIONS = frozenset({"settings", "scripts", "r2", "routes"})

# Under /accounts/{id}: the method, the path, the permission it needs, and its handler.
ROUTES = [
    ("GET", "/workers/subdomain", "scripts:read", "get_subdomain"),
    ("PUT", "/workers/subdomain", "scripts", "put_subdomain"),
    ("GET", "/workers/scripts/([^/]+)/settings", "scripts:read", "get_settings"),
    ("PUT", "/workers/scripts/([^/]+)", "scripts", "upload"),
    ("DELETE", "/workers/scripts/([^/]+)", "scripts", "delete_script"),
    ("POST", "/workers/scripts/([^/]+)/subdomain", "scripts", "enable"),
    ("GET", "/workers/domains", "scripts:read", "list_domains"),
    ("PUT", "/workers/domains", "routes", "attach"),
    ("DELETE", "/workers/domains/([^/]+)", "routes", "detach"),
    ("POST", "/r2/buckets", "r2", "create_bucket"),
    ("DELETE", "/r2/buckets/([^/]+)", "r2", "delete_bucket"),
    ("GET", "/r2/buckets/([^/]+)/lifecycle", "r2", "get_lifecycle"),
    ("PUT", "/r2/buckets/([^/]+)/lifecycle", "r2", "put_lifecycle"),
]


class Script:
    def __init__(self, bindings=()):
        self.bindings = list(bindings)
        self.upload = None
        self.enabled = False
        self.workerd = None


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers, errors, result = 200, {}, [], None
        try:
            result = self.server.cloud.dispatch(self, url.path.removeprefix("/client/v4"))
        except Refused as refused:
            status, headers = refused.status, refused.headers
            errors = [{"code": refused.code, "message": refused.message}]
        except ConnectionAbortedError:
            return
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json"}).items():
            self.send_header(name, value)
        self.end_headers()
        envelope = {"success": not errors, "errors": errors, "messages": [], "result": result}
        self.wfile.write(json.dumps(envelope).encode())

    do_GET = do_PUT = do_POST = do_DELETE = answer

    def json(self):
        if self.headers["content-type"] != "application/json":
            raise Refused(415, 10001, "Content-Type must be application/json")
        return json.loads(self.body)

    def log_message(self, *_):
        pass


class _Network(HttpProxy):
    def __init__(self, cloud):
        self._cloud = cloud
        super().__init__()

    async def _connect(self, host, port):
        workerd = port == 443 and self._cloud.workerd_at(host)
        return workerd and await super()._connect(host, workerd.tls_port)


class Cloudflare:
    """With `boots` false, uploads are checked and kept, and nothing serves them."""

    def __init__(self, folder, *, boots=True):
        self.boots = boots
        self.token = secrets.token_urlsafe(30)
        self.token_owner = "/user"
        self.permissions = set(PERMISSIONS)
        self.accounts = {ACCOUNT: "Acme"}
        self.subdomain = SUBDOMAIN
        self.scripts = {}
        self.domains = {}  # host name: Worker
        self.buckets = {}  # name: {"rules", "empty"}
        self.r2_enabled = True
        self.unreachable = set()  # host names whose DNS or certificate isn't ready
        self.faults = {}  # handler's name: a list of what its next calls raise instead
        self.lost_replies = set()  # handlers whose next call acts, and then hangs up
        self.calls = []
        self.authority = Authority(folder)
        self._certificate = self.authority.issue(f"*.{SUBDOMAIN}.{WORKERS_DOMAIN}", f"*.{ZONE}")
        self.network = _Network(self)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.cloud = self
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        self.env = {
            "CLOUDFLARE_API_BASE_URL": f"http://127.0.0.1:{self._server.server_port}/client/v4",
            "CLOUDFLARE_API_TOKEN": self.token,
            "CLOUDFLARE_WORKERS_DOMAIN": WORKERS_DOMAIN,
            "HERDR_LINK_PROXY": self.network.url,
            "HERDR_LINK_CA_FILE": str(self.authority.file),
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.network.close()
        for script in self.scripts.values():
            if script.workerd:
                script.workerd.close()

    def workerd_at(self, host):
        for name, script in self.scripts.items():
            own = script.enabled and host == f"{name}.{self.subdomain}.{WORKERS_DOMAIN}"
            if (own or self.domains.get(host) == name) and host not in self.unreachable:
                return script.workerd
        return None

    def dispatch(self, request, path):
        known = request.headers["authorization"] == f"Bearer {self.token}"
        if path.endswith("/tokens/verify"):
            if known and path == f"{self.token_owner}/tokens/verify":
                return {"id": "1", "status": "active"}
            raise Refused(401, 1000, "Invalid API Token")
        if path == "/accounts":
            if not known:
                raise Refused(403, 9109, "Invalid access token")
            size, page = int(request.query.get("per_page", 20)), int(request.query.get("page", 1))
            rows = [{"id": key, "name": name} for key, name in self.accounts.items()]
            return rows[(page - 1) * size : page * size]
        for method, pattern, permission, name in ROUTES:
            if method == request.command and (match := re.fullmatch(rf"/accounts/(\w+){pattern}", path)):
                self.calls.append(name)
                allowed = {permission, permission.removesuffix(":read")} & self.permissions
                if not known or not allowed or match[1] != ACCOUNT:
                    raise Refused(403, 10000, "Authentication error")
                if permission == "r2" and not self.r2_enabled:
                    raise Refused(403, 10042, "Please enable R2 through the Cloudflare Dashboard.")
                if self.faults.get(name):
                    raise self.faults[name].pop(0)
                result = getattr(self, f"_{name}")(request, *match.groups()[1:])
                if name in self.lost_replies:
                    self.lost_replies.remove(name)
                    raise ConnectionAbortedError
                return result
        raise Refused(404, 7003, f"Could not route to {path}, perhaps your object identifier is invalid?")

    def _script(self, name):
        if name not in self.scripts:
            raise Refused(404, 10007, "This Worker does not exist on your account.")
        return self.scripts[name]

    def _bucket(self, name):
        if name not in self.buckets:
            raise Refused(404, 10006, "The specified bucket does not exist.")
        return self.buckets[name]

    def _get_subdomain(self, _request):
        if self.subdomain is None:
            raise Refused(404, 10007, "You do not have a workers.dev subdomain.")
        return {"subdomain": self.subdomain}

    def _put_subdomain(self, request):
        if request.json()["subdomain"] == "taken":
            raise Refused(409, 10031, "Subdomain is unavailable.")
        self.subdomain = request.json()["subdomain"]
        return {"subdomain": self.subdomain}

    def _get_settings(self, _request, name):
        return {"bindings": self._script(name).bindings}

    def _upload(self, request, name):
        if not re.fullmatch(r"[a-z0-9_][a-z0-9_-]{0,62}", name):
            raise Refused(400, 10016, "Invalid Worker name.")
        if self.subdomain is None:
            raise Refused(403, 10063, "You need a workers.dev subdomain in order to proceed.")
        upload = parse_upload(request.body, request.headers.get_boundary())
        check_upload(upload, self.buckets)
        self.deploy(name, upload)
        return {"id": name}

    def deploy(self, name, upload):
        """Storage outlasts it, and one that fails to start leaves the earlier one serving."""
        script = self.scripts.get(name) or Script()
        keep = upload.metadata.get("keep_bindings", ())
        kept = [binding for binding in script.bindings if binding["type"] in keep]
        merged = {binding["name"]: binding for binding in [*kept, *upload.metadata["bindings"]]}
        bindings = [merged[key] for key in sorted(merged)]
        if self.boots:
            files = {file: data for file, (_, data) in upload.parts.items()}
            self._boot(script, files, upload.metadata | {"bindings": bindings})
        script.bindings, script.upload = bindings, upload
        self.scripts[name] = script

    def _boot(self, script, files, metadata):
        workerd = script.workerd or Workerd(certificate=self._certificate)
        earlier = (workerd.files, workerd.metadata)
        if script.workerd and earlier == (files, metadata):
            return
        workerd.files, workerd.metadata = files, metadata
        try:
            script.workerd = workerd.restart()
        except BootFailure as failure:
            workerd.files, workerd.metadata = earlier
            (workerd.start if script.workerd else workerd.close)()
            raise Refused(400, 10021, f"Uncaught Error: {failure}") from None

    def _delete_script(self, request, name):
        script = self._script(name)
        if request.query.get("force") != "true":
            raise Refused(400, 10064, "This Worker implements a Durable Object namespace.")
        if script.workerd:
            script.workerd.close()
        del self.scripts[name]

    def _enable(self, request, name):
        self._script(name).enabled = request.json()["enabled"]
        return request.json()

    def _list_domains(self, request):
        rows = [{"id": host, "hostname": host, "service": name} for host, name in self.domains.items()]
        return [row for row in rows if request.query.items() <= row.items()]

    def _attach(self, request):
        host, name = request.json()["hostname"], request.json()["service"]
        self._script(name)
        if not host.endswith(f".{ZONE}"):
            raise Refused(404, 100114, "Could not find a zone for this hostname.")
        if host == f"www.{ZONE}":
            raise Refused(409, 100117, f"Hostname '{host}' already has externally managed DNS records.")
        self.domains[host] = name
        return {"id": host, "hostname": host, "service": name}

    def _detach(self, _request, host):
        del self.domains[host]

    def _create_bucket(self, request):
        if (name := request.json()["name"]) in self.buckets:
            raise Refused(409, 10004, "The bucket you tried to create already exists, and you own it.")
        self.buckets[name] = {"rules": [{"id": "Default Multipart Abort Rule"}], "empty": True}
        return {"name": name}

    def _delete_bucket(self, _request, name):
        if not self._bucket(name)["empty"]:
            raise Refused(409, 10008, "The bucket you tried to delete is not empty.")
        del self.buckets[name]

    def _get_lifecycle(self, _request, name):
        return {"rules": self._bucket(name)["rules"]}

    def _put_lifecycle(self, request, name):
        self._bucket(name)["rules"] = request.json()["rules"]
        return {}
