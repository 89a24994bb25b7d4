"""The Git and command tools."""

from typing import Literal

from pydantic import Field

from herdr_mcp.runtime.catalog.base import Arguments, ChangingTool, Tool


class Git(Tool):
    """Read Git state. diff includes untracked files. Continue cut output with offset."""

    tool_name = "herdr_git"
    tool_title = "Read Git"

    root: str
    action: Literal["status", "diff", "log", "show"]
    path: str | None = None
    ref: str | None = None
    staged: bool = False
    max_count: int = Field(20, ge=1, le=1000)
    max_bytes: int = Field(65536, ge=1, le=1048576)
    offset: int = Field(0, ge=0)


class Step(Arguments):
    program: str
    args: list[str] = Field(default_factory=list)


class Exec(ChangingTool):
    """Run a shell command, or steps with no shell, as the owner. Check exit_code. One that outlasts
    timeout_ms keeps running: follow its session_id, don't run it again. visible runs it in a Herdr pane."""

    tool_name = "herdr_exec"
    tool_title = "Run a command"
    open_world = True

    command: str | None = None
    steps: list[Step] | None = Field(None, min_length=1, max_length=32)
    workspace: str | None = None
    project_root: str | None = None
    timeout_ms: int = Field(30000, ge=1)
    max_output_bytes: int = Field(65536, ge=1, le=1048576)
    intent: Literal["read_only", "idempotent_write", "non_idempotent_write"] | None = None
    visible: bool = False
    confirm_busy: bool = False


class ExecStart(ChangingTool):
    """Start a long shell command in the background."""

    tool_name = "herdr_exec_start"
    tool_title = "Start a command"
    open_world = True

    root: str
    command: str
    confirm_busy: bool = False


class ExecRead(Tool):
    """Read a command's output from a byte offset. wait_ms waits for more output or its exit."""

    tool_name = "herdr_exec_read"
    tool_title = "Read command output"

    session_id: str
    stream: Literal["both", "stdout", "stderr"] = "both"
    offset: int = Field(0, ge=0)
    limit: int = Field(65536, ge=1, le=1048576)
    wait_ms: int = Field(0, ge=0)


class ExecKill(ChangingTool):
    """End a command and every process it started."""

    tool_name = "herdr_exec_kill"
    tool_title = "Kill a command"

    session_id: str


TOOLS: tuple[type[Tool], ...] = (Git, Exec, ExecStart, ExecRead, ExecKill)
