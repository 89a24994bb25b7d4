"""What the argument models share. A tool's docstring is its description."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Tool(Arguments):
    tool_name: ClassVar[str]
    tool_title: ClassVar[str]
    open_world: ClassVar[bool] = False  # it can reach beyond this computer's served roots


class ChangingTool(Tool):
    idempotency_key: str | None = Field(None, max_length=256)


class Gates(Arguments):
    confirm_dirty: bool = False
    confirm_busy: bool = False


class FileGates(Gates):
    expected_sha256: str | None = None
