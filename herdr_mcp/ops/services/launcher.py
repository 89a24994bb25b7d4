"""The script that the services and `~/.local/bin` run. Replacing it switches every one of them at once."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.stored import write_file

SERVICE_MARK = "HERDR_MCP_SERVICE"

# -P: a folder named herdr_mcp in the current directory must not be imported.
_SCRIPT = """\
#!/bin/sh
# Runs the active generation of herdr_mcp. Written by `herdr-mcp install`, `update` and `rollback`.
[ -n "${{HERDR_MCP_CONFIG_DIR-}}" ] || export HERDR_MCP_CONFIG_DIR={home}
if [ -n "${{{mark}-}}" ] && [ -f {private} ]; then . {private}; fi
unset {mark}
exec {python} -P -m herdr_mcp "$@"
"""


def launcher_path(home: Path) -> Path:
    return home / "bin/herdr-mcp"


def private_variables_path(home: Path) -> Path:
    return home / "service-secrets.sh"


def write_launcher(home: Path, python: str) -> None:
    """Replace the launcher, atomically, with one that runs this Python."""
    paths = {"home": home, "private": private_variables_path(home), "python": python}
    script = _SCRIPT.format(mark=SERVICE_MARK, **{key: shlex.quote(str(path)) for key, path in paths.items()})
    draft = launcher_path(home).with_name(".herdr-mcp.draft")
    write_file(draft, os.fsencode(script))
    try:
        draft.chmod(0o700)  # before it takes the name, or a service starting just then would fail
        draft.replace(launcher_path(home))
    except OSError as error:
        raise UserError(f"Can't write {launcher_path(home)}: {error.strerror}.") from None


def write_private_variables(home: Path, variables: Mapping[str, str]) -> None:
    """Save the secret variables that the launcher reads. With none, delete the file."""
    lines = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    if lines:
        write_file(private_variables_path(home), os.fsencode(lines))
    else:
        private_variables_path(home).unlink(missing_ok=True)
