"""Reading config.toml as editors really save it, and changing it without losing its comments."""

import codecs
import re
from pathlib import Path
from typing import Any

from herdr_mcp.core.errors import UserError
from herdr_mcp.core.paths import write_private


def config_path(home: Path) -> Path:
    return home / "config.toml"


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}: line {line} is not UTF-8. Save the file as UTF-8.") from error


def read_config(home: Path) -> dict[str, Any]:
    """Read `config.toml`, unchecked. A missing file is empty, and bad TOML raises UserError."""
    path = config_path(home)
    if not (text := _read_text(path)):
        return {}
    import tomllib

    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}. {_advice(text, str(error))}") from None


def _advice(text: str, complaint: str) -> str:
    """Name what pasting from a chat or a word processor left at the place that the parser complains of."""
    import unicodedata

    lines = text.split("\n")
    place = re.search(r"at line (\d+), column (\d+)\)$", complaint)
    line = lines[int(place[1]) - 1] if place else lines[-1]
    if line.lstrip().startswith(("```", "~~~")):
        return "That line is a Markdown code fence; delete the fences."
    for char in reversed(line[: int(place[2])] if place else line):
        if char != " " and unicodedata.category(char) in ("Zs", "Cf", "Pi", "Pf"):
            return f"It holds a {unicodedata.name(char).lower()}; retype that as a plain character."
    return 'A line looks like: roots = ["~/code/app"]'


def save_config(home: Path, **values: object) -> None:
    """Set keys, or remove those given as None, keeping the owner's comments and order."""
    import tomlkit

    read_config(home)  # a broken file is reported, not overwritten
    path = config_path(home)
    document = tomlkit.parse(_read_text(path))
    for key, value in values.items():
        if value is None:
            document.pop(key, None)
        else:
            document[key] = list(value) if isinstance(value, tuple) else value
    text = tomlkit.dumps(document)
    if path.is_symlink():  # kept with the owner's dotfiles, in a folder that isn't ours to close
        path.write_text(text, encoding="utf-8")
    else:
        write_private(path, text)
