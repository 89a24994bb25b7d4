"""The files and settings that make up the Worker, named and typed as wrangler sends them."""

import hashlib
import importlib.metadata
import json
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import herdr_mcp
from herdr_mcp.contract.results import Json
from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import asset_dir

VENDOR_DIR = "python_modules"
BUCKET_BINDING = "ARTIFACTS"
BUILD_HEADER = "x-herdr-build"
_SDK = "workers-runtime-sdk"
_LEFT_BY_INSTALLERS = {"INSTALLER", "RECORD", "REQUESTED", "direct_url.json"}


class Part(NamedTuple):
    """One file of the upload."""

    name: str
    content_type: str
    data: bytes


@dataclass(frozen=True)
class Bundle:
    """All that is uploaded as the Worker."""

    parts: tuple[Part, ...]
    config: Json  # wrangler.toml
    build: str  # changes whenever the Worker's code does; its /health reports it in BUILD_HEADER

    def metadata(self, variables: Mapping[str, str], bucket: str | None = None) -> Json:
        """Describe the Worker as Cloudflare's upload wants it, with its bindings."""
        bindings: list[Json] = [
            {"type": "durable_object_namespace", **binding}
            for binding in self.config["durable_objects"]["bindings"]
        ]
        bindings += [{"type": "plain_text", "name": name, "text": text} for name, text in variables.items()]
        if bucket:
            bindings.append({"type": "r2_bucket", "name": BUCKET_BINDING, "bucket_name": bucket})
        return {
            "main_module": Path(self.config["main"]).name,
            "compatibility_date": self.config["compatibility_date"],
            "compatibility_flags": self.config["compatibility_flags"],
            "bindings": bindings,
            "keep_bindings": ["plain_text", "json", "secret_text", "secret_key"],
            "exports": self.config["exports"],
            # Otherwise the old code may serve for five more minutes, and pass our health check.
            "code_update_strategy": {"mode": "immediate"},
        }


def _python_files(folder: Path, base: Path) -> Iterator[tuple[str, bytes]]:
    for path in sorted(folder.rglob("*.py")):
        yield path.relative_to(base).as_posix(), path.read_bytes()


def _vendored_files() -> Iterator[tuple[str, bytes]]:
    package = Path(herdr_mcp.__file__).parent
    yield "herdr_mcp/__init__.py", (package / "__init__.py").read_bytes()
    for layer in ("contract", "edge"):
        yield from _python_files(package / layer, package.parent)
    try:
        files = importlib.metadata.files(_SDK) or []
    except importlib.metadata.PackageNotFoundError:
        raise UserError(f"The package {_SDK} is missing; install herdr-mcp again.") from None
    for file in sorted(files):
        if file.suffix != ".pyc" and file.name not in _LEFT_BY_INSTALLERS:
            yield file.as_posix(), file.read_binary()


def load_bundle() -> Bundle:
    """Gather the files that make up the Worker."""
    folder = asset_dir("edge-worker")
    config = tomllib.loads((folder / "wrangler.toml").read_text(encoding="utf-8"))
    source = (folder / config["main"]).parent
    parts = [Part(name, "text/x-python", data) for name, data in _python_files(source, source)]
    for name, data in _vendored_files():
        kind = "application/javascript+module" if name.endswith(".js") else "application/octet-stream"
        parts.append(Part(f"{VENDOR_DIR}/{name}", kind, data))
    digest = hashlib.sha256(f"{config['compatibility_date']} {config['compatibility_flags']}".encode())
    for part in parts:
        digest.update(f"\n{part.name}\n{len(part.data)}\n".encode() + part.data)
    build = digest.hexdigest()[:16]
    stamp = f'BUILD = "{build}"\nBUILD_HEADER = "{BUILD_HEADER}"\n'.encode()
    parts.append(Part(f"{VENDOR_DIR}/herdr_mcp_build.py", "application/octet-stream", stamp))
    return Bundle(tuple(parts), config, build)


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    try:
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
    except OSError as error:
        raise UserError(f"Can't write to {folder}: {error.strerror}.") from error


def write_bundle(bundle: Bundle, metadata: Json, folder: Path) -> None:
    """Write what would be uploaded into a folder, which must be new or empty."""
    if folder.is_dir() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Name a new folder, so that it holds only the upload.")
    files = {part.name: part.data for part in bundle.parts}
    _write(folder, files | {"metadata.json": json.dumps(metadata, indent=2).encode() + b"\n"})


def vendor(bundle: Bundle, folder: Path) -> None:
    """Fill `python_modules/` beside a wrangler config, which is where wrangler looks for packages."""
    if not (folder / "wrangler.toml").is_file():
        raise UserError(f"{folder} has no wrangler.toml. Name the checkout's edge-worker folder.")
    files = {part.name: part.data for part in bundle.parts if part.name.startswith(f"{VENDOR_DIR}/")}
    for package in ("herdr_mcp", "workers"):
        shutil.rmtree(folder / VENDOR_DIR / package, ignore_errors=True)
    _write(folder, files)
