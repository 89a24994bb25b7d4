"""The macOS proxy settings, as `scutil --proxy` prints them."""

import shutil
import subprocess
import sys
from typing import NamedTuple


class SystemProxy(NamedTuple):
    """The proxy that macOS is set to use, and the hosts that bypass it."""

    name: str | None = None  # HTTPS, HTTP or SOCKS
    url: str | None = None
    exceptions: tuple[str, ...] = ()
    skips_simple_names: bool = False
    automatic: bool = False  # a PAC file or auto-discovery, which we never fetch or run


def parse_scutil(output: str) -> SystemProxy:
    """Read the proxy and its exceptions from the output of `scutil --proxy`."""
    values: dict[str, str] = {}
    exceptions: list[str] = []
    inside: list[str] = []  # nested dictionaries describe single interfaces, and are skipped
    for line in output.splitlines():
        key, _, value = (part.strip() for part in line.partition(" : "))
        if line.rstrip().endswith("{"):
            inside.append(key)
        elif key == "}":
            del inside[-1:]
        elif len(inside) == 1:
            values[key] = value
        elif inside[1:] == ["ExceptionsList"]:
            exceptions.append(value)
    found = SystemProxy(
        exceptions=tuple(exceptions),
        skips_simple_names=values.get("ExcludeSimpleHostnames") == "1",
        automatic="1" in (values.get("ProxyAutoConfigEnable"), values.get("ProxyAutoDiscoveryEnable")),
    )
    for name, scheme in (("HTTPS", "http"), ("HTTP", "http"), ("SOCKS", "socks5")):
        if values.get(f"{name}Enable") == "1" and (host := values.get(f"{name}Proxy")):
            host = f"[{host}]" if host.count(":") > 1 and "[" not in host else host
            return found._replace(name=name, url=f"{scheme}://{host}:{values.get(f'{name}Port', '')}")
    return found


def read_system_proxy() -> SystemProxy:
    """Read macOS's proxy settings.

    Blocks for a moment. Where there is no working `scutil`, there are no settings.
    """
    # A service's PATH may lack /usr/sbin.
    program = shutil.which("scutil") or ("/usr/sbin/scutil" if sys.platform == "darwin" else None)
    if program is None:
        return SystemProxy()
    try:
        done = subprocess.run(
            [program, "--proxy"], stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return SystemProxy()
    return parse_scutil(done.stdout.decode(errors="replace"))
