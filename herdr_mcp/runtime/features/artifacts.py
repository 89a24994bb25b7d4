"""The method that writes a download into a root, through the file gates."""

import hashlib

from pydantic import Field

from herdr_mcp.contract.effects import WRITE
from herdr_mcp.contract.results import Json, ToolError
from herdr_mcp.core.call import Call
from herdr_mcp.runtime.context import Runtime
from herdr_mcp.runtime.features.files import FileGates
from herdr_mcp.runtime.tool import Method
from herdr_mcp.workstation.files.changes import FileChanges


class ImportArtifact(FileGates, Method):
    """Download up to 8 MiB, from the edge's artifact relay or any public https URL, into a file."""

    tool_name = "herdr_mcp.artifact.import"
    effect = WRITE

    url: str = Field(max_length=8192)
    path: str
    overwrite: bool = False
    sha256: str | None = Field(None, description="What the download must hash to")

    async def run(self, call: Call, runtime: Runtime) -> Json:
        files = runtime.require(FileChanges)
        await files.writable_place(call, self.path, self.consent)  # a refused call makes no request
        from herdr_mcp.workstation.artifacts import (
            download,  # its TLS and keys would weigh on an idle runtime
        )

        data = await download(runtime.settings, self.url, seconds=call.seconds_left())
        found = hashlib.sha256(data).hexdigest()
        if self.sha256 is not None and self.sha256.strip().lower() != found:
            raise ToolError("artifact_mismatch", f"The download's SHA-256 is {found}. Nothing was written.")
        return await files.write_bytes(call, self.path, data, overwrite=self.overwrite, consent=self.consent)
