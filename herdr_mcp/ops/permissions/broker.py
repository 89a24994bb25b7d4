"""Building `herdr-mcp-broker`, once: a privacy grant lasts only as long as the binary is unchanged."""

import shutil
import tempfile
from pathlib import Path

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import private_dir
from herdr_mcp.ops.services.manager import run

_SOURCE = Path(__file__).with_name("broker.c")


def broker_path(home: Path) -> Path:
    return home / "bin/herdr-mcp-broker"


def ensure_broker(home: Path) -> bool:
    """Build the broker unless it exists. Return True if it was built just now."""
    target = broker_path(home)
    if target.exists():
        return False
    try:
        with tempfile.TemporaryDirectory(dir=private_dir(target.parent), prefix=".") as scratch:
            built = Path(scratch, target.name)
            run("cc", "-O2", "-o", str(built), str(_SOURCE))
            if shutil.which("codesign"):  # the linker signs by itself only on Apple silicon
                run("codesign", "--force", "--sign", "-", "--identifier", "dev.herdr-mcp.broker", str(built))
            built.chmod(0o500)
            built.replace(target)
    except (UserError, OSError) as error:
        raise UserError(
            f"{target.name} could not be built, so folders that macOS protects may be refused. It needs a C "
            f"compiler: run `xcode-select --install`, then `herdr-mcp permissions setup`. {error}"
        ) from None
    return True
