"""Servers that the tests put where a sandboxed command must not reach, or where it may."""

import shlex
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DECOY = "decoy-3f9a1c"
SCOPES = ["read", "write", "sandbox"]


def python(code):
    return shlex.join([sys.executable, "-S", "-c", code])


@contextmanager
def talking_socket(family, address):
    """Listen, and tell the decoy text to whoever connects."""
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()

        def serve():
            with suppress(OSError):
                while True:
                    with listener.accept()[0] as connection:
                        connection.sendall(DECOY.encode())

        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)


@contextmanager
def web_server(pages):
    """Serve `pages`, a dict of path to (content type, bytes). Its `requests` lists what was asked."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append((self.path, dict(self.headers)))
            kind, body = pages.get(self.path, ("text/plain", b""))
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.port = [], server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
