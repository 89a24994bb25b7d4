"""`herdr_mcp.artifact.import`: a download, written into a root through the file gates."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from pydantic import BaseModel, ConfigDict, Field

from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.workstation.files.changes import Consent, FileChanges


class ImportArtifact(BaseModel):
    """Download up to 8 MiB, from the edge's artifact relay or any public https URL, into a file."""

    model_config = ConfigDict(extra="forbid")

    url: str = Field(max_length=8192)
    path: str
    overwrite: bool = False
    sha256: str | None = Field(None, description="What the download must hash to")
    confirm_dirty: bool = False
    confirm_busy: bool = False
    expected_sha256: str | None = Field(None, description="Of the file being replaced")


async def _import(runtime: Runtime, call: Call, params: ImportArtifact) -> Json:
    files = runtime.require(FileChanges)
    consent = Consent(params.confirm_dirty, params.confirm_busy, params.expected_sha256)
    files.writable_place(call, params.path, consent)  # a refused call makes no request
    from herdr_mcp.workstation.artifacts import download  # its TLS and keys would weigh on an idle runtime

    data = await download(runtime.settings, params.url, seconds=call.seconds_left())
    found = hashlib.sha256(data).hexdigest()
    if params.sha256 is not None and params.sha256.strip().lower() != found:
        raise ToolError("artifact_mismatch", f"The download's SHA-256 is {found}. Nothing was written.")
    return await files.write_bytes(call, params.path, data, overwrite=params.overwrite, consent=consent)


@asynccontextmanager
async def start(runtime: Runtime) -> AsyncIterator[None]:
    runtime.registry.method("herdr_mcp.artifact.import", ImportArtifact, partial(_import, runtime))
    yield
