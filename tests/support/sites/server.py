"""The look-alike sites' server."""

import base64
import hashlib
import json
import shutil
import ssl
import subprocess
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from tests.support.home import CHECKOUT, missing
from tests.support.sites.chats import HOSTS, Chat, acknowledge, half, message
from tests.support.tls import Authority

_PAGE = Path(__file__).with_name("page")
_TOKEN = "site-session-token"


def new_project():
    return f"g-p-{uuid.uuid4().hex}"


class Sites:
    """`with Sites(folder) as sites`. `created` lists the conversations that began in a page."""

    def __init__(self, folder):
        esbuild = shutil.which("esbuild", path=CHECKOUT / "node_modules/.bin") or missing("esbuild")
        bundle = subprocess.run([esbuild, "--bundle", _PAGE / "app.js"], check=True, capture_output=True)
        self.script = bundle.stdout
        self.chats = {}
        self.reset()
        pem = Authority(folder).issue(*HOSTS.values())
        key = x509.load_pem_x509_certificate(pem.read_bytes()).public_key()
        digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
        self.key_hash = base64.b64encode(digest).decode()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"sites": self}))
        self._server.socket = context.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self._server.handle_error = lambda *_: None  # the browser drops connections as it pleases
        self.port = self._server.server_port

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.new_page_gate.set()
        self.new_chat_gate.set()
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        """Clearing a gate holds back new-chat pages, or the answer to a new conversation's first message."""
        self.created, self.new_chat_faults, self.new_model = [], [], acknowledge
        self.new_page_gate, self.new_chat_gate = threading.Event(), threading.Event()
        self.new_page_gate.set()
        self.new_chat_gate.set()

    def chat(self, site="chatgpt", *, history=("Hello", "Hello. What shall we work on?"), **options):
        chat = Chat(site, **options)
        chat.messages = [message(("user", "assistant")[n % 2], text) for n, text in enumerate(history)]
        chat.history = len(history)
        self.chats[chat.id] = chat
        return chat


class _Handler(BaseHTTPRequestHandler):
    sites: Sites

    def log_message(self, *_):
        pass

    @property
    def site(self):
        return next(name for name, host in HOSTS.items() if host == self.headers["host"])

    def respond(self, body, status=200, kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", f"{kind}; charset=utf-8")
        self.send_header("cache-control", "no-store")
        self.send_header("content-security-policy", "default-src 'self'")
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_GET(self):
        path, _, query = self.path.partition("?")
        chat = self.sites.chats.get(path.rpartition("/")[2])
        if path == "/app.js":
            self.respond(self.sites.script, kind="text/javascript")
        elif path == "/app.css":
            self.respond((_PAGE / "app.css").read_bytes(), kind="text/css")
        elif path == "/favicon.ico":
            self.respond({}, 404)
        elif path == "/api/auth/session":
            self.respond({"accessToken": _TOKEN})
        elif path.startswith("/backend-api/"):
            self.conversation(chat, tree=path.startswith("/backend-api/conversation/"))
        elif path.startswith("/stream/"):
            self.stream(chat, query)
        elif path.startswith("/state/"):
            self.respond(self.state(chat))
        else:
            self.page(chat)

    def state(self, chat):
        known = chat and {key: getattr(chat, key) for key in ("id", "markup", "messages", "streaming")}
        return {"site": self.site, "markup": "new", "messages": [], **(known or {})}

    def page(self, chat):
        if chat:
            chat.loads += 1
        else:
            self.sites.new_page_gate.wait()
        state = json.dumps(self.state(chat)).replace("<", "\\u003c")
        head = '<!doctype html><title>Look-alike</title><link rel="stylesheet" href="/app.css"><body>'
        scripts = (
            f'<script type="application/json" id="state">{state}</script><script src="/app.js"></script>'
        )
        self.respond((head + scripts).encode(), kind="text/html")

    def conversation(self, chat, *, tree):
        if self.headers["authorization"] != f"Bearer {_TOKEN}":
            return self.respond({}, 401)
        if not chat or tree != (chat.markup == "old"):
            return self.respond({}, 404)
        chat.probes += 1
        if chat.probe_statuses:
            return self.respond({}, chat.probe_statuses.pop(0))
        return self.respond(chat.as_chatgpt_gives_it(tree=tree))

    def stream(self, chat, fault):
        """One line for each state of the reply, then `done`."""
        self.respond(b"", kind="application/x-ndjson")
        record, sent = chat.messages[-1], None
        with suppress(OSError), chat.changed:
            if fault:
                chat.changed.wait_for(lambda: not chat.streaming)
                part = record["text"] if fault == "die" else half(record["text"])
                self.wfile.write(json.dumps(record | {"text": part, "final": False}).encode() + b"\n")
                if fault == "stall":
                    chat.changed.wait(90)
                return
            while True:
                if (line := json.dumps(record)) != sent:
                    self.wfile.write((sent := line).encode() + b"\n")
                if not chat.streaming:
                    self.wfile.write(b'{"done": true}\n')
                    return
                chat.changed.wait()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        chat = self.sites.chats.get(body.get("chat"))
        if self.path == "/press":
            chat.presses.put(body["label"])
            return self.respond({})
        faults = chat.faults if chat else self.sites.new_chat_faults
        fault = faults.pop(0) if faults else ""
        if chat:
            chat.sends += 1
        if fault == "lose_send" or body.get("swallowed"):
            return self.respond({}, 504)
        is_new = chat is None
        if is_new:
            chat = self.sites.chat(self.site, history=(), project=body["project"], model=self.sites.new_model)
        chat.receive(body["id"], body["text"], finish=fault != "die")
        if is_new:
            self.sites.created.append(chat)
            self.sites.new_chat_gate.wait()
        if fault == "lose_answer":
            return self.respond({}, 504)
        return self.respond({"id": chat.id, "path": chat.path, "fault": fault})
