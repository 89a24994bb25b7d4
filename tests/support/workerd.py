"""The Worker on real workerd, offline: real Durable Object, SQLite, hibernation and Workers SDK.

    with Workerd({"HERDR_OWNER_KEY": key}) as worker:
        worker.origin, worker.counters(), worker.kill(), worker.start(), worker.log

workerd's own Python support downloads its runtime, so `workerd_host/` loads npm's Pyodide instead.
Like production, it refuses randomness at import time, a JavaScript object held by a module, and
`waitUntil` in a Durable Object. It enforces no CPU, memory or daily limit.
"""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from pathlib import Path
from typing import ClassVar

from herdr_mcp.ops.cloudflare.bundle import load_bundle
from tests.support.home import CHECKOUT, PATIENCE, free_port, missing, not_in_a_quick_run, until

EVICTION_S = 10  # workerd's own, and no setting changes it
HOST = Path(__file__).with_name("workerd_host")
PYODIDE = CHECKOUT / "node_modules/pyodide"
COMPILED_STDLIB = PYODIDE / "compiled/python_stdlib.zip"  # there, so that it goes when npm replaces Pyodide
MODULES = {
    "esModule": [
        HOST / "host.js",
        HOST / "shim.js",
        HOST / "meter.js",
        PYODIDE / "pyodide.mjs",
        PYODIDE / "pyodide.asm.mjs",
    ],
    "wasm": [PYODIDE / "pyodide.asm.wasm"],
    "data": [COMPILED_STDLIB],
    "text": [HOST / "loader.py"],
}
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class BootFailure(Exception):
    """workerd exited while importing the Worker. The message is its log."""


def workerd_binary():
    not_in_a_quick_run("workerd")
    found = list(CHECKOUT.glob("node_modules/@cloudflare/workerd-*/bin/workerd"))
    if not found or not PYODIDE.is_dir():
        missing("workerd")
    return found[0]


def _compile_stdlib_once():
    with (HOST / "precompile.mjs").open() as script:
        fcntl.flock(script, fcntl.LOCK_EX)
        if not COMPILED_STDLIB.exists():
            COMPILED_STDLIB.parent.mkdir(exist_ok=True)
            partial = COMPILED_STDLIB.with_suffix(".part")
            subprocess.run(["node", script.name, partial], check=True)
            partial.rename(COMPILED_STDLIB)


def reset_on_close(connection):
    """workerd takes a polite close for a half-close, and notices it only when it next writes."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def _quoted(text):
    return json.dumps(str(text), ensure_ascii=False)


def _binding(binding):
    match binding["type"]:
        case "durable_object_namespace":
            value = f"durableObjectNamespace = {_quoted(binding['class_name'])}"
        case "r2_bucket":
            value = 'r2Bucket = "bucket"'
        case _:
            value = f"text = {_quoted(binding['text'])}"
    return f"(name = {_quoted(binding['name'])}, {value})"


class Workerd:
    """`variables` are the Worker's; `artifacts` binds a bucket. Outbound requests reach only loopback,
    trusting the certificates in `ca_file`. `files` (name to content) replace or add to the upload.
    With `certificate`, a PEM file of a key and its certificate, it also serves https on `tls_port`."""

    modules = MODULES
    optimises = True  # V8's second compiler is a third of a boot, and only the benchmark gains by it

    def __init__(
        self, variables=None, *, artifacts=False, ca_file=None, port=None, files=None, certificate=None
    ):
        self.binary = workerd_binary()
        _compile_stdlib_once()
        self.port = port or free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="hm-workerd-"))
        (self.folder / "storage").mkdir()
        (self.folder / "log").touch()
        self.ca_file = ca_file
        self.certificate = certificate
        self.tls_port = certificate and free_port()
        self.popen = None
        bundle = load_bundle()
        self.files = {part.name: part.data for part in bundle.parts} | (files or {})
        self.metadata = bundle.metadata(variables or {}, "artifacts" if artifacts else None)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        """Boot `files` with `metadata`, on the same port and storage as before."""
        self._write_config()
        logged = len(self.log)
        command = [self.binary, "serve", "config.capnp", "--experimental", "--verbose", "-dstorage=storage"]
        with (self.folder / "log").open("ab") as log:
            self.popen = subprocess.Popen(command, cwd=self.folder, env={}, stdout=log, stderr=log)

        def booted():
            if self.popen.poll() is not None:
                raise BootFailure(self.log[logged:])
            try:
                return self.counters()
            except OSError:
                return False

        until(booted, "workerd to boot", timeout=2 * PATIENCE)
        return self

    def kill(self):
        """As abruptly as Cloudflare may: sockets drop, storage stays."""
        if self.popen:
            self.popen.kill()
            self.popen.wait()

    def restart(self, variables=None):
        """`variables` change or add to the earlier ones."""
        self.kill()
        kept = [each for each in self.metadata["bindings"] if each["name"] not in (variables or {})]
        given = [
            {"type": "plain_text", "name": name, "text": text} for name, text in (variables or {}).items()
        ]
        self.metadata["bindings"] = kept + given
        return self.start()

    def close(self):
        self.kill()
        print(self.log[-6000:], file=sys.stderr)  # pytest shows it when the test has failed
        shutil.rmtree(self.folder, ignore_errors=True)

    def counters(self):
        """Since boot: worker_requests, object_requests, websocket_messages, rows_read, rows_written,
        alarms_set, wakes and busy_ms. Now: timers, handlers, python_heap_bytes. Asking wakes nothing."""
        with direct.open(f"{self.origin}/__host/counters", timeout=PATIENCE) as response:
            return json.load(response)

    def settled(self):
        """The counters, once no handler is running."""
        return until(
            lambda: (now := self.counters())["handlers"] == 0 and now, "the object's handlers to end"
        )

    def cost(self, action):
        """How far `action()` moves each counter."""
        before = self.settled()
        action()
        return {name: value - before[name] for name, value in self.settled().items()}

    def after_hibernation(self, action):
        """The cost of `action()` as the first thing after an eviction, which shows only at the next wake."""
        for pause in (EVICTION_S + 1, 2 * EVICTION_S, 4 * EVICTION_S):
            assert self.settled()["timers"] == 0
            time.sleep(pause)
            if (spent := self.cost(action))["wakes"]:
                return spent
        raise AssertionError("something keeps the object awake")

    def _sockets(self):
        yield f'(name = "http", address = "127.0.0.1:{self.port}", http = (), service = "main")'
        if self.certificate:
            key, mark, rest = Path(self.certificate).read_text().partition("-----BEGIN CERTIFICATE")
            pair = f"(privateKey = {_quoted(key)}, certificateChain = {_quoted(mark + rest)})"
            https = f"https = (tlsOptions = (keypair = {pair}))"
            yield f'(name = "https", address = "127.0.0.1:{self.tls_port}", {https}, service = "main")'

    def _write_config(self):
        with zipfile.ZipFile(self.folder / "upload.zip", "w") as archive:
            for name, data in self.files.items():
                archive.writestr(name, data)

        def module(kind, path):
            return f'(name = "{path.name}", {kind} = embed {_quoted(os.path.relpath(path, self.folder))})'

        modules = [module(kind, path) for kind, paths in self.modules.items() for path in paths]
        modules.append(module("data", self.folder / "upload.zip"))
        bucket = module("esModule", HOST / "bucket.js")
        main = {"type": "plain_text", "name": "MAIN_MODULE", "text": self.metadata["main_module"]}
        bindings = [_binding(binding) for binding in [*self.metadata["bindings"], main]]
        flags = [_quoted(flag) for flag in self.metadata["compatibility_flags"] if flag != "python_workers"]
        date = _quoted(self.metadata["compatibility_date"])
        trusted = f"trustedCertificates = [{_quoted(Path(self.ca_file).read_text())}]" if self.ca_file else ""
        (self.folder / "config.capnp").write_text(f"""
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  v8Flags = [{"" if self.optimises else '"--liftoff-only"'}],
  services = [
    (name = "main", worker = (
      modules = [{", ".join(modules)}],
      compatibilityDate = {date},
      compatibilityFlags = [{", ".join(flags)}],
      bindings = [(name = "UNSAFE_EVAL", unsafeEval = void), {", ".join(bindings)}],
      durableObjectNamespaces = [(className = "Hub", uniqueKey = "hub", enableSql = true)],
      durableObjectStorage = (localDisk = "storage"),
    )),
    (name = "bucket", worker = (modules = [{bucket}], compatibilityDate = {date})),
    (name = "storage", disk = (writable = true)),
    (name = "internet", network = (allow = ["127.0.0.0/8"], tlsOptions = ({trusted}))),
  ],
  sockets = [{", ".join(self._sockets())}],
);
""")


class FloorWorkerd(Workerd):
    """A minimal JavaScript relay on the same workerd, for the benchmark. Its Link must not split frames."""

    modules: ClassVar = {"esModule": [HOST / "floor.js"]}
