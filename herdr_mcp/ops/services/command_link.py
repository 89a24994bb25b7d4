"""`~/.local/bin/herdr-mcp`, a link to the launcher."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from herdr_mcp.contract.results import Json
from herdr_mcp.ops.services.launcher import launcher_path

_EXPORT = 'export PATH="$HOME/.local/bin:$PATH"'


def link_path() -> Path:
    return Path.home() / ".local/bin/herdr-mcp"


def _displaced_path() -> Path:
    """Say where an installer's command is set aside.

    In the same folder, so that a relative link still leads where it did.
    """
    return link_path().with_name(".herdr-mcp.before-install")


def is_linked(home: Path) -> bool:
    """Tell whether `~/.local/bin/herdr-mcp` leads to this settings folder's launcher."""
    return link_path().is_symlink() and link_path().readlink() == launcher_path(home)


def make_link(home: Path) -> str | None:
    """Link the command, or return why not, if it can't be made.

    What pipx, uv or pip put there is kept for `remove_link` to restore.
    """
    link = link_path()
    try:
        if is_linked(home):
            return None
        if link.exists() and not _was_put_by_an_installer(link):
            return f"{link} is another program, so it was left alone. Ours is {launcher_path(home)}."
        link.parent.mkdir(parents=True, exist_ok=True)
        if link.exists():
            link.replace(_displaced_path())
        link.unlink(missing_ok=True)  # one that leads nowhere
        link.symlink_to(launcher_path(home))
    except OSError as error:
        return f"Can't make the link {link}: {error.strerror}. The command is {launcher_path(home)}."
    return None


def remove_link(home: Path) -> bool:
    """Remove our link and put back what it displaced. Say whether there was one."""
    if not is_linked(home):
        return False
    link_path().unlink()
    with suppress(FileNotFoundError):
        _displaced_path().replace(link_path())
    return True


def _was_put_by_an_installer(path: Path) -> bool:
    """Say whether an installer put it there, or it links to a checkout's.

    The owner's own wrapper is neither, nor is another settings folder's launcher.
    """
    with path.open("rb") as file:
        head = file.read(2048)
    is_checkout = path.is_symlink() and b".venv/bin/herdr-mcp" in head
    return head.startswith(b"#!") and (b"from herdr_mcp.cli.main import" in head or is_checkout)


def path_problem(home: Path) -> Json | None:
    """Say why typing `herdr-mcp` would not run the installed copy."""
    if not is_linked(home):
        return None
    found = shutil.which("herdr-mcp")
    if found and os.path.realpath(found) == os.path.realpath(launcher_path(home)):
        return None
    folder = os.path.realpath(link_path().parent)
    if folder in map(os.path.realpath, os.get_exec_path()):
        code, message = "command_shadowed", f"Your shell finds {found} before {link_path()}."
    else:
        code, message = "installed_but_not_on_shell_path", f"{link_path().parent} is not on your PATH."
    profile, line = _profile_line()
    next_step = f"Add this line to the end of {profile}, then open a new terminal: {line}"
    return {"code": code, "message": message, "next_step": next_step}


def _profile_line() -> tuple[str, str]:
    bash_profile = "~/.bash_profile" if sys.platform == "darwin" else "~/.bashrc"
    return {
        "zsh": ("~/.zshrc", _EXPORT),
        "bash": (bash_profile, _EXPORT),
        "fish": ("~/.config/fish/config.fish", "fish_add_path --move $HOME/.local/bin"),
        "tcsh": ("~/.tcshrc", 'setenv PATH "$HOME/.local/bin:$PATH"'),
    }.get(os.path.basename(os.environ.get("SHELL", "")), ("~/.profile", _EXPORT))
