"""Which copy of the program is active, and which was before it.

`generations/ledger.json`:

    {"version": 1, "active": {"id": "20260102-030405", "python": "/…/bin/python", "version": "0.2.0",
                              "contract_epoch": 5, "source": "git+https://…", "digest": "<sha256>"},
     "previous": null, "last_source": "git+https://…"}

The copy that the owner installed, with pip or as a checkout, is the generation `original`. It is not
ours to change or delete.
"""

import json
import sys
from dataclasses import asdict, dataclass, fields
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from herdr_mcp import __version__
from herdr_mcp.contract.catalog import CONTRACT_EPOCH
from herdr_mcp.contract.results import Json
from herdr_mcp.core.stored import read_stored, write_stored

ORIGINAL = "original"


@dataclass(frozen=True)
class Generation:
    """One installed copy of the program, with its own interpreter."""

    id: str
    python: str
    version: str
    contract_epoch: int
    source: str | None
    digest: str | None = None  # of its files

    @property
    def is_managed(self) -> bool:
        """Whether `update` installed it, rather than the owner."""
        return self.id != ORIGINAL

    @property
    def location(self) -> Path:
        """The folder of its Python environment."""
        return Path(self.python).parent.parent


@dataclass(frozen=True)
class Ledger:
    """The generation in charge, the one to roll back to, and where the next update comes from."""

    active: Generation
    previous: Generation | None = None
    last_source: str | None = None


def generations_folder(home: Path) -> Path:
    return home / "generations"


def running_copy() -> Generation:
    """Describe the copy that this process runs, as the original generation."""
    return Generation(ORIGINAL, sys.executable, __version__, CONTRACT_EPOCH, _installed_from())


def _installed_from() -> str | None:
    """Read where pip says this copy came from (PEP 610). A copy from a package index has no such record."""
    try:
        origin = json.loads(metadata.distribution("herdr-mcp").read_text("direct_url.json") or "")
        url, vcs = str(origin["url"]), origin.get("vcs_info")
    except (metadata.PackageNotFoundError, ValueError, KeyError):
        return None
    if vcs:
        return f"git+{url}" + (f"@{vcs['requested_revision']}" if "requested_revision" in vcs else "")
    return unquote(urlsplit(url).path) if url.startswith("file:") else url


def _generation(data: Json) -> Generation:
    """Read a generation, passing over keys that a later release added."""
    return Generation(**{item.name: data[item.name] for item in fields(Generation)})


def read_ledger(home: Path) -> Ledger:
    """Read the ledger. Where there is none, the running copy is the active generation."""

    def parse(data: Json) -> Ledger:
        previous = data["previous"] and _generation(data["previous"])
        return Ledger(_generation(data["active"]), previous, data["last_source"])

    path = generations_folder(home) / "ledger.json"
    return read_stored(path, parse, if_damaged="Delete it and run `herdr-mcp install`.") or Ledger(
        running_copy()
    )


def save_ledger(home: Path, ledger: Ledger) -> None:
    write_stored(generations_folder(home) / "ledger.json", asdict(ledger))
