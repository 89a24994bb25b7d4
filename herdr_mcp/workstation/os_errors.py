"""The operating system's refusals, as failures that a caller can act on."""

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from herdr_mcp.contract.results import ToolError

_FULL = ("disk_full", "There is no space left to write {}.")
_MEANINGS = {
    errno.ENOENT: ("not_found", "{} does not exist."),
    errno.ENOTDIR: ("not_a_directory", "Part of the path {} is not a folder."),
    errno.EISDIR: ("is_a_directory", "{} is a folder."),
    errno.EEXIST: ("file_exists", "{} already exists."),
    errno.EACCES: ("permission_denied", "The permissions of {} or its folder don't allow this."),
    errno.EPERM: ("permission_denied", "The operating system does not permit this on {}."),
    errno.EROFS: ("permission_denied", "{} is on a read-only file system."),
    errno.ELOOP: ("symlink_escape", "{} goes through a loop of symlinks, or one that just appeared."),
    errno.ENAMETOOLONG: ("invalid_params", "A name in {} is too long for the file system."),
    errno.EILSEQ: ("invalid_params", "The file system does not allow the name {}."),
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EFBIG: _FULL,
}


def tool_error(error: OSError, path: str) -> ToolError:
    """Turn an OSError into a tool's error. `path` is what to call the thing in the message."""
    # Mode bits give EACCES. macOS privacy protection gives EPERM.
    if error.errno == errno.EPERM and sys.platform == "darwin":
        return ToolError(
            "macos_tcc_access_blocked",
            f"macOS refused access to {path}: privacy protection covers it, or it is locked.",
            hint="The owner can grant access with `herdr-mcp permissions setup`.",
        )
    if meaning := _MEANINGS.get(error.errno or 0):
        return ToolError(meaning[0], meaning[1].format(path))
    return ToolError("io_error", f"Can't use {path}: {error.strerror or error}.")


@contextmanager
def os_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise tool_error(error, path) from error
