"""The file tools."""

from pydantic import Field

from herdr_mcp.runtime.catalog.base import Arguments, ChangingTool, FileGates, Tool


class ReadRange(Arguments):
    start_line: int = Field(1, ge=1)
    end_line: int | None = Field(None, ge=1)
    line_offset: int = Field(0, ge=0)
    max_bytes: int = Field(16384, ge=1, le=262144)


class OneRead(ReadRange):
    path: str


class FsRead(ReadRange, Tool):
    """Read a text file, 200 lines by default, or up to 32 with `reads`. A cut result names the arguments
    that continue it."""

    tool_name = "herdr_fs_read"
    tool_title = "Read files"

    path: str | None = None
    reads: list[OneRead] | None = Field(None, min_length=1, max_length=32)


class FsList(Tool):
    """List a folder. Recursive listing respects ignore files."""

    tool_name = "herdr_fs_list"
    tool_title = "List a folder"

    path: str
    recursive: bool = False
    glob: str | None = None
    max_entries: int = Field(200, ge=1, le=2000)
    offset: int = Field(0, ge=0)


class FsGrep(Tool):
    """Search a folder or file for literal text, or a regex. Respects ignore files; says what it skipped."""

    tool_name = "herdr_fs_grep"
    tool_title = "Search files"

    root: str
    pattern: str = Field(min_length=1, max_length=4096)
    regex: bool = False
    glob: str | None = None
    case_insensitive: bool = False
    context: int = Field(0, ge=0, le=20)
    max_matches: int = Field(50, ge=1, le=1000)
    max_bytes: int = Field(32768, ge=1, le=1048576)
    offset: int = Field(0, ge=0)


class FsImage(Tool):
    """Look at a PNG, JPEG, GIF or WebP file."""

    tool_name = "herdr_fs_image"
    tool_title = "View an image"

    path: str
    max_bytes: int = Field(2097152, ge=1, le=8000000)


class FsEdit(FileGates, ChangingTool):
    """Replace exact text, which must be unique unless replace_all. Keeps the file's encoding and line
    endings, and returns the diff. Pass a read's sha256 as expected_sha256 to edit uncommitted work."""

    tool_name = "herdr_fs_edit"
    tool_title = "Edit a file"

    path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class FsWrite(FileGates, ChangingTool):
    """Create a file and its folders, or replace one with overwrite."""

    tool_name = "herdr_fs_write"
    tool_title = "Write a file"

    path: str
    content: str
    overwrite: bool = False


class FsPatch(FileGates, ChangingTool):
    """Add, update, move and delete files, all or none, with a `*** Begin Patch` patch or a unified diff."""

    tool_name = "herdr_fs_patch"
    tool_title = "Apply a patch"

    root: str
    patch: str
    dry_run: bool = False


TOOLS: tuple[type[Tool], ...] = (FsRead, FsList, FsGrep, FsImage, FsEdit, FsWrite, FsPatch)
