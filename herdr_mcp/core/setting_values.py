"""Reading a setting's value as people type it. Each reader's ValueError says what was expected."""

import os
from urllib.parse import urlsplit

_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on", "y"), True) | dict.fromkeys(
    ("0", "false", "no", "off", "n"), False
)


def text(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("text")
    return value.strip()


def boolean(value: object) -> bool:
    try:
        return _BOOLEANS[str(value).strip().lower()]
    except KeyError:
        raise ValueError("true or false") from None


def amount(value: object) -> float:
    """Read a number that is 0 or more."""
    try:
        number = float(str(value))
    except ValueError:
        number = -1
    if not 0 <= number < 1e9:
        raise ValueError("a number, 0 or more")
    return number


def positive(value: object) -> float:
    """Read a number above 0."""
    try:
        if number := amount(value):
            return number
    except ValueError:
        pass
    raise ValueError("a number above 0")


def port(value: object) -> int:
    digits = str(value).strip()
    if not (digits.isascii() and digits.isdigit() and len(digits) < 6 and int(digits) < 65536):
        raise ValueError("a port from 0 to 65535")
    return int(digits)


def path(value: object) -> str:
    """Read a path, with `~` expanded, and make it absolute."""
    return os.path.abspath(os.path.expanduser(text(value)))


def program(value: object) -> str:
    """Read a program's name or path. It isn't made absolute, so that a name is looked up on PATH."""
    return os.path.expanduser(text(value))


def words(value: object) -> tuple[str, ...]:
    """Read a list, or text separated by commas, dropping blanks and repeats."""
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise ValueError("a list of text, or text separated by commas")
    return tuple(dict.fromkeys(text(item) for item in items if item.strip()))


def hosts(value: object) -> tuple[str, ...]:
    """Read a list of hosts. No host name holds a space, so spaces separate them too."""
    return tuple(name for item in words(value) for name in item.split())


def paths(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(path, words(value))))


def origin(value: object) -> str:
    """Read an origin. `https://Host:443/` and the MCP URL `https://host/mcp` both give `https://host`."""
    expected = ValueError("an address such as https://mcp.example.com, with no path or login")
    try:
        url = urlsplit(text(value))
        host, number = url.hostname, url.port
    except ValueError:
        raise expected from None
    if url.scheme not in ("http", "https") or not host or "@" in url.netloc or url.query or url.fragment:
        raise expected
    if url.path.rstrip("/") not in ("", "/mcp", "/agents/mcp") or any(char.isspace() for char in host):
        raise expected
    suffix = "" if number in (None, 443 if url.scheme == "https" else 80) else f":{number}"
    return f"{url.scheme}://{f'[{host}]' if ':' in host else host}{suffix}"


def log_level(value: object) -> str:
    level = str(value).strip().lower()
    if level not in ("debug", "info", "warning", "error"):
        raise ValueError("debug, info, warning or error")
    return level
